//! What a model keeps of its rows.

use faer::{Mat, MatRef};
use inducing_offline::regression::{FeatureMap, RegressionSums, residual_variances};
use kernels::Kernel;
use run_control::{Stage, reduce_blocks};
use vecmath::dense::product;

use crate::data::beside;
use crate::error::{Error, require_count};

/// The rows in one thread's task, and those whose features are held at once.
const BLOCK: usize = 4096;
const TILE: usize = 512;
/// Up to this many rows leave the kernel and the noise in doubt, and are kept.
pub(crate) const FEW_ROWS: u64 = 200;

/// The sums of some rows under one model's kernel and points, from [`SparseGp::sums`](crate::SparseGp::sums).
#[derive(Clone, Debug, PartialEq)]
pub struct Sums {
    /// The outputs are less their origins. A last output of ones lets the mean be taken out later.
    pub(crate) regression: RegressionSums,
    /// The sum of each output, less its origin.
    pub(crate) totals: Vec<f64>,
    /// The inputs (d, N), and the outputs (D, N) less their origins, while they are few.
    pub(crate) rows: Option<[Mat<f64>; 2]>,
}

impl Sums {
    pub(crate) fn zero(features: usize, outputs: usize) -> Self {
        Self {
            regression: RegressionSums::zero(features, outputs + 1),
            totals: vec![0.0; outputs],
            rows: None,
        }
    }

    pub(crate) fn of(
        kernel: &dyn Kernel,
        map: &FeatureMap,
        origins: &[f64],
        [x, y]: [MatRef<f64>; 2],
        stage: &Stage,
    ) -> Result<Self, Error> {
        let outputs = origins.len();
        let of_block = |block: std::ops::Range<usize>| {
            let mut sums = Self::zero(map.size(), outputs);
            for start in block.clone().step_by(TILE) {
                let x = x.subcols(start, TILE.min(block.end - start));
                let features = map.features(kernel, x);
                let residuals = residual_variances(kernel, x, &features, start)?;
                let y = Mat::from_fn(x.ncols(), outputs + 1, |i, j| {
                    origins
                        .get(j)
                        .map_or(1.0, |origin| y[(j, start + i)] - origin)
                });
                sums.regression
                    .add_rows(features.as_ref(), &residuals, y.as_ref());
                for (j, total) in sums.totals.iter_mut().enumerate() {
                    *total += y.col_as_slice(j).iter().sum::<f64>();
                }
                stage.advance(x.ncols())?;
            }
            Ok(sums)
        };
        let sums = reduce_blocks(x.ncols(), BLOCK, of_block, |left, right| {
            left.joined(&right)
        });
        let rows = (x.ncols() as u64 <= FEW_ROWS).then(|| {
            let y = Mat::from_fn(outputs, y.ncols(), |i, j| y[(i, j)] - origins[i]);
            [x.to_owned(), y]
        });
        sums.map(|sums| Self { rows, ..sums })
    }

    /// The sums of both sets of rows.
    pub fn merged(self, other: &Self) -> Result<Self, Error> {
        require_count(
            "features",
            self.regression.gram.nrows(),
            other.regression.gram.nrows(),
        )?;
        require_count("outputs", self.totals.len(), other.totals.len())?;
        if let (Some([own, _]), Some([x, _])) = (&self.rows, &other.rows) {
            require_count("columns of x", own.nrows(), x.nrows())?;
        }
        Ok(self.joined(other))
    }

    fn joined(mut self, other: &Self) -> Self {
        let counts = [self.regression.count, other.regression.count];
        self.rows = match (self.rows, &other.rows) {
            (_, rows) if counts[0] == 0 => rows.clone(),
            (Some(own), Some(more)) if counts[0] + counts[1] <= FEW_ROWS => {
                Some([0, 1].map(|side| beside(own[side].as_ref(), more[side].as_ref())))
            }
            (rows, _) => rows.filter(|_| counts[1] == 0),
        };
        self.regression = self.regression.merged(&other.regression);
        vecmath::add_scaled(&mut self.totals, 1.0, &other.totals);
        self
    }

    /// Each output's mean, less its origin.
    pub(crate) fn means(&self) -> Vec<f64> {
        let count = self.regression.count.max(1) as f64;
        self.totals.iter().map(|total| total / count).collect()
    }

    /// The mean of k(x, x).
    pub(crate) fn mean_variance(&self) -> f64 {
        let all = &self.regression;
        let explained: f64 = (0..all.gram.nrows()).map(|i| all.gram[(i, i)]).sum();
        (explained + all.trace) / all.count as f64
    }

    /// The sums of the outputs less their means.
    pub(crate) fn centred(&self) -> RegressionSums {
        let (all, means) = (&self.regression, self.means());
        let (products, ones) = (&all.products, means.len());
        RegressionSums {
            count: all.count,
            gram: all.gram.clone(),
            products: Mat::from_fn(products.nrows(), ones, |i, j| {
                products[(i, j)] - means[j] * products[(i, ones)]
            }),
            squares: (0..ones)
                .map(|j| (all.squares[j] - means[j] * self.totals[j]).max(0.0))
                .collect(),
            trace: all.trace,
        }
    }

    /// The sums under other points, with each row's new features taken as its old ones times `transfer`.
    ///
    /// That is exact for all that the old points could express. What the new ones cannot joins the trace.
    pub(crate) fn transferred(&self, transfer: MatRef<f64>) -> Self {
        let old = &self.regression;
        let size = old.gram.nrows();
        let whole = Mat::from_fn(size, size, |i, j| old.gram[(i.max(j), i.min(j))]);
        let gram = product(
            transfer.transpose(),
            product(whole.as_ref(), transfer).as_ref(),
        );
        let trace = |matrix: &Mat<f64>| (0..matrix.nrows()).map(|i| matrix[(i, i)]).sum::<f64>();
        let regression = RegressionSums {
            count: old.count,
            products: product(transfer.transpose(), old.products.as_ref()),
            squares: old.squares.clone(),
            trace: old.trace + (trace(&whole) - trace(&gram)).max(0.0),
            gram,
        };
        Self {
            regression,
            totals: self.totals.clone(),
            rows: self.rows.clone(),
        }
    }
}
