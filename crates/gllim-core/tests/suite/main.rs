//! The tests of `gllim-core`.

mod conditional;
mod reference_data;
