//! The tests of `gmm`.

mod density;
mod fit;
mod marginal;
mod merge;
mod relabel;

use gmm::Mixture;
use gmm::covariance::{AnyCovariance, Covariance, CovarianceKind, Floor, Scatter};
use gmm::faer::Mat;
use gmm::run_control::stream;
use rand::RngExt;

/// Components of about unit variance, with means up to `reach` from the origin.
fn random_mixture(
    count: usize,
    dim: usize,
    kind: CovarianceKind,
    reach: f64,
) -> Mixture<AnyCovariance> {
    let mut rng = stream(count as u64, dim as u64);
    let means = Mat::from_fn(dim, count, |_, _| reach * rng.random_range(-1.0..1.0));
    let weights = (0..count).map(|_| rng.random_range(0.2..1.0)).collect();
    let covariance = |_| {
        let root = Mat::from_fn(dim, 2 * dim + 1, |_, _| {
            rng.random_range(-1.2..1.2) / (dim as f64).sqrt()
        });
        let scatter = vecmath::dense::product(root.as_ref(), root.transpose());
        AnyCovariance::estimate(&kind, Scatter::Dense(scatter.as_ref()), Floor::None).unwrap()
    };
    Mixture::new(
        weights,
        means.as_ref(),
        (0..count).map(covariance).collect(),
    )
    .unwrap()
}

/// Each component's log joint density, by the textbook formula.
fn plain_logs<C: Covariance>(mixture: &Mixture<C>, point: &[f64]) -> Vec<f64> {
    let log = |(k, covariance): (usize, &C)| {
        let residual: Vec<f64> = point
            .iter()
            .zip(mixture.component_mean(k))
            .map(|(x, m)| x - m)
            .collect();
        let log_volume = covariance.log_det() + point.len() as f64 * std::f64::consts::TAU.ln();
        mixture.weights()[k].ln() - 0.5 * (log_volume + covariance.mahalanobis_squared(&residual))
    };
    mixture.covariances().iter().enumerate().map(log).collect()
}

#[track_caller]
fn assert_close(found: f64, expected: f64, tolerance: f64) {
    assert!(
        (found - expected).abs() <= tolerance * (1.0 + expected.abs()),
        "{found} is not {expected}"
    );
}
