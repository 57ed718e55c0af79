//! Rounds of importance sampling, each from a mixture fitted to the last.

use run_control::Stream;

use super::Sample;
use super::defensive::DefensiveProposal;
use super::round::Round;
use crate::draws::{VarianceInfluence, effective_size, thin};
use crate::error::Error;
use crate::proposal::{FitSize, Student, StudentMixture, fit_proposal};
use crate::small::Cholesky;
use crate::target::Target;

const MAX_COMPONENTS: usize = 64;
/// The effective share of its draws that a well-fitted mixture has.
const FITTED_EFFICIENCY: f64 = 0.55;
/// A first proposal this efficient needs no second one to confirm it.
const CONVINCING_EFFICIENCY: f64 = 0.2;
/// A fit takes about as long as this many draws.
const DRAWS_PER_FIT: f64 = 400.0;
const LEAST_EXTENSION: usize = 48;
/// A draw with this share of the sampling variance gets a component of its own.
const DOMINANT_SHARE: f64 = 0.15;
const LEAST_ESS_TO_ADD: f64 = 40.0;
const MAX_ADDITIONS: usize = 5;
/// A coordinate with a larger kurtosis owes much of its variance to a long tail.
const LONG_TAIL: f64 = 5.0;
/// How many times the wanted effective size such a variance needs.
const LONG_TAIL_EFFORT: f64 = 1.5;

/// When to stop.
pub(super) struct Goal {
    /// The effective sample size to aim for, and that of each variance.
    pub ess: f64,
    pub variance_ess: f64,
    /// Whether even an efficient first round must be confirmed by a second.
    pub confirm: bool,
    pub max_rounds: usize,
    /// The most components in the first fit.
    pub first_components: usize,
    /// The evaluations that must be left over.
    pub reserve: usize,
    /// How many separate solutions are known.
    pub clusters: usize,
}

pub(super) async fn sample_in_rounds(
    target: &mut Target<'_>,
    defensive: &DefensiveProposal,
    first: Round,
    goal: &Goal,
    rng: &mut Stream,
) -> Result<Sample, Error> {
    let (dim, wanted) = (target.n_parameters(), target.wanted_ess());
    // If a ridge is a long tail, the draws see only a part of it at first. They then overrate how
    // well they know its variance, and a heavy draw stands for a whole region, which a component
    // around that draw would hide from the next fit.
    let ridged = defensive.has_ridges();
    let (mut latest, mut earlier) = (first, None::<Round>);
    let (mut round, mut extensions, mut additions, mut pooled) = (0, 0, 0, true);
    loop {
        let mut sample = latest.pool(earlier.as_ref().filter(|_| pooled));
        let influence = VarianceInfluence::new(&sample.points, &sample.weights);
        let long_tailed = ridged && influence.kurtosis() > LONG_TAIL;
        let variance_ess = if long_tailed {
            LONG_TAIL_EFFORT * wanted
        } else {
            goal.variance_ess
        };
        let ess = match ridged {
            true => sample.ess.min(influence.mean_ess()),
            false => sample.ess,
        };
        let progress = (ess / goal.ess).min(influence.ess() / variance_ess);
        let settled = match &earlier {
            Some(earlier) => earlier.agrees_with(&latest),
            None => !goal.confirm && !ridged && latest.efficiency() >= CONVINCING_EFFICIENCY,
        };
        let left = target.evaluations_left().saturating_sub(goal.reserve);
        let last = left <= latest.len() / 4 + 1 || round == goal.max_rounds;
        if last || (progress >= 1.0 && settled) {
            let light_tailed = sample.has_light_tail();
            // With no more rounds to come, many draws are accepted in spite of a doubtful tail.
            let enough = sample.ess >= wanted * if light_tailed { 1.0 } else { 8.0 }
                && influence.ess() >= wanted / 4.0;
            sample.converged = settled && enough && (last || light_tailed);
            if sample.converged || last {
                return Ok(sample);
            }
        }

        // One draw may decide a mean or a variance, and a component there is far cheaper than a round.
        let favoured = influence.favouring_tails(&sample.points, &sample.weights);
        let (heaviest, share) = largest_square(&favoured);
        let only_the_tail = progress >= 1.0 && settled;
        if additions < MAX_ADDITIONS
            && sample.ess > LEAST_ESS_TO_ADD
            && ((share > DOMINANT_SHARE && !long_tailed) || only_the_tail)
            && let Some(student) = student_at(&sample, heaviest, dim)
        {
            pooled &= heaviest < latest.len();
            let size = (latest.len() / 24).max(LEAST_EXTENSION).min(left);
            latest.add_component(target, student, size, rng).await?;
            additions += 1;
            continue;
        }

        let efficiency = latest.efficiency().max(1e-6);
        let needed = (1.05 / progress - 1.0) * sample.ess / efficiency;
        let improving =
            (earlier.as_ref()).is_none_or(|earlier| efficiency > 1.3 * earlier.efficiency());
        let hoped = if improving {
            FITTED_EFFICIENCY.min(3.0 * efficiency + 0.1)
        } else {
            1.3 * efficiency
        };
        let saving = needed * (1.0 - efficiency / hoped);
        if settled && progress < 1.0 && extensions < 3 && saving < DRAWS_PER_FIT {
            latest
                .extend(
                    target,
                    (needed as usize).max(LEAST_EXTENSION).min(left),
                    rng,
                )
                .await?;
            extensions += 1;
            continue;
        }
        let components = FitSize {
            most: (goal.first_components + 4 * round).min(MAX_COMPONENTS),
            clusters: goal.clusters,
        };
        let fitted = refit(&sample, &favoured, components, rng);
        let mixture = defensive.around(&fitted, &influence, sample.log_evidence);
        // The next round may be the last, or may serve only to fit a better one.
        let finishing = (goal.ess - latest.ess).max(goal.ess / 2.0) / hoped;
        let least = latest.len() as f64 * if goal.confirm || round > 0 { 1.2 } else { 0.5 };
        let size = finishing.min(2.0 * latest.len() as f64).max(least) as usize;
        let next = Round::draw(target, mixture, size.max(LEAST_EXTENSION).min(left), rng).await?;
        earlier = Some(std::mem::replace(&mut latest, next));
        (round, extensions, additions, pooled) = (round + 1, 0, 0, true);
    }
}

