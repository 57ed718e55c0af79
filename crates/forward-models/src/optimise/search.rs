//! The search for every best fit.

use gmm::Mixture;
use inverse_problem::Sobol;
use run_control::Stream;
use vecmath::order::sort_by_key;

use super::descent::{Descent, Limits, Start, descend};
use super::optima::Optima;
use crate::draws::Points;
use crate::error::Error;
use crate::target::Target;

const PROPOSAL_STARTS: usize = 6;
const LEAST_STARTS: usize = 12;
/// The search goes on at least until one of these is reached.
const CHEAP_STARTS: usize = 48;
const CHEAP_EVALUATIONS: usize = 1000;
const HOPS: usize = 4;
/// The most starts that are spent on listing solutions, and on finding the best one.
const MAX_LISTING_STARTS: usize = 768;
const MAX_STARTS: usize = 2048;
/// With this many starts for each solution found, another as easy to reach is unlikely to remain.
const STARTS_PER_SOLUTION: usize = 12;
/// When the best fit has been met this often, a better one as easy to reach is unlikely to remain.
const HITS_WANTED: usize = 7;
/// A fit within this cost of the best is about as good.
const LEADING: f64 = 2.0;
const LEAST_HITS: usize = 3;
/// The search may also end when a new start is this unlikely to meet a new optimum.
const UNSEEN_SHARE: f64 = 0.05;
/// The steps that the budget should allow each start.
const PLANNED_STEPS: usize = 16;

impl Optima {
    /// The starts that ended about as well as the best.
    fn leading_hits(&self) -> usize {
        let Some(best) = self.best() else { return 0 };
        let limit = best.cost + LEADING * self.cost_unit + 3.0 * best.cost_noise;
        let leading = self.found.iter().filter(|one| one.at.cost < limit);
        leading.map(|one| one.hits).sum()
    }

    /// Whether the optima that were met only once are few. Their share of the starts is the chance
    /// that the next start meets a new one (Good 1953).
    fn has_met_all(&self) -> bool {
        let once = self.found.iter().filter(|one| one.hits == 1);
        let ended: usize = self.found.iter().map(|one| one.hits).sum();
        ended >= CHEAP_STARTS && once.count() as f64 <= UNSEEN_SHARE * ended as f64
    }

    fn starts_wanted(&self) -> usize {
        (STARTS_PER_SOLUTION * self.n_solutions()).max(LEAST_STARTS)
    }

    /// Whether the best fit may yet be beaten.
    fn is_doubtful(&self) -> bool {
        let rivals = self.n_solutions_within(LEADING).max(1);
        self.leading_hits() < HITS_WANTED * rivals && !self.has_met_all()
    }
}

/// The positions of the `count` heaviest components, heaviest first.
pub(crate) fn leading_components(mixture: &Mixture, count: usize) -> Vec<usize> {
    let weights = mixture.weights();
    let mut order: Vec<usize> = (0..weights.len()).filter(|&k| weights[k] > 0.0).collect();
    sort_by_key(&mut order, |&k| -weights[k]);
    order.truncate(count);
    order
}

/// The means of a proposal's heaviest components, in the target's coordinates.
pub(crate) fn leading_means(target: &Target, proposal: &Mixture, count: usize) -> Vec<Vec<f64>> {
    let mean = |k: usize| {
        let units = proposal.component_mean(k).iter().enumerate();
        let inside = |(axis, unit): (usize, &f64)| (axis, unit.clamp(1e-3, 1.0 - 1e-3));
        let convert = |(axis, unit)| target.coordinates().axis_from_cube(axis, unit);
        units.map(inside).map(convert).collect()
    };
    leading_components(proposal, count)
        .into_iter()
        .map(mean)
        .collect()
}

/// Descends from the proposal's leading components and from the prior, in waves, until the best
/// fit stands and the solutions have all been met several times. It goes on from earlier searches.
pub(crate) async fn find_optima(
    target: &mut Target<'_>,
    optima: &mut Optima,
    proposal: Option<&Mixture>,
    rng: &mut Stream,
) -> Result<(), Error> {
    let mut starts: Vec<(Start, usize)> = Vec::new();
    if let Some(proposal) = proposal.filter(|_| optima.starts == 0) {
        let means = leading_means(target, proposal, PROPOSAL_STARTS);
        starts.extend(means.into_iter().map(|x| (Start::at(x), 0)));
    }
    let mut improved = false;
    while target.affordable_jacobians() > 0 {
        let (done, doubtful) = (optima.starts, optima.is_doubtful());
        let cheap =
            done < CHEAP_STARTS && target.n_evaluations() < optima.spent + CHEAP_EVALUATIONS;
        let wanted = match improved || cheap || doubtful {
            true => (2 * done).min(MAX_STARTS),
            false => 0,
        };
        let wanted = wanted.max(optima.starts_wanted().min(MAX_LISTING_STARTS));
        if done >= wanted || (done >= MAX_LISTING_STARTS && done < optima.starts_wanted()) {
            break;
        }
        let affordable = (target.affordable_jacobians() / PLANNED_STEPS).max(1);
        let wave = (wanted - done).clamp(4, 128).min(affordable);
        // Where basins are small, a candidate costs far less than a descent, at least in few
        // dimensions.
        let rugged = doubtful && done >= 2 * LEAST_STARTS;
        let candidates = if rugged {
            (2 * done).min((800 / target.n_parameters()).clamp(16, 256))
        } else {
            16
        };
        let before = optima.best_cost();
        optima.starts += wave;
        let screened = screen(target, wave, candidates, rugged, rng).await?;
        starts.extend(screened.into_iter().map(|x| (Start::at(x), 1)));
        starts.truncate(affordable);
        optima
            .extend(target, std::mem::take(&mut starts), 1e-3)
            .await?;
        if optima.best_cost() < before - optima.cost_unit {
            let starts = hops(target, optima).await?;
            optima.descend_from(target, starts).await?;
        }
        improved = before.is_finite() && optima.best_cost() < before - optima.cost_unit;
    }
    optima.cross_seams(target).await?;
    optima.crowded = optima.starts < optima.starts_wanted();
    optima.unfinished = optima.is_doubtful() && optima.leading_hits() < LEAST_HITS;
    Ok(())
}

