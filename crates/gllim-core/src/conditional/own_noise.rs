//! One component's posterior when Σ is diagonal and each observation has a noise of its own.
//!
//! In units of Σ^(1/2), with r = y − μ, loadings E and weights W = 1 / (1 + s²), ξ has precision
//! P = I + Eᵀ W E and mean P⁻¹ Eᵀ W r. Both sums over bands are matrix products, and the small
//! factorisation P = Tᵀ Δ T (T unit lower triangular) runs on eight observations at once.

use std::f64::consts::{LN_2, TAU};

use covariance::Covariance;
use faer::Mat;
use gmm::panels::{Buffer, Lanes, Table, panels_per_step};
use vecmath::{Mask, Simd, Vector, ln, with_simd};

use super::local::Local;
use super::records::{DISTANCE, MEAN, cancels};
use crate::Component;

/// Noise is capped at this multiple of Σ, so that a product of four variances is finite.
const LARGEST_RATIO: f64 = 1e75;

#[derive(Debug)]
pub(super) struct OwnNoise {
    log_weight: f64,
    c: Vec<f64>,
    /// F's lower triangle, row by row.
    root: Vec<f64>,
    bands: Vec<Band>,
    /// E.
    loadings: Mat<f64>,
    /// Takes W r to Eᵀ W r.
    pull: Table,
    /// Takes W to the lower triangle of Eᵀ W E, if there is memory to keep it.
    products: Option<Table>,
    /// Takes ξ to E ξ.
    expansion: Table,
}

#[derive(Clone, Copy, Debug)]
struct Band {
    centre: f64,
    per_sd: f64,
    per_variance: f64,
    /// ln 2π Σ.
    log_volume: f64,
}

/// Memory for [`OwnNoise::evaluate`].
#[derive(Debug, Default)]
pub(super) struct Stages {
    weights: Buffer,
    weighted: Buffer,
    wholes: Buffer,
    precisions: Buffer,
    pulls: Buffer,
    spare: Buffer,
    products: Table,
}

/// The number of entries in the first `rows` rows of a lower triangle.
#[inline(always)]
pub(super) fn triangle(rows: usize) -> usize {
    rows * (rows + 1) / 2
}

impl OwnNoise {
    pub fn new(component: &Component, local: &Local, keep_products: bool) -> Self {
        let variances = component.sigma.variances();
        let mut logs = variances.clone();
        vecmath::ln_in_place(&mut logs);
        let band = |i: usize| Band {
            centre: local.centre[i],
            per_sd: variances[i].sqrt().recip(),
            per_variance: variances[i].recip(),
            log_volume: logs[i] + TAU.ln(),
        };
        let (count, latent) = local.loadings.shape();
        let bands: Vec<Band> = (0..count).map(band).collect();
        let loadings = Mat::from_fn(count, latent, |i, j| {
            local.loadings[(i, j)] * bands[i].per_sd
        });
        let root = (0..component.c.len()).flat_map(|i| (0..=i).map(move |j| local.root[(i, j)]));
        let mut prepared = Self {
            log_weight: component.weight.ln(),
            c: component.c.clone(),
            root: root.collect(),
            pull: Table::from_fn(latent, count, |i, j| loadings[(j, i)]),
            expansion: Table::from_fn(count, latent, |i, j| loadings[(i, j)]),
            products: None,
            bands,
            loadings,
        };
        if keep_products {
            let mut products = Table::default();
            prepared.fill_products(&mut products);
            prepared.products = Some(products);
        }
        prepared
    }

    fn fill_products(&self, table: &mut Table) {
        let column = |j| self.loadings.col_as_slice(j);
        let rows =
            (0..self.loadings.ncols()).flat_map(|i| (0..=i).map(move |j| (column(i), column(j))));
        let rows: Vec<_> = rows.collect();
        table.refill(rows.len(), self.bands.len(), |row, band| {
            rows[row].0[band] * rows[row].1[band]
        });
    }

