//! The crate's public behaviour.

mod models;
mod problems;
mod quadrature;
mod refinement;
mod samplers;
mod simulation;
mod support;
mod trust;
