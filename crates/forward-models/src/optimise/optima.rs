//! The distinct ends of descents, and how often each was met.

use super::NEGLIGIBLE_COST;
use super::descent::{Descent, Limits, Start, descend};
use super::gauss_newton::{GaussNewtonModel, HIGH, LOW};
use crate::error::Error;
use crate::target::Target;

/// A rise in cost that parts two solutions.
const HILL: f64 = 4.0;
/// The optima that may fit clearly worse than the best, in a cost that is not rugged.
const MAX_POOR_OPTIMA: usize = 2;
const MAX_STEPS: usize = 400;
/// An optimum this near the seam of a periodic parameter may go on beyond it.
const NEAR_SEAM: f64 = 0.15;
const MAX_CROSSINGS: usize = 16;

pub(super) struct Optimum {
    pub at: GaussNewtonModel,
    /// The independent starts that led to it.
    pub hits: usize,
}

/// What descents have found under the target's present errors.
#[derive(Default)]
pub(crate) struct Optima {
    /// Best first.
    pub(super) found: Vec<Optimum>,
    /// The cost of each solution that hills part from the others.
    solutions: Vec<f64>,
    /// The independent starts so far. Without any, no hills are probed, and all optima count as apart.
    pub(super) starts: usize,
    /// The least difference in cost that may matter, once a misfit has been given its model error.
    pub(super) cost_unit: f64,
    /// The evaluations from before the search, which are not to shorten it.
    pub spent: usize,
    /// The search ended while it was still finding separate solutions.
    pub crowded: bool,
    /// The search ended while a better fit was still likely.
    pub unfinished: bool,
}

impl Optima {
    /// Best first.
    pub fn points(&self) -> impl Iterator<Item = &GaussNewtonModel> {
        self.found.iter().map(|optimum| &optimum.at)
    }

    pub fn best(&self) -> Option<&GaussNewtonModel> {
        self.points().next()
    }

    pub fn best_cost(&self) -> f64 {
        self.best().map_or(f64::INFINITY, |best| best.cost)
    }

    /// Whether so many are poor that a few descents may all have missed the best fit.
    pub fn is_rugged(&self) -> bool {
        let poor = self.points().filter(|at| at.cost > self.best_cost() + HILL);
        poor.count() > MAX_POOR_OPTIMA
    }

    pub fn n_solutions(&self) -> usize {
        self.n_solutions_within(NEGLIGIBLE_COST / 2.0)
    }

    pub(super) fn n_solutions_within(&self, margin: f64) -> usize {
        let limit = self.best_cost() + margin;
        self.solutions.iter().filter(|&&cost| cost < limit).count()
    }

    /// Descends from points that were chosen, and so count as no evidence of a finished search.
    pub async fn descend_from(
        &mut self,
        target: &mut Target<'_>,
        points: Vec<Vec<f64>>,
    ) -> Result<(), Error> {
        let starts = points.into_iter().map(|x| (Start::at(x), 0));
        self.extend(target, starts.collect(), 1e-3).await
    }

    /// Descends from the target's best point, if that beats every optimum.
    pub async fn polish_best(&mut self, target: &mut Target<'_>) -> Result<(), Error> {
        let better = target.best().filter(|best| best.cost < self.best_cost());
        let starts = Vec::from_iter(better.map(|best| (Start::at(best.x.clone()), 0)));
        self.extend(target, starts, 1e-4).await
    }

    /// Descends again from the optima whose cost was within `reach` of the best, and from `also`,
    /// after the errors have changed.
    pub async fn follow_errors(
        &mut self,
        target: &mut Target<'_>,
        reach: f64,
        also: Option<Vec<f64>>,
    ) -> Result<(), Error> {
        self.solutions.clear();
        let limit = self.best_cost() + reach;
        let known = std::mem::take(&mut self.found).into_iter();
        let known = known.filter(|old| old.at.cost <= limit);
        let starts = known.map(|old| (Start::near(old.at.x.clone(), &old.at), old.hits));
        let starts = also.map(|x| (Start::at(x), 0)).into_iter().chain(starts);
        self.extend(target, starts.collect(), 1e-6).await
    }

    /// Descends from the other side of each periodic seam that a good optimum is near.
    pub async fn cross_seams(&mut self, target: &mut Target<'_>) -> Result<(), Error> {
        for &axis in &target.coordinates().periodic {
            let best = self.best_cost();
            let near = |at: &&GaussNewtonModel| {
                at.cost < best + NEGLIGIBLE_COST && at.x[axis].min(1.0 - at.x[axis]) < NEAR_SEAM
            };
            let beyond = |at: &GaussNewtonModel| {
                let mut x = at.x.clone();
                x[axis] = if x[axis] < 0.5 { HIGH } else { LOW };
                (Start::near(x, at), 0)
            };
            let starts = self
                .points()
                .filter(near)
                .take(MAX_CROSSINGS)
                .map(beyond)
                .collect();
            self.extend(target, starts, 1e-6).await?;
        }
        Ok(())
    }

