//! A model prepared for the forward density p(y | x).
//!
//! With noise S on x, component k has weight ∝ π N(x; c, Γ + S), and the true x has mean c + δ and
//! covariance V, where δ = Γ (Γ + S)⁻¹ (x − c) and V = Γ − Γ (Γ + S)⁻¹ Γ. So y has mean μ + A δ and
//! covariance Σ + A V Aᵀ + A_w A_wᵀ. A Student component has a Student's weight, and that covariance
//! times E[1/u | x].

use std::sync::Arc;

use covariance::Covariance;
use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};
use vecmath::panels::{Buffer, Lanes, NEGLIGIBLE_NATS, Scores, Whitening, gather};
use vecmath::{LANES, Simd, Vector, with_simd};

use super::maps::{Maps, Routed};
use crate::Gllim;
use crate::conditioning::lanewise_cholesky::{LanewiseCholesky, Source};
use crate::conditioning::weights::{normalise_members, student_log_density};
use vecmath::panels::triangle;

/// A model prepared for any number of forward predictions. Clones share that work.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Gllim")]
pub struct Predictor(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    model: Gllim,
    maps: Maps,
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
    /// For each panel and component, a 1 and then δ.
    inputs: Buffer,
    /// For each panel and component, the lower triangle of V, if it was asked for.
    remaining: Buffer,
    /// For each panel and Student component, x's squared distance, and in the end E[1/u | x].
    ratios: Buffer,
    /// The rows that a panel has in each of those three.
    panel_rows: [usize; 3],
    log_densities: Vec<f64>,
    components: usize,
    active: Vec<(usize, Lanes)>,
    panels: [Buffer; 2],
    scratch: [Buffer; 2],
    cholesky: LanewiseCholesky,
}

impl Routes {
    pub fn panel(&mut self, panel: usize) -> Routed<'_> {
        self.active.clear();
        let weights = (0..self.components).map(|k| (k, self.weights.component(k)[panel]));
        self.active
            .extend(weights.filter(|(_, weights)| *weights != [0.0; LANES]));
        let [inputs, remaining, ratios] = self.panel_rows;
        Routed {
            active: &self.active,
            inputs: &self.inputs.rows()[panel * inputs..][..inputs],
            remaining: &self.remaining.rows()[panel * remaining..][..remaining],
            ratios: &self.ratios.rows()[panel * ratios..][..ratios],
        }
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// Prepares for repeated forward predictions.
    pub fn predictor(&self) -> Predictor {
        self.erased().into_owned().into()
    }
}

impl From<Gllim> for Predictor {
    fn from(model: Gllim) -> Self {
        let model = model.with_fitted_maps();
        let size = model.dimensions();
        let maps = Maps::new(&model);
        let mut gates = Vec::new();
        for part in model.components() {
            let log_volume =
                part.gamma.log_det() + size.observed as f64 * std::f64::consts::TAU.ln();
            gates.push(Gate {
                gamma: part.gamma.to_dense(),
                whitening: part.gamma.whitening(part.c.clone()),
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

    pub(super) fn maps(&self) -> &Maps {
        &self.0.maps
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
        let (width, kept) = (1 + observed, usize::from(with_remaining) * lower);
        routes.components = parts.len();
        let students = self.model().students(observed);
        routes.panel_rows = [width * parts.len(), kept * parts.len(), students.len()];
        let ratios = routes.ratios.take(n_panels * students.len());
        let inputs = routes.inputs.take(n_panels * routes.panel_rows[0]);
        let remaining = routes.remaining.take(n_panels * routes.panel_rows[1]);
        for (k, (part, gate)) in parts.iter().zip(&self.0.gates).enumerate() {
            let logs = routes.weights.component_mut(k);
            let places = inputs
                .chunks_exact_mut(routes.panel_rows[0])
                .map(|inputs| &mut inputs[k * width..][..width]);
            if variances.is_empty() {
                gate.whitening.log_densities(
                    gate.log_peak,
                    points,
                    observed,
                    &mut routes.scratch,
                    logs,
                );
                with_simd!(
                    |simd| for (inputs, point) in places.zip(points.chunks_exact(observed)) {
                        inputs[0] = [1.0; LANES];
                        for ((shift, x), c) in inputs[1..].iter_mut().zip(point).zip(&part.c) {
                            *shift = (simd.vector(*x) - *c).to_array();
                        }
                    }
                );
                for (distances, logs) in ratios.iter_mut().skip(k).step_by(parts.len()).zip(&*logs)
                {
                    *distances = logs.map(|log| (2.0 * (gate.log_peak - log)).max(0.0));
                }
                continue;
            }
            let (cholesky, gamma, log_weight) =
                (&mut routes.cholesky, gate.gamma.as_ref(), part.weight.ln());
            let source = Source {
                matrix: gamma,
                border: gamma,
                centre: &part.c,
            };
            cholesky.forget();
            for (panel, ((point, noise), inputs)) in points
                .chunks(observed)
                .zip(noise.chunks(observed))
                .zip(places)
                .enumerate()
            {
                cholesky.whiten(source, [point, noise]);
                if let Some(distances) = ratios.get_mut(panel * parts.len() + k) {
                    *distances = cholesky.products().2;
                }
                with_simd!(|simd| {
                    let (explained, shift, distance) = cholesky.products();
                    let deviance = simd.vector(distance) + simd.vector(cholesky.log_volume());
                    logs[panel] = (deviance * -0.5 + log_weight).to_array();
                    inputs[0] = [1.0; LANES];
                    inputs[1..].copy_from_slice(shift);
                    if with_remaining {
                        subtract_from(
                            simd,
                            gamma,
                            explained,
                            &mut remaining[(panel * parts.len() + k) * lower..],
                        );
                    }
                });
            }
        }
        for (k, student) in students.iter().enumerate() {
            let (logs, peak_ratio) = (routes.weights.component_mut(k), student.log_peak_ratio());
            let distances = ratios[k..].iter_mut().step_by(parts.len()).flatten();
            for (log, distance) in logs.as_flattened_mut().iter_mut().zip(distances) {
                *log = student_log_density(*log, *distance, *student, peak_ratio);
                *distance = student.variance_ratio(*distance);
            }
        }
        let (members, logs) = (self.model().member_ranges(), &mut routes.log_densities);
        normalise_members(
            &mut routes.weights,
            &members,
            (count, NEGLIGIBLE_NATS),
            logs,
        );
        routes.lost = vecmath::first_non_finite(logs);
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
