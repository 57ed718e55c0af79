//! Why a model could not be made or fitted.

use covariance::CovarianceError;
use gmm::GmmError;
use run_control::Cancelled;

use crate::ConditionalError;

/// The error of a caller's own data source or checkpoint, passed on intact.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Why a model could not be made or fitted. Samples, columns and components count from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something has the wrong size.
    #[error("expected {expected} {what}, found {found}")]
    Shape {
        /// What was counted.
        what: &'static str,
        /// The right number.
        expected: usize,
        /// The number given.
        found: usize,
    },
    /// There is none of something that is needed.
    #[error("there are no {0}")]
    Empty(&'static str),
    /// The data hold NaN or an infinity.
    #[error("{array} holds NaN or infinity in row {sample}, column {column} (counting from 0)")]
    NotFinite {
        /// `x` or `y`.
        array: &'static str,
        /// The sample.
        sample: usize,
        /// The position within the sample.
        column: usize,
    },
    /// A column's variance is beyond the range of `f64`.
    #[error("column {column} of {array} is too large or too small to square: rescale it")]
    Scale {
        /// `x` or `y`.
        array: &'static str,
        /// The position within a sample.
        column: usize,
    },
    /// Too many samples to leave out have what looks like a fill value in x.
    #[error(
        "column {column} of x (counting from 0) is often {value}, far from its other values: remove \
         the rows with such fill values, or keep outliers if they are real"
    )]
    FillValues {
        /// The position within a sample.
        column: usize,
        /// The value.
        value: f64,
    },
    /// There are more components than samples.
    #[error("{components} components need at least as many samples, but there are {samples}")]
    TooFewSamples {
        /// The number of samples.
        samples: usize,
        /// The number of components.
        components: usize,
    },
    /// A setting is out of range.
    #[error("{name} must be {rule}, but is {value}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// What it must be.
        rule: &'static str,
        /// What it is.
        value: f64,
    },
    /// A parameter is not allowed.
    #[error("{name} of component {component} {problem}")]
    Parameter {
        /// `Pi`, `A`, `B`, `C`, `Gamma` or `Sigma`.
        name: &'static str,
        /// The component.
        component: usize,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// A covariance is not valid.
    #[error("{name} of component {component}: {cause}")]
    Covariance {
        /// `Gamma` or `Sigma`.
        name: &'static str,
        /// The component.
        component: usize,
        /// What is wrong with it.
        cause: CovarianceError,
    },
    /// Two things that must belong together do not.
    #[error("{0}")]
    Mismatch(&'static str),
    /// The model gives the data no density within the range of `f64`.
    #[error(
        "the likelihood is not finite: the data lie too far from the model, or the samples are so few that it has no noise"
    )]
    Likelihood,
    /// The clustering that starts a fit failed.
    #[error("could not start the fit: {0}")]
    Start(String),
    /// A Gaussian mixture could not be made or fitted.
    #[error(transparent)]
    Mixture(GmmError),
    /// A candidate model could not be scored.
    #[error("could not invert the held-out samples: {0}")]
    HeldOut(ConditionalError),
    /// The caller's data source or checkpoint failed.
    #[error(transparent)]
    Source(SourceError),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl From<kmeans::Error> for Error {
    fn from(error: kmeans::Error) -> Self {
        match error {
            kmeans::Error::Cancelled { .. } => Self::Cancelled(Cancelled),
            other => Self::Start(other.to_string()),
        }
    }
}

impl From<GmmError> for Error {
    fn from(error: GmmError) -> Self {
        match error {
            GmmError::Cancelled(cancelled) => Self::Cancelled(cancelled),
            other => Self::Mixture(other),
        }
    }
}

impl From<ConditionalError> for Error {
    fn from(error: ConditionalError) -> Self {
        match error {
            ConditionalError::Cancelled(cancelled) => Self::Cancelled(cancelled),
            other => Self::HeldOut(other),
        }
    }
}

pub(crate) fn expect_len(what: &'static str, expected: usize, found: usize) -> Result<(), Error> {
    if expected == found {
        return Ok(());
    }
    Err(Error::Shape {
        what,
        expected,
        found,
    })
}

pub(crate) fn require(
    holds: bool,
    name: &'static str,
    rule: &'static str,
    value: f64,
) -> Result<(), Error> {
    if holds {
        return Ok(());
    }
    Err(Error::Setting { name, rule, value })
}

/// Names the covariance that failed.
pub(crate) fn in_covariance(
    name: &'static str,
    component: usize,
) -> impl FnOnce(CovarianceError) -> Error {
    move |cause| Error::Covariance {
        name,
        component,
        cause,
    }
}
