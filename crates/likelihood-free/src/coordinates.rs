//! The three forms of a parameter vector.
//!
//! Sampling is done in normal *scores*, whose prior is N(0, I). The likelihood is learnt in *inputs*:
//! the unit interval for a bounded parameter, where the simulator is likelier to be near linear,
//! and else the score. Both leave out any axis that the *physical* values ignore.

use faer::{Mat, MatRef};
use inverse_problem::normal::{scores_to_unit, unit_to_scores};
use inverse_problem::{Coordinate, Priors};

use crate::algebra::select_columns;

/// A bounded parameter's score is kept within this, beyond which it rounds to its bound.
const LARGEST_BOUNDED_SCORE: f64 = 8.0;

#[derive(Clone, Debug)]
pub(crate) struct Coordinates {
    priors: Priors,
    free: Vec<usize>,
    /// Which of the free axes are bounded.
    bounded: Vec<usize>,
}

impl Coordinates {
    pub fn new(priors: &Priors) -> Self {
        let free: Vec<usize> = (0..priors.n_parameters())
            .filter(|&i| priors.is_free(i))
            .collect();
        let is_bounded = |&axis: &usize| priors.coordinate(free[axis]) != Coordinate::Score;
        Self {
            priors: priors.clone(),
            bounded: (0..free.len()).filter(is_bounded).collect(),
            free,
        }
    }

    pub fn dim(&self) -> usize {
        self.free.len()
    }

    /// The scores of all L axes, with one point in each **column**.
    pub fn all_scores(&self, scores: MatRef<f64>) -> Mat<f64> {
        let mut points = Mat::zeros(self.priors.n_parameters(), scores.nrows());
        for (axis, &parameter) in self.free.iter().enumerate() {
            points
                .row_mut(parameter)
                .copy_from(scores.col(axis).transpose());
        }
        points
    }

    /// The physical values, with one point in each **column**.
    pub fn physical(&self, scores: MatRef<f64>) -> Mat<f64> {
        let mut points = self.all_scores(scores);
        self.priors.scores_to_physical(points.as_mut());
        points
    }

    /// Undoes [`physical`](Self::physical). A point outside the prior's support has a NaN.
    pub fn scores_of_physical(&self, points: MatRef<f64>) -> Mat<f64> {
        let mut all = points.to_owned();
        self.priors.to_scores(all.as_mut());
        let mut scores = select_columns(all.transpose(), &self.free);
        for (axis, &parameter) in self.free.iter().enumerate() {
            let [low, high] = self.priors.support(parameter);
            let values = points.row(parameter).iter();
            for (score, value) in scores.col_as_slice_mut(axis).iter_mut().zip(values) {
                if !(low..=high).contains(value) {
                    *score = f64::NAN;
                } else if score.is_infinite() {
                    *score = LARGEST_BOUNDED_SCORE.copysign(*score);
                }
            }
        }
        scores
    }

    pub fn inputs(&self, scores: MatRef<f64>) -> Mat<f64> {
        let mut inputs = scores.to_owned();
        for &axis in &self.bounded {
            scores_to_unit(inputs.col_as_slice_mut(axis));
        }
        inputs
    }

    /// Undoes [`inputs`](Self::inputs). A value beyond a bound is reflected in it.
    pub fn scores_of_inputs(&self, mut inputs: Mat<f64>) -> Mat<f64> {
        for &axis in &self.bounded {
            let values = inputs.col_as_slice_mut(axis);
            for value in values.iter_mut() {
                *value = (1.0 - (value.rem_euclid(2.0) - 1.0).abs()).clamp(1e-12, 1.0 - 1e-12);
            }
            unit_to_scores(values);
        }
        inputs
    }
}
