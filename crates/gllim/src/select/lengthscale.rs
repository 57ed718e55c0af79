//! Lengthscales for someone who gives none.

use faer::MatRef;
use inducing_offline::{GreedyVarSelection, Problem, RandomSubset, Selector};
use kernels::{Kernel, KernelError, SqExponential, median_distance_in, spreads};
use run_control::Quiet;

/// A point with less residual variance than this is too near rounding to be counted on.
const TOLERANCE: f64 = 1e-8;

/// Each column's spread, times the median distance between the points in those units.
pub(super) fn guess_lengthscales(points: MatRef<'_, f64>) -> Result<Vec<f64>, KernelError> {
    let spreads = spreads(points);
    let median = match median_distance_in(points, &spreads) {
        Err(KernelError::NoDistances) => 1.0,
        median => median?,
    };
    Ok(spreads.iter().map(|spread| spread * median).collect())
}

/// Halves the lengthscales until the kernel matrix of a sample has rank `m`, or its rank stops rising.
///
/// In few dimensions, some dozens of points explain all the variance at the median distance.
pub(super) fn shortened(mut lengthscales: Vec<f64>, m: usize, problem: &Problem<'_>) -> Vec<f64> {
    let (points, quiet) = (problem.points, Quiet(problem.observer));
    let size = points.ncols().min(m.saturating_mul(4).max(256));
    // Whatever fails here is left for the selection itself to report.
    let Ok(sample) =
        RandomSubset::new(size).and_then(|subset| subset.select(&Problem::new(points)))
    else {
        return lengthscales;
    };
    let rank_at = |lengthscales: &[f64]| {
        let kernel = SqExponential
            .with_lengthscales(lengthscales.to_vec())
            .ok()?;
        let pivoting = GreedyVarSelection::new(m).ok()?.tolerance(TOLERANCE).ok()?;
        let problem = Problem::new(sample.points.as_ref())
            .kernel(&kernel)
            .observer(&quiet);
        Some(pivoting.select(&problem).ok()?.points.ncols())
    };
    let mut rank = rank_at(&lengthscales);
    while rank.is_some_and(|rank| rank < m) {
        let halves = Vec::from_iter(lengthscales.iter().map(|length| length / 2.0));
        let next = rank_at(&halves);
        if next <= rank {
            break;
        }
        (lengthscales, rank) = (halves, next);
    }
    lengthscales
}
