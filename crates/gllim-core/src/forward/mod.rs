//! The prediction p(y | x). [`formulas`] states it plainly, and the rest computes it fast.

mod band_maps;
pub(crate) mod formulas;
mod prediction;
mod predictor;
mod spread;

pub use prediction::Prediction;
pub use predictor::Predictor;
