//! The inverse density p(x | y) and the forward density p(y | x).

mod band_maps;
mod batch;
mod bordered;
mod dense_noise;
mod diagonal_noise;
mod envelope;
mod error;
mod factored;
mod findings;
mod inverse_parameters;
mod inverter;
mod irregular;
mod large_factor;
mod latent;
mod local;
mod noise;
mod noise_volume;
mod panel;
mod point_density;
mod posterior;
mod prediction;
mod prediction_spread;
mod predictor;
mod queries;
mod records;
mod row;
mod screen;
mod summaries;

pub use error::ConditionalError;
pub use inverse_parameters::InverseComponent;
pub use inverter::Inverter;
pub use noise::Noise;
pub use posterior::Posterior;
pub use prediction::Prediction;
pub use predictor::Predictor;
pub use row::{RowPosterior, Status};

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/inversion.md")]
struct Manual;
