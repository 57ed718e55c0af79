//! The bound as a function of the lengthscales, the noise and the points, with its gradient.

use faer::{Accum, Mat, MatRef};
use inducing_offline::regression::{FeatureMap, RegressionSums, residual_variances};
use kernels::Kernel;
use run_control::{Observer, reduce_blocks};
use vecmath::dense::{
    cholesky_in_place, cholesky_log_det, invert_lower, multiply, product, solve_cholesky,
};
use vecmath::{add_scaled, dot};

use crate::derivatives;
use crate::error::Error;
use crate::triangular::times_lower;

/// The share that is added to the diagonal of K_ZZ, so that the bound is smooth in Z.
const JITTER: f64 = 1e-9;
/// The rows in one thread's task.
const BLOCK: usize = 576;

/// What a fit moves.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    /// What each input is divided by before the kernel sees it.
    pub lengthscales: Vec<f64>,
    /// The noise variance, over the factor on the kernel.
    pub noise_ratio: f64,
    /// Z (d, M).
    pub points: Mat<f64>,
}

/// −ELBO, summed over outputs, each with the factor on the kernel that suits it best.
///
/// With g the noise ratio and q = yᵀ(Q + g I)⁻¹y, that factor is q / N, and an output adds
/// N ln(2πe q / N) / 2 + ln |Q + g I| / 2 + β tr(K − Q) / 2g. Titsias's bound has β = 1.
///
/// It trusts its input, and holds N × M values.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    /// The kernel, before the lengthscales.
    pub kernel: &'a dyn Kernel,
    /// The inputs (d, N).
    pub x: MatRef<'a, f64>,
    /// The outputs (D, N), whose prior mean is zero. None may be zero throughout.
    pub y: MatRef<'a, f64>,
    /// What each row's noise variance is divided by. The value leaves out the constant that it adds.
    pub precisions: Option<&'a [f64]>,
    /// β.
    pub trace_weight: f64,
    /// May cancel.
    pub observer: &'a dyn Observer,
}

/// An [`Objective`]'s value and derivatives.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The value.
    pub value: f64,
    /// By the logarithm of each lengthscale.
    pub lengthscales: Vec<f64>,
    /// By the logarithm of the noise ratio.
    pub noise_ratio: f64,
    /// By Z.
    pub points: Mat<f64>,
    /// By x.
    pub inputs: Mat<f64>,
}

/// The regression at some parameters, with inputs in lengthscales.
struct Solved {
    x: Mat<f64>,
    map: FeatureMap,
    /// Each block's Φ and y, with rows times the roots of their precisions.
    blocks: Vec<(Mat<f64>, Mat<f64>)>,
    sums: RegressionSums,
    /// The factor of B = ΦᵀΦ + g I.
    lower: Mat<f64>,
    /// w = B⁻¹Φᵀy.
    weights: Mat<f64>,
    /// q.
    misfits: Vec<f64>,
    value: f64,
}

