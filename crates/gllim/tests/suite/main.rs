//! The workflow, end to end.

mod amortising;
mod calibration;
mod inversion;
mod refinement;
mod select;
mod training;
