//! What can be wrong with a kernel's settings or its points.

use faer::MatRef;
use run_control::Cancelled;
use vecmath::{LANES, Simd, Vector, packed_columns, with_simd};

/// The largest size of a coordinate, a setting or a setting's inverse, so that squares are finite.
pub const MAX_MAGNITUDE: f64 = 1e150;
pub(crate) const MAX_PARTS: usize = 512;

/// Why a kernel could not be made or applied. Points and coordinates count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum KernelError {
    /// A lengthscale, variance or shape is out of range.
    #[error("{name} must be positive and finite (from 1e-150 to 1e150), not {value:?}")]
    Setting {
        /// The setting.
        name: &'static str,
        /// What it was given.
        value: f64,
    },
    /// The lengthscales do not match the points.
    #[error("the kernel has {lengthscales} lengthscales but the points have dimension {dimension}")]
    Lengthscales {
        /// How many the kernel has.
        lengthscales: usize,
        /// How many it needs.
        dimension: usize,
    },
    /// The list of lengthscales is empty.
    #[error("at least one lengthscale is needed")]
    NoLengthscales,
    /// Two sets of points do not match.
    #[error("the points have dimension {found}, but {expected} was expected")]
    Dimension {
        /// The dimension of the first set.
        expected: usize,
        /// The dimension of the second.
        found: usize,
    },
    /// The points have dimension 0.
    #[error("the points have dimension 0: each needs at least one coordinate")]
    NoCoordinates,
    /// A coordinate is NaN, infinite, or above [`MAX_MAGNITUDE`].
    #[error(
        "coordinate {coordinate} of point {point} is {value:?}: it must be finite (at most 1e150)"
    )]
    Coordinate {
        /// The index of the point.
        point: usize,
        /// The index of the coordinate.
        coordinate: usize,
        /// What it holds.
        value: f64,
    },
    /// There is no distance to take the median of.
    #[error("the median distance needs at least two different points")]
    NoDistances,
    /// A matrix does not fit in memory.
    #[error("a {rows} x {columns} matrix does not fit in memory")]
    TooLarge {
        /// Its rows.
        rows: usize,
        /// Its columns.
        columns: usize,
    },
    /// An [`AnyKernel`](crate::AnyKernel) has more parts than can be stored.
    #[error("a kernel may have at most {MAX_PARTS} parts")]
    TooManyParts,
    /// An observer stopped the call.
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

pub(crate) fn positive(name: &'static str, value: f64) -> Result<f64, KernelError> {
    if (1.0 / MAX_MAGNITUDE..=MAX_MAGNITUDE).contains(&value) {
        Ok(value)
    } else {
        Err(KernelError::Setting { name, value })
    }
}

/// Checks that points have coordinates, none of them NaN or above [`MAX_MAGNITUDE`].
pub fn check_points(points: MatRef<'_, f64>) -> Result<(), KernelError> {
    const BLOCK_VALUES: usize = 1 << 14;
    let (dimension, count) = points.shape();
    if dimension == 0 {
        return Err(KernelError::NoCoordinates);
    }
    let step = BLOCK_VALUES.div_ceil(dimension);
    for start in (0..count).step_by(step) {
        let block = packed_columns(points.subcols(start, step.min(count - start)));
        if let Some(at) = with_simd!(|simd| first_too_large(simd, &block)) {
            return Err(KernelError::Coordinate {
                point: start + at / dimension,
                coordinate: at % dimension,
                value: block[at],
            });
        }
    }
    Ok(())
}

#[inline(always)]
fn first_too_large<S: Simd>(simd: S, values: &[f64]) -> Option<usize> {
    // One test for the whole slice is quicker than one for each vector. NaN survives a sum.
    let (whole, rest) = values.as_chunks::<{ 2 * LANES }>();
    let mut sizes = [simd.zero(); 2];
    for pair in whole {
        sizes[0] += simd.load(pair).abs();
        sizes[1] += simd.load(&pair[LANES..]).abs();
    }
    let total = (sizes[0] + sizes[1]).sum() + rest.iter().map(|x| x.abs()).sum::<f64>();
    if total <= MAX_MAGNITUDE {
        return None;
    }
    values
        .iter()
        .position(|x| x.is_nan() || x.abs() > MAX_MAGNITUDE)
}
