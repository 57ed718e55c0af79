//! The search for every best fit.

use faer::MatRef;
use gmm::Mixture;
use inverse_problem::Sobol;
use run_control::Stream;

use super::NEGLIGIBLE_COST;
use super::descent::{Descent, Limits, descend};
use super::local::Local;
use crate::error::Error;
use crate::sampling::{Target, leading_components};

const PROPOSAL_STARTS: usize = 6;
const LEAST_STARTS: usize = 12;
/// The search goes on at least until one of these is reached.
const CHEAP_STARTS: usize = 48;
const CHEAP_EVALUATIONS: usize = 1000;
/// Where descents stick, it goes on until this many are spent.
const RUGGED_EVALUATIONS: usize = 15_000;
const HOPS: usize = 4;
const MAX_STARTS: usize = 768;
/// With this many starts for each solution found, another as easy to reach is unlikely to remain.
const STARTS_PER_SOLUTION: usize = 12;
/// The steps that the budget should allow each start.
const PLANNED_STEPS: usize = 16;
/// A rise in cost that parts two solutions.
const HILL: f64 = 4.0;

/// What the search has found under the target's present errors.
#[derive(Default)]
pub(crate) struct Optima {
    /// The distinct ends of descents, best first.
    pub points: Vec<Local>,
    /// Whether the search ended while it was still finding separate solutions.
    pub crowded: bool,
    /// The cost of each solution that hills part from the others.
    solutions: Vec<f64>,
    starts: usize,
}

impl Optima {
    pub fn best_cost(&self) -> f64 {
        self.points.first().map_or(f64::INFINITY, |best| best.cost)
    }

    /// Whether most descents fail, or stick in a poor place of their own.
    fn is_rugged(&self) -> bool {
        let stuck = self
            .points
            .iter()
            .filter(|at| !matters(at.cost, self.best_cost()));
        self.points.is_empty() || 2 * stuck.count() > self.starts
    }

    pub fn n_solutions(&self) -> usize {
        let rivals = self
            .solutions
            .iter()
            .filter(|&&cost| matters(cost, self.best_cost()));
        rivals.count()
    }

    fn starts_wanted(&self) -> usize {
        (STARTS_PER_SOLUTION * self.n_solutions()).max(LEAST_STARTS)
    }
}

fn matters(cost: f64, best: f64) -> bool {
    cost < best + NEGLIGIBLE_COST / 2.0
}

/// Descends from the proposal's leading components and from the prior, in waves, until the best
/// fit stands and the solutions have all been met several times. It goes on from earlier searches.
pub(crate) fn find_optima(
    target: &mut Target,
    proposal: Option<&Mixture>,
    rng: &mut Stream,
) -> Result<(), Error> {
    let mut starts: Vec<Vec<f64>> = Vec::new();
    if let Some(proposal) = proposal.filter(|_| target.optima.starts == 0) {
        let leading = leading_components(proposal, PROPOSAL_STARTS).into_iter();
        starts.extend(leading.map(|k| proposal.component_mean(k).to_vec()));
    }
    let mut wanted = target.optima.starts_wanted();
    while target.optima.starts < wanted.min(MAX_STARTS) && target.affordable_jacobians() > 0 {
        let affordable = (target.affordable_jacobians() / PLANNED_STEPS).max(1);
        let wave = (wanted - target.optima.starts)
            .clamp(4, 128)
            .min(affordable);
        let before = target.optima.best_cost();
        starts.extend(screen(target, wave, 16, rng)?);
        starts.truncate(affordable);
        descend_from(target, std::mem::take(&mut starts))?;
        if target.optima.best_cost() < before - 1.0 {
            let starts = hops(target)?;
            descend_from(target, starts)?;
        }
        target.optima.starts += wave;
        wanted = target.optima.starts_wanted();
        let improved = before.is_finite() && target.optima.best_cost() < before - 1.0;
        let cheap =
            target.optima.starts < CHEAP_STARTS && target.n_evaluations() < CHEAP_EVALUATIONS;
        let rugged = target.optima.is_rugged() && target.n_evaluations() < RUGGED_EVALUATIONS;
        if improved || cheap || rugged {
            wanted = wanted.max(2 * target.optima.starts);
        }
    }
    target.optima.crowded = target.optima.starts < target.optima.starts_wanted();
    Ok(())
}

/// Looks once more for a narrow basin, before a poor fit is blamed on the model.
pub(crate) fn search_harder(target: &mut Target, rng: &mut Stream) -> Result<(), Error> {
    let starts = screen(target, 4, 256, rng)?;
    descend_from(target, starts)
}

/// Descends again from the known optima and one more point, after the errors have changed.
pub(crate) fn polish(target: &mut Target, also_from: Vec<f64>) -> Result<(), Error> {
    target.optima.solutions.clear();
    let known = std::mem::take(&mut target.optima.points);
    let starts = std::iter::once(also_from).chain(known.into_iter().map(|at| at.x));
    descend_from(target, starts.collect())
}

