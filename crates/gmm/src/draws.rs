//! The steps of a draw from a mixture.

use covariance::{Covariance, Form};
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// Picks components in proportion to their weights.
pub(crate) struct Picker {
    cumulative: Vec<f64>,
}

impl Picker {
    pub fn new(weights: &[f64]) -> Self {
        let mut total = 0.0;
        let add = |weight: &f64| {
            total += weight;
            total
        };
        Self {
            cumulative: weights.iter().map(add).collect(),
        }
    }

    #[inline]
    pub fn pick<R: Rng + ?Sized>(&self, rng: &mut R) -> usize {
        let (total, earlier) = self
            .cumulative
            .split_last()
            .expect("at least one component");
        let level = rng.random::<f64>() * total;
        earlier.partition_point(|sum| *sum <= level)
    }
}

pub(crate) fn whole_draws(out: &mut [f64], dim: usize) -> impl Iterator<Item = &mut [f64]> {
    assert!(
        out.len().is_multiple_of(dim),
        "room for a whole number of draws"
    );
    out.chunks_exact_mut(dim)
}

#[inline]
pub(crate) fn draw_normal<R: Rng + ?Sized>(
    mean: &[f64],
    covariance: &impl Covariance,
    draw: &mut [f64],
    rng: &mut R,
) {
    draw.copy_from_slice(mean);
    let form = covariance.form();
    for j in 0..draw.len() {
        let normal: f64 = rng.sample(StandardNormal);
        match form {
            Form::Isotropic(variance) => draw[j] += variance.sqrt() * normal,
            Form::Diagonal(variances) => draw[j] += variances[j].sqrt() * normal,
            Form::Dense { factor, .. } => {
                for (i, value) in draw.iter_mut().enumerate().skip(j) {
                    *value += factor[(i, j)] * normal;
                }
            }
        }
    }
}
