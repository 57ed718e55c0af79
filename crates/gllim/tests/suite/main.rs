//! The workflow, end to end.

mod calibration;
mod inversion;
mod select;