    /// Writes each panel's log joint density, and its record of distance, mean and covariance.
    ///
    /// At a missing band the variance is infinite, and the value is finite.
    pub fn evaluate(
        &self,
        values: &[Lanes],
        variances: &[Lanes],
        stages: &mut Stages,
        logs: &mut [Lanes],
        records: &mut [Lanes],
    ) {
        let ((bands, latent), observed) = (self.loadings.shape(), self.c.len());
        let (fields, step) = (
            MEAN + observed + triangle(observed),
            panels_per_step(2 * bands),
        );
        if self.products.is_none() {
            self.fill_products(&mut stages.products);
        }
        let products = self.products.as_ref().unwrap_or(&stages.products);
        let inputs = values
            .chunks(step * bands)
            .zip(variances.chunks(step * bands));
        let outputs = logs.chunks_mut(step).zip(records.chunks_mut(step * fields));
        for ((values, variances), (logs, records)) in inputs.zip(outputs) {
            let (weights, weighted) = (
                stages.weights.take(values.len()),
                stages.weighted.take(values.len()),
            );
            let wholes = stages.wholes.take(logs.len());
            with_simd!(|simd| for panel in 0..logs.len() {
                let at = panel * bands;
                let inputs = [&values[at..], &variances[at..]];
                [wholes[panel], logs[panel]] =
                    self.weigh(simd, inputs, &mut weights[at..], &mut weighted[at..]);
            });
            let precisions = stages.precisions.take(logs.len() * triangle(latent));
            let pulls = stages.pulls.take(logs.len() * latent);
            products.multiply(weights, precisions);
            self.pull.multiply(weighted, pulls);
            let spare = stages.spare.take(bands.max(triangle(observed)));
            with_simd!(
                |simd| for (panel, record) in records.chunks_exact_mut(fields).enumerate() {
                    let factors = &mut precisions[panel * triangle(latent)..][..triangle(latent)];
                    let pull = &mut pulls[panel * latent..][..latent];
                    let (explained, log_det) = eliminate(simd, factors, pull);
                    self.record_moments(simd, factors, pull, spare, &mut record[MEAN..]);
                    let whole = simd.vector(wholes[panel]);
                    let mut distance = whole - explained;
                    let inexact = cancels(simd, whole, distance);
                    if inexact.any() {
                        let at = panel * bands;
                        let direct = self.direct_distance(
                            simd,
                            [&values[at..], &weights[at..]],
                            factors,
                            pull,
                            spare,
                        );
                        distance = direct.keep(inexact, distance);
                    }
                    record[DISTANCE] = distance.to_array();
                    logs[panel] = ((simd.vector(logs[panel]) + log_det + distance) * -0.5
                        + self.log_weight)
                        .to_array();
                }
            );
        }
    }

    /// Writes W and W r for one panel, and returns rᵀ W r and ln |2π (Σ + diag s²)|.
    #[inline(always)]
    fn weigh<S: Simd>(
        &self,
        simd: S,
        inputs: [&[Lanes]; 2],
        weights: &mut [Lanes],
        weighted: &mut [Lanes],
    ) -> [Lanes; 2] {
        let (one, count) = (simd.splat(1.0), self.bands.len());
        let (values, variances) = (&inputs[0][..count], &inputs[1][..count]);
        let (weights, weighted) = (&mut weights[..count], &mut weighted[..count]);
        let (mut whole, mut log_volume) = (simd.zero(), simd.zero());
        let (mut product, mut exponents) = (one, simd.zero());
        for (i, band) in self.bands.iter().enumerate() {
            let variance = simd.vector(variances[i]);
            let present = variance.lt(simd.splat(f64::INFINITY));
            let ratio = variance
                .mul_add(simd.splat(band.per_variance), one)
                .min(simd.splat(LARGEST_RATIO));
            let weight = (one / ratio).keep(present, simd.zero());
            let residual = (simd.vector(values[i]) - band.centre) * band.per_sd;
            (weights[i], weighted[i]) = (weight.to_array(), (weight * residual).to_array());
            whole = (weight * residual).mul_add(residual, whole);
            log_volume = (log_volume + band.log_volume).keep(present, log_volume);
            product = (product * ratio).keep(present, product);
            if i % 4 == 3 {
                let (mantissa, exponent) = simd.split(product);
                (product, exponents) = (mantissa, exponents + exponent);
            }
        }
        [
            whole.to_array(),
            (log_volume + exponents * LN_2 + ln(simd, product)).to_array(),
        ]
    }

