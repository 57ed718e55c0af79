//! The search for every best fit.

use faer::MatRef;
use gmm::Mixture;
use run_control::Stream;

use super::NEGLIGIBLE_COST;
use super::descent::{Descent, Limits, descend};
use super::local::Local;
use crate::error::Error;
use crate::random::fill_uniform;
use crate::sampling::{Target, leading_components};

const PROPOSAL_STARTS: usize = 6;
const MAX_STARTS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Thoroughness {
    Usual,
    /// Before a poor fit is blamed on the model.
    Extra,
}

/// Adds to the target's optima by descents from the proposal's leading components and from the
/// prior, in growing waves, until a wave finds nothing new that matters.
pub(crate) fn find_optima(
    target: &mut Target,
    proposal: Option<&Mixture>,
    thoroughness: Thoroughness,
    rng: &mut Stream,
) -> Result<(), Error> {
    let leading = proposal.into_iter().flat_map(|proposal| {
        let components = leading_components(proposal, PROPOSAL_STARTS).into_iter();
        components.map(|k| proposal.component_mean(k).to_vec())
    });
    let mut starts: Vec<Vec<f64>> = leading.collect();
    let (mut wave, candidates_per_start) = match thoroughness {
        Thoroughness::Usual => (8, 16),
        Thoroughness::Extra => (4, 256),
    };
    while wave <= MAX_STARTS {
        starts.extend(screen(target, wave, candidates_per_start, rng)?);
        let first_wave = target.optima.is_empty();
        let found_new = descend_from(target, std::mem::take(&mut starts))?;
        if !found_new && !target.optima.is_empty() {
            break;
        }
        wave *= if first_wave && found_new { 1 } else { 2 };
    }
    Ok(())
}

/// Descends again from the known optima and one more point, after the errors have changed.
pub(crate) fn polish(target: &mut Target, also_from: Vec<f64>) -> Result<(), Error> {
    let known = std::mem::take(&mut target.optima);
    let starts = std::iter::once(also_from).chain(known.into_iter().map(|at| at.x));
    descend_from(target, starts.collect()).map(drop)
}

/// Starts from the prior. Each is the best of a group, and the groups grow: the large ones find
/// narrow basins, and the small ones keep the starts diverse.
fn screen(
    target: &mut Target,
    starts: usize,
    candidates_per_start: usize,
    rng: &mut Stream,
) -> Result<Vec<Vec<f64>>, Error> {
    let dim = target.n_parameters();
    let count = (starts * candidates_per_start).min(target.evaluations_left() / 8);
    let mut values = vec![0.0; dim * count];
    fill_uniform(rng, &mut values);
    let points = MatRef::from_row_major_slice(&values, dim, count);
    let densities = target.log_likelihood(points)?;
    let boundary = |group: usize| count * group.pow(3) / starts.pow(3);
    let best_of = |group: usize| {
        let members = boundary(group)..count.min(boundary(group + 1).max(boundary(group) + 1));
        let best = members.max_by(|&a, &b| densities[a].total_cmp(&densities[b]))?;
        (densities[best].is_finite()).then(|| points.col(best).iter().copied().collect())
    };
    Ok((0..starts).rev().filter_map(best_of).collect())
}

/// Merges the ends of descents into the optima, best first. Says whether a new one matters.
fn descend_from(target: &mut Target, starts: Vec<Vec<f64>>) -> Result<bool, Error> {
    let known = std::mem::take(&mut target.optima);
    let mut descents = Descent::begin(target, starts, |_| None, 1e-3)?;
    let limits = Limits {
        steps: 80,
        tolerance: 0.005,
        best_cost: known.first().map_or(f64::INFINITY, |best| best.cost),
    };
    let redundant = |at: &Local, others: &[&mut Descent]| {
        let mut others = known.iter().chain(others.iter().map(|other| &other.at));
        others.any(|other| other.cost < at.cost && other.covers(at))
    };
    let mut running: Vec<_> = descents.iter_mut().flatten().collect();
    descend(target, &mut running, limits, redundant)?;

    let ends = descents.into_iter().flatten().map(|descent| descent.at);
    let is_new = |at: &Local| !(known.iter()).any(|old| old.covers(at) && old.cost < at.cost + 1.0);
    let mut all: Vec<(bool, Local)> = ends.map(|at| (is_new(&at), at)).collect();
    all.extend(known.into_iter().map(|at| (false, at)));
    all.sort_by(|a, b| a.1.cost.total_cmp(&b.1.cost));
    let mut found_new = false;
    for (new, at) in all {
        if !target.optima.iter().any(|better| better.covers(&at)) {
            let best = target.optima.first().unwrap_or(&at).cost;
            found_new |= new && at.cost < best + NEGLIGIBLE_COST / 2.0;
            target.optima.push(at);
        }
    }
    Ok(found_new)
}
