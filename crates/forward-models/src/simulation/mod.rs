//! Training data from a model.

mod design;
mod simulate;
mod sobol;

pub use design::Design;
pub use simulate::{Simulation, SimulationNoise, SimulationSettings, simulate};
pub(crate) use sobol::Sobol;