    /// With N = F T⁻¹ over the observed block, x has mean c + N g and covariance N Δ⁻¹ Nᵀ.
    #[inline(always)]
    fn record_moments<S: Simd>(
        &self,
        simd: S,
        factors: &[Lanes],
        g: &[Lanes],
        n: &mut [Lanes],
        record: &mut [Lanes],
    ) {
        let (means, covariance) = record.split_at_mut(self.c.len());
        for (i, mean) in means.iter_mut().enumerate() {
            let (earlier, row) = n[..triangle(i + 1)].split_at_mut(triangle(i));
            for (entry, root) in row.iter_mut().zip(&self.root[triangle(i)..]) {
                *entry = simd.splat(*root).to_array();
            }
            let out = &mut covariance[triangle(i)..][..=i];
            out.fill(simd.zero().to_array());
            let (mut shift, mut variance) = (simd.zero(), simd.zero());
            for p in (0..=i).rev() {
                let (entry, factors) = (simd.vector(row[p]), &factors[triangle(p)..][..=p]);
                for (earlier, factor) in row[..p].iter_mut().zip(factors) {
                    *earlier = entry
                        .neg_mul_add(simd.vector(*factor), simd.vector(*earlier))
                        .to_array();
                }
                let scaled = entry * simd.vector(factors[p]);
                shift = entry.mul_add(simd.vector(g[p]), shift);
                variance = entry.mul_add(scaled, variance);
                for j in p..i {
                    out[j] = scaled
                        .mul_add(simd.vector(earlier[triangle(j) + p]), simd.vector(out[j]))
                        .to_array();
                }
            }
            (*mean, out[i]) = ((shift + self.c[i]).to_array(), variance.to_array());
        }
    }

    /// ‖r − E ξ‖²_W + ‖ξ‖², the distance without cancellation. It turns g into ξ = T⁻¹ g.
    #[inline(always)]
    fn direct_distance<S: Simd>(
        &self,
        simd: S,
        [values, weights]: [&[Lanes]; 2],
        factors: &[Lanes],
        g: &mut [Lanes],
        fitted: &mut [Lanes],
    ) -> S::F64 {
        let mut distance = simd.zero();
        for i in 0..g.len() {
            let mut value = simd.vector(g[i]);
            for (earlier, factor) in g[..i].iter().zip(&factors[triangle(i)..]) {
                value = simd
                    .vector(*earlier)
                    .neg_mul_add(simd.vector(*factor), value);
            }
            (g[i], distance) = (value.to_array(), value.mul_add(value, distance));
        }
        self.expansion.multiply(g, fitted);
        for (i, band) in self.bands.iter().enumerate() {
            let residual =
                (simd.vector(values[i]) - band.centre) * band.per_sd - simd.vector(fitted[i]);
            distance = (residual * simd.vector(weights[i])).mul_add(residual, distance);
        }
        distance
    }
}

/// Factors I + `matrix` = Tᵀ Δ T in place, with Δ⁻¹ on the diagonal, and turns `pull` into
/// g = Δ⁻¹ T⁻ᵀ pull. Returns pullᵀ P⁻¹ pull and ln |P|.
#[inline(always)]
fn eliminate<S: Simd>(simd: S, matrix: &mut [Lanes], pull: &mut [Lanes]) -> (S::F64, S::F64) {
    let one = simd.splat(1.0);
    let (mut explained, mut product, mut exponents) = (simd.zero(), one, simd.zero());
    for p in (0..pull.len()).rev() {
        let (above, row) = matrix[..triangle(p + 1)].split_at_mut(triangle(p));
        // No pivot of P is under 1, though rounding may say so.
        let pivot = simd.vector(row[p]).max(simd.zero()) + one;
        let (per_pivot, own_pull) = (one / pivot, simd.vector(pull[p]));
        for i in (0..p).rev() {
            let factor = simd.vector(row[i]) * per_pivot;
            for (entry, source) in above[triangle(i)..][..=i].iter_mut().zip(&*row) {
                *entry = factor
                    .neg_mul_add(simd.vector(*source), simd.vector(*entry))
                    .to_array();
            }
            pull[i] = factor
                .neg_mul_add(own_pull, simd.vector(pull[i]))
                .to_array();
            row[i] = factor.to_array();
        }
        (row[p], pull[p]) = (per_pivot.to_array(), (own_pull * per_pivot).to_array());
        explained = (own_pull * per_pivot).mul_add(own_pull, explained);
        let (mantissa, exponent) = simd.split(product * pivot);
        (product, exponents) = (mantissa, exponents + exponent);
    }
    (explained, exponents * LN_2 + ln(simd, product))
}
