//! The error, which is that of `inverse-problem`, and the checks that make it.

pub(crate) use inverse_problem::checks::*;
pub use inverse_problem::{Error, ModelError};
