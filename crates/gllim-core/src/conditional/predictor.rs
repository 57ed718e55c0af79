//! A model prepared for the forward density p(y | x).
//!
//! With noise S on x, component k has weight ∝ π N(x; c, Γ + S), and the true x has mean c + δ and
//! covariance V, where δ = Γ (Γ + S)⁻¹ (x − c) and V = Γ − Γ (Γ + S)⁻¹ Γ. So y has mean μ + A δ and
//! covariance Σ + A V Aᵀ + A_w A_wᵀ.

use std::sync::Arc;

use covariance::Covariance;
use faer::{Mat, MatRef};
use gmm::panels::{Buffer, Lanes, NEGLIGIBLE_NATS, Scores, Whitening, gather};
use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, with_simd};

use super::bordered::Bordered;
use super::error::Result;
use super::local::erase;
use super::noise::Noise;
use super::prediction::Prediction;
use super::records::triangle;
use crate::Gllim;

/// A model prepared for any number of forward predictions. Clones share that work.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Gllim")]
pub struct Predictor(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    model: Gllim,
    /// D × K (1 + L_t): μ and then A_t, for each component.
    maps: Mat<f64>,
    gates: Vec<Gate>,
}

/// A component's law of x.
#[derive(Debug)]
struct Gate {
    gamma: Mat<f64>,
    whitening: Whitening,
    /// ln π − ½ ln |2π Γ|.
    log_peak: f64,
}

/// What each component makes of a block of points.
#[derive(Default)]
pub(super) struct Routes {
    pub weights: Scores,
    /// The first point at which every component's density underflows.
    pub lost: Option<usize>,
    /// For each component, for a 1 and then each value of δ, a row for each panel.
    pub inputs: Buffer,
    /// Room for those, times the weights.
    pub weighted_inputs: Buffer,
    /// For each component and panel, the lower triangle of V, if it was asked for.
    pub remaining: Buffer,
    panels: [Buffer; 2],
    stages: [Buffer; 2],
    bordered: Bordered,
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// Prepares for repeated forward predictions.
    pub fn predictor(&self) -> Predictor {
        erase(self).into()
    }

    /// The law of y for each column of `x` (L_t × N), which was measured with `noise`.
    ///
    /// For repeated calls, keep a [`predictor`](Self::predictor).
    pub fn forward(&self, x: MatRef<'_, f64>, noise: Noise<'_>) -> Result<Prediction> {
        self.predictor().forward(x, noise)
    }
}

impl From<Gllim> for Predictor {
    fn from(model: Gllim) -> Self {
        let size = model.dimensions();
        let mut maps = Mat::zeros(size.bands, size.components * (1 + size.observed));
        let mut gates = Vec::new();
        for (k, part) in model.components().iter().enumerate() {
            let first = k * (1 + size.observed);
            maps.col_as_slice_mut(first).copy_from_slice(&part.mean_y());
            maps.as_mut()
                .subcols_mut(first + 1, size.observed)
                .copy_from(part.slopes());
            let log_volume =
                part.gamma.log_det() + size.observed as f64 * std::f64::consts::TAU.ln();
            gates.push(Gate {
                gamma: part.gamma.to_dense(),
                whitening: Whitening::new(part.c.clone(), &part.gamma),
                log_peak: part.weight.ln() - 0.5 * log_volume,
            });
        }
        Self(Arc::new(Prepared { model, maps, gates }))
    }
}

impl Serialize for Predictor {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.model.serialize(serializer)
    }
}

impl Predictor {
    /// The model.
    pub fn model(&self) -> &Gllim {
        &self.0.model
    }

    /// The law of y for each column of `x` (L_t × N), which was measured with `noise`.
    pub fn forward(&self, x: MatRef<'_, f64>, noise: Noise<'_>) -> Result<Prediction> {
        Prediction::new(self.clone(), x, noise)
    }

    pub(super) fn maps(&self) -> MatRef<'_, f64> {
        self.0.maps.as_ref()
    }

    /// Routes points that lie end to end. `variances` are none, one point's, or every point's.
    pub(super) fn route(
        &self,
        x: &[f64],
        variances: &[f64],
        with_remaining: bool,
        routes: &mut Routes,
    ) {
        let (parts, observed) = (self.model().components(), self.model().n_observed());
        let (count, lower) = (x.len() / observed, triangle(observed));
        let (n_panels, everyone) = (count.div_ceil(LANES), (0..count as u32).collect::<Vec<_>>());
        let [points, noise] = routes
            .panels
            .each_mut()
            .map(|panels| panels.take(n_panels * observed));
        gather(x, observed, &everyone, points);
        if !variances.is_empty() {
            let sources = if variances.len() == x.len() {
                everyone
            } else {
                vec![0; count]
            };
            gather(variances, observed, &sources, noise);
        }
        routes.weights.reshape(parts.len(), count);
        let inputs = routes.inputs.take(parts.len() * (1 + observed) * n_panels);
        let remaining = routes
            .remaining
            .take(usize::from(with_remaining) * parts.len() * n_panels * lower);
        for (k, inputs) in inputs
            .chunks_exact_mut((1 + observed) * n_panels)
            .enumerate()
        {
            let (part, gate, logs) = (&parts[k], &self.0.gates[k], routes.weights.component_mut(k));
            let (ones, shifts) = inputs.split_at_mut(n_panels);
            ones.fill([1.0; LANES]);
            if variances.is_empty() {
                gate.whitening.log_densities(
                    gate.log_peak,
                    points,
                    observed,
                    &mut routes.stages,
                    logs,
                );
                with_simd!(
                    |simd| for (j, shifts) in shifts.chunks_exact_mut(n_panels).enumerate() {
                        for (panel, shift) in shifts.iter_mut().enumerate() {
                            *shift =
                                (simd.vector(points[panel * observed + j]) - part.c[j]).to_array();
                        }
                    }
                );
                continue;
            }
            let (bordered, gamma, log_weight) =
                (&mut routes.bordered, gate.gamma.as_ref(), part.weight.ln());
            bordered.forget();
            for (panel, (point, noise)) in points
                .chunks(observed)
                .zip(noise.chunks(observed))
                .enumerate()
            {
                bordered.factor(gamma, gamma, noise);
                with_simd!(|simd| {
                    bordered.solve(simd, point, &part.c);
                    let (explained, shift, distance) = bordered.products();
                    let deviance = simd.vector(distance) + simd.vector(bordered.log_volume());
                    logs[panel] = (deviance * -0.5 + log_weight).to_array();
                    for (j, shift) in shift.iter().enumerate() {
                        shifts[j * n_panels + panel] = *shift;
                    }
                    if with_remaining {
                        subtract_from(
                            simd,
                            gamma,
                            explained,
                            &mut remaining[(k * n_panels + panel) * lower..],
                        );
                    }
                });
            }
        }
        routes.lost = routes
            .weights
            .normalise(NEGLIGIBLE_NATS)
            .iter()
            .position(|log| !log.is_finite());
    }
}

/// The lower triangle of `matrix` − `lower`.
#[inline(always)]
fn subtract_from<S: Simd>(simd: S, matrix: MatRef<'_, f64>, lower: &[Lanes], out: &mut [Lanes]) {
    for i in 0..matrix.nrows() {
        for j in 0..=i {
            let at = triangle(i) + j;
            out[at] = (simd.splat(matrix[(i, j)]) - simd.vector(lower[at])).to_array();
        }
    }
}
