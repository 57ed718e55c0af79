//! Least squares and whitening, on matrices with one sample in each row.

use faer::{Accum, Mat, MatRef};
use gmm::covariance::{Covariance, Full};
use inverse_problem::Error;
use vecmath::dense;

/// With more parameters than this, their products are too many to regress on.
const MOST_CROSSED: usize = 12;

pub(crate) fn select_rows(matrix: MatRef<f64>, rows: &[usize]) -> Mat<f64> {
    Mat::from_fn(rows.len(), matrix.ncols(), |i, j| matrix[(rows[i], j)])
}

pub(crate) fn select_columns(matrix: MatRef<f64>, columns: &[usize]) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), columns.len(), |i, j| {
        matrix[(i, columns[j])]
    })
}

/// `top` above `bottom`.
pub(crate) fn stack(top: MatRef<f64>, bottom: MatRef<f64>) -> Mat<f64> {
    let mut both = Mat::zeros(top.nrows() + bottom.nrows(), top.ncols());
    let (mut upper, mut lower) = both.as_mut().split_at_row_mut(top.nrows());
    upper.copy_from(top);
    lower.copy_from(bottom);
    both
}

/// `left` beside `right`.
pub(crate) fn beside(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let mut both = Mat::zeros(left.nrows(), left.ncols() + right.ncols());
    let (mut first, mut second) = both.as_mut().split_at_col_mut(left.ncols());
    first.copy_from(left);
    second.copy_from(right);
    both
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Aᵀ B over the number of rows.
pub(crate) fn mean_products(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let (mut products, scale) = (Mat::zeros(a.ncols(), b.ncols()), 1.0 / a.nrows() as f64);
    dense::multiply(products.as_mut(), Accum::Replace, a.transpose(), b, scale);
    products
}

/// An affine map that gives some samples mean 0 and variance 1.
#[derive(Debug)]
pub(crate) struct Standardiser {
    means: Vec<f64>,
    sds: Vec<f64>,
    /// The correlation that is also removed.
    correlation: Option<Full>,
}

impl Standardiser {
    /// Column by column.
    pub fn of_columns(samples: MatRef<f64>) -> Self {
        let (mut means, mut sds) = (Vec::new(), Vec::new());
        for column in samples.col_iter() {
            let count = samples.nrows() as f64;
            // In this unit no square overflows, and none that matters underflows.
            let unit = column
                .iter()
                .fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
            let mean = column.iter().map(|value| value / unit).sum::<f64>() / count;
            let squares: f64 = column
                .iter()
                .map(|value| (value / unit - mean).powi(2))
                .sum();
            means.push(mean * unit);
            sds.push(if squares > 0.0 {
                (squares / count).sqrt() * unit
            } else {
                1.0
            });
        }
        Self {
            means,
            sds,
            correlation: None,
        }
    }

    /// Also removes the correlation, after adding `ridge` to its diagonal.
    pub fn whitening(samples: MatRef<f64>, ridge: f64) -> Result<Self, Error> {
        let mut map = Self::of_columns(samples);
        let scaled = map.apply(samples);
        map.correlation = Some(gram(scaled.as_ref(), ridge)?);
        Ok(map)
    }

    pub fn apply(&self, samples: MatRef<f64>) -> Mat<f64> {
        let mut scaled = samples.to_owned();
        for (j, (mean, sd)) in self.means.iter().zip(&self.sds).enumerate() {
            for value in scaled.col_as_slice_mut(j) {
                *value = (*value - mean) / sd;
            }
        }
        if let Some(correlation) = &self.correlation {
            correlation.whiten(scaled.as_mut().transpose_mut());
        }
        scaled
    }

    pub fn undo(&self, mut samples: Mat<f64>) -> Mat<f64> {
        if let Some(correlation) = &self.correlation {
            correlation.colour(samples.as_mut().transpose_mut());
        }
        for (j, (mean, sd)) in self.means.iter().zip(&self.sds).enumerate() {
            for value in samples.col_as_slice_mut(j) {
                *value = *value * sd + mean;
            }
        }
        samples
    }
}

/// The samples, with mean 0 and covariance I.
pub(crate) fn whitened(samples: MatRef<f64>) -> Result<Mat<f64>, Error> {
    Ok(Standardiser::whitening(samples, 1e-9)?.apply(samples))
}

fn gram(features: MatRef<f64>, ridge: f64) -> Result<Full, Error> {
    let products = mean_products(features, features);
    let entry = |i, j| products[(i, j)] + if i == j { ridge } else { 0.0 };
    Full::mended(features.ncols(), entry).map_err(Error::mixture)
}

/// The least squares coefficients of each column of `responses` on `features` of about unit size.
pub(crate) fn regress(features: MatRef<f64>, responses: MatRef<f64>) -> Result<Mat<f64>, Error> {
    let mut coefficients = mean_products(features, responses);
    gram(features, 1e-12)?.solve(coefficients.as_mut());
    Ok(coefficients)
}

/// `responses` − `features` `coefficients`.
pub(crate) fn subtract_fit(
    mut responses: Mat<f64>,
    features: MatRef<f64>,
    coefficients: MatRef<f64>,
) -> Mat<f64> {
    dense::multiply(responses.as_mut(), Accum::Add, features, coefficients, -1.0);
    responses
}

/// What least squares on `features` leaves of `responses`.
pub(crate) fn residuals(features: MatRef<f64>, responses: Mat<f64>) -> Result<Mat<f64>, Error> {
    let coefficients = regress(features, responses.as_ref())?;
    Ok(subtract_fit(responses, features, coefficients.as_ref()))
}

/// A column of ones, and then the `inputs`.
pub(crate) fn linear_features(inputs: MatRef<f64>) -> Mat<f64> {
    beside(Mat::ones(inputs.nrows(), 1).as_ref(), inputs)
}

/// [`linear_features`], and then as many squares and products as the samples can support.
pub(crate) fn quadratic_features(inputs: MatRef<f64>) -> Mat<f64> {
    let (count, dim) = inputs.shape();
    let mut pairs: Vec<_> = (0..dim).map(|i| (i, i)).collect();
    if dim <= MOST_CROSSED {
        pairs.extend((0..dim).flat_map(|i| (0..i).map(move |j| (i, j))));
    }
    pairs.truncate((count / 4).saturating_sub(dim));
    let product = |row, k: usize| inputs[(row, pairs[k].0)] * inputs[(row, pairs[k].1)];
    let products = Mat::from_fn(count, pairs.len(), product);
    beside(linear_features(inputs).as_ref(), products.as_ref())
}

/// The columns of which the earlier ones leave more than this `share` of the variance unexplained.
pub(crate) fn independent_columns(samples: MatRef<f64>, share: f64) -> Vec<usize> {
    let scaled = Standardiser::of_columns(samples).apply(samples);
    let mut left = mean_products(scaled.as_ref(), scaled.as_ref());
    let mut kept = Vec::new();
    for j in 0..left.ncols() {
        let column = left.col_as_slice(j).to_vec();
        if column[j] > share {
            kept.push(j);
            for k in j + 1..column.len() {
                let target = &mut left.col_as_slice_mut(k)[k..];
                vecmath::add_scaled(target, -column[k] / column[j], &column[k..]);
            }
        }
    }
    kept
}
