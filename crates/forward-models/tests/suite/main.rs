//! The crate's public behaviour.

mod errors;
mod models;
mod problems;
mod quadrature;
mod refinement;
mod rounded_data;
mod samplers;
mod simulated;
mod simulation;
mod support;
mod trust;
