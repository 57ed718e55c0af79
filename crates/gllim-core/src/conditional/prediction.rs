//! The forward densities of many points.

use std::ops::Range;

use covariance::Covariance;
use faer::{Accum, Mat, MatMut, MatRef};
use gmm::Components;
use gmm::panels::{Buffer, Lanes, Table, gather, scatter};
use run_control::{Observer, Stage, for_each_chunk};
use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, dense, padded, with_simd};

use super::error::{ConditionalError, Result, expect_finite, expect_len, expect_row, unwritten};
use super::noise::{Noise, expect_same_shape, variance};
use super::predictor::{Predictor, Routes};
use super::records::triangle;
use crate::Gllim;

/// The points that are routed together, and the blocks of them that share one task's memory.
const BLOCK_LEN: usize = 96;
const TASK_BLOCKS: usize = 8;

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

type FillBlock<'a> = dyn Fn(Range<usize>, &mut Routes, &mut [f64]) + Sync + 'a;

impl Prediction {
    pub(super) fn new(predictor: Predictor, x: MatRef<'_, f64>, noise: Noise<'_>) -> Result<Self> {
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
            None => Some(noise.shared_variances(observed)?)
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
        let bands = self.predictor.model().n_bands();
        self.fill(bands, false, observer, &|_, routes, out| {
            self.write_means(routes, out)
        })
    }

    /// The means of routed points are one product, of all the maps with their weighted inputs.
    fn write_means(&self, routes: &mut Routes, out: &mut [f64]) {
        let (maps, width) = (self.predictor.maps(), 1 + self.model().n_observed());
        let count = out.len() / maps.nrows();
        let n_panels = count.div_ceil(LANES);
        let weighted = routes.weighted_inputs.take(maps.ncols() * n_panels);
        let rows = weighted
            .chunks_exact_mut(n_panels)
            .zip(routes.inputs.rows().chunks(n_panels));
        with_simd!(|simd| for (row, (weighted, inputs)) in rows.enumerate() {
            let weights = routes.weights.component(row / width);
            for ((weighted, input), weight) in weighted.iter_mut().zip(inputs).zip(weights) {
                *weighted = (simd.vector(*input) * simd.vector(*weight)).to_array();
            }
        });
        let weighted =
            MatRef::from_row_major_slice(weighted.as_flattened(), maps.ncols(), padded(count));
        let out = MatMut::from_column_major_slice_mut(out, maps.nrows(), count);
        dense::multiply(out, Accum::Replace, maps, weighted.subcols(0, count), 1.0);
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
        let (model, noisy) = (self.predictor.model(), !self.noise.is_empty());
        let (bands, observed) = (model.n_bands(), model.n_observed());
        let spreads: Vec<Spread> = (0..model.n_components())
            .map(|k| Spread::new(&self.predictor, k, noisy))
            .collect();
        self.fill(bands, noisy, observer, &|rows, routes, out| {
            self.write_means(routes, out);
            let (n_panels, lower) = (rows.len().div_ceil(LANES), triangle(observed));
            let mut buffers: [Buffer; 5] = Default::default();
            let [mean, total, local, blur, input] = buffers
                .each_mut()
                .map(|buffer| buffer.take(bands.max(1 + observed)));
            let (input, blur) = (&mut input[..=observed], &mut blur[..bands]);
            for (panel, out) in out.chunks_mut(LANES * bands).enumerate() {
                let points: Vec<u32> = (0..(out.len() / bands) as u32).collect();
                gather(out, bands, &points, mean);
                total.fill([0.0; LANES]);
                for (k, spread) in spreads.iter().enumerate() {
                    let weight = routes.weights.component(k)[panel];
                    if weight == [0.0; LANES] {
                        continue;
                    }
                    for (j, input) in input.iter_mut().enumerate() {
                        *input = routes.inputs.rows()[(k * (1 + observed) + j) * n_panels + panel];
                    }
                    spread.map.multiply(input, local);
                    if let Some(table) = &spread.blur {
                        table.multiply(
                            &routes.remaining.rows()[(k * n_panels + panel) * lower..][..lower],
                            blur,
                        );
                    }
                    with_simd!(|simd| spread.add_to(simd, total, weight, [local, mean, blur]));
                }
                with_simd!(|simd| for total in total.iter_mut() {
                    *total = simd.vector(*total).sqrt().to_array();
                });
                scatter(&total[..bands], &points, out);
            }
        })
    }

