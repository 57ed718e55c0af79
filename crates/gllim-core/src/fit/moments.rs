//! One component's moments, and the regression that they determine.

use covariance::Scatter;
use faer::{Accum, Mat, MatRef};
use vecmath::dense;

/// A regressor is left out when the earlier ones explain all but this share of its variance.
const COLLINEAR_SHARE: f64 = 1e-11;

/// The weighted means and covariances of the regressors u = (x, w) and of y.
#[derive(Clone, Debug)]
pub(crate) struct Moments {
    /// The total responsibility.
    pub count: f64,
    /// The mean of (u, y).
    pub mean: Vec<f64>,
    /// The covariance of (u, y) with u.
    pub cross: Mat<f64>,
    /// The lower triangle of the covariance of y, or its diagonal as a column.
    pub squares: Mat<f64>,
}

/// The least-squares fit of y on (x, w).
pub(crate) struct Regression {
    /// The slopes, then the loadings of factors that are again standard and independent of x.
    pub a: Mat<f64>,
    pub b: Vec<f64>,
    /// The covariance of the residuals, laid out as [`Moments::squares`].
    pub residual: Mat<f64>,
}

impl Moments {
    /// From sums about `centre`, laid out as in [`Sums`](crate::Sums).
    pub fn from_sums(
        (cross, squares): (MatRef<'_, f64>, MatRef<'_, f64>),
        mut centre: Vec<f64>,
        observed: usize,
    ) -> Self {
        let (count, latent) = (cross[(0, 0)], cross.ncols() - 1);
        let scale = if count > 1e-100 { count.recip() } else { 0.0 };
        let shift: Vec<f64> = cross.col(0).iter().skip(1).map(|sum| sum * scale).collect();
        vecmath::add_scaled(&mut centre, 1.0, &shift);
        let mut moments = Self {
            count,
            mean: centre,
            cross: cross.submatrix(1, 1, shift.len(), latent).to_owned(),
            squares: squares.to_owned(),
        };
        moments.scale_and_add_outer(scale, -1.0, &shift);
        // Each sample's factors have posterior covariance I about their mean.
        for j in observed..latent {
            moments.cross[(j, j)] += 1.0;
        }
        moments
    }

    /// Becomes the moments of both sets of samples together.
    pub fn absorb(&mut self, other: &Self) {
        if other.count == 0.0 {
            return;
        }
        self.count += other.count;
        let (share, mut gap) = (other.count / self.count, other.mean.clone());
        vecmath::add_scaled(&mut gap, -1.0, &self.mean);
        vecmath::add_scaled(&mut self.mean, share, &gap);
        self.scale_and_add_outer(1.0 - share, share * (1.0 - share), &gap);
        for (own, other) in [
            (&mut self.cross, &other.cross),
            (&mut self.squares, &other.squares),
        ] {
            for j in 0..own.ncols() {
                vecmath::add_scaled(own.col_as_slice_mut(j), share, other.col_as_slice(j));
            }
        }
    }

    /// Replaces the covariances by `scale` times themselves plus `weight · gap gapᵀ`.
    fn scale_and_add_outer(&mut self, scale: f64, weight: f64, gap: &[f64]) {
        let update = |column: &mut [f64], gap: &[f64], factor: f64| {
            for (value, gap) in column.iter_mut().zip(gap) {
                *value = *value * scale + factor * gap;
            }
        };
        let (of_u, of_y) = gap.split_at(self.cross.ncols());
        for (j, other) in of_u.iter().enumerate() {
            update(self.cross.col_as_slice_mut(j), gap, weight * other);
        }
        if self.squares.ncols() == 1 {
            for (value, gap) in self.squares.col_as_slice_mut(0).iter_mut().zip(of_y) {
                *value = *value * scale + weight * gap * gap;
            }
        } else {
            for (j, other) in of_y.iter().enumerate() {
                let column = &mut self.squares.col_as_slice_mut(j)[j..];
                update(column, &of_y[j..], weight * other);
            }
        }
    }

    /// The parameter-expanded step: w's mean, its regression on x and its covariance are
    /// estimated, and folded back into b and A.
    ///
    /// With Cov(u) = R Rᵀ and Q = Cov(y, u) R⁻ᵀ, that leaves Q's last columns as the loadings and
    /// the regression of y on x alone as the slopes. A column of x whose own variance is at most
    /// `negligible` gets no slope.
    pub fn regress(&self, negligible: &[f64]) -> Regression {
        let (observed, latent) = (negligible.len(), self.cross.ncols());
        let bands = self.squares.nrows();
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
        add_outer(&mut residual, a.as_ref(), -1.0);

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

impl Regression {
    pub fn scatter(&self) -> Scatter<'_> {
        match self.residual.ncols() {
            1 => Scatter::Diagonal(self.residual.col_as_slice(0)),
            _ => Scatter::Dense(self.residual.as_ref()),
        }
    }
}

/// Adds `scale · columns columnsᵀ` to a covariance laid out as [`Moments::squares`].
pub(crate) fn add_outer(squares: &mut Mat<f64>, columns: MatRef<'_, f64>, scale: f64) {
    if squares.ncols() > 1 {
        let transposed = columns.transpose();
        return dense::multiply_lower(squares.as_mut(), Accum::Add, columns, transposed, scale);
    }
    for j in 0..columns.ncols() {
        let column = vecmath::packed_columns(columns.subcols(j, 1));
        for (square, value) in squares.col_as_slice_mut(0).iter_mut().zip(&*column) {
            *square += scale * value * value;
        }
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
