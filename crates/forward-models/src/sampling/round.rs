//! The draws from one proposal.

use run_control::Stream;
use vecmath::{LANES, Simd, Vector, with_simd};

use super::Sample;
use crate::draws::{Points, effective_size, log_add};
use crate::error::Error;
use crate::proposal::{Student, StudentMixture};
use crate::target::Target;

/// Log evidences may always differ by this much, however small their errors seem.
const EVIDENCE_SLACK: f64 = 0.04;
/// The most draws that are made for each one that is wanted inside the cube.
const MAX_ATTEMPTS: usize = 64;
const MAX_DRAWS_AT_ONCE: usize = 1 << 14;

pub(super) struct Round {
    mixture: StudentMixture,
    /// The draws that fell inside the cube.
    points: Points,
    log_proposals: Vec<f64>,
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
            points: Points::zeros(target.n_parameters(), 0),
            log_proposals: Vec::new(),
            log_weights: Vec::new(),
            n_draws: 0,
            log_evidence: f64::NEG_INFINITY,
            ess: 0.0,
        };
        round.extend(target, evaluations, rng).await?;
        Ok(round)
    }

    /// Adds about `evaluations` points from the same proposal.
    pub async fn extend(
        &mut self,
        target: &mut Target<'_>,
        evaluations: usize,
        rng: &mut Stream,
    ) -> Result<(), Error> {
        let so_far = (self.n_draws, self.len());
        let (points, n_draws) = draw_inside(
            &self.mixture,
            evaluations,
            target.evaluations_left(),
            so_far,
            rng,
        );
        self.add(target, points, n_draws).await
    }

    /// Adds points from one more component, and weighs all draws against the enlarged proposal, as
    /// incremental mixture importance sampling does (Raftery and Bao 2010).
    pub async fn add_component(
        &mut self,
        target: &mut Target<'_>,
        student: Student,
        evaluations: usize,
        rng: &mut Stream,
    ) -> Result<(), Error> {
        let added = StudentMixture::of(target.n_parameters(), vec![(1.0, student.into())]);
        let (points, n_draws) =
            draw_inside(&added, evaluations, target.evaluations_left(), (0, 0), rng);
        let share = n_draws as f64 / (self.n_draws + n_draws) as f64;
        let (log_old, log_new) = ((1.0 - share).ln(), share.ln());
        let mut enlarged = added.log_density(&self.points);
        with_simd!(|simd| for (new, old) in enlarged
            .chunks_mut(LANES)
            .zip(self.log_proposals.chunks(LANES))
        {
            log_add(
                simd,
                simd.load_partial(new, 0.0) + log_new,
                simd.load_partial(old, 0.0) + log_old,
            )
            .store_partial(new);
        });
        vecmath::add_scaled(&mut self.log_weights, 1.0, &self.log_proposals);
        vecmath::add_scaled(&mut self.log_weights, -1.0, &enlarged);
        self.log_proposals = enlarged;
        (self.mixture.components.iter_mut()).for_each(|component| component.0 *= 1.0 - share);
        self.mixture.add(share, &added.components);
        self.add(target, points, n_draws).await
    }

    async fn add(
        &mut self,
        target: &mut Target<'_>,
        points: Points,
        n_draws: usize,
    ) -> Result<(), Error> {
        let mut log_weights = target.log_densities(&points).await?;
        let log_proposals = self.mixture.log_density(&points);
        vecmath::add_scaled(&mut log_weights, -1.0, &log_proposals);
        self.points = match self.len() {
            0 => points,
            _ => Points::joined([&self.points, &points].into_iter()),
        };
        self.log_proposals.extend(log_proposals);
        self.log_weights.extend(log_weights);
        self.n_draws += n_draws;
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

    /// This round and the one before it as one sample.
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
        let parts = [self].into_iter().chain(earlier).map(|round| &round.points);
        Sample::weigh(Points::joined(parts), log_weights, n_draws)
    }
}

/// About `wanted` points inside the cube and at most `most`, with the number of draws that gave
/// them. Draws outside it cost no evaluation, so more are made up. `so_far` counts earlier draws
/// from this mixture, and those that fell inside.
fn draw_inside(
    mixture: &StudentMixture,
    wanted: usize,
    most: usize,
    so_far: (usize, usize),
    rng: &mut Stream,
) -> (Points, usize) {
    let (mut parts, mut n_draws, mut found) = (Vec::new(), 0, 0);
    let wanted = wanted.min(most);
    while parts.is_empty() || (5 * found < 4 * wanted && n_draws < MAX_ATTEMPTS * wanted) {
        let attempts = (so_far.0 + n_draws + 1) as f64 / (so_far.1 + found + 1) as f64;
        let count = ((wanted - found) as f64 * attempts) as usize;
        let count = count.min(MAX_DRAWS_AT_ONCE).min(most - found);
        let draws = mixture.draw(count, rng);
        let inside = draws.inside_cube();
        (n_draws, found) = (n_draws + count, found + inside.len());
        parts.push(if inside.len() == count {
            draws
        } else {
            draws.select(&inside)
        });
    }
    let points = if parts.len() == 1 {
        parts.remove(0)
    } else {
        Points::joined(parts.iter())
    };
    (points, n_draws)
}
