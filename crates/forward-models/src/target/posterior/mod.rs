//! Prior times likelihood. A *cost* is minus its log, up to a constant.

mod evaluation;

use std::f64::consts::LN_2;
use std::rc::Rc;

use faer::MatRef;
use inverse_problem::{Likelihood, Row, RowLikelihood};
use run_control::Observer;
use statrs::function::gamma::ln_gamma;

use super::ties::Ties;
use super::{Coordinates, Exchange, Link, Neighbours, Rounding, Structure, run_alone};
use crate::draws::Points;
use crate::error::{Error, require_count};

/// Evaluations that are kept back to test the best fit.
const RESERVED: usize = 2;
/// Values of exactly 0 are counts, or were rounded or clipped, if there are so many of them, and one
/// in so many bands.
const MANY_ZEROS: [usize; 2] = [3, 8];

/// What the observations of a batch share.
pub(crate) struct Problem<'a> {
    pub coordinates: Coordinates<'a>,
    pub likelihood: &'a dyn Likelihood,
    pub neighbours: Neighbours,
    pub observer: &'a dyn Observer,
    pub wanted_ess: f64,
    pub max_evaluations: usize,
}

/// What is added to the stated likelihood.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Errors {
    pub model_error: f64,
    pub structure: Structure,
    /// A common factor of the errors is unknown, and integrated out under Jeffreys' prior. The
    /// likelihood is then ∝ (χ² + this)^(−D/2), and the term keeps it finite for exact data.
    pub unknown_scale: Option<f64>,
    /// That term holds the rounding error of so many bands, for which equal values may count.
    pub rounded_bands: usize,
    /// Equal values share an error.
    pub tied: bool,
}

/// The lowest cost seen under the present errors, and where.
#[derive(Clone, Debug)]
pub(crate) struct BestPoint {
    pub cost: f64,
    pub x: Vec<f64>,
}

/// The prior times the likelihood of one observation.
pub struct Target<'a> {
    problem: &'a Problem<'a>,
    row: Row,
    links: Vec<Link>,
    /// How many values are exactly 0, if they are many. They fit better than any noise would.
    zeros: usize,
    ties: Ties,
    errors: Errors,
    likelihood: Box<dyn RowLikelihood + 'a>,
    /// The log density at a cost of zero.
    log_constant: f64,
    /// Present when the model's calls are shared with other observations.
    exchange: Option<Rc<Exchange>>,
    evaluations: usize,
    has_values: bool,
    has_jacobian: Option<bool>,
    rounding: Option<Rounding>,
    best: Option<BestPoint>,
    /// The lowest cost of any draw under the present errors.
    least_drawn: f64,
    values: Points,
    residuals: Points,
}

impl<'a> Target<'a> {
    pub(crate) fn new(
        problem: &'a Problem<'a>,
        row: Row,
        errors: Errors,
        exchange: Option<Rc<Exchange>>,
    ) -> Result<Self, Error> {
        let zeros = row.bands.iter().filter(|band| band.value == 0.0).count();
        let mut target = Self {
            zeros: zeros * usize::from(zeros >= MANY_ZEROS[0].max(row.bands.len() / MANY_ZEROS[1])),
            ties: Ties::default(),
            likelihood: problem.likelihood.condition(&row, errors.model_error)?,
            links: problem.neighbours.among(&row),
            problem,
            row,
            errors: errors.clone(),
            log_constant: 0.0,
            exchange,
            evaluations: 0,
            has_values: false,
            has_jacobian: None,
            rounding: None,
            best: None,
            least_drawn: f64::INFINITY,
            values: Points::default(),
            residuals: Points::default(),
        };
        if errors.tied && problem.likelihood.is_gaussian() {
            target.ties = Ties::of(&target.row);
        }
        target.set_errors(errors)?;
        Ok(target)
    }

    /// L.
    pub fn n_parameters(&self) -> usize {
        self.coordinates().dim()
    }

    /// The effective sample size that the caller asked for.
    pub fn wanted_ess(&self) -> f64 {
        self.problem.wanted_ess
    }

    /// What remains of the caller's budget of model evaluations.
    pub fn evaluations_left(&self) -> usize {
        (self.problem.max_evaluations).saturating_sub(self.evaluations + RESERVED)
    }

    /// The log of prior times likelihood at each column of `points` (L, n), in the unit cube.
    ///
    /// It is −∞ where the model has no value, and outside the open cube, which costs no evaluation.
    pub fn log_density(&mut self, points: MatRef<f64>) -> Result<Vec<f64>, Error> {
        require_count(
            "parameters in each point",
            self.n_parameters(),
            points.nrows(),
        )?;
        let points = Points::from_columns(points);
        let inside = points.inside_cube();
        let mut chosen = points.select(&inside);
        self.coordinates().move_from_cube(&mut chosen);
        let values = run_alone(self.log_likelihoods(&chosen))?;
        let mut densities = vec![f64::NEG_INFINITY; points.len()];
        (inside.iter().zip(values)).for_each(|(&index, value)| densities[index] = value);
        Ok(densities)
    }

    pub(crate) fn problem(&self) -> &'a Problem<'a> {
        self.problem
    }

    pub(crate) fn coordinates(&self) -> &'a Coordinates<'a> {
        &self.problem.coordinates
    }

    pub(crate) fn row(&self) -> &Row {
        &self.row
    }

    pub(crate) fn links(&self) -> &[Link] {
        &self.links
    }

    pub(crate) fn errors(&self) -> &Errors {
        &self.errors
    }

