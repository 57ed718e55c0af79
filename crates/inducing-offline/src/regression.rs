//! The sums behind regression on inducing points, and their bound (Titsias 2009).
//!
//! With K_ZZ = L Lᵀ, the features Φ = K_XZ L⁻ᵀ give Q = Φ Φᵀ. The bound and the prediction need
//! only ΦᵀΦ, Φᵀy, yᵀy and tr(K − Q), which add over blocks of rows. The `sparse-gp` crate makes a
//! whole model of them.

use faer::{Accum, Mat, MatMut, MatRef};
use kernels::Kernel;
use run_control::{Observer, Quiet};
use vecmath::dense::{multiply, multiply_lower, product, symmetric_eigen};

use crate::Error;
use crate::nystrom::{Residuals, pivot_on_largest};

/// Inducing points that are numerically independent, and the features that they give any point.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureMap {
    /// Z, as columns.
    pub points: Mat<f64>,
    /// L⁻ᵀ, which is upper triangular.
    pub whitening: Mat<f64>,
}

impl FeatureMap {
    /// Adds no jitter: points that depend numerically on the others are left out.
    pub fn new(
        kernel: &dyn Kernel,
        inducing: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let quiet = Quiet(observer);
        let mut residuals = Residuals::new(kernel, inducing, &quiet)?;
        pivot_on_largest(&mut residuals, inducing.ncols(), 0.0)?;
        Ok(Self {
            points: residuals.basis.points().to_owned(),
            whitening: residuals.basis.whitening(),
        })
    }

    /// The number of features.
    pub fn size(&self) -> usize {
        self.points.ncols()
    }

    /// K_XZ, with a row for each column of `x`.
    pub fn covariances(&self, kernel: &dyn Kernel, x: MatRef<f64>) -> Mat<f64> {
        let mut covariances = Mat::zeros(x.ncols(), self.size());
        kernel.block(x, self.points.as_ref(), covariances.as_mut());
        covariances
    }

    /// Φ, with a row for each column of `x`.
    pub fn features(&self, kernel: &dyn Kernel, x: MatRef<f64>) -> Mat<f64> {
        let mut features = self.covariances(kernel, x);
        multiply_by_upper(features.as_mut(), self.whitening.as_ref());
        features
    }
}

/// Replaces `rows` with their product with an upper triangular matrix, at half the usual cost.
fn multiply_by_upper(mut rows: MatMut<f64>, upper: MatRef<f64>) {
    const PANEL: usize = 64;
    let size = upper.ncols();
    let mut panel = Mat::zeros(rows.nrows(), PANEL.min(size));
    // No panel needs the columns to its right.
    for start in (0..size).step_by(PANEL).rev() {
        let end = size.min(start + PANEL);
        let mut panel = panel.subcols_mut(0, end - start);
        let (known, factors) = (rows.as_ref().get(.., ..end), upper.get(..end, start..end));
        multiply(panel.as_mut(), Accum::Replace, known, factors, 1.0);
        rows.as_mut().get_mut(.., start..end).copy_from(panel);
    }
}

/// The diagonal of K − Φ Φᵀ at the columns of `x`. An error counts points from `first`.
pub fn residual_variances(
    kernel: &dyn Kernel,
    x: MatRef<f64>,
    features: &Mat<f64>,
    first: usize,
) -> Result<Vec<f64>, Error> {
    let mut residuals = vec![0.0; x.ncols()];
    kernel.diagonal(x, &mut residuals);
    for j in 0..features.ncols() {
        for (residual, feature) in residuals.iter_mut().zip(features.col_as_slice(j)) {
            *residual -= feature * feature;
        }
    }
    if let Some(at) = vecmath::first_non_finite(&residuals) {
        return Err(Error::InvalidKernel { point: first + at });
    }
    residuals.iter_mut().for_each(|left| *left = left.max(0.0));
    Ok(residuals)
}

/// All that a regression keeps of its rows.
#[derive(Clone, Debug, PartialEq)]
pub struct RegressionSums {
    /// N.
    pub count: u64,
    /// The lower triangle of ΦᵀΦ.
    pub gram: Mat<f64>,
    /// Φᵀy, with a column for each output.
    pub products: Mat<f64>,
    /// yᵀy, for each output.
    pub squares: Vec<f64>,
    /// tr(K − Q).
    pub trace: f64,
}

impl RegressionSums {
    /// The sums of no rows.
    pub fn zero(features: usize, outputs: usize) -> Self {
        Self {
            count: 0,
            gram: Mat::zeros(features, features),
            products: Mat::zeros(features, outputs),
            squares: vec![0.0; outputs],
            trace: 0.0,
        }
    }

    /// Adds rows, given their features, their residual variances, and a column of `y` for each output.
    pub fn add_rows(&mut self, features: MatRef<f64>, residuals: &[f64], y: MatRef<f64>) {
        let transposed = features.transpose();
        multiply_lower(self.gram.as_mut(), Accum::Add, transposed, features, 1.0);
        multiply(self.products.as_mut(), Accum::Add, transposed, y, 1.0);
        for (square, y) in self.squares.iter_mut().zip(y.col_iter()) {
            *square += y.iter().map(|y| y * y).sum::<f64>();
        }
        self.trace += residuals.iter().sum::<f64>();
        self.count += residuals.len() as u64;
    }

    /// The sums of both sets of rows. Panics if the shapes differ.
    pub fn merged(mut self, other: &Self) -> Self {
        self.count += other.count;
        self.gram += &other.gram;
        self.products += &other.products;
        vecmath::add_scaled(&mut self.squares, 1.0, &other.squares);
        self.trace += other.trace;
        self
    }

    /// The sums in the eigenvectors of ΦᵀΦ, or `None` if they are not finite.
    pub fn spectrum(&self) -> Option<Spectrum> {
        let (mut values, vectors) = symmetric_eigen(self.gram.as_ref())?;
        values.iter_mut().for_each(|value| *value = value.max(0.0));
        Some(Spectrum {
            products: product(vectors.transpose(), self.products.as_ref()),
            values,
            vectors,
            count: self.count as f64,
            squares: self.squares.clone(),
            trace: self.trace,
        })
    }
}

/// [`RegressionSums`] with ΦᵀΦ = U Λ Uᵀ, so that each further noise level costs O(M).
#[derive(Clone, Debug)]
pub struct Spectrum {
    /// Λ.
    pub values: Vec<f64>,
    /// U.
    pub vectors: Mat<f64>,
    /// UᵀΦᵀy.
    pub products: Mat<f64>,
    count: f64,
    squares: Vec<f64>,
    trace: f64,
}

impl Spectrum {
    /// yᵀ(Q + `ratio` · I)⁻¹y, for one output.
    pub fn misfit(&self, output: usize, ratio: f64) -> f64 {
        let terms = self.products.col_as_slice(output).iter().zip(&self.values);
        let fitted: f64 = terms.map(|(p, value)| p * p / (value + ratio)).sum();
        (self.squares[output] - fitted).max(0.0) / ratio
    }

    /// ln N(y; 0, s Q + v I) − s tr(K − Q) / 2v, where s is a factor on the kernel.
    pub fn elbo(&self, output: usize, factor: f64, noise_variance: f64) -> f64 {
        let ratio = noise_variance / factor;
        let log_det: f64 = self.values.iter().map(|v| (v / ratio).ln_1p()).sum();
        let constant = self.count * (std::f64::consts::TAU * noise_variance).ln();
        -0.5 * (constant + log_det + self.misfit(output, ratio) / factor + self.trace / ratio)
    }
}
