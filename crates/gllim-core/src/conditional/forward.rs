//! The forward density p(y | x).
//!
//! With noise S on x, component k has weight ∝ π N(x; c, Γ + S), and the true x has mean c + δ and
//! covariance V, where δ = G (x − c), G = Γ (Γ + S)⁻¹ and V = G S. So y has mean μ + A δ and
//! covariance Σ + A V Aᵀ + A_w A_wᵀ.

use std::borrow::Cow;
use std::ops::Range;

use covariance::Covariance;
use faer::{Accum, Mat, MatMut, MatRef};
use gmm::{Components, Density, Mixture};
use run_control::{Observer, Stage, for_each_chunk};
use serde::{Deserialize, Serialize};
use vecmath::dense;

use super::error::{ConditionalError, Result, expect_finite, expect_len, expect_row, zeros};
use super::factored::factor;
use super::local::erase;
use super::noise::{Noise, expect_same_shape, variance};
use crate::Gllim;

const BLOCK_LEN: usize = 128;

/// p(y | x) for each of N points. The mean is computed at once, and all else on request.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Prediction {
    model: Gllim,
    x: Vec<f64>,
    /// The noise's variances: for all points, or for each.
    noise: Vec<f64>,
    means: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    model: Gllim,
    x: Vec<f64>,
    noise: Vec<f64>,
    means: Vec<f64>,
}

impl TryFrom<Unchecked> for Prediction {
    type Error = ConditionalError;

    fn try_from(
        Unchecked {
            model,
            x,
            noise,
            means,
        }: Unchecked,
    ) -> Result<Self> {
        let (observed, rows) = (model.n_observed(), means.len() / model.n_bands());
        expect_len("values in the means", rows * model.n_bands(), means.len())?;
        expect_len("values in x", rows * observed, x.len())?;
        if noise.len() != observed {
            expect_len("noise values", x.len(), noise.len())?;
        }
        noise
            .iter()
            .try_for_each(|value| variance(value.sqrt(), None, None).map(drop))?;
        Ok(Self {
            model,
            x,
            noise,
            means,
        })
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The law of y for each column of `x` (L_t × N), which was measured with `noise`.
    pub fn forward(
        &self,
        x: MatRef<'_, f64>,
        noise: Noise<'_>,
        observer: &dyn Observer,
    ) -> Result<Prediction> {
        Prediction::new(erase(self), x, noise, observer)
    }
}

/// The x side of the model under one noise.
#[derive(Clone)]
struct Gate {
    density: Density,
    /// Each component's G and V. There are none without noise, when G = I and V = 0.
    shrinkage: Vec<[Mat<f64>; 2]>,
}

impl Gate {
    fn new(model: &Gllim, noise: &[f64]) -> Result<Self> {
        let (parts, observed) = (model.components(), noise.len());
        let (mut totals, mut shrinkage) = (Vec::new(), Vec::new());
        for part in parts {
            let total = factor(observed, |i, j| {
                part.gamma.entry(i, j) + if i == j { noise[i] } else { 0.0 }
            });
            if noise.iter().any(|variance| *variance > 0.0) {
                let mut solved = part.gamma.to_dense();
                total.solve(solved.as_mut());
                let left = |i: usize, j: usize| solved[(j, i)] * noise[j];
                let remaining =
                    Mat::from_fn(observed, observed, |i, j| left(i, j).midpoint(left(j, i)));
                shrinkage.push([solved.transpose().to_owned(), remaining]);
            }
            totals.push(total);
        }
        let centres = Mat::from_fn(observed, parts.len(), |i, k| parts[k].c[i]);
        let weights = parts.iter().map(|part| part.weight).collect();
        let density = Mixture::new(weights, centres.as_ref(), totals)?.density();
        Ok(Self { density, shrinkage })
    }
}

/// Points that share a noise, with what each component makes of them.
struct Routed<'a> {
    gate: &'a Gate,
    /// K × n.
    weights: Mat<f64>,
    /// n × K (1 + L_t): a 1 and then δ, for each component.
    inputs: Mat<f64>,
}

