//! Weighted points, and their summaries.

mod influence;
mod points;
mod quantiles;
pub(crate) mod tile;
mod weights;

pub(crate) use influence::VarianceInfluence;
pub(crate) use points::{Moments, Points, positions};
pub(crate) use quantiles::weighted_quantiles;
pub(crate) use weights::{effective_size, log_add, resample, thin};
