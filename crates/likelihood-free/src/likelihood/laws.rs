//! The laws whose parameters a network gives.

use std::f64::consts::PI;

use vecmath::panels::{Lanes, triangle};
use vecmath::{Simd, Vector, exp, ln, with_simd};

use super::network::{BATCH, Law, Outputs, PANELS, Sizes};

/// Degrees of freedom before training, and their range.
const FIRST_FREEDOM: f64 = 40.0;
const FREEDOM_RANGE: [f64; 2] = [0.7, 2000.0];
/// Below 1, so that the skewing map stays increasing.
const LARGEST_SKEW: f64 = 0.9;

/// Noise whose mean, scales, correlations and skewness vary with the parameters.
///
/// With r = y − μ, each output is regressed on the earlier ones, which is the modified Cholesky
/// form of a covariance (Pourahmadi 1999): uⱼ = (rⱼ + Σ Tⱼᵢ rᵢ) exp(−sⱼ). Then
/// vⱼ = uⱼ + εⱼ (√(1 + uⱼ²) − 1) follows Student's law with νⱼ degrees of freedom.
///
/// The direct outputs are μ. The shared ones are sⱼ, εⱼ and Tⱼ for each j in turn. ν is free.
pub(super) struct SkewStudent {
    pub dim: usize,
    pub codes: usize,
}

/// One output's ν, the log of its law's constant, and the derivative of that in ν.
struct Tail {
    freedom: f64,
    log_constant: f64,
    slope: f64,
}

impl Tail {
    fn new(free: f64) -> Self {
        let freedom = (FIRST_FREEDOM * free.exp()).clamp(FREEDOM_RANGE[0], FREEDOM_RANGE[1]);
        let log_constant = |nu: f64| {
            libm::lgamma(0.5 * (nu + 1.0)) - libm::lgamma(0.5 * nu) - 0.5 * (nu * PI).ln()
        };
        let step = 1e-3 * freedom;
        let slope = (log_constant(freedom + step) - log_constant(freedom - step)) / (2.0 * step);
        Self {
            freedom,
            log_constant: log_constant(freedom),
            slope,
        }
    }
}

impl Law for SkewStudent {
    fn sizes(&self) -> Sizes {
        Sizes {
            direct: self.dim,
            codes: self.codes,
            shared: self.dim + triangle(self.dim),
            free: self.dim,
        }
    }

    fn evaluate(
        &self,
        outputs: Outputs,
        targets: &[Lanes],
        logs: &mut [Lanes],
        mut derivatives: Option<Outputs>,
    ) {
        let residuals = outputs.direct;
        for (mean, target) in residuals
            .as_flattened_mut()
            .iter_mut()
            .zip(targets.as_flattened())
        {
            *mean = target - *mean;
        }
        logs.as_flattened_mut().fill(0.0);
        for (j, free) in outputs.free.iter().enumerate() {
            let own = (j + triangle(j)) * PANELS..(j + 1 + triangle(j + 1)) * PANELS;
            let (tail, shape) = (Tail::new(*free), &outputs.shared[own.clone()]);
            let wanted = (derivatives.as_mut()).map(|of| [&mut of.direct[..], &mut of.shared[own]]);
            let of_freedom = with_simd!(|simd| add_output(
                simd,
                &tail,
                &residuals[..(j + 1) * PANELS],
                shape,
                logs,
                wanted
            ));
            if let Some(derivatives) = &mut derivatives {
                derivatives.free[j] = (of_freedom + BATCH as f64 * tail.slope) * tail.freedom;
            }
        }
    }
}

