//! Weighted draws, and how far they can be trusted.

use faer::MatRef;

use super::pareto::pareto_k;
use crate::cloud::{Points, effective_size, positions};
use crate::error::{Error, require, require_count};

/// Above this tail index, importance sampling converges too slowly to be trusted.
pub(super) const MAX_PARETO_K: f64 = 0.7;

/// What a [`Sampler`](crate::Sampler) returns: draws with weights that sum to 1.
#[derive(Clone, Debug)]
pub struct Sample {
    pub(crate) points: Points,
    pub(crate) weights: Vec<f64>,
    /// The estimate of ln p(y).
    pub log_evidence: f64,
    /// How many independent draws from the posterior these are worth.
    pub ess: f64,
    /// The tail index of the weights; absent if they have no tail, or are not importance weights.
    pub pareto_k: Option<f64>,
    /// Whether the draws can be trusted.
    pub converged: bool,
}

impl Sample {
    /// From every draw (L, n) of a proposal, and the log of target over proposal at each.
    ///
    /// It has not converged if k̂ > 0.7, or if the effective sample size is under both 100 and
    /// half the draws, or under 10. A NaN counts as no weight.
    pub fn from_log_weights(draws: MatRef<f64>, log_weights: &[f64]) -> Result<Self, Error> {
        require_count("log weights", draws.ncols(), log_weights.len())?;
        let count = log_weights.len();
        require(count > 0, "the number of draws", "at least 1", count)?;
        let mut sample = Self::weigh(Points::from_columns(draws), log_weights, count);
        sample.converged = sample.pareto_k.is_none_or(|k| k <= MAX_PARETO_K)
            && sample.ess >= (count as f64 / 2.0).clamp(10.0, 100.0);
        Ok(sample)
    }

    /// From those of `n_draws` draws that may have weight. It is not yet judged to have converged.
    pub(crate) fn weigh(points: Points, log_weights: &[f64], n_draws: usize) -> Self {
        let finite = positions(log_weights.iter().map(|weight| weight.is_finite()));
        let mut weights: Vec<f64> = finite.iter().map(|&index| log_weights[index]).collect();
        let log_total = vecmath::softmax_in_place(&mut weights);
        // Arithmetic on weights that are nearly subnormal is slow, and changes nothing.
        (weights.iter_mut()).for_each(|weight| *weight *= f64::from(*weight > 1e-100));
        Self {
            points: if finite.len() == points.len() {
                points
            } else {
                points.select(&finite)
            },
            log_evidence: log_total - (n_draws.max(1) as f64).ln(),
            ess: effective_size(&weights),
            pareto_k: pareto_k(&weights),
            converged: false,
            weights,
        }
    }

    /// The draws (L, n) at which the target is not zero.
    pub fn draws(&self) -> MatRef<'_, f64> {
        self.points.columns()
    }

    /// One for each draw.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }
}
