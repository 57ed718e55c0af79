//! The quadratic model of the cost about one point.

use crate::small::Cholesky;

/// Points stay this far inside the cube: a model need have no limit on its faces.
pub(super) const LOW: f64 = 1e-15;
pub(super) const HIGH: f64 = 1.0 - LOW;
/// The inverse variance of the uniform prior.
pub(crate) const PRIOR_PRECISION: f64 = 12.0;
/// No parameter is damped by more than this many times its own curvature.
const MAX_RELATIVE_DAMPING: f64 = 1e3;

#[derive(Clone, Debug)]
pub(crate) struct GaussNewtonModel {
    pub x: Vec<f64>,
    pub cost: f64,
    /// How far the model's rounding may move the cost.
    pub cost_noise: f64,
    pub(super) gradient: Vec<f64>,
    /// JᵀWJ, row after row.
    pub(super) hessian: Vec<f64>,
    /// The steps of finite differences that suit the slopes here.
    pub(super) steps: Vec<f64>,
    /// Whether the slopes came from steps that were far from those.
    pub(super) poor_slopes: bool,
}

/// What Levenberg and Marquardt add to the Hessian's diagonal.
#[derive(Clone, Copy)]
pub(super) struct Damping {
    pub absolute: f64,
    /// In units of the mean curvature.
    pub relative: f64,
}

impl GaussNewtonModel {
    fn hessian_row(&self, row: usize) -> &[f64] {
        &self.hessian[row * self.x.len()..][..self.x.len()]
    }

    /// What each parameter's relative damping multiplies.
    fn damping_scales(&self) -> impl Iterator<Item = f64> {
        let curvatures = self.hessian.iter().step_by(self.x.len() + 1);
        let mean = curvatures.clone().sum::<f64>() / self.x.len() as f64;
        (curvatures.zip(&self.gradient))
            .map(move |(own, slope)| mean.min(MAX_RELATIVE_DAMPING * own) + slope.abs())
    }

    /// The relative damping that would about halve the step to `point`, whose predicted fall is given.
    pub(super) fn halving_damping(&self, point: &[f64], fall: f64) -> f64 {
        let terms = self.damping_scales().zip(point.iter().zip(&self.x));
        let length: f64 = terms.map(|(scale, (to, x))| scale * (to - x).powi(2)).sum();
        (2.0 * fall / length).min(1e12)
    }

    pub fn pressed_on_face(&self, j: usize) -> bool {
        (self.x[j] <= LOW && self.gradient[j] > 0.0)
            || (self.x[j] >= HIGH && self.gradient[j] < 0.0)
    }

    /// Row `row` of the Hessian times the step to `point`.
    fn turn(&self, row: usize, point: &[f64]) -> f64 {
        let terms = point.iter().zip(&self.x).zip(self.hessian_row(row));
        terms.map(|((to, x), h)| (to - x) * h).sum()
    }

    /// The squared length of the step to `point`, in the Hessian's metric.
    fn squared_length(&self, point: &[f64]) -> f64 {
        let term = |j: usize| (point[j] - self.x[j]) * self.turn(j, point);
        (0..point.len()).map(term).sum()
    }

    pub fn squared_distance(&self, other: &Self) -> f64 {
        let pairs = other.x.iter().zip(&self.x);
        pairs.map(|(a, b)| (a - b) * (a - b)).sum()
    }

