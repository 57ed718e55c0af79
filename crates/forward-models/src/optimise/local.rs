//! The quadratic model of the cost ½χ² about one point.

use faer::{Accum, Mat, MatMut, MatRef};
use vecmath::dense;

use crate::cloud::jittered_cholesky;
use crate::error::Error;
use crate::sampling::Target;

/// Points stay this far inside the cube: a model need have no limit on its faces.
pub(super) const LOW: f64 = 1e-9;
pub(super) const HIGH: f64 = 1.0 - LOW;
/// The inverse variance of the uniform prior.
const PRIOR_PRECISION: f64 = 12.0;
/// Long enough for a model that computes in single precision.
const DIFFERENCE_STEP: f64 = 1e-5;

#[derive(Clone, Debug)]
pub(crate) struct Local {
    pub x: Vec<f64>,
    pub cost: f64,
    gradient: Vec<f64>,
    /// JᵀWJ
    hessian: Mat<f64>,
}

impl Local {
    /// The model about each point, in one batch; `None` where the forward model has no value.
    pub(super) fn about(
        target: &mut Target,
        points: &[Vec<f64>],
    ) -> Result<Vec<Option<Self>>, Error> {
        let (dim, bands) = (target.n_parameters(), target.n_bands());
        let differences = !target.has_jacobian()?;
        let per_point = if differences { dim + 1 } else { 1 };
        let step = |x: f64| DIFFERENCE_STEP.copysign(0.5 - x);
        let mut probes = Vec::with_capacity(points.len() * per_point * dim);
        for (x, probe) in points
            .iter()
            .flat_map(|x| (0..per_point).map(move |i| (x, i)))
        {
            let moved = |(j, &x): (usize, &f64)| if j + 1 == probe { x + step(x) } else { x };
            probes.extend(x.iter().enumerate().map(moved));
        }
        let probes = MatRef::from_column_major_slice(&probes, dim, points.len() * per_point);
        let residuals = target.residuals(probes)?;
        // The residuals, then the Jacobian: one product gives the cost, gradient and Hessian.
        let mut columns = vec![0.0; bands * (dim + 1)];
        let mut products = Mat::zeros(dim + 1, dim + 1);
        let mut models = Vec::with_capacity(points.len());
        for (x, residuals) in points.iter().zip(residuals.chunks_exact(bands * per_point)) {
            columns[..residuals.len()].copy_from_slice(residuals);
            let (centre, slopes) = columns.split_at_mut(bands);
            if differences {
                for (slopes, &x) in slopes.chunks_exact_mut(bands).zip(x) {
                    let scale = 1.0 / step(x);
                    (slopes.iter_mut().zip(&*centre)).for_each(|(s, r)| *s = (*s - r) * scale);
                }
            } else {
                target.jacobian(x, MatMut::from_column_major_slice_mut(slopes, bands, dim))?;
            }
            for slopes in slopes.chunks_exact_mut(bands) {
                if vecmath::first_non_finite(slopes).is_some() {
                    slopes.fill(0.0);
                }
            }
            let all = MatRef::from_column_major_slice(&columns, bands, dim + 1);
            dense::multiply(products.as_mut(), Accum::Replace, all.transpose(), all, 1.0);
            models.push(products[(0, 0)].is_finite().then(|| Self {
                x: x.clone(),
                cost: 0.5 * products[(0, 0)],
                gradient: products.col_as_slice(0)[1..].to_vec(),
                hessian: products.submatrix(1, 1, dim, dim).to_owned(),
            }));
        }
        Ok(models)
    }

    pub(super) fn mean_curvature(&self) -> f64 {
        self.hessian.diagonal().column_vector().sum() / self.x.len() as f64
    }

    fn pressed_on_face(&self, j: usize) -> bool {
        (self.x[j] <= LOW && self.gradient[j] > 0.0)
            || (self.x[j] >= HIGH && self.gradient[j] < 0.0)
    }

    fn squared_length(&self, step: &[f64]) -> f64 {
        let column = |j: usize| self.hessian.col_as_slice(j).iter().zip(step);
        let product = |j: usize| step[j] * column(j).map(|(h, s)| h * s).sum::<f64>();
        (0..step.len()).map(product).sum()
    }

