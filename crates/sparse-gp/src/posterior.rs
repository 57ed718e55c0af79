//! The variances that maximise the bound, and the prediction that follows from them.

use faer::{Mat, MatMut, MatRef};
use inducing_offline::regression::{FeatureMap, Spectrum, residual_variances};
use kernels::Kernel;
use serde::{Deserialize, Serialize};
use vecmath::dense::product;

use crate::error::Error;

/// The range of the noise variance, over the kernel's: under it the sums are rounding error.
const NOISE_RATIOS: [f64; 2] = [1e-11, 1e7];
/// The factor of an output that never varies.
const LEAST_FACTOR: f64 = 1e-120;

/// One output's own parameters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variances {
    /// The factor on the shared kernel.
    pub factor: f64,
    pub noise: f64,
}

impl Variances {
    /// Those that maximise an output's bound, apart from any that is given.
    ///
    /// `unit` is the kernel's typical variance.
    pub fn best(
        spectrum: &Spectrum,
        output: usize,
        count: u64,
        unit: f64,
        [factor, noise]: [Option<f64>; 2],
    ) -> Self {
        let at = |log_ratio: f64| {
            let ratio = unit * log_ratio.exp();
            let free = || (spectrum.misfit(output, ratio) / count as f64).max(LEAST_FACTOR);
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
        // There may be several peaks, so each pass is a grid about the last one's best.
        let [mut low, mut high] = NOISE_RATIOS.map(f64::ln);
        for cells in [40, 8, 8, 8, 8, 8, 8] {
            let step = (high - low) / f64::from(cells);
            let grid = (0..=cells)
                .map(|i| low + f64::from(i) * step)
                .map(|at| (bound(at), at));
            let (_, best) = grid.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a grid");
            (low, high) = (low.max(best - step), high.min(best + step));
        }
        at(low.midpoint(high))
    }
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
