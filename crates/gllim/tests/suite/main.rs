//! The workflow, end to end.

mod calibration;
mod inversion;
mod refinement;
mod select;
mod training;
