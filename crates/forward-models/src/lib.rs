//! Forward models, their simulation, and importance sampling of their posteriors.

#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod model;
mod models;
mod random;
mod simulation;
mod tangent;

pub use error::{Error, ModelError};
pub use model::{ForwardModel, evaluate};
pub use models::{
    BuiltIn, FunctionModel, Geometry, HFunction, Hapke, HapkeSettings, Shkuratov,
    ShkuratovExponent, ShkuratovSettings, TestModel,
};
pub use simulation::{Design, Simulation, SimulationNoise, SimulationSettings, simulate};
pub use {faer, run_control};
