//! Why an emulated inversion failed.

use inverse_problem::ModelError;
use run_control::Cancelled;

/// Why an emulated inversion failed. The calls that were made are in the store, if there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No emulator can be made and checked with so few calls.
    #[error(
        "budget must be at least {least} for this model, but is {budget}; allow about {usual} for one observation"
    )]
    BudgetTooSmall {
        /// What was given.
        budget: usize,
        /// The least that is accepted.
        least: usize,
        /// What usually suffices.
        usual: usize,
    },
    /// Nearly every call failed.
    #[error(
        "only {finite} of {calls} calls of the model gave finite values: give a prior that keeps to where it has them"
    )]
    TooFewValues {
        /// The calls that succeeded.
        finite: usize,
        /// All calls.
        calls: usize,
    },
    /// The model failed, or the store could not be read or written.
    #[error(transparent)]
    Call(ModelError),
    /// The problem or the settings are invalid.
    #[error(transparent)]
    Problem(inverse_problem::Error),
    /// The emulator could not be fitted.
    #[error("no emulator could be fitted: {0}")]
    Regression(sparse_gp::Error),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl From<inverse_problem::Error> for Error {
    fn from(error: inverse_problem::Error) -> Self {
        match error {
            inverse_problem::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Problem(other),
        }
    }
}

impl From<sparse_gp::Error> for Error {
    fn from(error: sparse_gp::Error) -> Self {
        match error {
            sparse_gp::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Regression(other),
        }
    }
}

impl From<inducing_offline::Error> for Error {
    fn from(error: inducing_offline::Error) -> Self {
        sparse_gp::Error::from(error).into()
    }
}