    /// Whether `other` lies within this point's uncertainty, or close by on the side of its bowl.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let prior = PRIOR_PRECISION * self.squared_distance(other);
        prior < 1.0 && {
            let length = self.squared_length(&other.x);
            let rise = (other.cost - self.cost).clamp(0.0, 10.0);
            length + prior < 1.0 || (prior < 0.1 && length < 2.5 * rise)
        }
    }

    /// The damped Gauss–Newton point in the cube, with one coordinate perhaps pinned to a value,
    /// and the fall in cost that the model predicts there.
    pub(super) fn step(&self, damping: Damping, pin: Option<(usize, f64)>) -> (Vec<f64>, f64) {
        let dim = self.x.len();
        let mut next = self.x.clone();
        let added = |scale: f64| damping.absolute + damping.relative * scale;
        let damping: Vec<f64> = self.damping_scales().map(added).collect();
        let pinned = |j: usize| pin.is_some_and(|(axis, _)| axis == j);
        let mut free: Vec<usize> = (0..dim).collect();
        free.retain(|&j| !pinned(j) && !self.pressed_on_face(j));
        if let Some((axis, value)) = pin {
            next[axis] = value;
        }
        while let Some(moves) = self.solve(&free, &next, &damping) {
            // Go as far as the first face, hold that coordinate there, and solve again.
            let room = |(i, &j): (usize, &usize)| {
                let face = if moves[i] < 0.0 { LOW } else { HIGH };
                (((face - next[j]) / moves[i]).abs(), i, face)
            };
            let nearest = (free.iter().enumerate().map(room)).min_by(|a, b| a.0.total_cmp(&b.0));
            let blocked = nearest.filter(|&(share, ..)| share < 1.0);
            let share = blocked.map_or(1.0, |(share, ..)| share);
            for (&j, change) in free.iter().zip(&moves) {
                next[j] = (next[j] + share * change).clamp(LOW, HIGH);
            }
            let Some((_, i, face)) = blocked else { break };
            next[free.remove(i)] = face;
        }
        let fall = -self.predicted_rise(&next);
        (next, fall)
    }

    /// The same quadratic, about another point.
    pub(super) fn moved_to(mut self, point: Vec<f64>) -> Self {
        self.cost += self.predicted_rise(&point);
        self.gradient = (0..point.len())
            .map(|j| self.gradient[j] + self.turn(j, &point))
            .collect();
        self.x = point;
        self
    }

    pub(super) fn predicted_rise(&self, point: &[f64]) -> f64 {
        let slope = |j: usize| (point[j] - self.x[j]) * self.gradient[j];
        (0..point.len()).map(slope).sum::<f64>() + 0.5 * self.squared_length(point)
    }

    /// The moves of the `free` coordinates from `from` to the damped model's minimum.
    fn solve(&self, free: &[usize], from: &[f64], damping: &[f64]) -> Option<Vec<f64>> {
        let entry = |a: usize, b: usize| {
            self.hessian_row(free[a])[free[b]] + f64::from(a == b) * damping[free[a]]
        };
        let matrix = Cholesky::new(free.len(), entry)?;
        let descent = |&j: &usize| {
            -(self.gradient[j] + self.turn(j, from) + damping[j] * (from[j] - self.x[j]))
        };
        let mut moves: Vec<f64> = free.iter().map(descent).collect();
        matrix.solve(&mut moves);
        moves.iter().all(|m| m.is_finite()).then_some(moves)
    }

    /// The log of the posterior's mass near this point over its height, by Laplace's method.
    pub fn log_volume(&self) -> f64 {
        let dim = self.x.len();
        let log_root = self
            .precision(None)
            .map_or(f64::INFINITY, |factor| factor.log_pivots(0..dim));
        dim as f64 / 2.0 * std::f64::consts::TAU.ln() - log_root
    }

    /// The covariance of the posterior near this point, row after row, with the spread along one
    /// axis perhaps held to a width.
    pub(super) fn covariance(&self, slab: Option<(usize, f64)>) -> Option<Vec<f64>> {
        Some(self.precision(slab)?.inverse())
    }

    fn precision(&self, slab: Option<(usize, f64)>) -> Option<Cholesky> {
        let dim = self.x.len();
        let held = |j: usize| {
            slab.filter(|slab| slab.0 == j)
                .map_or(0.0, |slab| slab.1.powi(-2))
        };
        let added = |j: usize| PRIOR_PRECISION + self.pressure(j).powi(2) + held(j);
        let entry = |i, j| self.hessian_row(i)[j] + if i == j { added(j) } else { 0.0 };
        Cholesky::new(dim, entry)
    }

    /// The mean of the posterior near this point, given its covariance.
    pub(super) fn centre(&self, covariance: &[f64]) -> Vec<f64> {
        let axes = 0..self.x.len();
        let information = |j: usize| PRIOR_PRECISION * (0.5 - self.x[j]) + self.pressure(j);
        let shift = |i: usize| {
            axes.clone()
                .map(|j| covariance[i * self.x.len() + j] * information(j))
                .sum::<f64>()
        };
        axes.clone().map(|i| self.x[i] + shift(i)).collect()
    }

    /// Against a face the posterior falls off exponentially, with mean and standard deviation
    /// 1 / |gradient|. That enters as one more measurement of the coordinate.
    fn pressure(&self, j: usize) -> f64 {
        f64::from(self.pressed_on_face(j)) * self.gradient[j]
    }
}
