//! Why a regression cannot be fitted or used.

use kernels::KernelError;
use run_control::Cancelled;

/// The most inducing points. A model holds several M × M matrices, and takes M³ steps to solve.
pub const MAX_POINTS: usize = 8192;

/// Why a regression could not be fitted or used. Rows and columns count from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is too little to fit to.
    #[error("a fit needs at least 2 rows, but was given {0} sample(s)")]
    TooFewRows(u64),
    /// A size is not what it must be.
    #[error("expected {expected} {what}, but found {found}")]
    Count {
        /// What was counted.
        what: &'static str,
        /// How many there must be.
        expected: usize,
        /// How many there are.
        found: usize,
    },
    /// x or y has no columns.
    #[error("{0} has no columns")]
    NoColumns(&'static str),
    /// A value is missing, infinite or huge.
    #[error("{side} is {value:?} in row {row}, column {column}: it must be finite (at most 1e50)")]
    Value {
        /// `x` or `y`.
        side: &'static str,
        /// The sample.
        row: u64,
        /// The input or output.
        column: usize,
        /// What it holds.
        value: f64,
    },
    /// There are no inducing points, or too many.
    #[error("there must be from 1 to {MAX_POINTS} inducing points, not {0}")]
    PointCount(usize),
    /// The given noise is out of range.
    #[error("noise must be a standard deviation from 1e-50 to 1e50, not {0:?}")]
    Noise(f64),
    /// The kernel is not a covariance on these points.
    #[error("the kernel matrix is not finite and positive semi-definite")]
    Indefinite,
    /// A stored model or sum is inconsistent.
    #[error("the saved regression is invalid: {0}")]
    Saved(&'static str),
    /// The kernel's settings are wrong, or do not suit the points.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// The points could not be chosen or used.
    #[error(transparent)]
    Selection(inducing_offline::Error),
    /// An online selector refused a batch.
    #[error(transparent)]
    Online(#[from] inducing_online::Error),
    /// The blocks could not be read.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl From<inducing_offline::Error> for Error {
    fn from(error: inducing_offline::Error) -> Self {
        match error {
            inducing_offline::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Selection(other),
        }
    }
}

pub(crate) fn require_count(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), Error> {
    (expected == found).then_some(()).ok_or(Error::Count {
        what,
        expected,
        found,
    })
}

pub(crate) fn check_point_count(count: usize) -> Result<(), Error> {
    let valid = (1..=MAX_POINTS).contains(&count);
    valid.then_some(()).ok_or(Error::PointCount(count))
}
