//! How well a set of inducing points stands for the data.

use std::ops::Range;

use faer::MatRef;
use kernels::{Kernel, KernelError};
use kmeans::NearestCentres;
use run_control::{Cancelled, Stage, reduce_blocks};
use vecmath::{dot, packed_columns};

use crate::regression::{FeatureMap, RegressionSums, residual_variances};
use crate::{Error, Problem};

/// The points in one thread's task.
const BLOCK: usize = 2048;
/// The points whose features are held at once.
const TILE: usize = 256;

/// Measures of inducing points Z, from any source. Means use the problem's weights, if it has any.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quality {
    /// The mean squared distance from a data point to the nearest of Z.
    pub mean_squared_distance: f64,
    /// The largest distance from a data point to the nearest of Z.
    pub covering_radius: f64,
    /// The smallest distance between two of Z; infinite for one point.
    pub separation: f64,
    /// The diagonal of K − Q, with Q = K_XZ K_ZZ⁻¹ K_ZX, if the problem has a kernel.
    pub residual_variance: Option<ResidualVariance>,
    /// ln N(y; 0, Q + v I) − tr(K − Q) / 2v, if the problem has a kernel and targets.
    pub elbo: Option<f64>,
}

/// The variance of the process at the data that knowing it at Z leaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResidualVariance {
    /// Its mean over the data.
    pub mean: f64,
    /// Its largest value.
    pub largest: f64,
}

impl Quality {
    /// Measures the columns of `inducing`, in blocks. With a kernel this takes O(N M²) time.
    ///
    /// No jitter is added: points of Z that depend on the others numerically are left out of Q.
    pub fn measure(problem: &Problem, inducing: MatRef<f64>) -> Result<Self, Error> {
        problem.check(1)?;
        let unusable = |error| match error {
            Error::Cancelled(_) => error,
            _ => Error::Inducing(Box::new(error)),
        };
        Problem::new(inducing).check(1).map_err(unusable)?;
        let (expected, found) = (problem.points.nrows(), inducing.nrows());
        if found != expected {
            return Err(unusable(KernelError::Dimension { expected, found }.into()));
        }
        let (centres, separation) = centres_and_separation(problem, inducing)?;
        let basis = problem
            .kernel
            .map(|kernel| FeatureMap::new(kernel, inducing, problem.observer));
        let basis = basis.transpose().map_err(unusable)?;

        let count = problem.points.ncols();
        let stage = Stage::begin(problem.observer, "measuring", count)?;
        let heaviest = problem
            .weights
            .map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max));
        let of_block = |block: Range<usize>| {
            let weights = match problem.weights {
                Some(weights) => weights[block.clone()]
                    .iter()
                    .map(|weight| weight / heaviest)
                    .collect(),
                None => vec![1.0; block.len()],
            };
            let found = centres.nearest_each(problem.points.subcols(block.start, block.len()));
            let distances: Vec<_> = found
                .iter()
                .map(|nearest| nearest.squared_distance)
                .collect();
            let (residuals, regression) = match problem.kernel.zip(basis.as_ref()) {
                Some((kernel, map)) => project(problem, kernel, map, block.clone())?,
                None => (vec![0.0; block.len()], None),
            };
            stage.advance(block.len())?;
            let summaries = [distances, residuals].map(|values| Summary::new(&values, &weights));
            Ok::<_, Error>((summaries, regression))
        };
        let ([distances, residuals], regression) =
            reduce_blocks(count, BLOCK, of_block, |left, right| {
                let summaries = [0, 1].map(|i| left.0[i].merge(right.0[i]));
                let sums = left.1.zip(right.1);
                (summaries, sums.map(|(left, right)| left.merged(&right)))
            })?;
        Ok(Self {
            mean_squared_distance: distances.mean(),
            covering_radius: distances.largest.sqrt(),
            separation,
            residual_variance: basis.map(|_| ResidualVariance {
                mean: residuals.mean(),
                largest: residuals.largest,
            }),
            elbo: regression
                .zip(problem.targets)
                .map(|(sums, (_, noise_variance))| elbo(&sums, noise_variance))
                .transpose()?,
        })
    }
}

fn centres_and_separation(
    problem: &Problem,
    inducing: MatRef<f64>,
) -> Result<(NearestCentres, f64), Cancelled> {
    let mut centres = NearestCentres::new(inducing.nrows());
    let mut closest = f64::INFINITY;
    for point in packed_columns(inducing).chunks(inducing.nrows()) {
        closest = closest.min(centres.nearest(point).squared_distance);
        centres.push(point);
        problem.observer.check()?;
    }
    Ok((centres, closest.sqrt()))
}

/// A block's residual variances, and its sums for the ELBO if there are targets.
fn project(
    problem: &Problem,
    kernel: &dyn Kernel,
    map: &FeatureMap,
    block: Range<usize>,
) -> Result<(Vec<f64>, Option<RegressionSums>), Error> {
    let mut sums = problem.targets.map(|_| RegressionSums::zero(map.size(), 1));
    let mut all = Vec::with_capacity(block.len());
    for start in block.clone().step_by(TILE) {
        let count = TILE.min(block.end - start);
        let points = problem.points.subcols(start, count);
        let features = map.features(kernel, points);
        let residuals = residual_variances(kernel, points, &features, start)?;
        if let Some((sums, (y, _))) = sums.as_mut().zip(problem.targets) {
            let y = MatRef::from_column_major_slice(&y[start..][..count], count, 1);
            sums.add_rows(features.as_ref(), &residuals, y);
        }
        all.extend(residuals);
        problem.observer.check()?;
    }
    Ok((all, sums))
}

fn elbo(sums: &RegressionSums, noise_variance: f64) -> Result<f64, Error> {
    let elbo = sums
        .spectrum()
        .map(|sums| sums.elbo(0, 1.0, noise_variance));
    elbo.filter(|elbo| elbo.is_finite())
        .ok_or(Error::NoiseTooSmall(noise_variance))
}

#[derive(Clone, Copy)]
struct Summary {
    weighted_sum: f64,
    weight: f64,
    largest: f64,
}

impl Summary {
    fn new(values: &[f64], weights: &[f64]) -> Self {
        Self {
            weighted_sum: dot(values, weights),
            weight: weights.iter().sum(),
            largest: values.iter().copied().fold(0.0, f64::max),
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            weighted_sum: self.weighted_sum + other.weighted_sum,
            weight: self.weight + other.weight,
            largest: self.largest.max(other.largest),
        }
    }

    fn mean(self) -> f64 {
        self.weighted_sum / self.weight
    }
}
