//! The forward densities of many points.

use std::ops::Range;

use covariance::Covariance;
use faer::MatRef;
use gmm::Components;
use run_control::{Observer, Stage, for_each_chunk};
use serde::{Deserialize, Serialize};
use vecmath::LANES;
use vecmath::panels::Buffer;

use super::maps::{Routed, Spreads};
use super::predictor::{Predictor, Routes};
use super::spread::{Covariances, write_covariance};
use crate::conditional_error::{
    ConditionalError, Result, expect_finite, expect_len, expect_row, zeros,
};
use crate::conditioning::noise::{expect_same_shape, shared_variances, variance};
use crate::{Gllim, Noise};

/// The points that are routed together, and the blocks of them that share one task's memory.
const BLOCK_LEN: usize = 96;
const TASK_BLOCKS: usize = 8;
/// Long results make shorter tasks, of about this many values.
const TASK_VALUES: usize = 1 << 19;

/// p(y | x) for each of N points. Each result is computed on request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Prediction {
    predictor: Predictor,
    x: Vec<f64>,
    /// The noise's variances: none, those that all points share, or every point's.
    noise: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    predictor: Predictor,
    x: Vec<f64>,
    noise: Vec<f64>,
}

impl TryFrom<Unchecked> for Prediction {
    type Error = ConditionalError;

    fn try_from(
        Unchecked {
            predictor,
            x,
            noise,
        }: Unchecked,
    ) -> Result<Self> {
        let size = predictor.model().dimensions();
        let rows = x.len() / size.observed;
        expect_len("values in x", rows * size.observed, x.len())?;
        if ![0, size.observed].contains(&noise.len()) {
            expect_len("noise values", x.len(), noise.len())?;
        }
        noise
            .iter()
            .try_for_each(|value| variance(value.sqrt(), None, None).map(drop))?;
        Ok(Self {
            predictor,
            x,
            noise,
        })
    }
}

/// Fills the rows of a panel's points, with the help of a spare buffer.
type FillPanel<'a> = dyn Fn(&Routed<'_>, &mut Buffer, &mut [f64]) + Sync + 'a;

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The law of y for each column of `x` (L_t × N), which was measured with `noise`.
    ///
    /// For repeated calls, keep a [`predictor`](Self::predictor).
    pub fn forward(&self, x: MatRef<'_, f64>, noise: Noise<'_>) -> Result<Prediction> {
        self.predictor().forward(x, noise)
    }
}

impl Predictor {
    /// The law of y for each column of `x` (L_t × N), which was measured with `noise`.
    pub fn forward(&self, x: MatRef<'_, f64>, noise: Noise<'_>) -> Result<Prediction> {
        Prediction::new(self.clone(), x, noise)
    }
}

impl Prediction {
    fn new(predictor: Predictor, x: MatRef<'_, f64>, noise: Noise<'_>) -> Result<Self> {
        let observed = predictor.model().n_observed();
        expect_len("values in each x", observed, x.nrows())?;
        expect_finite("x", x)?;
        expect_same_shape(x, noise.per_observation())?;
        let noise = match noise.per_observation().map(vecmath::packed_columns) {
            Some(sds) => {
                let square = |(at, sd): (usize, &f64)| {
                    variance(*sd, Some(at / observed), Some(at % observed))
                };
                sds.iter().enumerate().map(square).collect::<Result<_>>()?
            }
            None => Some(shared_variances(noise, observed)?)
                .filter(|variances| variances.iter().any(|variance| *variance > 0.0))
                .unwrap_or_default(),
        };
        let x = vecmath::packed_columns(x).into_owned();
        Ok(Self {
            predictor,
            x,
            noise,
        })
    }

    /// The means of y, as a row-major (N, D) array.
    pub fn mean(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let (bands, maps) = (self.model().n_bands(), self.predictor.maps());
        self.fill(bands, false, observer, &|panel, spare, out| {
            maps.write_means(panel, spare, out)
        })
    }

    /// N.
    pub fn len(&self) -> usize {
        self.x.len() / self.predictor.model().n_observed()
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.x.is_empty()
    }

    /// The model.
    pub fn model(&self) -> &Gllim {
        self.predictor.model()
    }

    /// The standard deviations of y, as a row-major (N, D) array.
    pub fn sd(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let (model, noisy) = (self.model(), !self.noise.is_empty());
        let spreads = Spreads::new(model, self.predictor.maps(), noisy);
        self.fill(model.n_bands(), noisy, observer, &|panel, spare, out| {
            spreads.write_sds(panel, spare, out)
        })
    }

