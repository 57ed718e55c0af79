//! A few summaries of many outputs: their principal components, and the regression of functions of
//! the parameters on what those leave (after Fearnhead and Prangle 2012).

use faer::{Mat, MatRef};
use inverse_problem::Error;
use vecmath::dense::{product, symmetric_eigen};

use super::relevance::depend_on;
use crate::algebra::{
    Standardiser, beside, mean_products, quadratic_features, regress, residuals, select_columns,
    subtract_fit, whitened,
};

const MOST_PRINCIPAL: usize = 16;
/// A simulation is scaled down to this largest value, so that no one outweighs the rest.
const LARGEST_VALUE: f64 = 30.0;
/// The ridges that are tried, for features of unit variance.
const RIDGES: [f64; 9] = [1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 2.0, 10.0];

#[derive(Debug)]
pub(super) struct Projection {
    standardiser: Standardiser,
    directions: Mat<f64>,
}

impl Projection {
    /// The projection, and the summaries of these `features`.
    ///
    /// `everywhere` has the leading features over a wider region, where the directions in which the
    /// parameters move them stand far clearer of the noise. It gives the principal components.
    pub fn fit(
        inputs: MatRef<f64>,
        features: MatRef<f64>,
        everywhere: Mat<f64>,
    ) -> Result<(Self, Mat<f64>), Error> {
        let standardiser = Standardiser::of_columns(features);
        let mut features = standardiser.apply(features);
        let mut targets = whitened(quadratic_features(inputs).get(.., 1..))?;
        let axes = principal_axes(
            everywhere,
            features.ncols(),
            MOST_PRINCIPAL.min(inputs.nrows() / 10),
        )?;
        let moved = depend_on(inputs, product(features.as_ref(), axes.as_ref()).as_ref())?;
        let axes = select_columns(
            axes.as_ref(),
            &Vec::from_iter((0..moved.len()).filter(|&j| moved[j])),
        );
        let principal = product(features.as_ref(), axes.as_ref());
        let mut explained = Mat::zeros(0, features.ncols());
        // If the principal components could rebuild a regression, they would reveal what leaving a
        // simulation out took from it, and so that simulation's parameters.
        if axes.ncols() > 0 {
            explained = regress(principal.as_ref(), features.as_ref())?;
            features = subtract_fit(features, principal.as_ref(), explained.as_ref());
            targets = whitened(residuals(principal.as_ref(), targets)?.as_ref())?;
        }
        let [slopes, predicted] = ridge_regression(features.as_ref(), &targets)?;

        // The combinations of the targets whose variance is explained beyond chance.
        let (count, width) = targets.shape();
        let misses = Mat::from_fn(count, width, |i, k| targets[(i, k)] - predicted[(i, k)]);
        let (unexplained, combinations) = eigen(mean_products(misses.as_ref(), misses.as_ref()))?;
        let chance = 8.0 * (width as f64).sqrt() / count as f64 + 0.02;
        let useful = unexplained.partition_point(|share| *share < 1.0 - chance);
        let useful = useful.clamp(usize::from(axes.ncols() == 0), (inputs.ncols() + 4).max(12));
        let combinations = combinations.subcols(0, useful);

        let slopes = product(slopes.as_ref(), combinations);
        let through_axes = product(explained.as_ref(), slopes.as_ref());
        let slopes = subtract_fit(slopes, axes.as_ref(), through_axes.as_ref());
        let directions = beside(axes.as_ref(), slopes.as_ref());
        let summaries = beside(
            principal.as_ref(),
            product(predicted.as_ref(), combinations).as_ref(),
        );
        Ok((
            Self {
                standardiser,
                directions,
            },
            summaries,
        ))
    }

    pub fn apply(&self, features: MatRef<f64>) -> Mat<f64> {
        product(
            self.standardiser.apply(features).as_ref(),
            self.directions.as_ref(),
        )
    }
}

/// At `most` so many directions in which the `samples` vary more than unit noise would, padded with
/// zeros to `width`.
fn principal_axes(mut samples: Mat<f64>, width: usize, most: usize) -> Result<Mat<f64>, Error> {
    let (count, dim) = samples.shape();
    for mut row in samples.row_iter_mut() {
        let size = (row.norm_max() / LARGEST_VALUE).max(1.0);
        for value in row.as_mut().iter_mut() {
            *value = if size.is_finite() { *value / size } else { 0.0 };
        }
    }
    let (variances, axes) = eigen(mean_products(samples.as_ref(), samples.as_ref()))?;
    // The largest variance along any direction of unit noise (Marchenko and Pastur 1967).
    let edge = (1.0 + (dim as f64 / count as f64).sqrt()).powi(2);
    let plain = variances
        .iter()
        .filter(|variance| **variance > 1.5 * edge)
        .count();
    let entry = |i, j| if i < dim { axes[(i, dim - 1 - j)] } else { 0.0 };
    Ok(Mat::from_fn(width, plain.min(most), entry))
}

/// The slopes of each target on centred `features`, with the ridge that suits it best; and each
/// simulation's prediction by the regression without it. Predictions from the whole regression
/// would be better than an observation's can be.
fn ridge_regression(features: MatRef<f64>, targets: &Mat<f64>) -> Result<[Mat<f64>; 2], Error> {
    let ((count, width), wanted) = (features.shape(), targets.ncols());
    let (variances, axes) = eigen(mean_products(features, features))?;
    let components = product(features, axes.as_ref());
    let covariances = mean_products(components.as_ref(), targets.as_ref());
    let squares = Mat::from_fn(count, width, |i, j| components[(i, j)].powi(2));
    let mut errors = vec![f64::INFINITY; wanted];
    let (mut slopes, mut predicted) = (Mat::zeros(width, wanted), Mat::zeros(count, wanted));
    for ridge in RIDGES {
        let gains = Mat::from_fn(width, 1, |j, _| 1.0 / (variances[j].max(0.0) + ridge));
        let own = Mat::from_fn(width, wanted, |j, k| covariances[(j, k)] * gains[(j, 0)]);
        let fitted = product(components.as_ref(), own.as_ref());
        let leverages = product(squares.as_ref(), gains.as_ref());
        let left_out = Mat::from_fn(count, wanted, |i, k| {
            let leverage = (1.0 + leverages[(i, 0)]) / count as f64;
            targets[(i, k)] - (targets[(i, k)] - fitted[(i, k)]) / (1.0 - leverage).max(1e-12)
        });
        for (k, least) in errors.iter_mut().enumerate() {
            let error =
                vecmath::squared_distance(left_out.col_as_slice(k), targets.col_as_slice(k));
            if error < *least {
                *least = error;
                slopes.col_mut(k).copy_from(own.col(k));
                predicted.col_mut(k).copy_from(left_out.col(k));
            }
        }
    }
    Ok([product(axes.as_ref(), slopes.as_ref()), predicted])
}

fn eigen(matrix: Mat<f64>) -> Result<(Vec<f64>, Mat<f64>), Error> {
    symmetric_eigen(matrix.as_ref())
        .ok_or_else(|| Error::mixture("the outputs' covariance is not finite"))
}
