//! Weighted clouds of points, and the heavy-tailed mixtures that are fitted to them.

mod basis;
mod fit;
mod mixture;
mod points;
pub(crate) mod small;
mod student;
mod tile;
mod weights;

pub(crate) use fit::{FitSize, fit_mixture, fit_proposal};
pub(crate) use mixture::StudentMixture;
pub(crate) use points::{Moments, Points, positions};
pub(crate) use student::Student;
pub(crate) use weights::{effective_size, log_add, resample, thin};
