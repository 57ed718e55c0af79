//! What can go wrong.

use run_control::Cancelled;

/// A forward model's own error. It reaches the caller unchanged, in [`Error::Model`].
pub type ModelError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call was refused, or did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of its range.
    #[error("{name} must be {expected}, but is {found}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// What it may be.
        expected: &'static str,
        /// What it was.
        found: String,
    },
    /// Two sizes disagree.
    #[error("expected {expected} {what}, but found {found}")]
    Shape {
        /// What was counted.
        what: &'static str,
        /// The count that the model or the other inputs call for.
        expected: usize,
        /// The count given.
        found: usize,
    },
    /// An angle is out of its range.
    #[error(
        "geometry {index} has {angle} {degrees:?}: incidence and emergence must be at least 0 and \
         under 90 degrees, and the azimuth finite"
    )]
    Geometry {
        /// Its position in the list.
        index: usize,
        /// Which angle.
        angle: &'static str,
        /// Its value.
        degrees: f64,
    },
    /// A point has a NaN or infinite coordinate.
    #[error("parameter {parameter} of point {point} is not finite")]
    Point {
        /// The point's position in the batch.
        point: usize,
        /// The coordinate.
        parameter: usize,
    },
    /// The model has no finite value at any simulated point.
    #[error(
        "the forward model gave NaN or infinity at all {0} simulated points: give a prior that \
         keeps to where it has values"
    )]
    NothingSimulated(usize),
    /// The result would not fit in memory.
    #[error("{points} points of {values} values do not fit in memory")]
    TooLarge {
        /// Points asked for.
        points: usize,
        /// Values in each.
        values: usize,
    },
    /// A standard deviation is negative.
    #[error("the noise of band {band} in observation {row} is negative: {sd:?}")]
    NegativeNoise {
        /// The observation's number.
        row: u64,
        /// The band.
        band: usize,
        /// The value given.
        sd: f64,
    },
    /// No observation has a likelihood, because its errors are zero or unknown.
    #[error(
        "a noise level is needed: give a noise or a model error above zero (it can be estimated \
         only with automatic model error, and more bands than parameters)"
    )]
    NoiseNeeded,
    /// A proposal is not a valid mixture.
    #[error(transparent)]
    Mixture(ModelError),
    /// A prior, or a set of them, is not valid.
    #[error("{0}")]
    Prior(String),
    /// The prior of these parameters is not valid.
    #[error("the prior of {0}: {1}")]
    InPrior(String, #[source] Box<Error>),
    /// The given inputs of this observation are not valid.
    #[error("observation {0}: {1}")]
    InRow(u64, #[source] Box<Error>),
    /// The given inputs are not those that the model takes.
    #[error("the model takes {expected} for each observation, but got {found}")]
    Given {
        /// How many, and their names.
        expected: String,
        /// How many there were.
        found: usize,
    },
    /// A covariance matrix is not valid.
    #[error("the covariance {0}")]
    Covariance(String),
    /// The likelihood does not allow an observed value.
    #[error("band {band} of observation {row} is {value:?}: {problem}")]
    Value {
        /// The observation's number.
        row: u64,
        /// The band.
        band: usize,
        /// The value.
        value: f64,
        /// Why it is refused.
        problem: &'static str,
    },
    /// The likelihood has no way to draw noise.
    #[error("this likelihood cannot simulate noise")]
    CannotSimulate,
    /// A likelihood of the user's own returned this error.
    #[error("the likelihood failed: {0}")]
    Likelihood(#[source] ModelError),
    /// The source of proposals returned this error.
    #[error("no proposal could be made: {0}")]
    Proposal(#[source] ModelError),
    /// The forward model returned this error.
    #[error("the forward model failed: {0}")]
    Model(#[source] ModelError),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl Error {
    /// [`Error::Mixture`], from the mixture's own error.
    pub fn mixture(error: impl Into<ModelError>) -> Self {
        Self::Mixture(error.into())
    }

    pub(crate) fn prior(problem: impl Into<String>) -> Self {
        Self::Prior(problem.into())
    }

    /// [`Error::Setting`].
    pub fn setting(
        name: &'static str,
        expected: &'static str,
        found: impl std::fmt::Debug,
    ) -> Self {
        Self::Setting {
            name,
            expected,
            found: format!("{found:?}"),
        }
    }
}
