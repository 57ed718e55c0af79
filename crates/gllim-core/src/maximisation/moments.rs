//! One component's moments, and the regression that they determine.

use covariance::{Pattern, ScatterSum};
use faer::{Mat, MatRef};

use crate::expectation::ComponentSums;
use crate::student::Student;
use crate::{Gllim, Sums};

/// A regressor is left out when the earlier ones explain all but this share of its variance.
const COLLINEAR_SHARE: f64 = 1e-11;

/// The weighted means and covariances of the regressors z = (x, w) and of y.
///
/// A sample's weight is its responsibility r, times its weight u in a Student component.
#[derive(Clone, Debug)]
pub(crate) struct Moments {
    /// Σ r.
    pub count: f64,
    /// The mean of (z, y).
    pub mean: Vec<f64>,
    /// The covariance of (z, y) with z.
    pub cross: Mat<f64>,
    /// The covariance of y, as far as Σ needs it.
    pub squares: ScatterSum,
    pub weights: Option<Weights>,
}

/// The means of u and of ln u, each sample weighed by r.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights {
    pub mean: f64,
    pub mean_log: f64,
}

/// The least-squares fit of y on (x, w).
pub(crate) struct Regression {
    /// The slopes, then the loadings of factors that are again standard and independent of x.
    pub a: Mat<f64>,
    pub b: Vec<f64>,
    /// The covariance of the residuals.
    pub residual: ScatterSum,
}

impl Moments {
    pub fn of_component(model: &Gllim, sums: &Sums, k: usize) -> Self {
        let pattern = Pattern::of(&model.components()[k].sigma);
        Self::from_sums(model, k, sums.component(k, pattern))
    }

    /// From the sums of component k of `model`.
    pub fn from_sums(model: &Gllim, k: usize, sums: ComponentSums) -> Self {
        let (component, size) = (&model.components()[k], model.dimensions());
        let total = sums.cross[(0, 0)];
        let scale = if total > 1e-100 { total.recip() } else { 0.0 };
        let firsts = sums.cross.col_as_slice(0)[1..].iter();
        let shift: Vec<f64> = firsts.map(|sum| sum * scale).collect();
        let mut mean = [
            component.c.clone(),
            vec![0.0; size.hidden],
            component.mean_y(),
        ]
        .concat();
        vecmath::add_scaled(&mut mean, 1.0, &shift);
        let weights = |([count, log_spread], degrees): ([f64; 2], &[f64])| {
            let student = Student::new(degrees[k], size.observed + size.bands);
            let (mean, log_spread) = match scale > 0.0 {
                true => (total / count, log_spread / count),
                false => (1.0, (student.dim / student.degrees).ln_1p()),
            };
            let mean_log = student.mean_log_weight(log_spread);
            Weights { mean, mean_log }
        };
        let mut moments = Self {
            count: sums.tails.map_or(total, |tails| tails[0]),
            mean,
            cross: sums.cross.get(1.., 1..).to_owned(),
            squares: sums.squares,
            weights: sums.tails.zip(model.degrees_of_freedom()).map(weights),
        };
        moments.scale(scale);
        moments.add_outer(-1.0, &shift);
        // Each sample's factors have posterior covariance I/u about their mean.
        for j in size.observed..size.latent() {
            moments.cross[(j, j)] += moments.mean_weight().recip();
        }
        moments
    }

    fn mean_weight(&self) -> f64 {
        self.weights.map_or(1.0, |weights| weights.mean)
    }

    /// The covariance of x.
    pub fn of_x(&self, observed: usize) -> Mat<f64> {
        self.cross.get(..observed, ..observed).to_owned()
    }