    pub(crate) fn likelihood(&self) -> &dyn RowLikelihood {
        &*self.likelihood
    }

    pub(crate) fn n_bands(&self) -> usize {
        self.row.bands.len()
    }

    /// Those of the model's values whose bands the observation has.
    pub(crate) fn in_present_bands(&self, values: &[f64]) -> Vec<f64> {
        self.row
            .bands
            .iter()
            .map(|band| values[band.index])
            .collect()
    }

    /// Whether the error's size is only a common factor, on which the posterior does not depend.
    pub(crate) fn error_is_only_a_scale(&self) -> bool {
        let no_levels = self.row.bands.iter().all(|band| band.level == 0.0);
        no_levels && self.problem.likelihood.is_gaussian()
    }

    pub(crate) fn ties(&self) -> &Ties {
        &self.ties
    }

    pub(crate) fn has_equal_values(&self) -> bool {
        self.has_many_zeros() || !self.ties.is_empty()
    }

    pub(crate) fn has_many_zeros(&self) -> bool {
        self.zeros > 0
    }

    /// The bands that tell the size of the errors: D, less any zeros and ties where no noise was given.
    fn telling_bands(&self) -> usize {
        let equal = self.zeros + (self.ties.surplus).saturating_sub(self.errors.rounded_bands);
        let ignored = equal > 0
            && self.errors.unknown_scale.is_some()
            && self.row.bands.iter().all(|band| band.level == 0.0);
        let least = self.n_bands().min(self.coordinates().n_free + 1);
        (self.n_bands() - equal * usize::from(ignored)).max(least)
    }

    /// Those less L, or 0.
    pub(crate) fn spare_bands(&self) -> usize {
        self.telling_bands()
            .saturating_sub(self.coordinates().n_free)
    }

    pub(crate) fn n_evaluations(&self) -> usize {
        self.evaluations
    }

    /// Whether the model was finite in all of the observation's bands at any point so far.
    pub(crate) fn has_values(&self) -> bool {
        self.has_values
    }

    pub(crate) fn best(&self) -> Option<&BestPoint> {
        self.best.as_ref()
    }

    pub(crate) fn best_cost(&self) -> f64 {
        self.best().map_or(f64::INFINITY, |best| best.cost)
    }

    pub(crate) fn least_drawn_cost(&self) -> f64 {
        self.least_drawn
    }

    /// Optimisers may spend half of the budget.
    pub(crate) fn affordable_jacobians(&self) -> usize {
        let left = (self.problem.max_evaluations / 2).saturating_sub(self.evaluations);
        left / (self.n_parameters() + 1)
    }

    /// Costs from before are stale afterwards.
    pub(crate) fn set_errors(&mut self, errors: Errors) -> Result<(), Error> {
        if errors.model_error != self.errors.model_error {
            self.likelihood = (self.problem.likelihood).condition(&self.row, errors.model_error)?;
        }
        if !errors.tied {
            self.ties = Ties::default();
        }
        self.errors = errors;
        let (bands, errors) = (self.telling_bands() as f64, &self.errors);
        let scale_integral = |_| ln_gamma(bands / 2.0) - LN_2 - bands / 2.0 * (bands / 2.0).ln();
        self.log_constant = self.likelihood.saturated().unwrap_or(0.0)
            + self.coordinates().log_prior_constant()
            + errors.unknown_scale.map_or(0.0, scale_integral)
            - errors.structure.log_volume(&self.links)
            - self.ties.log_volume();
        (self.best, self.rounding) = (None, None);
        self.least_drawn = f64::INFINITY;
        Ok(())
    }

    pub(crate) fn log_density_at_cost(&self, cost: f64) -> f64 {
        self.log_constant - cost
    }

    /// The likelihood's cost at this χ², and twice its derivative.
    pub(crate) fn cost_and_weight(&self, chi2: f64) -> (f64, f64) {
        let bands = self.telling_bands() as f64;
        match self.errors.unknown_scale {
            None => (0.5 * chi2, 1.0),
            Some(floor) => (
                0.5 * bands * ((chi2 + floor) / bands).ln(),
                bands / (chi2 + floor),
            ),
        }
    }

    /// The cost of raising χ² by this much, from a best fit that is as good as the errors allow.
    pub(crate) fn cost_of_rise(&self, rise: f64) -> f64 {
        let bands = self.telling_bands() as f64;
        match self.errors.unknown_scale {
            None => 0.5 * rise,
            Some(_) => 0.5 * bands * (rise / bands).ln_1p(),
        }
    }

    /// By what factor a best fit of this cost has too large a χ², or 1.
    pub(crate) fn excess_variance(&self, cost: f64) -> f64 {
        let is_chi2 = self.errors.unknown_scale.is_none()
            && self.likelihood.has_residuals()
            && cost.is_finite();
        if is_chi2 {
            (cost / self.n_bands() as f64).max(1.0)
        } else {
            1.0
        }
    }

    /// The most that a Gauss–Newton step can promise from this cost.
    pub(crate) fn fall_to_zero(&self, cost: f64) -> f64 {
        (self.errors.unknown_scale).map_or(cost.abs(), |_| self.telling_bands() as f64 / 2.0)
    }

    /// How much wider the posterior is than its curvature says. With an unknown scale it is a
    /// Student law of D − L degrees.
    pub(crate) fn variance_inflation(&self) -> f64 {
        let ratio = self.telling_bands() as f64 / self.spare_bands().max(1) as f64;
        self.errors.unknown_scale.map_or(1.0, |_| ratio)
    }
}
