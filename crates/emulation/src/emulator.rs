//! Regression of the outputs' principal components on shared inducing points.
//!
//! The components share a kernel, so the error at x has covariance σ²(x) H Hᵀ for one matrix H.

use faer::{Accum, Mat, MatRef};
use inducing_offline::regression::{FeatureMap, RegressionSums, residual_variances};
use inducing_offline::{Problem, RpCholesky, Selector};
use kernels::{Kernel, Prepared};
use run_control::{Observer, reduce_blocks};
use vecmath::dense::{cholesky_in_place, multiply, product, solve_cholesky, solve_lower};
use vecmath::dot;

use crate::error::Error;
use crate::failures::FailedRegion;
use crate::metric::{KERNEL, Metric};
use crate::outputs::Outputs;

/// Up to this many calls, all are inducing points. Each one adds to the time of every prediction.
const MOST_POINTS: usize = 2500;
/// The rows that are summed, and that are predicted, at once.
const SUM_BLOCK: usize = 1024;
const PREDICTION_BLOCK: usize = 32;
/// The inducing points whose covariances with such a block stay in cache.
const PREDICTION_POINTS: usize = 256;

pub(crate) struct Emulator {
    pub metric: Metric,
    pub failed: Option<FailedRegion>,
    outputs: Outputs,
    map: FeatureMap,
    prepared: Box<dyn Prepared>,
    /// From k(Z, x) to the scores (K, M).
    coefficients: Mat<f64>,
    /// The factor of ΦᵀΦ / g + I.
    lower: Mat<f64>,
    /// Each component's prior sd.
    amplitudes: Vec<f64>,
}

/// What the posterior covariances of some points are made from, with a row for each.
pub(crate) struct Uncertainty {
    x: Mat<f64>,
    features: Mat<f64>,
    /// The features, less what the calls have settled of them.
    unsettled: Mat<f64>,
    /// σ².
    pub variances: Vec<f64>,
}

impl Emulator {
    /// Fits scores (n, K) at coordinates (d, n). A call's nugget is divided by its precision.
    pub fn new(
        metric: Metric,
        (outputs, scores): (Outputs, Mat<f64>),
        coordinates: MatRef<f64>,
        precisions: &[f64],
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (x, count) = (metric.apply(coordinates), coordinates.ncols());
        let map = if count > MOST_POINTS {
            let problem = Problem::new(x.as_ref()).kernel(&*KERNEL).observer(observer);
            FeatureMap::new(
                &*KERNEL,
                RpCholesky::new(MOST_POINTS)?
                    .select(&problem)?
                    .points
                    .as_ref(),
                observer,
            )?
        } else {
            FeatureMap::new(&*KERNEL, x.as_ref(), observer)?
        };
        let of_block = |rows: std::ops::Range<usize>| {
            let (own, precisions) = (x.subcols(rows.start, rows.len()), &precisions[rows.clone()]);
            let features = map.features(&*KERNEL, own);
            let mut residuals = residual_variances(&*KERNEL, own, &features, rows.start)?;
            residuals
                .iter_mut()
                .zip(precisions)
                .for_each(|(left, precision)| *left *= precision);
            let roots = Vec::from_iter(precisions.iter().map(|precision| precision.sqrt()));
            let weighed = |all: MatRef<f64>| {
                Mat::from_fn(all.nrows(), all.ncols(), |i, j| all[(i, j)] * roots[i])
            };
            let mut sums = RegressionSums::zero(map.size(), scores.ncols());
            sums.add_rows(
                weighed(features.as_ref()).as_ref(),
                &residuals,
                weighed(scores.get(rows, ..)).as_ref(),
            );
            observer.check()?;
            Ok::<_, Error>(sums)
        };
        let sums = reduce_blocks(count, SUM_BLOCK, of_block, |left, right| {
            left.merged(&right)
        })?;

        // What the inducing points cannot express counts as the calls' own error.
        let least = metric.nugget() + sums.trace / precisions.iter().sum::<f64>();
        let factor = |nugget: f64| {
            let mut lower = Mat::from_fn(map.size(), map.size(), |i, j| {
                sums.gram[(i, j)] / nugget + f64::from(i == j)
            });
            cholesky_in_place(lower.as_mut())
                .ok()
                .map(|()| (nugget, lower))
        };
        let found = [1.0, 30.0, 1e3, 1e5]
            .iter()
            .find_map(|rise| factor(rise * least));
        let (nugget, lower) = found.ok_or(sparse_gp::Error::Indefinite)?;
        let mut weights = Mat::from_fn(map.size(), scores.ncols(), |i, k| {
            sums.products[(i, k)] / nugget
        });
        solve_cholesky(lower.as_ref(), weights.as_mut());
        let amplitude = |k| {
            let weights = weights.col_as_slice(k);
            let misfit = (sums.squares[k] - dot(weights, sums.products.col_as_slice(k))) / nugget;
            (misfit.max(dot(weights, weights)) / count as f64).sqrt()
        };
        Ok(Self {
            amplitudes: (0..scores.ncols()).map(amplitude).collect(),
            coefficients: product(weights.transpose(), map.whitening.transpose()),
            prepared: KERNEL.prepare(map.points.as_ref()),
            failed: None,
            metric,
            outputs,
            map,
            lower,
        })
    }

