//! Why a clustering can fail, and the checks of its input.

use std::ops::Range;

use faer::MatRef;
use run_control::{Cancelled, reduce_blocks};
use vecmath::{LANES, Simd, Vector, first_non_finite, packed_columns, with_simd};

/// Why points could not be clustered.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Zero clusters were asked for.
    #[error("the number of clusters must be at least 1")]
    NoClusters,
    /// There are fewer points than clusters.
    #[error("{clusters} clusters need at least as many points, but there are {points}")]
    TooFewPoints {
        /// The clusters asked for.
        clusters: usize,
        /// The points given.
        points: usize,
    },
    /// The points have no coordinates.
    #[error("the points must have at least one dimension")]
    NoDimensions,
    /// A coordinate is NaN or infinite.
    #[error("coordinate {coordinate} of point {point} is NaN or infinite")]
    NonFinite {
        /// The point's index.
        point: usize,
        /// The coordinate's index.
        coordinate: usize,
    },
    /// Squared distances would overflow or vanish.
    #[error("the largest coordinate has size {0:e}, outside 1e-100 to 1e100: rescale the points")]
    Scale(f64),
    /// There is not one weight per point.
    #[error("there are {weights} weights for {points} points")]
    WeightCount {
        /// The weights given.
        weights: usize,
        /// The points given.
        points: usize,
    },
    /// A weight is negative, NaN or infinite.
    #[error("the weight of point {point} is {value}, but must be finite and not negative")]
    InvalidWeight {
        /// The point's index.
        point: usize,
        /// Its weight.
        value: f64,
    },
    /// No weight is positive.
    #[error("every weight is zero")]
    ZeroWeights,
    /// The tolerance is negative or NaN.
    #[error("the tolerance is {0}, but must be zero or more")]
    InvalidTolerance(f64),
    /// The observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

/// Checks that the points have coordinates, all finite, and that the largest of them is zero or
/// between 1e-100 and 1e100 in size.
pub fn check_points(points: MatRef<f64>) -> Result<(), Error> {
    const BLOCK_VALUES: usize = 1 << 17;
    let (dimension, count) = points.shape();
    if dimension == 0 {
        return Err(Error::NoDimensions);
    }
    let largest_of = |block: Range<usize>| {
        let values = packed_columns(points.subcols(block.start, block.len()));
        largest_size(&values).map_err(|at| Error::NonFinite {
            point: block.start + at / dimension,
            coordinate: at % dimension,
        })
    };
    let largest = reduce_blocks(count, BLOCK_VALUES / dimension, largest_of, f64::max)?;
    if largest != 0.0 && !(1e-100..=1e100).contains(&largest) {
        return Err(Error::Scale(largest));
    }
    Ok(())
}

/// The largest absolute value, or the position of the first value that is not finite.
fn largest_size(values: &[f64]) -> Result<f64, usize> {
    let (largest, total) = with_simd!(|simd| {
        let (mut largest, mut total) = (simd.zero(), simd.zero());
        for chunk in values.chunks(LANES) {
            let sizes = simd.load_partial(chunk, 0.0).abs();
            largest = largest.max(sizes);
            total += sizes;
        }
        (largest.largest(), total.sum())
    });
    if total.is_finite() {
        return Ok(largest);
    }
    first_non_finite(values).map_or(Ok(largest), Err)
}

/// Checks that there is one finite weight per point, that none is negative, and that one is positive.
pub fn check_weights(weights: &[f64], points: usize) -> Result<(), Error> {
    if weights.len() != points {
        let weights = weights.len();
        return Err(Error::WeightCount { weights, points });
    }
    if let Some(point) = weights.iter().position(|w| !(w.is_finite() && *w >= 0.0)) {
        let value = weights[point];
        return Err(Error::InvalidWeight { point, value });
    }
    if weights.iter().all(|&weight| weight == 0.0) {
        return Err(Error::ZeroWeights);
    }
    Ok(())
}