/// Adds the log density of the last column of `residuals`, given the others, to `logs`. If asked,
/// adds its derivatives in μ and writes those in the `shape`, and returns that of the kernel in ν.
#[inline(always)]
fn add_output<S: Simd>(
    simd: S,
    tail: &Tail,
    residuals: &[Lanes],
    shape: &[Lanes],
    logs: &mut [Lanes],
    mut derivatives: Option<[&mut [Lanes]; 2]>,
) -> f64 {
    let (j, nu, one) = (residuals.len() / PANELS - 1, tail.freedom, simd.splat(1.0));
    let mut of_freedom = simd.zero();
    for (panel, log) in logs.iter_mut().enumerate() {
        let at = |column: usize| column * PANELS + panel;
        let mut innovation = simd.vector(residuals[at(j)]);
        for i in 0..j {
            innovation = simd
                .vector(shape[at(2 + i)])
                .mul_add(simd.vector(residuals[at(i)]), innovation);
        }
        let (log_scale, raw_skew) = (simd.vector(shape[at(0)]), simd.vector(shape[at(1)]));
        let (per_scale, squash) = (
            exp(simd, -log_scale),
            one / raw_skew.mul_add(raw_skew, one).sqrt(),
        );
        let (u, skew) = (innovation * per_scale, raw_skew * squash * LARGEST_SKEW);
        let root = u.mul_add(u, one).sqrt();
        let per_root = one / root;
        let (v, jacobian) = (skew.mul_add(root - one, u), skew.mul_add(u * per_root, one));
        let kernel = (v * v).mul_add(simd.splat(1.0 / nu), one);
        let log_kernel = ln(simd, kernel);
        let own =
            ln(simd, jacobian) - log_scale - log_kernel * (0.5 * (nu + 1.0)) + tail.log_constant;
        *log = (simd.vector(*log) + own).to_array();

        let Some([of_means, of_shape]) = &mut derivatives else {
            continue;
        };
        let (of_v, per_jacobian) = (v * -(1.0 + 1.0 / nu) / kernel, one / jacobian);
        let of_u = of_v.mul_add(
            jacobian,
            skew * per_root * per_root * per_root * per_jacobian,
        );
        let of_skew = of_v.mul_add(root - one, u * per_root * per_jacobian);
        let of_innovation = of_u * per_scale;
        of_freedom -= (log_kernel + of_v * v * (1.0 / nu)) * 0.5;
        of_shape[at(0)] = (-of_u.mul_add(u, one)).to_array();
        of_shape[at(1)] = (of_skew * squash * squash * squash * LARGEST_SKEW).to_array();
        of_means[at(j)] = (simd.vector(of_means[at(j)]) - of_innovation).to_array();
        for i in 0..j {
            of_shape[at(2 + i)] = (of_innovation * simd.vector(residuals[at(i)])).to_array();
            let slope = simd.vector(shape[at(2 + i)]);
            of_means[at(i)] = of_innovation
                .neg_mul_add(slope, simd.vector(of_means[at(i)]))
                .to_array();
        }
    }
    of_freedom.sum()
}

/// A target of 1 or −1, whose log odds are the one direct output.
pub(super) struct Logistic;

impl Law for Logistic {
    fn sizes(&self) -> Sizes {
        Sizes {
            direct: 1,
            ..Sizes::default()
        }
    }

    fn evaluate(
        &self,
        outputs: Outputs,
        targets: &[Lanes],
        logs: &mut [Lanes],
        mut derivatives: Option<Outputs>,
    ) {
        let pairs = outputs
            .direct
            .as_flattened()
            .iter()
            .zip(targets.as_flattened());
        for (i, (log_odds, sign)) in pairs.enumerate() {
            let margin = sign * log_odds;
            let log = margin.min(0.0) - (-margin.abs()).exp().ln_1p();
            logs.as_flattened_mut()[i] = log;
            if let Some(derivatives) = &mut derivatives {
                derivatives.direct.as_flattened_mut()[i] = -sign * log.exp_m1();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::network::tests::check_gradient;
    use super::*;

    #[test]
    fn gradients_are_those_of_the_densities() {
        check_gradient(Box::new(SkewStudent { dim: 3, codes: 2 }), 3);
        check_gradient(Box::new(Logistic), 1);
    }

    #[test]
    fn the_skewed_density_integrates_to_one() {
        let (law, step) = (SkewStudent { dim: 1, codes: 0 }, 0.02);
        let total: f64 = (-40..40)
            .map(|batch| {
                let targets = Vec::from_iter(
                    (0..BATCH).map(|i| step * f64::from(batch * BATCH as i32 + i as i32)),
                );
                let mut shared = [[[-0.3; 8]; PANELS], [[0.8; 8]; PANELS]].concat();
                let outputs = Outputs {
                    direct: &mut [[0.7; 8]; PANELS],
                    shared: &mut shared,
                    free: &mut [-1.5],
                };
                let mut logs = [[0.0; 8]; PANELS];
                law.evaluate(outputs, targets.as_chunks().0, &mut logs, None);
                logs.as_flattened()
                    .iter()
                    .map(|log| step * log.exp())
                    .sum::<f64>()
            })
            .sum();
        assert!((total - 1.0).abs() < 1e-6, "{total}");
    }
}
