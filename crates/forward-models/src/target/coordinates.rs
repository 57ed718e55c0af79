//! The coordinates in which posteriors are sampled.
//!
//! They are those of the unit cube, except where the prior has tails that the cube cannot resolve.
//! Such an axis holds the normal score z as ½ + z / 24, and its prior is Gaussian.

use std::f64::consts::TAU;

use faer::{Mat, MatMut, MatRef};
use inverse_problem::normal::{scores_to_unit, unit_to_scores};
use inverse_problem::{Coordinate, ForwardModel, Priors};

use crate::draws::Points;
use crate::error::Error;

/// The range of normal scores that an axis spans.
const SCORE_SPAN: f64 = 24.0;

pub(crate) struct Coordinates<'a> {
    pub model: &'a dyn ForwardModel,
    /// The axes that hold normal scores.
    pub scored: Vec<usize>,
    pub periodic: Vec<usize>,
    /// How many of the axes can change the model's value.
    pub n_free: usize,
}

impl<'a> Coordinates<'a> {
    /// The curvature of the prior's cost along a scored axis.
    pub const SCORE_PRECISION: f64 = SCORE_SPAN * SCORE_SPAN;

    pub fn new(model: &'a dyn ForwardModel) -> Self {
        let (dim, prior) = (model.n_parameters(), model.prior());
        let axes = |kind| {
            let of_kind = |&axis: &usize| prior.is_some_and(|prior| prior.coordinate(axis) == kind);
            (0..dim).filter(of_kind).collect()
        };
        Self {
            model,
            scored: axes(Coordinate::Score),
            periodic: axes(Coordinate::Periodic),
            n_free: prior.map_or(dim, Priors::n_free),
        }
    }

    pub fn dim(&self) -> usize {
        self.model.n_parameters()
    }

    /// The prior's density is exp(this − its cost).
    pub fn log_prior_constant(&self) -> f64 {
        self.scored.len() as f64 * (SCORE_SPAN / TAU.sqrt()).ln()
    }

    /// Adds `factor` times the prior's cost ½ Σ z² at each point.
    pub fn add_prior_costs(&self, points: &Points, factor: f64, costs: &mut [f64]) {
        for &axis in &self.scored {
            for (cost, x) in costs.iter_mut().zip(points.axis(axis)) {
                *cost += 0.5 * Self::SCORE_PRECISION * factor * (x - 0.5) * (x - 0.5);
            }
        }
    }

    /// The coordinate along `axis` of a position in the cube.
    pub fn axis_from_cube(&self, axis: usize, unit: f64) -> f64 {
        let mut value = [unit];
        if self.scored.contains(&axis) {
            scores_from_cube(&mut value);
        }
        value[0]
    }

    pub fn move_from_cube(&self, points: &mut Points) {
        (self.scored.iter()).for_each(|&axis| scores_from_cube(points.axis_mut(axis)));
    }

    pub fn move_to_cube(&self, points: &mut Points) {
        self.unscale(points);
        (self.scored.iter()).for_each(|&axis| scores_to_unit(points.axis_mut(axis)));
    }

    pub fn move_to_physical(&self, points: &mut Points) {
        self.unscale(points);
        match self.model.prior() {
            Some(prior) => prior.coordinates_to_physical(points.columns_mut()),
            None => (0..points.dim())
                .for_each(|axis| self.model.to_physical_in_place(axis, points.axis_mut(axis))),
        }
    }

    fn unscale(&self, points: &mut Points) {
        for &axis in &self.scored {
            (points.axis_mut(axis).iter_mut()).for_each(|x| *x = (*x - 0.5) * SCORE_SPAN);
        }
    }

    /// The model's values `y` (D, n) at points (L, n), with the known inputs (G, n).
    pub fn evaluate(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), Error> {
        let outcome = if self.scored.is_empty() {
            self.model.evaluate_given_into(x, given, y)
        } else {
            let mut physical = Points::from_columns(x);
            self.move_to_physical(&mut physical);
            (self.model).evaluate_physical_into(physical.columns(), given, y)
        };
        outcome.map_err(Error::Model)
    }

    /// The model's own derivatives (D, L) at a point, if it has them.
    pub fn jacobian(&self, x: &[f64], given: &[f64]) -> Result<Option<Mat<f64>>, Error> {
        let mut slopes = Mat::zeros(self.model.n_bands(), x.len());
        let in_cube = self.scored.is_empty() && given.is_empty();
        let Some(prior) = self.model.prior().filter(|_| !in_cube) else {
            let outcome = self.model.jacobian_into(x, slopes.as_mut()).transpose();
            return Ok(outcome.map_err(Error::Model)?.map(|()| slopes));
        };
        let mut scores = Points::from_packed(x.len(), x);
        let mut physical = scores.clone();
        self.unscale(&mut scores);
        self.move_to_physical(&mut physical);
        let outcome =
            (self.model).physical_jacobian_into(&physical.point(0), given, slopes.as_mut());
        Ok(outcome.transpose().map_err(Error::Model)?.map(|()| {
            let mut chain = prior.derivatives(&scores.point(0));
            for &axis in &self.scored {
                (chain.col_mut(axis).iter_mut()).for_each(|slope| *slope *= SCORE_SPAN);
            }
            vecmath::dense::product(slopes.as_ref(), chain.as_ref())
        }))
    }
}

fn scores_from_cube(values: &mut [f64]) {
    unit_to_scores(values);
    for value in values {
        *value = (0.5 + *value / SCORE_SPAN).clamp(1e-9, 1.0 - 1e-9);
    }
}
