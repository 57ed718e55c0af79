//! A few summaries of many outputs: their regression on functions of the parameters (after
//! Fearnhead and Prangle 2012), and their leading principal components.

use faer::{Mat, MatRef};
use inverse_problem::Error;
use vecmath::dense::{product, symmetric_eigen};

use crate::algebra::{
    Standardiser, beside, independent_columns, mean_products, quadratic_features, select_columns,
    whitened,
};

const MOST_PRINCIPAL: usize = 8;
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
    /// Each simulation's summaries are those of the regression without it. Otherwise they would
    /// predict its parameters better than an observation's can.
    pub fn fit(inputs: MatRef<f64>, features: MatRef<f64>) -> Result<(Self, Mat<f64>), Error> {
        let (count, width) = features.shape();
        let standardiser = Standardiser::of_columns(features);
        let features = standardiser.apply(features);
        let (variances, axes) = eigen(mean_products(features.as_ref(), features.as_ref()))?;
        let components = product(features.as_ref(), axes.as_ref());
        let targets = whitened(quadratic_features(inputs).get(.., 1..))?;
        let covariances = mean_products(components.as_ref(), targets.as_ref());
        let squares = Mat::from_fn(count, width, |i, j| components[(i, j)].powi(2));

        // For each target, the ridge with the least leave-one-out error.
        let mut errors = vec![f64::INFINITY; targets.ncols()];
        let (mut slopes, mut predicted) = (
            Mat::zeros(width, errors.len()),
            Mat::zeros(count, errors.len()),
        );
        for ridge in RIDGES {
            let gains = Mat::from_fn(width, 1, |j, _| 1.0 / (variances[j].max(0.0) + ridge));
            let own = Mat::from_fn(width, errors.len(), |j, k| {
                covariances[(j, k)] * gains[(j, 0)]
            });
            let (fitted, leverages) = (
                product(components.as_ref(), own.as_ref()),
                product(squares.as_ref(), gains.as_ref()),
            );
            let left_out = Mat::from_fn(count, errors.len(), |i, k| {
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

        // The combinations of the targets whose variance is explained beyond chance.
        let misses = Mat::from_fn(count, errors.len(), |i, k| {
            targets[(i, k)] - predicted[(i, k)]
        });
        let (unexplained, combinations) = eigen(mean_products(misses.as_ref(), misses.as_ref()))?;
        let chance = 8.0 * (errors.len() as f64).sqrt() / count as f64 + 0.02;
        let useful = unexplained.partition_point(|share| *share < 1.0 - chance);
        let combinations = combinations.subcols(0, useful.clamp(1, (inputs.ncols() + 4).max(16)));
        // The largest variance of pure noise (Marchenko and Pastur 1967).
        let edge = (1.0 + (width as f64 / count as f64).sqrt()).powi(2);
        let first = variances
            .partition_point(|variance| *variance < 1.5 * edge)
            .max(width.saturating_sub(MOST_PRINCIPAL));
        let of_regression = product(
            axes.as_ref(),
            product(slopes.as_ref(), combinations).as_ref(),
        );
        let directions = beside(of_regression.as_ref(), axes.get(.., first..));
        let summaries = beside(
            product(predicted.as_ref(), combinations).as_ref(),
            components.get(.., first..),
        );
        let kept = independent_columns(summaries.as_ref(), 1e-3);
        let directions = select_columns(directions.as_ref(), &kept);
        Ok((
            Self {
                standardiser,
                directions,
            },
            select_columns(summaries.as_ref(), &kept),
        ))
    }

    pub fn apply(&self, features: MatRef<f64>) -> Mat<f64> {
        product(
            self.standardiser.apply(features).as_ref(),
            self.directions.as_ref(),
        )
    }
}

fn eigen(matrix: Mat<f64>) -> Result<(Vec<f64>, Mat<f64>), Error> {
    symmetric_eigen(matrix.as_ref())
        .ok_or_else(|| Error::mixture("the outputs' covariance is not finite"))
}