    /// Becomes the moments of both sets of samples together.
    pub fn absorb(&mut self, other: &Self) {
        if other.count == 0.0 {
            return;
        }
        let [own, added] = [&*self, other].map(|of| of.count * of.mean_weight());
        self.count += other.count;
        if let Some((weights, more)) = self.weights.as_mut().zip(other.weights) {
            weights.mean = (own + added) / self.count;
            weights.mean_log += other.count / self.count * (more.mean_log - weights.mean_log);
        }
        let (share, mut gap) = (added / (own + added), other.mean.clone());
        vecmath::add_scaled(&mut gap, -1.0, &self.mean);
        vecmath::add_scaled(&mut self.mean, share, &gap);
        self.scale(1.0 - share);
        self.add_outer(share * (1.0 - share), &gap);
        self.squares.add(share, &other.squares);
        for j in 0..self.cross.ncols() {
            let (own, other) = (self.cross.col_as_slice_mut(j), other.cross.col_as_slice(j));
            vecmath::add_scaled(own, share, other);
        }
    }

    /// Multiplies the covariances.
    pub fn scale(&mut self, factor: f64) {
        self.squares.scale(factor);
        for j in 0..self.cross.ncols() {
            (self.cross.col_as_slice_mut(j).iter_mut()).for_each(|value| *value *= factor);
        }
    }

    /// Adds `weight · gap gapᵀ` to the covariances.
    fn add_outer(&mut self, weight: f64, gap: &[f64]) {
        let (of_z, of_y) = gap.split_at(self.cross.ncols());
        for (j, other) in of_z.iter().enumerate() {
            vecmath::add_scaled(self.cross.col_as_slice_mut(j), weight * other, gap);
        }
        let of_y = MatRef::from_column_major_slice(of_y, of_y.len(), 1);
        self.squares.add_outer(weight, of_y);
    }

    /// The parameter-expanded step (Liu, Rubin and Wu 1998): w's mean, its regression on x and its covariance are
    /// estimated, and folded back into b and A.
    ///
    /// With Cov(z) = R Rᵀ and Q = Cov(y, z) R⁻ᵀ, that leaves Q's last columns as the loadings and
    /// the regression of y on x alone as the slopes. A column of x whose own variance is at most
    /// `negligible` gets no slope.
    pub fn regress(&self, negligible: &[f64]) -> Regression {
        let (observed, latent) = (negligible.len(), self.cross.ncols());
        let bands = self.cross.nrows() - latent;
        // One Cholesky sweep over the tall matrix gives R on top and Q below.
        let mut factor = self.cross.clone();
        for j in 0..latent {
            for earlier in 0..j {
                let share = factor[(j, earlier)];
                subtract_column(&mut factor, j, earlier, share, j);
            }
            let least = negligible.get(j).unwrap_or(&0.0);
            let pivot = factor[(j, j)];
            let usable = pivot > least.max(COLLINEAR_SHARE * self.cross[(j, j)]);
            let scale = if usable { pivot.sqrt().recip() } else { 0.0 };
            for value in factor.col_as_slice_mut(j) {
                *value *= scale;
            }
        }
        let mut a = factor.subrows(latent, bands).to_owned();
        let mut residual = self.squares.clone();
        residual.add_outer(-1.0, a.as_ref());

        let mut b = self.mean[latent..].to_vec();
        for j in (0..observed).rev() {
            for later in j + 1..observed {
                subtract_column(&mut a, j, later, factor[(later, j)], 0);
            }
            let pivot = factor[(j, j)];
            let scale = if pivot > 0.0 { pivot.recip() } else { 0.0 };
            for value in a.col_as_slice_mut(j) {
                *value *= scale;
            }
            vecmath::add_scaled(&mut b, -self.mean[j], a.col_as_slice(j));
        }
        Regression { a, b, residual }
    }
}

/// Takes `share` times column `source` from column `target`, from row `first` down.
fn subtract_column(matrix: &mut Mat<f64>, target: usize, source: usize, share: f64, first: usize) {
    let (target, source) = matrix.two_cols_mut(target, source);
    let [target, source] = [target, source].map(|column| {
        column
            .try_as_col_major_mut()
            .expect("a `Mat`")
            .as_slice_mut()
    });
    vecmath::add_scaled(&mut target[first..], -share, &source[first..]);
}
