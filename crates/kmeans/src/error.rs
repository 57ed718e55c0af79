//! Why a clustering can fail, and the checks of its input.

use faer::MatRef;
use run_control::Cancelled;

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

/// Checks that the points have coordinates, all finite.
pub fn check_points(points: MatRef<f64>) -> Result<(), Error> {
    if points.nrows() == 0 {
        return Err(Error::NoDimensions);
    }
    match vecmath::first_non_finite_entry(points) {
        Some((coordinate, point)) => Err(Error::NonFinite { point, coordinate }),
        None => Ok(()),
    }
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
