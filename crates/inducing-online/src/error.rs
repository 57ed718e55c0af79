//! Why a state cannot be started, updated, listed or loaded.

use dpp::DppError;
use kernels::KernelError;
use run_control::Cancelled;

/// Why a state could not be started, updated, listed or loaded. Points count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("{name} must be {range}, not {value}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// The values that it may take.
        range: &'static str,
        /// What it was given.
        value: f64,
    },
    /// A batch does not match the earlier ones.
    #[error("the batch has dimension {found}, but the state has dimension {expected}")]
    Dimension {
        /// The state's dimension.
        expected: usize,
        /// The batch's.
        found: usize,
    },
    /// A one-off set was asked of no points.
    #[error("there are no points to select from")]
    NoPoints,
    /// The state would hold more points than it can.
    #[error("this state holds at most {most} points, not {count}")]
    TooManyPoints {
        /// How many it would hold.
        count: usize,
        /// How many it can.
        most: usize,
    },
    /// A grid has too many points for what was asked of it.
    #[error(
        "a grid of about 1e{digits:.0} points is too large to list: \
         use fewer points per dimension, or index the grid without listing it"
    )]
    GridTooLarge {
        /// The decimal logarithm of the number of points.
        digits: f64,
    },
    /// A grid's bounds do not pair up.
    #[error("there are {0} lower bounds but {1} upper bounds")]
    BoundCounts(usize, usize),
    /// A grid's bounds are the wrong way round.
    #[error("the lower bound of dimension {0} is above its upper bound")]
    Bounds(usize),
    /// The kernel is not a product over dimensions.
    #[error("the kernel is not separable by dimension, so it has no Kronecker factors")]
    NotSeparable,
    /// The kernel gave a variance that no kernel can.
    #[error("the kernel's variance at point {0} is negative or not finite")]
    Variance(usize),
    /// A saved state contradicts itself.
    #[error("the saved state is not valid: {0}")]
    Saved(&'static str),
    /// The points or the kernel's settings are wrong, or do not suit each other.
    #[error(transparent)]
    Kernel(KernelError),
    /// No determinantal draw could be made.
    #[error(transparent)]
    Dpp(DppError),
    /// The first centres could not be placed.
    #[error(transparent)]
    Seeding(kmeans::Error),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Wraps another crate's error, but lifts its cancellation to the top.
macro_rules! wrap_error {
    ($source:ty => $variant:ident) => {
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                type Source = $source;
                match error {
                    Source::Cancelled(cancelled) => Self::Cancelled(cancelled),
                    other => Self::$variant(other),
                }
            }
        }
    };
}
wrap_error!(KernelError => Kernel);
wrap_error!(DppError => Dpp);
wrap_error!(kmeans::Error => Seeding);

pub(crate) fn require(
    valid: bool,
    name: &'static str,
    range: &'static str,
    value: f64,
) -> Result<(), Error> {
    if valid {
        Ok(())
    } else {
        Err(Error::Setting { name, range, value })
    }
}

pub(crate) fn not_zero(name: &'static str, count: usize) -> Result<usize, Error> {
    require(count > 0, name, "at least 1", 0.0)?;
    Ok(count)
}
