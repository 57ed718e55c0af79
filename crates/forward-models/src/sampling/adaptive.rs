//! The default sampler.

use gmm::Mixture;
use run_control::Stream;
use serde::{Deserialize, Serialize};

use super::defensive::{DefensiveProposal, GUIDING_COMPONENTS};
use super::round::Round;
use super::rounds::{Goal, sample_in_rounds};
use super::tempering::temper;
use super::{Sample, Sampler};
use crate::error::Error;
use crate::optimise::{Optima, find_optima, leading_means};
use crate::target::{Target, run_alone};

const THOROUGH_FIRST_ROUND: usize = 1024;
const MAX_ROUNDS: usize = 24;
const MAX_GUIDED_ROUNDS: usize = 8;
/// The effective share of its draws that a first proposal has when it follows the posterior.
const FAIR_EFFICIENCY: f64 = 0.2;
/// Laplace approximations this efficient leave no ridge to be traced.
const GAUSSIAN_EFFICIENCY: f64 = 0.55;
/// A proposal less efficient than this is too broad to be refitted, and only gives starts.
const LEAST_GUIDED_EFFICIENCY: f64 = 0.1;
/// The fewest evaluations that are worth keeping back for tempering.
const LEAST_RESERVE: usize = 100_000;

/// Runs until the wanted effective sample size is reached, or the budget is spent.
///
/// It finds the optima and the ridges that leave them, then draws in rounds from a mixture that it
/// refits. Where no mixture follows the posterior, it turns to tempering with MCMC moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adaptive;

/// How much the adaptive sampler spends on one observation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    /// It searches the whole prior, and samples well past `target_ess`. This suits a few observations.
    #[default]
    Thorough,
    /// It searches the whole prior, and stops at `target_ess`.
    Lean,
    /// As `Lean`, but it draws from the proposal at once, and searches only if a check fails. The
    /// proposals must be known to reach every solution.
    FromProposal,
    /// The same, but it draws around the optima that the proposal's components lead to. This suits
    /// posteriors that are far narrower than their proposals.
    FromOptima,
}

