//! From observations to posteriors that can be reported.

mod batch;
mod correlation;
mod counts;
mod estimate;
mod goodness;
mod linear_fit;
mod model_error;
mod one_row;
mod packed;
mod pattern;
mod plateau;
mod refined;
mod refiner;
mod relative;
mod resolution;
mod settings;
mod shared;
mod solutions;
mod structure;
mod summary;

pub use batch::Proposals;
pub use estimate::{Estimate, Solution};
pub use packed::PackedRows;
pub use refined::{Refined, Units, relabel_solutions};
pub use refiner::Refiner;
pub use settings::RefineSettings;
