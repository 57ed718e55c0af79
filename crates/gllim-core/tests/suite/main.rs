//! The tests of `gllim-core`.

mod conditional;
mod fitting;
mod reference_data;
