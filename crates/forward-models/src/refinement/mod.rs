//! From observations to posteriors that can be reported.

mod correlation;
mod estimate;
mod goodness;
mod model_error;
mod one_row;
mod packed;
mod pattern;
mod refined;
mod refiner;
mod settings;
mod solutions;
mod summary;

pub use estimate::{Estimate, Solution};
pub use packed::PackedRows;
pub use refined::{Refined, Units, relabel_solutions};
pub use refiner::{Proposals, Refiner};
pub use settings::RefineSettings;
