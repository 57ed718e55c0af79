//! The default sampler: rounds of importance sampling, each from a mixture fitted to the last.

use gmm::Mixture;
use run_control::Stream;
use serde::{Deserialize, Serialize};

use super::round::Round;
use super::sample::MAX_PARETO_K;
use super::scaffold::Scaffold;
use super::spread::Spread;
use super::tempering::temper;
use super::{Sample, Sampler, Target};
use crate::cloud::{FitSize, StudentMixture, effective_size, fit_proposal, thin};
use crate::error::Error;
use crate::optimise::find_optima;

const FIRST_ROUND: usize = 1024;
const MAX_ROUNDS: usize = 24;
const MAX_COMPONENTS: usize = 64;
/// The effective share of its draws that a first proposal has when the posterior is nearly Gaussian.
const FAIR_EFFICIENCY: f64 = 0.3;
/// The fewest evaluations that are worth keeping back for tempering.
const LEAST_RESERVE: usize = 100_000;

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
        find_optima(target, proposal, rng)?;
        let scaffold = Scaffold::build(target, proposal)?;
        let weighed = sample_in_rounds(target, &scaffold, rng)?;
        if weighed.converged {
            return Ok(weighed);
        }
        // Either method may miss part of the posterior, and then finds too little evidence.
        let better = |tempered: &Sample| match tempered.log_evidence - weighed.log_evidence {
            ..-1.0 => weighed.ess < 5.0,
            1.0.. => true,
            _ => tempered.converged || tempered.ess > weighed.ess,
        };
        Ok(temper(target, rng)?.filter(better).unwrap_or(weighed))
    }
}

fn sample_in_rounds(
    target: &mut Target,
    scaffold: &Scaffold,
    rng: &mut Stream,
) -> Result<Sample, Error> {
    let (dim, reserve) = (target.n_parameters(), tempering_reserve(target));
    let mut size = FIRST_ROUND * dim.div_ceil(8);
    let evaluations = size.min((target.evaluations_left() - reserve).div_ceil(2));
    let first = Round::draw(target, &scaffold.first_proposal(), evaluations, rng)?;
    let wanted = target.wanted_ess();
    // Where the first proposal is poor, more may hide beyond the later ones.
    let caution = (FAIR_EFFICIENCY / first.efficiency()).min(4.0);
    let wanted_ess = wanted.max(caution * wanted.min(FIRST_ROUND as f64 * 0.4));
    let mut rounds = vec![first];

    for round in 0.. {
        let mut sample = Round::pool(&rounds);
        let spread = Spread::new(&sample.points, &sample.weights, dim);
        let settled = matches!(&rounds[..], [a, b] if a.agrees_with(b));
        let light_tailed = sample.pareto_k.is_none_or(|k| k <= MAX_PARETO_K);
        let progress = (sample.ess / wanted_ess).min(spread.ess / wanted);
        let left = target.evaluations_left() - reserve;
        let last = left <= size / 2 || round == MAX_ROUNDS || target.optima.crowded;
        // With no more rounds to come, a wealth of draws makes up for a doubtful tail.
        let enough = match last {
            false => progress >= 1.0 && light_tailed,
            true => {
                sample.ess >= wanted * if light_tailed { 1.0 } else { 8.0 }
                    && spread.ess >= wanted / 4.0
            }
        };
        sample.converged = enough && settled && !target.optima.crowded;
        if sample.converged || last {
            sample.points = sample.points.leading_axes(dim);
            return Ok(sample);
        }
        let components = FitSize {
            most: (8 + 6 * round).min(MAX_COMPONENTS),
            clusters: target.optima.n_solutions(),
        };
        let fitted = refit(&sample, &spread, components, rng);
        let mixture = scaffold.around(&fitted, &spread, sample.log_evidence);
        let growth = (1.3 / progress).clamp(1.2, 1.5);
        size = ((size as f64 * growth) as usize).max(wanted as usize * round.min(2));
        rounds.drain(..rounds.len() - 1);
        rounds.push(Round::draw(target, &mixture, size.min(left), rng)?);
    }
    unreachable!("the last round returns")
}

/// The evaluations kept back for tempering: none, if they would be too few for it.
fn tempering_reserve(target: &Target) -> usize {
    let left = target.evaluations_left();
    let for_rounds = (left / 4)
        .max(LEAST_RESERVE)
        .max(50 * target.wanted_ess() as usize);
    let rest = left.saturating_sub(for_rounds);
    if rest >= LEAST_RESERVE { rest } else { 0 }
}

/// A mixture for the posterior, leaning towards its tails.
fn refit(
    sample: &Sample,
    spread: &Spread,
    components: FitSize,
    rng: &mut Stream,
) -> StudentMixture {
    let leaning = spread.leaning(&sample.weights);
    let mut soft = leaning.clone();
    soften(&mut soft);
    let count = (sample.weights.len() / 3).clamp(1024, 8192);
    let (kept, mut weights) = thin(&soft, count, rng);
    let points = sample.points.select(&kept);
    let mut fitted = fit_proposal(&points, &weights, components);
    (weights.iter_mut().zip(kept)).for_each(|(weight, i)| *weight *= leaning[i] / soft[i]);
    fitted.lean_towards(&points, &weights);
    fitted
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