/// The position of the largest weight, and its share of the sum of their squares.
fn largest_square(weights: &[f64]) -> (usize, f64) {
    let larger = |most: (usize, f64), (index, &weight): (usize, &f64)| {
        if weight > most.1 {
            (index, weight)
        } else {
            most
        }
    };
    let (index, largest) = weights.iter().enumerate().fold((0, 0.0), larger);
    (index, largest * largest / vecmath::dot(weights, weights))
}

/// A component with half the sample's covariance, centred on one draw.
fn student_at(sample: &Sample, draw: usize, dim: usize) -> Option<Student> {
    let moments = sample.points.moments(&sample.weights);
    let scale = Cholesky::new(dim, |i, j| 0.5 * moments.entry(i, j))?;
    Some(Student::plain(sample.points.point(draw), &scale))
}

/// A mixture for the posterior, with more weight in its tails.
fn refit(
    sample: &Sample,
    favoured: &[f64],
    components: FitSize,
    rng: &mut Stream,
) -> StudentMixture {
    let mut soft = favoured.to_vec();
    soften(&mut soft);
    let count = (sample.weights.len() / 3).clamp(1024, 8192);
    let (kept, mut weights) = thin(&soft, count, rng);
    let points = sample.points.select(&kept).with_logits();
    let mut fitted = fit_proposal(&points, &weights, components);
    (weights.iter_mut().zip(kept)).for_each(|(weight, i)| *weight *= favoured[i] / soft[i]);
    fitted.reweigh(&points, &weights);
    fitted
}

/// Takes roots of the largest weights, so that a few draws cannot decide the whole fit.
fn soften(weights: &mut [f64]) {
    if weights.is_empty() || effective_size(weights) > weights.len() as f64 / 3.0 {
        return;
    }
    let rank = weights.len() - 1 - (weights.len() / 16).min(4 * weights.len().isqrt());
    let knee = vecmath::order::select(&mut weights.to_vec(), rank).max(1e-100);
    for weight in weights {
        *weight = (*weight / knee).min((*weight / knee).sqrt()).min(4.0);
    }
}
