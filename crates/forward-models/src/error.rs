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
    #[error("the forward model gave NaN or infinity at all {0} simulated points")]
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
    Mixture(#[from] gmm::GmmError),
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
    pub(crate) fn setting(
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

/// Refuses a setting unless `valid`.
pub(crate) fn require(
    valid: bool,
    name: &'static str,
    expected: &'static str,
    found: impl std::fmt::Debug,
) -> Result<(), Error> {
    if valid {
        return Ok(());
    }
    Err(Error::setting(name, expected, found))
}

pub(crate) fn require_non_negative(name: &'static str, value: f64) -> Result<(), Error> {
    let valid = value.is_finite() && value >= 0.0;
    require(valid, name, "finite and not negative", value)
}

pub(crate) fn require_count(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), Error> {
    if expected == found {
        return Ok(());
    }
    Err(Error::Shape {
        what,
        expected,
        found,
    })
}

/// Zeros for `points` points, or an error where an allocation that large would abort.
pub(crate) fn allocate(points: usize, values: usize) -> Result<Vec<f64>, Error> {
    let zeros = points.checked_mul(values).and_then(vecmath::try_zero_vec);
    zeros.ok_or(Error::TooLarge { points, values })
}
