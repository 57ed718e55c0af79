//! Training data from a model.

mod simulate;

pub use simulate::{Simulation, SimulationNoise, SimulationSettings, simulate, simulate_given};
