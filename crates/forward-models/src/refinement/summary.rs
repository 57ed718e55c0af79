//! Weighted draws as a result.

use faer::MatRef;
use inverse_problem::{Coordinate, Priors, Status};
use run_control::Stream;

use super::Refined;
use super::estimate::{Estimate, Weighting};
use super::solutions::separate;
use crate::draws::{Points, effective_size, thin};
use crate::error::{Error, require, require_count};

/// A mean within this many sds of a bound has its mode there. A half-normal law has 1.32, and a
/// uniform one 1.73.
const PRESSED: f64 = 1.45;
/// Where a periodic parameter's circle may be cut.
const CUTS: usize = 32;

/// The same points in the cube and in physical units.
pub(super) struct Located {
    pub cube: Points,
    pub physical: Points,
}

/// What a result is made from.
pub(super) struct Summary<'a> {
    pub prior: &'a Priors,
    pub draws: Located,
    /// The draws in the coordinates where solutions are told apart, if not the cube's.
    pub sampled: Option<Points>,
    /// They sum to 1.
    pub weights: &'a [f64],
    pub best_fit: [Vec<f64>; 2],
    /// The separate solutions that descents met, if the sampler is known to find all.
    pub n_solutions: Option<usize>,
    pub kept_draws: usize,
}

impl Summary<'_> {
    /// A result whose status is `ok`, and whose fit and evidence are not known.
    pub fn finish(mut self, rng: &mut Stream) -> Refined {
        let (prior, weights) = (self.prior, self.weights);
        for axis in
            (0..self.draws.cube.dim()).filter(|&j| prior.coordinate(j) == Coordinate::Periodic)
        {
            self.unwrap(axis);
        }
        let Located { cube, physical } = &self.draws;
        let weighting = Weighting {
            weights,
            solutions: &separate(
                self.sampled.as_ref().unwrap_or(cube),
                weights,
                self.n_solutions,
                rng,
            ),
            kept: (self.kept_draws > 0).then(|| thin(weights, self.kept_draws, rng)),
        };
        let [best_in_cube, best_fit] = self.best_fit;
        let cube = Estimate::new(cube, &weighting, best_in_cube, false);
        let physical = Estimate::new(physical, &weighting, best_fit, true);
        let ratio = |(sd, prior): (f64, &f64)| sd / prior;
        Refined {
            status: Status::Ok,
            against_bound: (0..cube.mean().len())
                .map(|j| is_pressed(prior, &cube, &physical, j))
                .collect(),
            narrowing: physical
                .sd()
                .into_iter()
                .zip(prior.sds())
                .map(ratio)
                .collect(),
            cube,
            physical,
            ess: effective_size(weights),
            n_finite_draws: weights.len(),
            largest_weight: weights.iter().copied().fold(0.0, f64::max),
            ..Refined::no_data(0)
        }
    }

    /// Moves draws by a whole period, so that the circle is cut where the posterior is thinnest.
    fn unwrap(&mut self, axis: usize) {
        let mut mass = [0.0; CUTS];
        for (x, weight) in self.draws.cube.axis(axis).iter().zip(self.weights) {
            mass[((x * CUTS as f64) as usize).min(CUTS - 1)] += weight;
        }
        let near = |cut: usize| {
            let term = |k: usize| {
                (mass[(cut + k) % CUTS] + mass[(cut + CUTS - 1 - k) % CUTS])
                    * 0.25f64.powi(k as i32)
            };
            (0..CUTS / 2).map(term).sum::<f64>()
        };
        let thinnest = (0..CUTS)
            .min_by(|&a, &b| near(a).total_cmp(&near(b)))
            .unwrap_or(0);
        if near(0) < 2.0 * near(thinnest) + 1e-4 {
            return;
        }
        let cut = thinnest as f64 / CUTS as f64;
        let below: f64 = mass[..thinnest].iter().sum();
        // The side that moves is the one that leaves the mean inside the range.
        let shift = (vecmath::dot(self.draws.cube.axis(axis), self.weights) + below).floor();
        let [low, high] = self.prior.support(axis);
        let units = self.draws.cube.axis_mut(axis);
        for (unit, physical) in units.iter_mut().zip(self.draws.physical.axis_mut(axis)) {
            let turns = f64::from(*unit < cut) - shift;
            (*unit, *physical) = (*unit + turns, *physical + turns * (high - low));
        }
        // Solutions are told apart within the cube, so there the circle is only turned.
        let sampled = self.sampled.get_or_insert_with(|| self.draws.cube.clone());
        for (turned, unit) in sampled
            .axis_mut(axis)
            .iter_mut()
            .zip(self.draws.cube.axis(axis))
        {
            *turned = (unit + shift - cut).clamp(1e-15, 1.0 - 1e-15);
        }
    }
}

/// Whether the heaviest solution is densest at a bound of this parameter.
fn is_pressed(prior: &Priors, cube: &Estimate, physical: &Estimate, axis: usize) -> bool {
    let near = |estimate: &Estimate, bound: f64| {
        let solution = &estimate.solutions()[0];
        (solution.mean[axis] - bound).abs() < PRESSED * solution.sd[axis]
    };
    match prior.coordinate(axis) {
        Coordinate::Periodic => false,
        Coordinate::Unit => near(cube, 0.0) || near(cube, 1.0),
        Coordinate::Score => {
            // A prior that is itself skewed towards its bound does not count.
            let moved = prior.is_joint(axis) || near(cube, 0.0) || near(cube, 1.0);
            moved
                && prior
                    .support(axis)
                    .into_iter()
                    .any(|bound| near(physical, bound))
        }
    }
}

impl Refined {
    /// A result from weighted draws (L, n) in physical units, of which at most `kept_draws` are kept.
    ///
    /// Its status is `ok`, its best fit is the heaviest draw, and its fit and evidence are NaN.
    pub fn from_draws(
        prior: &Priors,
        draws: MatRef<f64>,
        weights: &[f64],
        kept_draws: usize,
        rng: &mut Stream,
    ) -> Result<Self, Error> {
        require_count(
            "parameters in each draw",
            prior.n_parameters(),
            draws.nrows(),
        )?;
        require_count("weights", draws.ncols(), weights.len())?;
        let total: f64 = weights.iter().sum();
        let valid = total > 0.0 && total.is_finite() && weights.iter().all(|&weight| weight >= 0.0);
        require(
            valid,
            "the weights",
            "finite, not negative and not all zero",
            total,
        )?;
        let weights: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
        let physical = Points::from_columns(draws);
        let mut cube = physical.clone();
        prior.to_unit(cube.columns_mut());
        for axis in 0..cube.dim() {
            (cube.axis_mut(axis).iter_mut()).for_each(|x| *x = x.clamp(1e-15, 1.0 - 1e-15));
        }
        let heaviest = (0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
        let summary = Summary {
            prior,
            best_fit: [&cube, &physical].map(|points| points.point(heaviest.unwrap_or(0))),
            draws: Located { cube, physical },
            sampled: None,
            weights: &weights,
            n_solutions: None,
            kept_draws,
        };
        Ok(summary.finish(rng))
    }
}