impl Prediction {
    fn new(
        model: Gllim,
        x: MatRef<'_, f64>,
        noise: Noise<'_>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let (observed, bands) = (model.n_observed(), model.n_bands());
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
            None => noise.shared_variances(observed)?,
        };
        let mut prediction = Self {
            model,
            x: vecmath::packed_columns(x).into_owned(),
            noise,
            means: Vec::new(),
        };
        let maps = prediction.maps();
        prediction.means = prediction.fill(bands, observer, &|_, mut routed, out| {
            for column in 0..routed.inputs.ncols() {
                let weights = routed.weights.row(column / (1 + observed));
                for (input, weight) in routed
                    .inputs
                    .col_as_slice_mut(column)
                    .iter_mut()
                    .zip(weights.iter())
                {
                    *input *= weight;
                }
            }
            dense::multiply(
                out,
                Accum::Replace,
                maps.as_ref(),
                routed.inputs.transpose(),
                1.0,
            );
        })?;
        Ok(prediction)
    }

    /// D × K (1 + L_t): μ and then A_t, for each component.
    fn maps(&self) -> Mat<f64> {
        let size = self.model.dimensions();
        let mut maps = Mat::zeros(size.bands, size.components * (1 + size.observed));
        for (k, part) in self.model.components().iter().enumerate() {
            let first = k * (1 + size.observed);
            maps.col_as_slice_mut(first).copy_from_slice(&part.mean_y());
            maps.as_mut()
                .subcols_mut(first + 1, size.observed)
                .copy_from(part.slopes());
        }
        maps
    }

    /// N.
    pub fn len(&self) -> usize {
        self.x.len() / self.model.n_observed()
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.x.is_empty()
    }

    /// The means of y (D × N).
    pub fn mean(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.means, self.model.n_bands(), self.len())
    }

    /// The standard deviations of y, as a row-major (N, D) array.
    pub fn sd(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let (size, maps) = (self.model.dimensions(), self.maps());
        let width = 1 + size.observed;
        let mut sds = self.fill(size.bands, observer, &|rows, routed, mut out| {
            let within = Mat::from_fn(size.bands, size.components, |band, k| {
                self.covariance_entry(k, routed.gate, band, band)
            });
            dense::multiply(
                out.as_mut(),
                Accum::Replace,
                within.as_ref(),
                routed.weights.as_ref(),
                1.0,
            );
            let mut gap = vec![0.0; size.bands];
            for (point, row) in rows.enumerate() {
                let total = out
                    .as_mut()
                    .col_mut(point)
                    .try_as_col_major_mut()
                    .expect("packed")
                    .as_slice_mut();
                for (k, &weight) in routed
                    .weights
                    .col_as_slice(point)
                    .iter()
                    .enumerate()
                    .filter(|(_, weight)| **weight > 0.0)
                {
                    gap.copy_from_slice(&self.means[row * size.bands..][..size.bands]);
                    for column in k * width..(k + 1) * width {
                        vecmath::add_scaled(
                            &mut gap,
                            -routed.inputs[(point, column)],
                            maps.col_as_slice(column),
                        );
                    }
                    for (total, gap) in total.iter_mut().zip(&gap) {
                        *total += weight * gap * gap;
                    }
                }
            }
        })?;
        sds.iter_mut()
            .for_each(|variance| *variance = variance.sqrt());
        Ok(sds)
    }

    /// Every component's weight, as a row-major (N, K) array.
    pub fn component_weights(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        self.fill(
            self.model.n_components(),
            observer,
            &|_, routed, mut out| out.copy_from(routed.weights),
        )
    }

    /// One point's law, with all K components. Its moments include the D × D covariance.
    pub fn components(&self, row: usize) -> Result<Components> {
        expect_row(row, self.len())?;
        let (size, gate) = (self.model.dimensions(), self.gate(row)?);
        let routed = self.route(&gate, row..row + 1)?;
        let mut components = Components::new(size.bands);
        for (k, part) in self.model.components().iter().enumerate() {
            let (mean, matrix) = components.push(routed.weights[(k, 0)]);
            mean.copy_from_slice(&part.mean_y());
            for (j, slope) in part.a.chunks(size.bands).take(size.observed).enumerate() {
                vecmath::add_scaled(
                    mean,
                    routed.inputs[(0, k * (1 + size.observed) + 1 + j)],
                    slope,
                );
            }
            for (at, entry) in matrix.iter_mut().enumerate() {
                *entry = self.covariance_entry(k, &gate, at % size.bands, at / size.bands);
            }
        }
        Ok(components)
    }

    /// An entry of Σ + A V Aᵀ + A_w A_wᵀ.
    fn covariance_entry(&self, k: usize, gate: &Gate, i: usize, j: usize) -> f64 {
        let part = &self.model.components()[k];
        let (slopes, loadings) = (part.slopes(), part.loadings());
        let mut entry = part.sigma.entry(i, j);
        entry += loadings
            .col_iter()
            .map(|loading| loading[i] * loading[j])
            .sum::<f64>();
        if let Some([_, remaining]) = gate.shrinkage.get(k) {
            for (p, column) in remaining.col_iter().enumerate() {
                entry += slopes[(j, p)]
                    * column
                        .iter()
                        .zip(slopes.row(i).iter())
                        .map(|(v, a)| v * a)
                        .sum::<f64>();
            }
        }
        entry
    }

    fn shares_noise(&self) -> bool {
        self.noise.len() == self.model.n_observed()
    }

    fn gate(&self, row: usize) -> Result<Gate> {
        let observed = self.model.n_observed();
        Gate::new(
            &self.model,
            &self.noise[if self.shares_noise() {
                0
            } else {
                row * observed
            }..][..observed],
        )
    }

    fn route<'a>(&self, gate: &'a Gate, rows: Range<usize>) -> Result<Routed<'a>> {
        let (parts, observed) = (self.model.components(), self.model.n_observed());
        let x = MatRef::from_column_major_slice(&self.x, observed, self.len())
            .subcols(rows.start, rows.len());
        let weights = gate.density.responsibilities(&[x])?;
        if let Some(point) = weights
            .col_iter()
            .position(|weights| weights.iter().all(|weight| *weight == 0.0))
        {
            // So far out that every distance overflows.
            let size = |column: &usize| x[(*column, point)].abs();
            let column = (0..observed)
                .max_by(|a, b| size(a).total_cmp(&size(b)))
                .unwrap_or(0);
            return Err(ConditionalError::NotFinite {
                array: "x",
                row: rows.start + point,
                column,
                value: x[(column, point)],
            });
        }
        let (coordinates, mut inputs) = (
            x.transpose().to_owned(),
            Mat::zeros(rows.len(), parts.len() * (1 + observed)),
        );
        for (k, part) in parts.iter().enumerate() {
            let first = k * (1 + observed);
            inputs.col_as_slice_mut(first).fill(1.0);
            for (j, c) in part.c.iter().enumerate() {
                for (input, value) in inputs
                    .col_as_slice_mut(first + 1 + j)
                    .iter_mut()
                    .zip(coordinates.col_as_slice(j))
                {
                    *input = value - c;
                }
            }
            if let Some([gain, _]) = gate.shrinkage.get(k) {
                let shrunk = dense::product(inputs.subcols(first + 1, observed), gain.transpose());
                inputs
                    .as_mut()
                    .subcols_mut(first + 1, observed)
                    .copy_from(shrunk);
            }
        }
        Ok(Routed {
            gate,
            weights,
            inputs,
        })
    }

    /// An array of `width` values for each point, filled in parallel.
    fn fill(
        &self,
        width: usize,
        observer: &dyn Observer,
        fill_columns: &FillColumns<'_>,
    ) -> Result<Vec<f64>> {
        let stage = Stage::begin(observer, "predicting", self.len())?;
        let shared = self.shares_noise().then(|| self.gate(0)).transpose()?;
        let group_len = if shared.is_some() { BLOCK_LEN } else { 1 };
        let mut out = zeros(&[self.len(), width])?;
        for_each_chunk(&mut out, BLOCK_LEN * width, |block, out| {
            for (group, out) in out.chunks_mut(group_len * width).enumerate() {
                let (first, count) = (block * BLOCK_LEN + group * group_len, out.len() / width);
                let gate = match &shared {
                    Some(gate) => Cow::Borrowed(gate),
                    None => Cow::Owned(self.gate(first)?),
                };
                let out = MatMut::from_column_major_slice_mut(out, width, count);
                fill_columns(
                    first..first + count,
                    self.route(&gate, first..first + count)?,
                    out,
                );
            }
            stage
                .advance(out.len() / width)
                .map_err(ConditionalError::from)
        })?;
        Ok(out)
    }
}

type FillColumns<'a> = dyn Fn(Range<usize>, Routed<'_>, MatMut<'_, f64>) + Sync + 'a;