/// Looks once more for a narrow basin, before a poor fit is blamed on the model or the noise.
/// Says whether it found one.
pub(crate) async fn search_harder(
    target: &mut Target<'_>,
    optima: &mut Optima,
    rng: &mut Stream,
) -> Result<bool, Error> {
    let before = optima.best_cost();
    let starts = screen(target, 4, 256, true, rng).await?;
    let starts = starts.into_iter().map(|x| (Start::at(x), 1));
    optima.extend(target, starts.collect(), 1e-3).await?;
    let improved = optima.best_cost() < before - optima.cost_unit;
    if improved {
        find_optima(target, optima, None, rng).await?;
    }
    Ok(improved)
}

/// Starts from the prior. Half are spread evenly. The others are each the best of an ever larger
/// group, which finds narrow basins.
///
/// With `near_faces`, some coordinates are moved many decades nearer to a face, where a parameter
/// with very wide bounds does all its work.
async fn screen(
    target: &mut Target<'_>,
    starts: usize,
    candidates_per_start: usize,
    near_faces: bool,
    rng: &mut Stream,
) -> Result<Vec<Vec<f64>>, Error> {
    let dim = target.n_parameters();
    let count = (starts * candidates_per_start).min(target.evaluations_left() / 8);
    let mut values = vec![0.0; dim * count];
    Sobol::new(dim, rng).fill(0, &mut values);
    if near_faces {
        for (index, point) in values
            .chunks_exact_mut(dim)
            .enumerate()
            .skip(starts)
            .step_by(5)
        {
            let x = &mut point[index / 5 % dim];
            let distance = (-50.0 * x.min(1.0 - *x)).exp() / 2.0;
            *x = if *x < 0.5 { distance } else { 1.0 - distance };
        }
    }
    let mut points = Points::from_packed(dim, &values);
    target.coordinates().move_from_cube(&mut points);
    let costs = target.costs(&points).await?;
    let boundary = |group: usize| {
        (group
            + count.saturating_sub(starts) * (2 * group).saturating_sub(starts).pow(3)
                / starts.pow(3))
        .min(count)
    };
    let best_of = |group: usize| {
        let best = (boundary(group)..boundary(group + 1))
            .min_by(|&a, &b| costs[a].total_cmp(&costs[b]))?;
        (costs[best].is_finite()).then(|| points.point(best))
    };
    Ok((0..starts).rev().filter_map(best_of).collect())
}

/// Starts across the hills around the best fit: the best few of the fits with one parameter held
/// near a far face. A rival often differs in one weak parameter, and has a small basin.
async fn hops(target: &mut Target<'_>, optima: &Optima) -> Result<Vec<Vec<f64>>, Error> {
    let (Some(best), coordinates) = (optima.best(), target.coordinates()) else {
        return Ok(Vec::new());
    };
    let pins = (0..best.x.len()).flat_map(|axis| [(axis, 0.08), (axis, 0.92)]);
    let start = |(axis, unit): (usize, f64)| {
        let mut x = best.x.clone();
        x[axis] = coordinates.axis_from_cube(axis, unit);
        let far = (best.x[axis] - x[axis]).abs() > (x[axis] - 0.5).abs() / 3.0;
        far.then(|| Start::at(x).pinning(axis))
    };
    let starts = pins
        .filter_map(start)
        .take(target.affordable_jacobians() / PLANNED_STEPS);
    let mut descents = Descent::begin(target, starts.collect(), 1e-5).await?;
    let limits = Limits {
        steps: 5,
        tolerance: 1.0,
        best_cost: best.cost,
    };
    let mut running: Vec<_> = descents.iter_mut().flatten().collect();
    descend(target, &mut running, limits, &|_, _| false).await?;
    sort_by_key(&mut running, |end| end.at.cost);
    Ok(running
        .iter()
        .take(HOPS)
        .map(|end| end.at.x.clone())
        .collect())
}