/// Starts from the prior. Half are spread evenly. The others are each the best of an ever larger
/// group, which finds narrow basins.
fn screen(
    target: &mut Target,
    starts: usize,
    candidates_per_start: usize,
    rng: &mut Stream,
) -> Result<Vec<Vec<f64>>, Error> {
    let dim = target.n_parameters();
    let count = (starts * candidates_per_start).min(target.evaluations_left() / 8);
    let mut values = vec![0.0; dim * count];
    Sobol::new(dim, rng).fill(0, &mut values);
    let points = MatRef::from_column_major_slice(&values, dim, count);
    let costs = target.costs(points)?;
    let boundary = |group: usize| {
        (group
            + count.saturating_sub(starts) * (2 * group).saturating_sub(starts).pow(3)
                / starts.pow(3))
        .min(count)
    };
    let best_of = |group: usize| {
        let best = (boundary(group)..boundary(group + 1))
            .min_by(|&a, &b| costs[a].total_cmp(&costs[b]))?;
        (costs[best].is_finite()).then(|| points.col(best).iter().copied().collect())
    };
    Ok((0..starts).rev().filter_map(best_of).collect())
}

/// Starts across the hills around the best fit: the best few of the fits with one parameter held
/// near a far face. A rival often differs in one weak parameter, and has a small basin.
fn hops(target: &mut Target) -> Result<Vec<Vec<f64>>, Error> {
    let best = target.optima.points[0].clone();
    let pins = (0..best.x.len()).flat_map(|axis| [(axis, 0.08), (axis, 0.92)]);
    let mut pins: Vec<(usize, f64)> = pins
        .filter(|&(axis, to)| (best.x[axis] - to).abs() > 0.15)
        .collect();
    pins.truncate(target.affordable_jacobians() / PLANNED_STEPS);
    let moved = |&(axis, to): &(usize, f64)| {
        let mut x = best.x.clone();
        x[axis] = to;
        x
    };
    let starts = pins.iter().map(moved).collect();
    let mut descents = Descent::begin(target, starts, |index| Some(pins[index].0), 1e-5)?;
    let limits = Limits {
        steps: 5,
        tolerance: 1.0,
        best_cost: best.cost,
    };
    let mut running: Vec<_> = descents.iter_mut().flatten().collect();
    descend(target, &mut running, limits, |_, _| false)?;
    running.sort_by(|a, b| a.at.cost.total_cmp(&b.at.cost));
    Ok(running
        .iter()
        .take(HOPS)
        .map(|end| end.at.x.clone())
        .collect())
}

/// Merges the ends of descents into the optima.
fn descend_from(target: &mut Target, starts: Vec<Vec<f64>>) -> Result<(), Error> {
    let mut optima = std::mem::take(&mut target.optima);
    let mut descents = Descent::begin(target, starts, |_| None, 1e-3)?;
    let limits = Limits {
        steps: 80,
        tolerance: 0.005,
        best_cost: optima.best_cost(),
    };
    let redundant = |at: &Local, others: &[&mut Descent]| {
        let mut others = optima
            .points
            .iter()
            .chain(others.iter().map(|other| &other.at));
        others.any(|other| other.cost < at.cost && other.covers(at))
    };
    let mut running: Vec<_> = descents.iter_mut().flatten().collect();
    descend(target, &mut running, limits, redundant)?;

    let mut ends: Vec<Local> = descents
        .into_iter()
        .flatten()
        .map(|descent| descent.at)
        .collect();
    ends.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let best = ends
        .first()
        .map_or(f64::INFINITY, |end| end.cost)
        .min(optima.best_cost());
    for end in ends {
        if optima
            .points
            .iter()
            .any(|old| old.cost <= end.cost && old.covers(&end))
        {
            continue;
        }
        let (known, known_best) = (optima.points.len(), optima.best_cost());
        optima
            .points
            .retain(|old| old.cost < end.cost || !end.covers(old));
        let replaces = optima.points.len() < known && end.cost > known_best - HILL;
        if !replaces && matters(end.cost, best) && is_apart(target, &end, &optima.points)? {
            optima.solutions.push(end.cost);
        }
        let place = optima.points.partition_point(|old| old.cost <= end.cost);
        optima.points.insert(place, end);
    }
    target.optima = optima;
    Ok(())
}

/// Whether hills part a point from its nearest known optima.
///
/// Descents stop anywhere on a plateau or a ridge, and those ends are no sign of more solutions to
/// come. The way between two points may curve, so it is probed with one coordinate held.
fn is_apart(target: &mut Target, point: &Local, known: &[Local]) -> Result<bool, Error> {
    const STOPS: [f64; 3] = [0.23, 0.5, 0.81];
    let passable = |at: &Local| at.cost < point.cost + HILL;
    let mut near: Vec<&Local> = known.iter().filter(|old| passable(old)).collect();
    near.sort_by(|a, b| {
        point
            .squared_distance(a)
            .total_cmp(&point.squared_distance(b))
    });
    for other in near.into_iter().take(2) {
        let gap = |j: usize| other.x[j] - point.x[j];
        let axes = 0..point.x.len();
        let held = axes
            .clone()
            .max_by(|&a, &b| gap(a).abs().total_cmp(&gap(b).abs()));
        let stop = |share: f64| axes.clone().map(|j| point.x[j] + share * gap(j)).collect();
        let mut probes = Descent::begin(target, STOPS.map(stop).into(), |_| held, 1e-6)?;
        let limits = Limits {
            steps: 30,
            tolerance: 0.3,
            best_cost: point.cost,
        };
        let mut running: Vec<_> = probes.iter_mut().flatten().collect();
        descend(target, &mut running, limits, |at, _| passable(at))?;
        if (probes.iter()).all(|probe| probe.as_ref().is_some_and(|probe| passable(&probe.at))) {
            return Ok(false);
        }
    }
    Ok(true)
}
