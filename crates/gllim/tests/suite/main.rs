//! The workflow, end to end.

mod calibration;
mod inversion;
