//! Weighted clouds of points, and the heavy-tailed mixtures that are fitted to them.

mod fit;
mod points;
mod student;
mod tile;
mod weights;

pub(crate) use fit::fit_mixture;
pub(crate) use points::{Moments, Points, positions};
pub(crate) use student::{Student, StudentMixture, jittered_cholesky};
pub(crate) use weights::{effective_size, log_add, resample, thin};