impl Objective<'_> {
    /// The value alone, at under half the cost of [`evaluate`](Self::evaluate).
    pub fn value(&self, at: &Parameters) -> Result<f64, Error> {
        Ok(self.solve(at)?.value)
    }

    /// The mean squared error of the regression on other rows.
    pub(crate) fn test_error(
        &self,
        at: &Parameters,
        x: MatRef<f64>,
        y: MatRef<f64>,
    ) -> Result<f64, Error> {
        let Solved { map, weights, .. } = self.solve(at)?;
        let coefficients = product(map.whitening.as_ref(), weights.as_ref());
        let covariances = map.covariances(self.kernel, self.scaled(x, at).as_ref());
        let mut errors = y.transpose().to_owned();
        multiply(
            errors.as_mut(),
            Accum::Add,
            covariances.as_ref(),
            coefficients.as_ref(),
            -1.0,
        );
        Ok(squares(&errors).iter().sum::<f64>() / (y.nrows() * y.ncols()) as f64)
    }

    /// The value and its derivatives, in about 4 N M² + 5 M³ operations.
    pub fn evaluate(&self, at: &Parameters) -> Result<Evaluation, Error> {
        let solved = self.solve(at)?;
        let Solved {
            x,
            map,
            sums,
            weights,
            ..
        } = &solved;
        let (count, size, outputs) = (x.ncols() as f64, map.size(), self.y.nrows() as f64);
        let (g, trace_factor) = (at.noise_ratio, self.trace_weight / at.noise_ratio);
        let (z, whitening) = (map.points.as_ref(), map.whitening.as_ref());
        let inverse = invert_lower(solved.lower.as_ref());
        let mut inverse = times_lower(inverse.transpose(), inverse.as_ref());
        let inverse_trace: f64 = (0..size).map(|i| inverse[(i, i)]).sum();
        let coefficients = product(whitening, weights.as_ref());
        let precise = Mat::from_fn(size, weights.ncols(), |i, j| {
            coefficients[(i, j)] * count / solved.misfits[j]
        });

        // By K_ZZ: L⁻ᵀ (g B⁻¹ − I + β ΦᵀΦ / g) L⁻¹ D / 2 + Σ α αᵀ N / 2q, where α = L⁻ᵀw.
        let middle = Mat::from_fn(size, size, |i, j| {
            let gram = sums.gram[(i.max(j), i.min(j))];
            outputs * (g * inverse[(i, j)] - f64::from(i == j) + trace_factor * gram)
        });
        let half = times_lower(middle.as_ref(), whitening.transpose());
        let mut by_own = times_lower(half.transpose(), whitening.transpose());
        multiply(
            by_own.as_mut(),
            Accum::Add,
            precise.as_ref(),
            coefficients.transpose(),
            1.0,
        );
        let spreads = kernels::spreads(x.as_ref());
        (0..size).for_each(|i| by_own[(i, i)] *= 1.0 + JITTER);
        // Z is on both sides, which makes up for the halves.
        let [by_z, _] = derivatives::by_points(self.kernel, [z, z], by_own, &spreads);

        // By K_XZ: Φ (B⁻¹ − β I / g) L⁻¹ D − Σ (y − Φ w) αᵀ N / qg.
        (0..size).for_each(|i| inverse[(i, i)] -= trace_factor);
        let right = times_lower(inverse.as_ref(), whitening.transpose());
        let of_block = |rows: std::ops::Range<usize>| {
            let (features, y) = &solved.blocks[rows.start / BLOCK];
            let mut errors = y.clone();
            multiply(
                errors.as_mut(),
                Accum::Add,
                features.as_ref(),
                weights.as_ref(),
                -1.0,
            );
            let mut by_cross = Mat::zeros(rows.len(), size);
            multiply(
                by_cross.as_mut(),
                Accum::Replace,
                features.as_ref(),
                right.as_ref(),
                outputs,
            );
            multiply(
                by_cross.as_mut(),
                Accum::Add,
                errors.as_ref(),
                precise.transpose(),
                -1.0 / g,
            );
            self.weigh_rows(&mut by_cross, rows.start);
            let own = x.subcols(rows.start, rows.len());
            let [mut by_x, by_z] =
                derivatives::by_points(self.kernel, [own, z], by_cross, &spreads);
            let diagonal = derivatives::of_diagonal(self.kernel, own, &spreads);
            for (j, row) in rows.enumerate() {
                let factor =
                    0.5 * outputs * trace_factor * self.precisions.map_or(1.0, |all| all[row]);
                add_scaled(by_x.col_as_slice_mut(j), factor, diagonal.col_as_slice(j));
            }
            self.observer
                .check()
                .map(|()| (vec![by_x], by_z, squares(&errors)))
        };
        let (by_x, from_rows, errors) =
            reduce_blocks(x.ncols(), BLOCK, of_block, |mut left, right| {
                left.0.extend(right.0);
                left.1 += right.1;
                add_scaled(&mut left.2, 1.0, &right.2);
                left
            })?;
        let by_z = by_z + from_rows;
        let by_x = Mat::from_fn(x.nrows(), x.ncols(), |axis, j| {
            by_x[j / BLOCK][(axis, j % BLOCK)]
        });

        let misfit_share: f64 = errors
            .iter()
            .zip(&solved.misfits)
            .map(|(error, misfit)| error / (g * misfit))
            .sum();
        let shared = g * inverse_trace + count - size as f64 - trace_factor * sums.trace;
        Ok(Evaluation {
            value: solved.value,
            lengthscales: (0..x.nrows())
                .map(|axis| -along(axis, x.as_ref(), &by_x) - along(axis, z, &by_z))
                .collect(),
            noise_ratio: 0.5 * (outputs * shared - count * misfit_share),
            points: unscaled(&by_z, at),
            inputs: unscaled(&by_x, at),
        })
    }

    /// The same for the exact Gaussian process, in N³ operations. Its points are x itself, so it
    /// ignores those of `at`, and has no derivatives by them.
    pub fn evaluate_exact(&self, at: &Parameters) -> Result<Evaluation, Error> {
        let x = self.scaled(self.x, at);
        let (count, outputs) = (x.ncols(), self.y.nrows() as f64);
        let precision = |row: usize| self.precisions.map_or(1.0, |all| all[row]);
        let noises = Vec::from_iter((0..count).map(|row| at.noise_ratio / precision(row)));
        let mut lower = Mat::zeros(count, count);
        self.kernel.block(x.as_ref(), x.as_ref(), lower.as_mut());
        (0..count).for_each(|i| lower[(i, i)] += noises[i]);
        cholesky_in_place(lower.as_mut()).map_err(|_| Error::Indefinite)?;
        self.observer.check()?;
        let inverse = invert_lower(lower.as_ref());
        let whitened = product(inverse.as_ref(), self.y.transpose());
        let misfits = squares(&whitened);
        let log_det = cholesky_log_det(lower.as_ref())
            + (0..count).map(|row| precision(row).ln()).sum::<f64>();

        // Twice the derivative by C = K + g P⁻¹: D C⁻¹ − Σ α αᵀ N / q, where α = C⁻¹y.
        let coefficients = product(inverse.transpose(), whitened.as_ref());
        let precise = Mat::from_fn(count, misfits.len(), |i, j| {
            coefficients[(i, j)] * count as f64 / misfits[j]
        });
        let mut by_own = times_lower(inverse.transpose(), inverse.as_ref());
        (0..count).for_each(|j| by_own.col_mut(j).iter_mut().for_each(|v| *v *= outputs));
        let transposed = coefficients.transpose();
        multiply(
            by_own.as_mut(),
            Accum::Add,
            precise.as_ref(),
            transposed,
            -1.0,
        );
        let noise_ratio = 0.5 * (0..count).map(|i| by_own[(i, i)] * noises[i]).sum::<f64>();
        let spreads = kernels::spreads(x.as_ref());
        let [by_x, _] = derivatives::by_points(self.kernel, [x.as_ref(); 2], by_own, &spreads);
        Ok(Evaluation {
            value: profiled_value(&misfits, count as f64, log_det),
            lengthscales: Vec::from_iter(
                (0..x.nrows()).map(|axis| -along(axis, x.as_ref(), &by_x)),
            ),
            noise_ratio,
            points: Mat::new(),
            inputs: unscaled(&by_x, at),
        })
    }

    fn solve(&self, at: &Parameters) -> Result<Solved, Error> {
        let (x, g) = (self.scaled(self.x, at), at.noise_ratio);
        let map = jittered_map(self.kernel, self.scaled(at.points.as_ref(), at))?;
        let (count, size, outputs) = (x.ncols() as f64, map.size(), self.y.nrows());
        let of_block = |rows: std::ops::Range<usize>| {
            let own = x.subcols(rows.start, rows.len());
            let mut features = map.features(self.kernel, own);
            let mut residuals = residual_variances(self.kernel, own, &features, rows.start)?;
            let mut y = self
                .y
                .subcols(rows.start, rows.len())
                .transpose()
                .to_owned();
            self.weigh_rows(&mut features, rows.start);
            self.weigh_rows(&mut y, rows.start);
            if let Some(precisions) = self.precisions {
                residuals
                    .iter_mut()
                    .zip(&precisions[rows])
                    .for_each(|(left, precision)| *left *= precision);
            }
            let mut sums = RegressionSums::zero(size, outputs);
            sums.add_rows(features.as_ref(), &residuals, y.as_ref());
            self.observer.check()?;
            Ok::<_, Error>((vec![(features, y)], sums))
        };
        let (blocks, sums) = reduce_blocks(x.ncols(), BLOCK, of_block, |mut left, right| {
            left.0.extend(right.0);
            (left.0, left.1.merged(&right.1))
        })?;
        let mut lower = sums.gram.clone();
        (0..size).for_each(|i| lower[(i, i)] += g);
        cholesky_in_place(lower.as_mut()).map_err(|_| Error::Indefinite)?;
        let mut weights = sums.products.clone();
        solve_cholesky(lower.as_ref(), weights.as_mut());
        let misfit = |j| {
            let fitted = dot(weights.col_as_slice(j), sums.products.col_as_slice(j));
            (sums.squares[j] - fitted).max(f64::EPSILON * sums.squares[j]) / g
        };
        let misfits = Vec::from_iter((0..outputs).map(misfit));
        let log_det = cholesky_log_det(lower.as_ref()) + (count - size as f64) * g.ln();
        let shared = log_det + self.trace_weight * sums.trace / g;
        let value = profiled_value(&misfits, count, shared);
        Ok(Solved {
            x,
            map,
            blocks,
            sums,
            lower,
            weights,
            misfits,
            value,
        })
    }

    /// A radial kernel's points are also centred, lest a large offset take the slopes' digits.
    fn scaled(&self, points: MatRef<f64>, at: &Parameters) -> Mat<f64> {
        let centring = f64::from(self.kernel.radial().is_some());
        Mat::from_fn(points.nrows(), points.ncols(), |axis, j| {
            (points[(axis, j)] - centring * self.x[(axis, 0)]) / at.lengthscales[axis]
        })
    }

    fn weigh_rows(&self, rows: &mut Mat<f64>, first: usize) {
        if let Some(precisions) = self.precisions {
            let roots =
                Vec::from_iter(precisions[first..][..rows.nrows()].iter().map(|p| p.sqrt()));
            for j in 0..rows.ncols() {
                rows.col_as_slice_mut(j)
                    .iter_mut()
                    .zip(&roots)
                    .for_each(|(value, root)| *value *= root);
            }
        }
    }
}

