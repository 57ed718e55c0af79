//! The emulator's kernel: a warp and a lengthscale for each coordinate, fitted by likelihood.
//!
//! Physical models often change fastest at one end of a range. A warp that stretches that end makes
//! them several times easier to emulate.

use std::sync::LazyLock;

use faer::{Mat, MatRef};
use kernels::RationalQuadratic;
use run_control::Observer;
use sparse_gp::{Objective, Parameters, minimise};

use crate::error::Error;

/// Smooth, with tails that suit calls that are dense in places and sparse elsewhere.
pub(crate) static KERNEL: LazyLock<RationalQuadratic> = LazyLock::new(RationalQuadratic::default);
/// With a smaller nugget the regression is lost in rounding.
const LEAST_NUGGET: f64 = 1e-10;
const FIRST_NUGGET: f64 = 1e-4;
/// The sd of the normal priors on a log lengthscale and on a warp.
const PRIOR_SD: f64 = 1.5;
/// The calls that it is fitted to.
pub(crate) const MOST_CALLS: usize = 600;

#[derive(Clone, Debug)]
pub(crate) struct Metric {
    is_bounded: Vec<bool>,
    /// The log nugget, then each axis's log lengthscale, then each axis's warp.
    parameters: Vec<f64>,
}

impl Metric {
    pub fn new(is_bounded: &[bool]) -> Self {
        let mut parameters = vec![0.0; 1 + 2 * is_bounded.len()];
        parameters[0] = FIRST_NUGGET.ln();
        Self {
            is_bounded: is_bounded.to_vec(),
            parameters,
        }
    }

    /// The variance of a call's own error, over the kernel's.
    pub fn nugget(&self) -> f64 {
        LEAST_NUGGET + self.parameters[0].exp()
    }

    /// Coordinates (d, n) as [`KERNEL`] takes them.
    pub fn apply(&self, coordinates: MatRef<f64>) -> Mat<f64> {
        self.apply_with(coordinates, 0.0)
    }

    /// A bounded u goes to ln(1 + (eᵃ − 1) u) / a, and a score z to (eᵃᶻ − 1) / a, with a / 4 for a.
    fn apply_with(&self, coordinates: MatRef<f64>, warp_change: f64) -> Mat<f64> {
        // Both are the identity at a = 0, where the formulas are 0 / 0.
        const SLIGHT: f64 = 1e-6;
        let (lengths, warps) = self.parameters[1..].split_at(self.is_bounded.len());
        let mut rows = coordinates.transpose().to_owned();
        for (axis, &is_bounded) in self.is_bounded.iter().enumerate() {
            let a = (warps[axis] + warp_change).clamp(-20.0, 20.0);
            let a = if a.abs() < SLIGHT { SLIGHT } else { a };
            let (values, length) = (rows.col_as_slice_mut(axis), lengths[axis].exp());
            if is_bounded {
                let rise = a.exp_m1();
                values
                    .iter_mut()
                    .for_each(|u| *u = (rise * *u).ln_1p() / (a * length));
            } else {
                // The scores' usual range, of about 4, becomes 1.
                values
                    .iter_mut()
                    .for_each(|z| *z = (a * *z / 4.0).exp_m1() / (a * length));
            }
        }
        rows.transpose().to_owned()
    }

    /// The metric of highest posterior density for scores (K, n) at coordinates (d, n).
    pub fn fitted(
        &self,
        coordinates: MatRef<f64>,
        scores: MatRef<f64>,
        precisions: &[f64],
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        const STEP: f64 = 1e-4;
        let dimension = self.is_bounded.len();
        // The components are far from independent, so the prior counts for more as they grow many.
        let weight = (scores.nrows() as f64).sqrt() / (PRIOR_SD * PRIOR_SD);
        let with = |parameters: &[f64]| Self {
            is_bounded: self.is_bounded.clone(),
            parameters: parameters.to_vec(),
        };
        let mut function = |parameters: &[f64]| {
            let metric = with(parameters);
            let x = metric.apply(coordinates);
            let objective = Objective {
                kernel: &*KERNEL,
                x: x.as_ref(),
                y: scores,
                precisions: Some(precisions),
                trace_weight: 0.0,
                observer,
            };
            let found = objective.evaluate_exact(&Parameters {
                lengthscales: vec![1.0; dimension],
                noise_ratio: metric.nugget(),
                points: Mat::new(),
            })?;
            let mut gradient = vec![found.noise_ratio * (1.0 - LEAST_NUGGET / metric.nugget())];
            gradient.extend(found.lengthscales);
            let [above, below] = [STEP, -STEP].map(|step| metric.apply_with(coordinates, step));
            gradient.extend((0..dimension).map(|axis| {
                let term = |j| found.inputs[(axis, j)] * (above[(axis, j)] - below[(axis, j)]);
                (0..x.ncols()).map(term).sum::<f64>() / (2.0 * STEP)
            }));
            vecmath::add_scaled(&mut gradient[1..], weight, &parameters[1..]);
            Ok((
                found.value + 0.5 * weight * vecmath::dot(&parameters[1..], &parameters[1..]),
                gradient,
            ))
        };
        // The last fit, on fewer calls, may have ended in a poor place.
        let (first, mut last) = (
            Self::new(&self.is_bounded).parameters,
            self.parameters.clone(),
        );
        last[0] = last[0].max(LEAST_NUGGET.ln());
        let first_value = function(&first)?.0;
        let is_warm = function(&last).is_ok_and(|found: (f64, _)| found.0 < first_value);
        let (start, evaluations) = if is_warm { (last, 12) } else { (first, 40) };
        let tolerance = 0.002 * (scores.nrows() * scores.ncols()) as f64;
        Ok(with(&minimise(
            &mut function,
            start,
            evaluations,
            tolerance,
        )?))
    }
}