    /// Descends from each start, which stands for some hits, and merges the ends into the optima.
    pub(super) async fn extend(
        &mut self,
        target: &mut Target<'_>,
        starts: Vec<(Start, usize)>,
        damping: f64,
    ) -> Result<(), Error> {
        let (starts, hits): (Vec<Start>, Vec<usize>) = starts.into_iter().unzip();
        let mut descents = Descent::begin(target, starts, damping).await?;
        let limits = Limits {
            steps: MAX_STEPS,
            tolerance: 0.005,
            best_cost: self.best_cost(),
        };
        let redundant = |at: &GaussNewtonModel, others: &[&mut Descent]| {
            let mut others = self.points().chain(others.iter().map(|other| &other.at));
            others.any(|other| other.cost < at.cost && other.covers(at))
        };
        let mut running: Vec<_> = descents.iter_mut().flatten().collect();
        descend(target, &mut running, limits, &redundant).await?;

        let end = |(descent, hits): (Option<Descent>, usize)| {
            Some(Optimum {
                at: descent?.at,
                hits,
            })
        };
        let mut ends: Vec<Optimum> = descents.into_iter().zip(hits).filter_map(end).collect();
        vecmath::order::sort_by_key(&mut ends, |end| end.at.cost);
        for end in ends {
            self.merge(target, end).await?;
        }
        self.cost_unit = target.excess_variance(self.best_cost());
        Ok(())
    }

    async fn merge(&mut self, target: &mut Target<'_>, mut end: Optimum) -> Result<(), Error> {
        let covers = |old: &&mut Optimum| old.at.cost <= end.at.cost && old.at.covers(&end.at);
        if let Some(old) = self.found.iter_mut().find(covers) {
            old.hits += end.hits;
            return Ok(());
        }
        let (known, known_best) = (self.found.len(), self.best_cost());
        let covered = |old: &mut Optimum| old.at.cost >= end.at.cost && end.at.covers(&old.at);
        let inherited: usize = self.found.extract_if(.., covered).map(|old| old.hits).sum();
        end.hits += inherited;
        let cost = end.at.cost;
        let matters = cost < known_best + NEGLIGIBLE_COST / 2.0;
        let replaces = self.found.len() < known && cost > known_best - HILL;
        if !replaces && matters && (self.starts == 0 || self.is_apart(target, &end.at).await?) {
            self.solutions.push(cost);
        }
        let place = self.found.partition_point(|old| old.at.cost <= cost);
        self.found.insert(place, end);
        Ok(())
    }

    /// Whether hills part a point from its nearest known optima.
    ///
    /// Descents stop anywhere on a plateau or a ridge, and those ends are no sign of more solutions
    /// to come. The way between two points may curve, so it is probed with one coordinate held.
    async fn is_apart(
        &self,
        target: &mut Target<'_>,
        point: &GaussNewtonModel,
    ) -> Result<bool, Error> {
        const STOPS: [f64; 3] = [0.23, 0.5, 0.81];
        let passable = |at: &GaussNewtonModel| at.cost < point.cost + HILL;
        let mut others: Vec<&GaussNewtonModel> =
            self.points().filter(|old| passable(old)).collect();
        for _ in 0..others.len().min(2) {
            let distance = |index: &usize| point.squared_distance(others[*index]);
            let nearest = (0..others.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
            let other = others.swap_remove(nearest.unwrap_or(0));
            let (gap, axes) = (|j: usize| other.x[j] - point.x[j], 0..point.x.len());
            let held = (axes.clone()).max_by(|&a, &b| gap(a).abs().total_cmp(&gap(b).abs()));
            let stop = |share: f64| {
                let x = axes.clone().map(|j| point.x[j] + share * gap(j)).collect();
                Start::near(x, point).pinning(held.unwrap_or(0))
            };
            let mut probes = Descent::begin(target, STOPS.map(stop).into(), 1e-6).await?;
            let limits = Limits {
                steps: 30,
                tolerance: 0.3,
                best_cost: point.cost,
            };
            let mut running: Vec<_> = probes.iter_mut().flatten().collect();
            descend(target, &mut running, limits, &|at, _| passable(at)).await?;
            if (probes.iter()).all(|probe| probe.as_ref().is_some_and(|probe| passable(&probe.at)))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