    /// Every component's weight, as a row-major (N, K) array.
    pub fn component_weights(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let count = self.predictor.model().n_components();
        self.fill(count, false, observer, &|_, routes, out| {
            for (at, weight) in out.iter_mut().enumerate() {
                *weight = routes.weights.component(at % count).as_flattened()[at / count];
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
        unwritten(&[model.n_components(), bands, bands])?;
        self.route(row..row + 1, noisy, &mut routes)?;
        let mut components = Components::new(bands);
        for (k, part) in model.components().iter().enumerate() {
            let (mean, matrix) = components.push(routes.weights.component(k)[0][0]);
            for column in k * (1 + observed)..(k + 1) * (1 + observed) {
                let map = vecmath::packed_columns(self.predictor.maps().subcols(column, 1));
                vecmath::add_scaled(mean, routes.inputs.rows()[column][0], &map);
            }
            let latent = part.a().ncols();
            let remaining = Mat::from_fn(latent, latent, |i, j| match (i.max(j), i.min(j)) {
                (i, j) if i >= observed => f64::from(i == j),
                (i, j) if noisy => {
                    routes.remaining.rows()[k * triangle(observed) + triangle(i) + j][0]
                }
                _ => 0.0,
            });
            let mut matrix = MatMut::from_column_major_slice_mut(matrix, bands, bands);
            let left = dense::product(part.a(), remaining.as_ref());
            dense::multiply(
                matrix.as_mut(),
                Accum::Replace,
                left.as_ref(),
                part.a().transpose(),
                1.0,
            );
            part.sigma.add_into(matrix, 1.0);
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
        fill_block: &FillBlock<'_>,
    ) -> Result<Vec<f64>> {
        let stage = Stage::begin(observer, "predicting", self.len())?;
        let mut values = unwritten(&[self.len(), width])?;
        let mut blocks: Vec<_> = values.pieces(BLOCK_LEN * width).collect();
        for_each_chunk(&mut blocks, TASK_BLOCKS, |task, blocks| {
            let mut routes = Routes::default();
            for (block, piece) in blocks.iter_mut().enumerate() {
                let (first, out) = (
                    (task * TASK_BLOCKS + block) * BLOCK_LEN,
                    piece.write_zeros(),
                );
                let rows = first..first + out.len() / width;
                self.route(rows.clone(), with_remaining, &mut routes)?;
                fill_block(rows.clone(), &mut routes, out);
                stage.advance(rows.len())?;
            }
            Ok::<(), ConditionalError>(())
        })?;
        Ok(values.into_vec())
    }
}

/// What one component adds to the variance of each band.
struct Spread {
    /// Takes (1, δ) to the component's mean.
    map: Table,
    /// The diagonal of Σ + A_w A_wᵀ.
    variances: Vec<f64>,
    /// Takes the lower triangle of V to the diagonal of A V Aᵀ.
    blur: Option<Table>,
}

impl Spread {
    fn new(predictor: &Predictor, k: usize, noisy: bool) -> Self {
        let part = &predictor.model().components()[k];
        let (slopes, (bands, observed)) = (part.slopes(), part.slopes().shape());
        let mut variances = part.sigma.variances();
        for loading in part.a.chunks(bands).skip(observed) {
            variances
                .iter_mut()
                .zip(loading)
                .for_each(|(variance, value)| *variance += value * value);
        }
        let blur = noisy.then(|| {
            let pairs: Vec<_> = (0..observed)
                .flat_map(|i| (0..=i).map(move |j| (i, j)))
                .collect();
            Table::from_fn(bands, pairs.len(), |band, pair| {
                let (i, j) = pairs[pair];
                slopes[(band, i)] * slopes[(band, j)] * if i == j { 1.0 } else { 2.0 }
            })
        });
        let map = Table::new(predictor.maps().subcols(k * (1 + observed), 1 + observed));
        Self {
            map,
            variances,
            blur,
        }
    }

    #[inline(always)]
    fn add_to<S: Simd>(
        &self,
        simd: S,
        totals: &mut [Lanes],
        weight: Lanes,
        [local, mean, blur]: [&[Lanes]; 3],
    ) {
        let (weight, count) = (simd.vector(weight), self.variances.len());
        let (totals, local, mean, blur) = (
            &mut totals[..count],
            &local[..count],
            &mean[..count],
            &blur[..count],
        );
        for (i, variance) in self.variances.iter().enumerate() {
            let gap = simd.vector(local[i]) - simd.vector(mean[i]);
            let within = simd.vector(blur[i]).max(simd.zero()) + *variance;
            totals[i] = gap
                .mul_add(gap, within)
                .mul_add(weight, simd.vector(totals[i]))
                .to_array();
        }
    }
}
