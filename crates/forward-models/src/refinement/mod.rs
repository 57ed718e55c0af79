//! From observations to posteriors that can be reported.

mod estimate;
mod model_error;
mod observations;
mod refined;
mod refiner;
mod settings;
mod solutions;

pub use estimate::{Estimate, Solution};
pub use observations::Noise;
pub use refined::{Refined, Status, Units};
pub use refiner::{Proposals, Refiner};
pub use settings::RefineSettings;
pub use solutions::relabel_solutions;
