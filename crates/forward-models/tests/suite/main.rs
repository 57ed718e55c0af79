//! The crate's public behaviour.

mod models;
mod simulation;
mod support;
