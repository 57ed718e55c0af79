//! The inverse density p(x | y) and the forward density p(y | x).

mod batch;
mod error;
mod factored;
mod forward;
mod inverse_parameters;
mod inverter;
mod local;
mod noise;
mod own_noise;
mod posterior;
mod queries;
mod records;
mod row;
mod screen;

pub use error::ConditionalError;
pub use forward::Prediction;
pub use inverse_parameters::InverseComponent;
pub use inverter::Inverter;
pub use noise::Noise;
pub use posterior::Posterior;
pub use row::{RowPosterior, Status};
