//! The draws from one proposal.

use run_control::Stream;

use super::{Sample, Target};
use crate::cloud::{Points, StudentMixture, effective_size};
use crate::error::Error;

/// Log evidences may always differ by this much, however small their errors seem.
const EVIDENCE_SLACK: f64 = 0.04;

pub(super) struct Round {
    /// The draws that fell inside the cube, with their logits.
    points: Points,
    log_weights: Vec<f64>,
    n_draws: usize,
    log_evidence: f64,
    ess: f64,
}

impl Round {
    /// At most `evaluations` points. Draws outside the cube cost none, so more are made up.
    pub fn draw(
        target: &mut Target,
        mixture: &StudentMixture,
        evaluations: usize,
        rng: &mut Stream,
    ) -> Result<Self, Error> {
        let (mut parts, mut n_draws, mut missing) = (Vec::new(), 0, evaluations);
        while parts.is_empty() || (missing > evaluations / 3 && parts.len() < 16) {
            let draws = mixture.draw(missing, rng);
            let inside = draws.inside_cube();
            n_draws += missing;
            missing -= inside.len();
            parts.push(draws.select(&inside));
        }
        let points = Points::joined(parts.iter());
        let mut log_weights = target.log_likelihood(points.columns())?;
        let points = points.with_logits();
        vecmath::add_scaled(&mut log_weights, -1.0, &mixture.log_density(&points));
        let mut weights = log_weights.clone();
        let log_total = vecmath::softmax_in_place(&mut weights);
        Ok(Self {
            points,
            log_weights,
            n_draws,
            log_evidence: log_total - (n_draws as f64).ln(),
            ess: effective_size(&weights),
        })
    }

    /// The effective share of the evaluations.
    pub fn efficiency(&self) -> f64 {
        self.ess / self.log_weights.len().max(1) as f64
    }

    /// Whether the two give one evidence. It keeps rising while proposals still reach new ground.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let variance = |round: &Self| (1.0 / round.ess - 1.0 / round.n_draws as f64).max(0.0);
        let error = (variance(self) + variance(other)).sqrt();
        (self.log_evidence - other.log_evidence).abs() <= (2.0 * error).max(EVIDENCE_SLACK)
    }

    /// The rounds as one sample, its points still with their logits.
    ///
    /// Each draw keeps the weight from its own proposal. Weighing it against proposals that were
    /// fitted to it would hide the very tails that it reveals.
    pub fn pool(rounds: &[Self]) -> Sample {
        let points = Points::joined(rounds.iter().map(|round| &round.points));
        let log_weights = rounds.iter().flat_map(|round| &round.log_weights);
        let n_draws = rounds.iter().map(|round| round.n_draws).sum();
        Sample::weigh(points, &log_weights.copied().collect::<Vec<_>>(), n_draws)
    }
}
