//! Why a draw could not be made.

use kernels::KernelError;
use run_control::Cancelled;

/// The most points that an approximate draw may hold.
pub const MAX_APPROXIMATE_SIZE: usize = 4096;

/// Why a draw could not be made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DppError {
    /// More points are wanted than were given.
    #[error("cannot draw {wanted} of {available} points")]
    TooFewPoints {
        /// The size of the draw.
        wanted: usize,
        /// The number of points.
        available: usize,
    },
    /// Every set of the wanted size has determinant zero, to rounding.
    #[error(
        "cannot draw {wanted} points: the kernel matrix has numerical rank {rank}; \
         ask for fewer points or use a shorter lengthscale"
    )]
    Rank {
        /// The numerical rank.
        rank: usize,
        /// The size of the draw.
        wanted: usize,
    },
    /// The kernel's variance at a point is negative or not finite.
    #[error(
        "the kernel's variance at point {point} is {value}: it must be finite and not negative"
    )]
    Variance {
        /// The index of the point.
        point: usize,
        /// k(x, x).
        value: f64,
    },
    /// A factorisation failed.
    #[error(
        "the kernel matrix is not positive semi-definite to the precision that this draw needs; \
         use a smaller variance, a shorter lengthscale or fewer points"
    )]
    Indefinite,
    /// An approximate draw would hold more than [`MAX_APPROXIMATE_SIZE`].
    #[error(
        "a draw from this many points may hold at most {} of them; \
         ask for fewer, or use a longer lengthscale or a smaller variance",
        MAX_APPROXIMATE_SIZE
    )]
    TooLarge,
    /// The points are not valid, or do not suit the kernel.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// An observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}
