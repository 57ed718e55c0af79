//! Why points cannot be selected or measured.

use dpp::DppError;
use kernels::KernelError;
use run_control::Cancelled;

pub(crate) const MAX_GREEDY_VALUES: usize = 1 << 29;

/// Why points could not be selected or measured. Points count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("{name} must be {allowed}, not {value}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// The values that it may take.
        allowed: &'static str,
        /// What it was given.
        value: f64,
    },
    /// There are no data points.
    #[error("there are no points")]
    NoPoints,
    /// More points were asked for than there are.
    #[error("cannot select {wanted} of {available} points")]
    TooFewPoints {
        /// The points asked for.
        wanted: usize,
        /// The points given.
        available: usize,
    },
    /// More points were asked for than have a positive weight.
    #[error("cannot select {wanted} points when only {available} have a positive weight")]
    TooFewWeighted {
        /// The points asked for.
        wanted: usize,
        /// The points with a positive weight.
        available: usize,
    },
    /// The selector needs a kernel, and the problem has none.
    #[error("this selector needs a kernel")]
    NoKernel,
    /// The selector needs targets, and the problem has none.
    #[error("this selector needs targets y and their noise variance")]
    NoTargets,
    /// The problem has weights, which the selector would ignore.
    #[error("this selector cannot use weights: KMeans and RandomSubset can")]
    UnusedWeights,
    /// There is not one target per point.
    #[error("there are {targets} targets for {points} points")]
    TargetCount {
        /// The targets given.
        targets: usize,
        /// The points given.
        points: usize,
    },
    /// A target is NaN, infinite or huge.
    #[error("the target of point {point} is {value:?}: it must be finite (at most 1e100)")]
    InvalidTarget {
        /// The point's index.
        point: usize,
        /// Its target.
        value: f64,
    },
    /// The ELBO cannot be computed in double precision.
    #[error("the noise variance {0:e} is too small beside the kernel's variance and the targets")]
    NoiseTooSmall(f64),
    /// The kernel gave a value that no kernel can.
    #[error("the kernel gave NaN, infinity or a negative variance at point {point}")]
    InvalidKernel {
        /// The point's index.
        point: usize,
    },
    /// The kernel's variance is zero everywhere.
    #[error("the kernel's variance is zero at every point")]
    ZeroKernel,
    /// [`Greedy`](crate::Greedy) would need too much memory.
    #[error(
        "Greedy stores {points} x {wanted} values, over its limit of {}: use a subsample or RpCholesky",
        MAX_GREEDY_VALUES
    )]
    TooLarge {
        /// The points given.
        points: usize,
        /// The points asked for.
        wanted: usize,
    },
    /// The inducing points to be measured are unusable.
    #[error("the inducing points are unusable: {0}")]
    Inducing(Box<Error>),
    /// The points or their weights are unusable.
    #[error(transparent)]
    Data(kmeans::Error),
    /// The kernel's settings are wrong, or do not suit the points.
    #[error(transparent)]
    Kernel(KernelError),
    /// No determinantal draw could be made.
    #[error(transparent)]
    Dpp(DppError),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

impl From<kmeans::Error> for Error {
    fn from(error: kmeans::Error) -> Self {
        match error {
            kmeans::Error::Cancelled(cancelled) => cancelled.into(),
            other => Self::Data(other),
        }
    }
}

impl From<KernelError> for Error {
    fn from(error: KernelError) -> Self {
        match error {
            KernelError::Cancelled(cancelled) => cancelled.into(),
            other => Self::Kernel(other),
        }
    }
}

impl From<DppError> for Error {
    fn from(error: DppError) -> Self {
        match error {
            DppError::Cancelled(cancelled) => cancelled.into(),
            DppError::Kernel(error) => error.into(),
            other => Self::Dpp(other),
        }
    }
}

/// `value`, if it is `valid`.
pub(crate) fn setting(
    name: &'static str,
    allowed: &'static str,
    value: f64,
    valid: bool,
) -> Result<f64, Error> {
    valid.then_some(value).ok_or(Error::Setting {
        name,
        allowed,
        value,
    })
}

pub(crate) fn at_least_one(name: &'static str, count: usize) -> Result<usize, Error> {
    setting(name, "at least 1", count as f64, count > 0).map(|_| count)
}

pub(crate) fn positive(name: &'static str, value: f64) -> Result<f64, Error> {
    setting(
        name,
        "positive and finite",
        value,
        value > 0.0 && value.is_finite(),
    )
}

pub(crate) fn fraction(name: &'static str, value: f64) -> Result<f64, Error> {
    setting(name, "from 0 to 1", value, (0.0..=1.0).contains(&value))
}