impl Sampler for Adaptive {
    fn sample(
        &self,
        target: &mut Target,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Sample, Error> {
        let mut optima = Optima::default();
        run_alone(find_optima(target, &mut optima, proposal, rng))?;
        let sampling = sample_around_optima(target, &optima, proposal, Effort::Thorough, rng);
        let mut sample = run_alone(sampling)?;
        target.coordinates().move_to_cube(&mut sample.points);
        Ok(sample)
    }
}

/// The sample after a search of the whole prior.
pub(crate) async fn sample_around_optima(
    target: &mut Target<'_>,
    optima: &Optima,
    proposal: Option<&Mixture>,
    effort: Effort,
    rng: &mut Stream,
) -> Result<Sample, Error> {
    let mut defensive = DefensiveProposal::new(target, proposal);
    defensive.add_optima(target, optima).await?;
    defensive.add_ridges(target).await?;
    let mut goal = goal(target, optima, effort, MAX_ROUNDS);
    goal.reserve = tempering_reserve(target);
    let size =
        first_round(target, effort).min((target.evaluations_left() - goal.reserve).div_ceil(2));
    let first = Round::draw(target, defensive.first_proposal(), size, rng).await?;
    if effort == Effort::Thorough {
        let caution = (1.5 * caution(&first)).clamp(2.0, 4.0);
        goal.ess = goal
            .ess
            .max(caution * goal.ess.min(THOROUGH_FIRST_ROUND as f64 * 0.4));
    }
    if optima.crowded {
        goal.max_rounds = 0;
    }
    let mut weighed = sample_in_rounds(target, &defensive, first, &goal, rng).await?;
    weighed.converged &= !optima.crowded;
    if !weighed.converged
        && let Some(mut tempered) = temper(target, optima.n_solutions(), rng).await?
    {
        // Either method may miss part of the posterior, and then finds too little evidence.
        let gain = tempered.log_evidence - weighed.log_evidence;
        let better = match gain {
            ..-1.0 => weighed.ess < 5.0,
            1.0.. => true,
            _ => tempered.converged || tempered.ess > weighed.ess,
        };
        tempered.converged &= gain > -0.5 || weighed.ess < 5.0;
        if better {
            weighed = tempered;
        }
    }
    weighed.converged &= !optima.unfinished;
    Ok(weighed)
}

/// The sample from a proposal that is trusted to reach every solution. A broad posterior is drawn
/// from it at once. A narrow one is found by descents from its leading components.
///
/// `None` if the descents show that only a search will do.
pub(crate) async fn sample_from_proposal(
    target: &mut Target<'_>,
    optima: &mut Optima,
    proposal: &Mixture,
    effort: Effort,
    hopeless_cost: f64,
    rng: &mut Stream,
) -> Result<Option<Sample>, Error> {
    let size = first_round(target, effort).min(target.evaluations_left() / 8);
    let mut broad = None;
    if effort == Effort::FromProposal {
        let defensive = DefensiveProposal::sharpened(target, proposal).await?;
        let first = Round::draw(target, defensive.first_proposal(), size, rng).await?;
        broad = Some((defensive, first))
            .filter(|(_, first)| first.efficiency() >= LEAST_GUIDED_EFFICIENCY);
    }
    let (defensive, first) = if let Some(broad) = broad {
        broad
    } else {
        let mut defensive = DefensiveProposal::new(target, Some(proposal));
        let mut starts = leading_means(target, proposal, GUIDING_COMPONENTS - 1);
        starts.extend(target.best().map(|best| best.x.clone()));
        optima.descend_from(target, starts).await?;
        if optima.best_cost() >= hopeless_cost || optima.is_rugged() {
            return Ok(None);
        }
        optima.cross_seams(target).await?;
        defensive.add_optima(target, optima).await?;
        let first = Round::draw(target, defensive.first_proposal(), size, rng).await?;
        if first.efficiency() < GAUSSIAN_EFFICIENCY {
            defensive.add_ridges(target).await?;
        }
        let first = match defensive.has_ridges() {
            true => Round::draw(target, defensive.first_proposal(), 2 * size, rng).await?,
            false => first,
        };
        (defensive, first)
    };
    let goal = goal(target, optima, effort, MAX_GUIDED_ROUNDS);
    let caution = if optima.best().is_none() {
        caution(&first).clamp(1.0, 2.0)
    } else {
        1.0
    };
    let goal = Goal {
        reserve: target.evaluations_left() / 2,
        ess: caution * goal.ess,
        ..goal
    };
    sample_in_rounds(target, &defensive, first, &goal, rng)
        .await
        .map(Some)
}

/// How many times the target to aim for. Where the first proposal is poor, more may hide beyond
/// the later ones.
fn caution(first: &Round) -> f64 {
    FAIR_EFFICIENCY / first.efficiency()
}

fn goal(target: &Target, optima: &Optima, effort: Effort, max_rounds: usize) -> Goal {
    let (ess, thorough) = (target.wanted_ess(), effort == Effort::Thorough);
    Goal {
        ess,
        // At a third, an sd is known about as closely as its mean is.
        variance_ess: if thorough { ess } else { ess / 3.0 },
        confirm: thorough,
        max_rounds,
        first_components: if effort == Effort::FromProposal { 2 } else { 8 },
        reserve: 0,
        clusters: optima.n_solutions(),
    }
}

fn first_round(target: &Target, effort: Effort) -> usize {
    let lean = (0.8 * target.wanted_ess()).clamp(128.0, 512.0) as usize;
    target.n_parameters().div_ceil(8)
        * match effort {
            Effort::Thorough => THOROUGH_FIRST_ROUND,
            Effort::Lean => 2 * lean,
            Effort::FromProposal | Effort::FromOptima => lean,
        }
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
