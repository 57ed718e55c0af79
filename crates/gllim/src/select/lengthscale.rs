//! A lengthscale for someone who gives none.

use faer::MatRef;
use inducing_offline::{GreedyVarSelection, Problem, RandomSubset, Selector};
use kernels::{Kernel, KernelError, SqExponential, median_distance};
use run_control::Quiet;

/// A point with less residual variance than this is too near rounding to be counted on.
const TOLERANCE: f64 = 1e-8;

/// The median distance, or 1 if all the points are equal.
pub(super) fn guess_lengthscale(points: MatRef<'_, f64>) -> Result<f64, KernelError> {
    match median_distance(points) {
        Err(KernelError::NoDistances) => Ok(1.0),
        median => median,
    }
}

/// Halves `lengthscale` until the kernel matrix of a sample has rank `m`, or its rank stops rising.
///
/// In few dimensions, some dozens of points explain all the variance at the median distance.
pub(super) fn shortened(mut lengthscale: f64, m: usize, problem: &Problem<'_>) -> f64 {
    let (points, quiet) = (problem.points, Quiet(problem.observer));
    let size = points.ncols().min(m.saturating_mul(4).max(256));
    // Whatever fails here is left for the selection itself to report.
    let Ok(sample) =
        RandomSubset::new(size).and_then(|subset| subset.select(&Problem::new(points)))
    else {
        return lengthscale;
    };
    let rank_at = |lengthscale| {
        let kernel = SqExponential.with_lengthscale(lengthscale).ok()?;
        let pivoting = GreedyVarSelection::new(m).ok()?.tolerance(TOLERANCE).ok()?;
        let problem = Problem::new(sample.points.as_ref())
            .kernel(&kernel)
            .observer(&quiet);
        Some(pivoting.select(&problem).ok()?.points.ncols())
    };
    let mut rank = rank_at(lengthscale);
    while rank.is_some_and(|rank| rank < m) {
        let next = rank_at(lengthscale / 2.0);
        if next <= rank {
            break;
        }
        (lengthscale, rank) = (lengthscale / 2.0, next);
    }
    lengthscale
}