    /// The covariances of y, as a row-major (N, D, D) array.
    pub fn covariances(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let (model, mut routes) = (self.model(), Routes::default());
        let (bands, own_noise) = (model.n_bands(), self.noise.len() > model.n_observed());
        if self.is_empty() {
            return Ok(Vec::new());
        }
        self.route(0..1, !self.noise.is_empty() && !own_noise, &mut routes)?;
        let covariances = Covariances::new(model, routes.panel(0).remaining)?;
        self.fill(bands * bands, own_noise, observer, &|panel, spare, out| {
            covariances.write(self.predictor.maps(), panel, spare, out);
        })
    }

    /// Every component's mean, as a row-major (N, K, D) array.
    pub fn component_means(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let (model, maps) = (self.model(), self.predictor.maps());
        self.fill(
            model.n_components() * model.n_bands(),
            false,
            observer,
            &|panel, spare, out| {
                maps.write_component_means(panel, spare, out);
            },
        )
    }

    /// Every component's weight, as a row-major (N, K) array.
    pub fn component_weights(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let count = self.predictor.model().n_components();
        self.fill(count, false, observer, &|panel, _, out| {
            for (k, weights) in panel.active {
                for (row, weight) in out.chunks_exact_mut(count).zip(weights) {
                    row[*k] = *weight;
                }
            }
        })
    }

    /// One point's law, with all K components. Its moments include the D × D covariance.
    pub fn components(&self, row: usize) -> Result<Components> {
        expect_row(row, self.len())?;
        let (model, noisy, mut routes) = (
            self.predictor.model(),
            !self.noise.is_empty(),
            Routes::default(),
        );
        let (bands, observed) = (model.n_bands(), model.n_observed());
        zeros(&[model.n_components(), bands, bands])?;
        self.route(row..row + 1, noisy, &mut routes)?;
        let weights: Vec<f64> = (0..model.n_components())
            .map(|k| routes.weights.component(k)[0][0])
            .collect();
        let (mut components, panel) = (Components::new(bands), routes.panel(0));
        for (k, part) in model.components().iter().enumerate() {
            let (mean, matrix) = components.push(weights[k]);
            mean.copy_from_slice(&part.mean_y());
            let shifts = &panel.inputs[k * (1 + observed) + 1..][..observed];
            for (shift, slope) in shifts.iter().zip(part.a.chunks(bands)) {
                vecmath::add_scaled(mean, shift[0], slope);
            }
            write_covariance(model, k, panel.remaining, matrix);
            matrix
                .iter_mut()
                .for_each(|entry| *entry *= panel.ratio(k)[0]);
        }
        Ok(components)
    }

    fn route(&self, rows: Range<usize>, with_remaining: bool, routes: &mut Routes) -> Result<()> {
        let observed = self.predictor.model().n_observed();
        let values = rows.start * observed..rows.end * observed;
        let noise = if self.noise.len() > observed {
            &self.noise[values.clone()]
        } else {
            &self.noise
        };
        self.predictor
            .route(&self.x[values], noise, with_remaining, routes);
        routes.lost.map_or(Ok(()), |point| {
            Err(ConditionalError::TooFar(rows.start + point))
        })
    }

    /// An array of `width` values for each point, filled in parallel.
    fn fill(
        &self,
        width: usize,
        with_remaining: bool,
        observer: &dyn Observer,
        fill_panel: &FillPanel<'_>,
    ) -> Result<Vec<f64>> {
        let stage = Stage::begin(observer, "predicting", self.len())?;
        let mut values = zeros(&[self.len(), width])?;
        let mut panels: Vec<_> = values.chunks_mut(LANES * width).collect();
        let task_panels = (TASK_VALUES / LANES / width).clamp(1, TASK_BLOCKS * BLOCK_LEN / LANES);
        for_each_chunk(&mut panels, task_panels, |task, panels| {
            let (mut routes, mut spare) = (Routes::default(), Buffer::default());
            for (block, panels) in panels.chunks_mut(BLOCK_LEN / LANES).enumerate() {
                let first = task * task_panels * LANES + block * BLOCK_LEN;
                let rows = first..self.len().min(first + panels.len() * LANES);
                self.route(rows.clone(), with_remaining, &mut routes)?;
                for (panel, piece) in panels.iter_mut().enumerate() {
                    fill_panel(&routes.panel(panel), &mut spare, piece);
                }
                stage.advance(rows.len())?;
            }
            Ok::<(), ConditionalError>(())
        })?;
        Ok(values)
    }
}
