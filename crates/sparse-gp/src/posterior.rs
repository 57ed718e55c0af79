//! The variances that maximise the bound, and the prediction that follows from them.

use faer::{Mat, MatMut, MatRef};
use inducing_offline::regression::{FeatureMap, Spectrum, residual_variances};
use kernels::Kernel;
use serde::{Deserialize, Serialize};
use vecmath::dense::product;

use crate::error::Error;
use crate::sums::Sums;

/// The range of the noise variance, over the kernel's: under it the sums are rounding error.
pub(crate) const NOISE_RATIOS: [f64; 2] = [1e-11, 1e7];
/// The factor of an output that never varies.
const LEAST_FACTOR: f64 = 1e-120;

/// One output's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variances {
    /// The factor on the shared kernel.
    pub factor: f64,
    pub noise: f64,
}

/// The factor and the noise variance, where they are given.
pub(crate) type Held = [Option<f64>; 2];

impl Variances {
    /// Those that maximise each output's bound, apart from any that is held. With a `level`, they
    /// are a draw: the noise ratio lies at that level of its posterior.
    pub fn of_outputs(
        sums: &Sums,
        spectrum: &Spectrum,
        held: Held,
        level: Option<f64>,
    ) -> Vec<Self> {
        let (count, unit) = (sums.regression.count as f64, sums.mean_variance());
        run_control::map_items(sums.totals.len(), 16, |output| {
            let at = |log_ratio: f64| {
                let (ratio, [factor, noise]) = (unit * log_ratio.exp(), held);
                let free = || (spectrum.misfit(output, ratio) / count).max(LEAST_FACTOR);
                let factor = factor
                    .or(noise.map(|noise| noise / ratio))
                    .unwrap_or_else(free);
                Self {
                    factor,
                    noise: noise.unwrap_or(factor * ratio),
                }
            };
            let bound = |log_ratio: f64| {
                let Self { factor, noise } = at(log_ratio);
                spectrum.elbo(output, factor, noise)
            };
            let Some(level) = level else {
                return at(best_log_ratio(&bound));
            };
            // The mean has taken one degree of freedom.
            let density = |log_ratio: f64| {
                bound(log_ratio) + 0.5 * at(log_ratio).factor.ln() + log_ratio_prior(log_ratio)
            };
            let drawn = at(log_ratio_at(&density, level));
            match held {
                [None, None] => drawn.times(student_widening(count)),
                _ => drawn,
            }
        })
    }

    pub fn times(self, widening: f64) -> Self {
        Self {
            factor: widening * self.factor,
            noise: widening * self.noise,
        }
    }
}

/// There may be several peaks, so each pass is a grid about the last one's best.
fn best_log_ratio(bound: &dyn Fn(f64) -> f64) -> f64 {
    let [mut low, mut high] = NOISE_RATIOS.map(f64::ln);
    for cells in [40, 8, 8, 8, 8, 8, 8] {
        let step = (high - low) / f64::from(cells);
        let grid = (0..=cells)
            .map(|i| low + f64::from(i) * step)
            .map(|at| (bound(at), at));
        let (_, best) = grid.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a grid");
        (low, high) = (low.max(best - step), high.min(best + step));
    }
    low.midpoint(high)
}

/// The quantile of a log density, on a grid.
fn log_ratio_at(log_density: &dyn Fn(f64) -> f64, level: f64) -> f64 {
    const CELLS: usize = 160;
    let [low, high] = NOISE_RATIOS.map(f64::ln);
    let at = |cell: usize| low + (high - low) * cell as f64 / CELLS as f64;
    let mut weights = Vec::from_iter((0..CELLS).map(|cell| log_density(at(cell))));
    vecmath::softmax_in_place(&mut weights);
    let mut below = 0.0;
    let is_reached = |weight: &f64| {
        below += weight;
        below >= level
    };
    at(weights.iter().position(is_reached).unwrap_or(CELLS))
}

/// The log prior of a log noise ratio. It falls slowly towards no noise, and faster towards no signal.
pub(crate) fn log_ratio_prior(log_ratio: f64) -> f64 {
    (0.2 * log_ratio).min(-0.5 * log_ratio)
}

/// The factor on a variance that gives Student's 90% interval, for a mean and a scale that both come
/// from `count` rows. The quantile, over the normal one, is a series in 1 / ν.
fn student_widening(count: f64) -> f64 {
    let inverse = (count - 1.0).recip();
    let quantile = 1.0 + inverse * (0.9264 + inverse * (0.8634 + inverse * 0.5977));
    quantile * quantile * (count + 1.0) * inverse
}

/// With ψ = Uᵀφ(x), an output's mean is Σ ψ p / (λ + g), and the variance of its function is the
/// factor times k(x, x) − Σ ψ² + Σ ψ² g / (λ + g).
#[derive(Clone, Debug)]
pub(crate) struct Posterior {
    /// L⁻ᵀU, which turns k(x, Z) into ψ.
    rotation: Mat<f64>,
    /// What turns k(x, Z) into the means.
    coefficients: Mat<f64>,
    /// g / (λ + g), with a column for each output.
    shares_left: Mat<f64>,
    pub elbo: f64,
}

impl Posterior {
    pub fn new(map: &FeatureMap, spectrum: &Spectrum, variances: &[Variances]) -> Self {
        let (size, outputs) = (map.size(), variances.len());
        let ratio = |j: usize| variances[j].noise / variances[j].factor;
        let weights = Mat::from_fn(size, outputs, |i, j| {
            spectrum.products[(i, j)] / (spectrum.values[i] + ratio(j))
        });
        let rotation = product(map.whitening.as_ref(), spectrum.vectors.as_ref());
        Self {
            coefficients: product(rotation.as_ref(), weights.as_ref()),
            rotation,
            shares_left: Mat::from_fn(size, outputs, |i, j| {
                ratio(j) / (spectrum.values[i] + ratio(j))
            }),
            elbo: (variances.iter().enumerate())
                .map(|(j, own)| spectrum.elbo(j, own.factor, own.noise))
                .sum(),
        }
    }

    /// Writes the means (D, n), and the function's variances over the factors if there is room for them.
    pub fn predict(
        &self,
        kernel: &dyn Kernel,
        map: &FeatureMap,
        (first, x): (usize, MatRef<f64>),
        mut means: MatMut<f64>,
        variances: Option<MatMut<f64>>,
    ) -> Result<(), Error> {
        let covariances = map.covariances(kernel, x);
        means.copy_from(product(covariances.as_ref(), self.coefficients.as_ref()).transpose());
        if let Some((_, point)) = vecmath::first_non_finite_entry(means.as_ref()) {
            return Err(inducing_offline::Error::InvalidKernel {
                point: first + point,
            }
            .into());
        }
        if let Some(mut variances) = variances {
            let mut features = product(covariances.as_ref(), self.rotation.as_ref());
            let residuals = residual_variances(kernel, x, &features, first)?;
            for j in 0..features.ncols() {
                features
                    .col_as_slice_mut(j)
                    .iter_mut()
                    .for_each(|value| *value *= *value);
            }
            let left = product(features.as_ref(), self.shares_left.as_ref());
            for (i, residual) in residuals.iter().enumerate() {
                (0..left.ncols()).for_each(|j| variances[(j, i)] = residual + left[(i, j)]);
            }
        }
        Ok(())
    }
}
