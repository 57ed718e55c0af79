//! The dense algebra in which the plain formulas are written.

use std::f64::consts::TAU;

use covariance::{Covariance, CovarianceError, Full};
use faer::{Mat, MatRef};
use gmm::Components;

/// A x + b.
pub(crate) fn affine(a: MatRef<'_, f64>, x: &[f64], b: &[f64]) -> Vec<f64> {
    let a_x = vecmath::dense::product(a, MatRef::from_column_major_slice(x, x.len(), 1));
    (0..b.len()).map(|i| a_x[(i, 0)] + b[i]).collect()
}

/// A + B.
pub(crate) fn sum(mut a: Mat<f64>, b: &Mat<f64>) -> Mat<f64> {
    for j in 0..a.ncols() {
        vecmath::add_scaled(a.col_as_slice_mut(j), 1.0, b.col_as_slice(j));
    }
    a
}

/// The inverse of a positive definite matrix.
pub(crate) fn inverse(matrix: &Mat<f64>) -> Result<Mat<f64>, CovarianceError> {
    let mut inverse = Mat::identity(matrix.nrows(), matrix.nrows());
    Full::from_lower(matrix.nrows(), |i, j| matrix[(i, j)])?.solve(inverse.as_mut());
    Ok(inverse)
}

/// ln N(x; mean, covariance).
pub(crate) fn log_normal(x: &[f64], mean: &[f64], covariance: &impl Covariance) -> f64 {
    let residual: Vec<f64> = x.iter().zip(mean).map(|(x, mean)| x - mean).collect();
    let log_volume = covariance.log_det() + x.len() as f64 * TAU.ln();
    -0.5 * (log_volume + covariance.mahalanobis_squared(&residual))
}

/// The mixture of these terms: each a log weight up to a constant, a mean and a covariance.
pub(crate) fn conditional_mixture(terms: Vec<(f64, Vec<f64>, Mat<f64>)>) -> Components {
    let mut weights: Vec<f64> = terms.iter().map(|term| term.0).collect();
    vecmath::softmax_in_place(&mut weights);
    let mut mixture = Components::new(terms[0].1.len());
    for (weight, (_, mean, covariance)) in weights.into_iter().zip(terms) {
        let matrix = vecmath::packed_columns(covariance.as_ref());
        mixture.push_from(weight, mean.into_iter(), &matrix);
    }
    mixture
}
