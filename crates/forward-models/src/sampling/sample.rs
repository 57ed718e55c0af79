//! The sampler trait, and the weighted draws that it returns.

use faer::MatRef;
use gmm::Mixture;
use run_control::Stream;

use super::pareto::pareto_k;
use crate::draws::{Points, effective_size, positions};
use crate::error::{Error, require, require_count};
use crate::target::Target;

/// The most draws or evaluations for one observation.
pub(crate) const MAX_DRAWS: usize = 100_000_000;

/// A way to draw from the posterior of one observation.
pub trait Sampler: Sync {
    /// Refuses settings that cannot work, before any observation is sampled.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Weighted draws from `target`, guided by `proposal`, or by the prior when there is none.
    ///
    /// All randomness must come from `rng`.
    fn sample(
        &self,
        target: &mut Target,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Sample, Error>;
}

/// Above this tail index, importance sampling converges too slowly to be trusted.
const MAX_PARETO_K: f64 = 0.7;

/// What a [`Sampler`] returns: draws with weights that sum to 1.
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
        let mut sample = Self::weigh(
            Points::from_columns(draws),
            log_weights.to_vec(),
            count as f64,
        );
        sample.converged =
            sample.has_light_tail() && sample.ess >= (count as f64 / 2.0).clamp(10.0, 100.0);
        Ok(sample)
    }

    /// From those of `n_draws` draws that may have weight. It is not yet judged to have converged.
    pub(crate) fn weigh(mut points: Points, mut weights: Vec<f64>, n_draws: f64) -> Self {
        if vecmath::first_non_finite(&weights).is_some() {
            points = points.select(&positions(weights.iter().map(|weight| weight.is_finite())));
            weights.retain(|weight| weight.is_finite());
        }
        let log_total = vecmath::softmax_in_place(&mut weights);
        // Arithmetic on weights that are nearly subnormal is slow, and changes nothing.
        (weights.iter_mut()).for_each(|weight| *weight *= f64::from(*weight > 1e-100));
        Self {
            points,
            log_evidence: log_total - n_draws.max(1.0).ln(),
            ess: effective_size(&weights),
            pareto_k: None,
            converged: false,
            weights,
        }
    }

    /// From a mixture of two targets, of which `other` has this share. The evidence stays this one's, unless it has no part.
    pub(crate) fn mixed(self, other: Self, share: f64) -> Self {
        if share == 1.0 {
            return other;
        }
        if other.weights.is_empty() {
            return Self {
                converged: false,
                ..self
            };
        }
        let parts = [(&self, 1.0 - share), (&other, share)];
        let weights = parts.map(|(part, share)| part.weights.iter().map(move |it| it * share));
        let variance: f64 = parts
            .iter()
            .map(|(part, share)| share * share / part.ess)
            .sum();
        Self {
            points: Points::joined([&self.points, &other.points].into_iter()),
            weights: weights.into_iter().flatten().collect(),
            log_evidence: self.log_evidence,
            ess: variance.recip(),
            pareto_k: self
                .pareto_k
                .into_iter()
                .chain(other.pareto_k)
                .reduce(f64::max),
            converged: self.converged && other.converged,
        }
    }

    /// Measures the tail index, and says whether it is small enough.
    pub(super) fn has_light_tail(&mut self) -> bool {
        self.pareto_k = pareto_k(&self.weights);
        self.pareto_k.is_none_or(|k| k <= MAX_PARETO_K)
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
