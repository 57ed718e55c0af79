//! The draws from one proposal.

use run_control::Stream;

use super::Sample;
use crate::draws::{Points, effective_size};
use crate::error::Error;
use crate::proposal::StudentMixture;
use crate::target::Target;

/// Log evidences may always differ by this much, however small their errors seem.
const EVIDENCE_SLACK: f64 = 0.04;
/// The most draws that are made for each one that is wanted inside the cube.
const MAX_ATTEMPTS: usize = 64;
const MAX_DRAWS_AT_ONCE: usize = 1 << 14;

pub(super) struct Round {
    mixture: StudentMixture,
    /// The draws that fell inside the cube, with their logits.
    parts: Vec<Points>,
    log_weights: Vec<f64>,
    n_draws: usize,
    pub log_evidence: f64,
    pub ess: f64,
}

impl Round {
    pub async fn draw(
        target: &mut Target<'_>,
        mixture: StudentMixture,
        evaluations: usize,
        rng: &mut Stream,
    ) -> Result<Self, Error> {
        let mut round = Self {
            mixture,
            parts: Vec::new(),
            log_weights: Vec::new(),
            n_draws: 0,
            log_evidence: f64::NEG_INFINITY,
            ess: 0.0,
        };
        round.extend(target, evaluations, rng).await?;
        Ok(round)
    }

    /// Adds about `evaluations` points. Draws outside the cube cost none, so more are made up.
    pub async fn extend(
        &mut self,
        target: &mut Target<'_>,
        evaluations: usize,
        rng: &mut Stream,
    ) -> Result<(), Error> {
        let (before, mut parts, mut found) = (self.n_draws, Vec::new(), 0);
        let affordable = target.evaluations_left();
        while parts.is_empty()
            || (5 * found < 4 * evaluations && self.n_draws - before < MAX_ATTEMPTS * evaluations)
        {
            let attempts = (self.n_draws + 1) as f64 / (self.len() + found + 1) as f64;
            let count = ((evaluations - found) as f64 * attempts) as usize;
            let count = count.min(MAX_DRAWS_AT_ONCE).min(affordable - found);
            let draws = self.mixture.draw(count, rng);
            let inside = draws.inside_cube();
            (self.n_draws, found) = (self.n_draws + count, found + inside.len());
            parts.push(if inside.len() == count {
                draws
            } else {
                draws.select(&inside)
            });
            if found == affordable {
                break;
            }
        }
        let points = if parts.len() == 1 {
            parts.remove(0)
        } else {
            Points::joined(parts.iter())
        };
        let mut log_weights = target.log_densities(&points).await?;
        let points = points.with_logits();
        vecmath::add_scaled(&mut log_weights, -1.0, &self.mixture.log_density(&points));
        self.parts.push(points);
        self.log_weights.extend(log_weights);
        let mut weights = self.log_weights.clone();
        self.log_evidence = vecmath::softmax_in_place(&mut weights) - (self.n_draws as f64).ln();
        self.ess = effective_size(&weights);
        Ok(())
    }

    /// The number of evaluations.
    pub fn len(&self) -> usize {
        self.log_weights.len()
    }

    /// The effective share of the evaluations.
    pub fn efficiency(&self) -> f64 {
        self.ess / self.len().max(1) as f64
    }

    /// Whether the two give one evidence. It keeps rising while proposals still reach new ground.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let variance = |round: &Self| (1.0 / round.ess - 1.0 / round.n_draws as f64).max(0.0);
        let error = (variance(self) + variance(other)).sqrt();
        (self.log_evidence - other.log_evidence).abs() <= (2.5 * error).max(EVIDENCE_SLACK)
    }

    /// This round and the one before it as one sample, its points still with their logits.
    ///
    /// Each draw keeps the weight from its own proposal. Weighing it against proposals that were
    /// fitted to it would hide the very tails that it reveals. An earlier round that was less
    /// efficient counts for less, and the latest always counts in full.
    pub fn pool(&self, earlier: Option<&Self>) -> Sample {
        let (mut log_weights, mut n_draws) = (self.log_weights.clone(), self.n_draws as f64);
        let earlier = earlier.filter(|earlier| earlier.ess > 0.0);
        if let Some(earlier) = earlier {
            let rate = |round: &Self| round.ess / round.n_draws as f64;
            let share = (rate(earlier) / rate(self)).min(1.0);
            let log_share = share.ln();
            log_weights.extend(earlier.log_weights.iter().map(|weight| weight + log_share));
            n_draws += share * earlier.n_draws as f64;
        }
        let parts = self
            .parts
            .iter()
            .chain(earlier.iter().flat_map(|round| &round.parts));
        Sample::weigh(Points::joined(parts), log_weights, n_draws)
    }
}