    /// Whether `other` lies within this point's own uncertainty.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let step: Vec<f64> = other.x.iter().zip(&self.x).map(|(a, b)| a - b).collect();
        let plain: f64 = step.iter().map(|s| s * s).sum();
        let rise = (other.cost - self.cost).max(0.0);
        // Further out the quadratic model must also account for the other's cost.
        let length = self.squared_length(&step);
        length + PRIOR_PRECISION * plain < 1.0 || (plain < 0.01 && length < 2.5 * rise.min(10.0))
    }

    /// The damped Gauss–Newton point in the cube, with one coordinate perhaps pinned to a value,
    /// and the fall in cost that the model predicts there.
    pub(super) fn step(&self, damping: f64, pin: Option<(usize, f64)>) -> (Vec<f64>, f64) {
        let dim = self.x.len();
        let mut next = self.x.clone();
        let pinned = |j: usize| pin.is_some_and(|(axis, _)| axis == j);
        let mut free: Vec<usize> = (0..dim).collect();
        free.retain(|&j| !pinned(j) && !self.pressed_on_face(j));
        if let Some((axis, value)) = pin {
            next[axis] = value;
        }
        while let Some(moves) = self.solve(&free, &next, damping) {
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
        let step: Vec<f64> = next.iter().zip(&self.x).map(|(a, b)| a - b).collect();
        let slope: f64 = step.iter().zip(&self.gradient).map(|(s, g)| s * g).sum();
        (next, -slope - 0.5 * self.squared_length(&step))
    }

    /// The moves of the `free` coordinates from `from` to the damped model's minimum.
    fn solve(&self, free: &[usize], from: &[f64], damping: f64) -> Option<Vec<f64>> {
        if free.is_empty() {
            return None;
        }
        let entry =
            |a: usize, b: usize| self.hessian[(free[a], free[b])] + f64::from(a == b) * damping;
        let factor = jittered_cholesky(Mat::from_fn(free.len(), free.len(), entry).as_ref())?;
        let descent = |&j: &usize| {
            let moved = from.iter().zip(&self.x).zip(self.hessian.col_as_slice(j));
            let turn: f64 = moved.map(|((to, x), h)| (to - x) * h).sum();
            -(self.gradient[j] + turn + damping * (from[j] - self.x[j]))
        };
        let mut moves: Vec<f64> = free.iter().map(descent).collect();
        let column = MatMut::from_column_major_slice_mut(&mut moves, free.len(), 1);
        dense::solve_cholesky(factor.as_ref(), column);
        moves.iter().all(|m| m.is_finite()).then_some(moves)
    }

    /// The centre and covariance of the posterior near this point, with the spread along one axis
    /// perhaps held to a width.
    ///
    /// Against a face the posterior falls off exponentially, with mean and standard deviation
    /// 1 / |gradient|: that enters as one more measurement of the coordinate.
    pub fn gaussian(&self, slab: Option<(usize, f64)>) -> Option<(Vec<f64>, Mat<f64>)> {
        let dim = self.x.len();
        let mut precision = self.hessian.clone();
        let mut pull = Mat::zeros(dim, 1);
        for j in 0..dim {
            precision[(j, j)] += PRIOR_PRECISION;
            pull[(j, 0)] = PRIOR_PRECISION * (0.5 - self.x[j]);
            if self.pressed_on_face(j) {
                precision[(j, j)] += self.gradient[j].powi(2);
                pull[(j, 0)] += self.gradient[j];
            }
        }
        if let Some((axis, width)) = slab {
            precision[(axis, axis)] += width.powi(-2);
        }
        let factor = jittered_cholesky(precision.as_ref())?;
        let mut covariance = Mat::identity(dim, dim);
        dense::solve_cholesky(factor.as_ref(), covariance.as_mut());
        dense::solve_cholesky(factor.as_ref(), pull.as_mut());
        let centre = (0..dim).map(|j| self.x[j] + pull[(j, 0)]).collect();
        Some((centre, covariance))
    }
}
