//! The default sampler: rounds of importance sampling, each from a mixture fitted to the last.

use gmm::Mixture;
use run_control::Stream;
use serde::{Deserialize, Serialize};

use super::sample::MAX_PARETO_K;
use super::scaffold::Scaffold;
use super::tempering::temper;
use super::{Sample, Sampler, Target};
use crate::cloud::{Points, StudentMixture, effective_size, fit_mixture, thin};
use crate::error::Error;
use crate::optimise::{Thoroughness, find_optima};

const FIRST_ROUND: usize = 1024;
const MAX_ROUNDS: usize = 24;
const FITTED_SHARE: f64 = 0.8;
/// Each variance must be known as well as from this share of the wanted number of Gaussian draws.
const VARIANCE_ESS_SHARE: f64 = 1.0;

/// Runs until the wanted effective sample size is reached, or the budget is spent.
///
/// It finds the optima and the ridges that leave them, then draws in rounds from a mixture that it
/// refits. Where no mixture follows the posterior, it turns to tempering with MCMC moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adaptive;

impl Sampler for Adaptive {
    fn sample(
        &self,
        target: &mut Target,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Sample, Error> {
        if target.optima.is_empty() {
            find_optima(target, proposal, Thoroughness::Usual, rng)?;
        }
        let scaffold = Scaffold::build(target, proposal)?;
        let weighed = sample_in_rounds(target, &scaffold, rng)?;
        if weighed.converged {
            return Ok(weighed);
        }
        // Tempering starts from the prior, and can miss a narrow optimum that the search found.
        let complete = |tempered: &Sample| {
            tempered.log_evidence > weighed.log_evidence - 1.0 || weighed.ess < 5.0
        };
        let better = |tempered: &Sample| tempered.converged || tempered.ess > weighed.ess;
        let tempered = temper(target, rng)?.filter(complete).filter(better);
        Ok(tempered.unwrap_or(weighed))
    }
}

/// The draws of one proposal that fell inside the cube, with their logits.
struct Round {
    points: Points,
    log_weights: Vec<f64>,
    n_draws: usize,
}

impl Round {
    /// At most `evaluations` points. Draws outside the cube cost none, so more are made up.
    fn draw(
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
        Ok(Self {
            points,
            log_weights,
            n_draws,
        })
    }
}

/// The rounds as one sample, its points still with their logits.
///
/// Each draw keeps the weight from its own proposal. Weighing it against proposals that were
/// fitted to it would hide the very tails that it reveals.
fn pool(rounds: &[Round]) -> Sample {
    let points = Points::joined(rounds.iter().map(|round| &round.points));
    let log_weights: Vec<f64> =
        (rounds.iter().flat_map(|round| &round.log_weights).copied()).collect();
    let n_draws = rounds.iter().map(|round| round.n_draws).sum();
    Sample::weigh(&points, &log_weights, n_draws)
}

fn sample_in_rounds(
    target: &mut Target,
    scaffold: &Scaffold,
    rng: &mut Stream,
) -> Result<Sample, Error> {
    let dim = target.n_parameters();
    let reserve = tempering_reserve(target);
    let mut fitted = StudentMixture::uniform(dim);
    let mut rounds: Vec<Round> = Vec::new();
    let mut size = FIRST_ROUND * dim.div_ceil(8);
    for round in 0.. {
        let mixture = scaffold.proposal(&fitted, FITTED_SHARE);
        let left = target.evaluations_left() - reserve;
        let evaluations = if round == 0 {
            size.min(left.div_ceil(2))
        } else {
            size.min(left)
        };
        rounds.push(Round::draw(target, &mixture, evaluations, rng)?);
        rounds.drain(..rounds.len().saturating_sub(2));
        let mut sample = pool(&rounds);
        let spread = Spread::new(&sample, dim);
        let progress = sample.ess.min(spread.ess / VARIANCE_ESS_SHARE) / target.wanted_ess();
        sample.converged =
            round > 0 && progress >= 1.0 && sample.pareto_k.is_none_or(|k| k <= MAX_PARETO_K);
        let spent = target.evaluations_left() - reserve <= evaluations / 2;
        if sample.converged || spent || round == MAX_ROUNDS {
            sample.points = sample.points.leading_axes(dim);
            return Ok(sample);
        }
        fitted = refit(&sample, &spread, round, rng);
        let growth = if round == 0 {
            1.5
        } else {
            (1.3 / progress).clamp(1.2, 1.6)
        };
        size = ((size as f64 * growth) as usize).max(target.wanted_ess() as usize * (round + 1));
    }
    unreachable!("the last round returns")
}

/// The evaluations kept back for tempering: none, if they would be too few for it.
fn tempering_reserve(target: &Target) -> usize {
    let left = target.evaluations_left();
    let for_rounds = (left / 4)
        .max(100_000)
        .max(50 * target.wanted_ess() as usize);
    Some(left.saturating_sub(for_rounds))
        .filter(|&rest| rest >= 100_000)
        .unwrap_or(0)
}

/// How the draws bear on the marginal variances.
struct Spread {
    /// For each draw, the mean of its squared standard scores.
    scores: Vec<f64>,
    /// The number of Gaussian draws that would give the least certain variance as precisely.
    /// A long, light tail lowers this and leaves the usual effective sample size high.
    ess: f64,
}

impl Spread {
    fn new(sample: &Sample, dim: usize) -> Self {
        let weights = &sample.weights;
        let (mut scores, mut terms) = (vec![0.0; weights.len()], vec![0.0; weights.len()]);
        let mut ess = f64::INFINITY;
        for axis in 0..dim {
            let values = sample.points.axis(axis);
            let mean = vecmath::dot(values, weights);
            (terms.iter_mut().zip(values)).for_each(|(term, x)| *term = (x - mean).powi(2));
            let precision = 1.0 / vecmath::dot(&terms, weights).max(1e-40);
            vecmath::add_scaled(&mut scores, precision / dim as f64, &terms);
            (terms.iter_mut().zip(weights))
                .for_each(|(term, w)| *term = w * (*term * precision - 1.0));
            ess = ess.min(2.0 / vecmath::dot(&terms, &terms));
        }
        Self { scores, ess }
    }
}

/// A mixture for the posterior, leaning towards its tails.
fn refit(sample: &Sample, spread: &Spread, round: usize, rng: &mut Stream) -> StudentMixture {
    let lean =
        |(weight, score): (&f64, &f64)| weight * (1.0 + score * score * 0.25).sqrt().min(1e3);
    let mut weights: Vec<f64> = sample
        .weights
        .iter()
        .zip(&spread.scores)
        .map(lean)
        .collect();
    soften(&mut weights);
    let count = (sample.weights.len() / 3).clamp(1024, 16_384);
    let (kept, weights) = thin(&weights, count, rng);
    fit_mixture(
        &sample.points.select(&kept),
        &weights,
        (8 + 6 * round).min(96),
    )
}

/// Takes roots of the largest weights, so that a few draws cannot decide the whole fit.
fn soften(weights: &mut [f64]) {
    if weights.is_empty() || effective_size(weights) > weights.len() as f64 / 3.0 {
        return;
    }
    let rank = weights.len() - 1 - (weights.len() / 16).min(4 * weights.len().isqrt());
    let knee = *weights
        .to_vec()
        .select_nth_unstable_by(rank, f64::total_cmp)
        .1;
    let knee = knee.max(1e-100);
    for weight in weights {
        *weight = (*weight / knee).min((*weight / knee).sqrt()).min(4.0);
    }
}