    /// M.
    pub fn size(&self) -> usize {
        self.map.size()
    }

    /// The values (n, D) at coordinates (d, n); NaN where the model has none.
    pub fn predict(&self, coordinates: MatRef<f64>) -> Mat<f64> {
        let (x, count) = (self.metric.apply(coordinates), coordinates.ncols());
        let mut scores = Mat::zeros(self.amplitudes.len(), count);
        let mut tile = Mat::zeros(PREDICTION_POINTS, PREDICTION_BLOCK.min(count));
        for first in (0..count).step_by(PREDICTION_BLOCK) {
            let len = PREDICTION_BLOCK.min(count - first);
            for point in (0..self.size()).step_by(PREDICTION_POINTS) {
                let points = PREDICTION_POINTS.min(self.size() - point);
                let mut covariances = tile.get_mut(..points, ..len);
                (self.prepared).block(point, x.subcols(first, len), covariances.as_mut());
                multiply(
                    scores.subcols_mut(first, len),
                    Accum::Add,
                    self.coefficients.subcols(point, points),
                    covariances.as_ref(),
                    1.0,
                );
            }
        }
        let mut values = self.outputs.values(scores.transpose());
        if let Some(region) = &self.failed {
            for (mut row, has_failed) in values.row_iter_mut().zip(region.contains(coordinates)) {
                if has_failed {
                    row.fill(f64::NAN);
                }
            }
        }
        values
    }

    /// Hᵀ (K, D), where the values are about `values`.
    pub fn error_directions(&self, values: &[f64]) -> Mat<f64> {
        Mat::from_fn(self.amplitudes.len(), values.len(), |k, b| {
            self.amplitudes[k] * self.outputs.slope(k, b, values[b])
        })
    }

    /// It takes 2 M² operations for each point, and is quickest on a hundred or more at once.
    pub fn uncertainty(&self, coordinates: MatRef<f64>) -> Result<Uncertainty, Error> {
        let x = self.metric.apply(coordinates);
        let features = self.map.features(&*KERNEL, x.as_ref());
        let mut variances = residual_variances(&*KERNEL, x.as_ref(), &features, 0)?;
        let mut unsettled = features.clone();
        solve_lower(self.lower.as_ref(), unsettled.as_mut().transpose_mut());
        for j in 0..unsettled.ncols() {
            for (variance, value) in variances.iter_mut().zip(unsettled.col_as_slice(j)) {
                *variance += value * value;
            }
        }
        Ok(Uncertainty {
            x,
            features,
            unsettled,
            variances,
        })
    }
}

impl Uncertainty {
    /// The covariances of `count` points from `first` on.
    pub fn covariances(&self, first: usize, count: usize) -> Mat<f64> {
        let (x, mut all) = (self.x.subcols(first, count), Mat::zeros(count, count));
        KERNEL.block(x, x, all.as_mut());
        for (part, sign) in [(&self.features, -1.0), (&self.unsettled, 1.0)] {
            let part = part.subrows(first, count);
            multiply(all.as_mut(), Accum::Add, part, part.transpose(), sign);
        }
        (0..count).for_each(|i| all[(i, i)] = self.variances[first + i]);
        all
    }
}
