//! How well a set of inducing points stands for the data.

use std::ops::Range;

use faer::{Accum, Mat, MatRef};
use kernels::{Kernel, KernelError};
use kmeans::NearestCentres;
use run_control::{Cancelled, Quiet, Stage, reduce_blocks};
use vecmath::dense::{cholesky_in_place, cholesky_log_det, multiply, multiply_lower, solve_lower};
use vecmath::{dot, packed_columns};

use crate::nystrom::{Basis, Residuals, TILE, pivot_on_largest};
use crate::{Error, Problem};

/// The points in one thread's task.
const BLOCK: usize = 2048;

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
        let quiet = Quiet(problem.observer);
        let basis = problem
            .kernel
            .map(|kernel| independent_basis(kernel, inducing, &quiet));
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
            let (residuals, regression) = match &basis {
                Some(basis) => project(problem, basis, block.clone())?,
                None => (vec![0.0; block.len()], None),
            };
            stage.advance(block.len())?;
            let summaries = [distances, residuals].map(|values| Summary::new(&values, &weights));
            Ok::<_, Error>((summaries, regression))
        };
        let ([distances, residuals], regression) =
            reduce_blocks(count, BLOCK, of_block, |left, right| {
                let summaries = [0, 1].map(|i| left.0[i].merge(right.0[i]));
                (summaries, left.1.zip(right.1).map(Regression::merge))
            })?;
        let elbo = regression.zip(problem.targets);
        Ok(Self {
            mean_squared_distance: distances.mean(),
            covering_radius: distances.largest.sqrt(),
            separation,
            residual_variance: basis.map(|_| ResidualVariance {
                mean: residuals.mean(),
                largest: residuals.largest,
            }),
            elbo: elbo
                .map(|(sums, (y, noise_variance))| sums.elbo(y, noise_variance))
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

fn independent_basis<'a>(
    kernel: &'a dyn Kernel,
    inducing: MatRef<'a, f64>,
    quiet: &'a Quiet,
) -> Result<Basis<'a>, Error> {
    let mut residuals = Residuals::new(kernel, inducing, quiet)?;
    pivot_on_largest(&mut residuals, inducing.ncols(), 0.0)?;
    Ok(residuals.basis)
}

/// A block's residual variances, and its sums for the ELBO if there are targets.
fn project(
    problem: &Problem,
    basis: &Basis,
    block: Range<usize>,
) -> Result<(Vec<f64>, Option<Regression>), Error> {
    let points = problem.points.subcols(block.start, block.len());
    let mut residuals = vec![0.0; block.len()];
    basis.kernel.diagonal(points, &mut residuals);
    let (prepared, size) = (basis.kernel.prepare(points), basis.len());
    let mut room = basis.room(0..size);
    let mut regression = problem.targets.map(|_| Regression {
        gram: Mat::zeros(size, size),
        products: Mat::zeros(size, 1),
        trace: 0.0,
    });
    for (start, residuals) in (0..).step_by(TILE).zip(residuals.chunks_mut(TILE)) {
        let count = residuals.len();
        let features = basis.features(&*prepared, start, count, 0..size, &mut room);
        for feature in features.chunks(TILE) {
            for (residual, feature) in residuals.iter_mut().zip(feature) {
                *residual -= feature * feature;
            }
        }
        if let Some(at) = vecmath::first_non_finite(residuals) {
            return Err(Error::InvalidKernel {
                point: block.start + start + at,
            });
        }
        residuals
            .iter_mut()
            .for_each(|residual| *residual = residual.max(0.0));
        if let Some((sums, (y, _))) = regression.as_mut().zip(problem.targets) {
            let features = MatRef::from_column_major_slice(features, TILE, size).subrows(0, count);
            let y = MatRef::from_column_major_slice(&y[block.start + start..][..count], count, 1);
            multiply_lower(
                sums.gram.as_mut(),
                Accum::Add,
                features.transpose(),
                features,
                1.0,
            );
            multiply(
                sums.products.as_mut(),
                Accum::Add,
                features.transpose(),
                y,
                1.0,
            );
            sums.trace += residuals.iter().sum::<f64>();
        }
        problem.observer.check()?;
    }
    Ok((residuals, regression))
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

/// ΦᵀΦ (its lower triangle), Φᵀy and tr(K − Q), where Q = Φ Φᵀ.
struct Regression {
    gram: Mat<f64>,
    products: Mat<f64>,
    trace: f64,
}

impl Regression {
    fn merge((mut left, right): (Self, Self)) -> Self {
        left.gram += right.gram;
        left.products += right.products;
        left.trace += right.trace;
        left
    }

    fn elbo(mut self, y: &[f64], v: f64) -> Result<f64, Error> {
        let (count, size) = (y.len() as f64, self.gram.nrows());
        (0..size).for_each(|i| self.gram[(i, i)] += v);
        cholesky_in_place(self.gram.as_mut()).map_err(|_| Error::NoiseTooSmall(v))?;
        solve_lower(self.gram.as_ref(), self.products.as_mut());
        let fitted = self.products.col_as_slice(0);
        let log_det = (count - size as f64) * v.ln() + cholesky_log_det(self.gram.as_ref());
        let misfit = (dot(y, y) - dot(fitted, fitted)).max(0.0) + self.trace;
        let elbo = -0.5 * (count * std::f64::consts::TAU.ln() + log_det + misfit / v);
        elbo.is_finite()
            .then_some(elbo)
            .ok_or(Error::NoiseTooSmall(v))
    }
}