/// Σ (N ln(2πe q / N) + `shared`) / 2, over the outputs' misfits q.
fn profiled_value(misfits: &[f64], count: f64, shared: f64) -> f64 {
    let of_output =
        |misfit: &f64| count * (1.0 + (std::f64::consts::TAU * misfit / count).ln()) + shared;
    0.5 * misfits.iter().map(of_output).sum::<f64>()
}

/// The derivative by the logarithm of a factor on one axis of the points.
fn along(axis: usize, points: MatRef<f64>, slopes: &Mat<f64>) -> f64 {
    (0..points.ncols())
        .map(|j| points[(axis, j)] * slopes[(axis, j)])
        .sum()
}

/// Slopes by points in lengthscales, as slopes by the points themselves.
fn unscaled(slopes: &Mat<f64>, at: &Parameters) -> Mat<f64> {
    Mat::from_fn(slopes.nrows(), slopes.ncols(), |axis, j| {
        slopes[(axis, j)] / at.lengthscales[axis]
    })
}

fn jittered_map(kernel: &dyn Kernel, points: Mat<f64>) -> Result<FeatureMap, Error> {
    let mut lower = Mat::zeros(points.ncols(), points.ncols());
    kernel.block(points.as_ref(), points.as_ref(), lower.as_mut());
    for i in 0..points.ncols() {
        lower[(i, i)] = lower[(i, i)] * (1.0 + JITTER) + f64::MIN_POSITIVE;
    }
    cholesky_in_place(lower.as_mut()).map_err(|_| Error::Indefinite)?;
    let whitening = invert_lower(lower.as_ref()).transpose().to_owned();
    Ok(FeatureMap { points, whitening })
}

fn squares(columns: &Mat<f64>) -> Vec<f64> {
    (0..columns.ncols())
        .map(|j| dot(columns.col_as_slice(j), columns.col_as_slice(j)))
        .collect()
}
