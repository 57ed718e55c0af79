//! Heavy-tailed mixtures, and their fit to weighted points.

mod basis;
mod fit;
mod mixture;
mod student;

pub(crate) use fit::{FitSize, fit_mixture, fit_proposal};
pub(crate) use mixture::{Component, StudentMixture};
pub(crate) use student::Student;
