//! The prediction p(y | x). [`formulas`] states it plainly, and the rest computes it fast.

pub(crate) mod formulas;
mod maps;
mod prediction;
mod predictor;
mod spread;

pub use prediction::Prediction;
pub use predictor::Predictor;
