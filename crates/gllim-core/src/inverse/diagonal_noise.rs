//! One component's posterior when Σ is diagonal and each observation has a noise of its own.
//!
//! In units of Σ^(1/2), with loadings E and weights W = 1 / (1 + s²), the sums Eᵀ W E and Eᵀ W r
//! over the bands are matrix products.

use covariance::Covariance;
use faer::Mat;
use vecmath::panels::{Buffer, Lanes, Table, panels_per_step};
use vecmath::{Simd, Vector, with_simd};

use super::latent::{BandSums, Latent};
use super::noise_volume::{Band, NoiseVolume};
use super::standardised::{StandardisedComponent, scale_rows};
use crate::Component;
use vecmath::panels::triangle;

#[derive(Debug)]
pub(super) struct DiagonalNoise {
    latent: Latent,
    bands: Vec<Band>,
    centre: Vec<f64>,
    per_sd: Vec<f64>,
    /// E.
    loadings: Mat<f64>,
    /// Takes W r to Eᵀ W r.
    information_vector: Table,
    /// Takes W to the lower triangle of Eᵀ W E, if there is memory to keep it.
    products: Option<Table>,
    /// Takes ξ to E ξ.
    expansion: Table,
}

/// Memory for [`DiagonalNoise::evaluate`].
#[derive(Debug, Default)]
pub(super) struct Scratch {
    weights: Buffer,
    weighted: Buffer,
    wholes: Buffer,
    precisions: Buffer,
    information_vectors: Buffer,
    spare: Buffer,
    products: Table,
}

impl DiagonalNoise {
    pub fn new(
        component: &Component,
        standardised: &StandardisedComponent,
        keep_products: bool,
    ) -> Self {
        let bands = Band::list(&component.sigma.variances());
        let per_sd: Vec<f64> = bands.iter().map(|band| band.per_variance.sqrt()).collect();
        let loadings = scale_rows(standardised.loadings.clone(), &per_sd);
        let mut prepared = Self {
            latent: Latent::new(component, standardised),
            information_vector: Table::new(loadings.transpose()),
            expansion: Table::new(loadings.as_ref()),
            products: None,
            bands,
            centre: standardised.centre.clone(),
            per_sd,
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
        [values, variances]: [&[Lanes]; 2],
        scratch: &mut Scratch,
        logs: &mut [Lanes],
        records: &mut [Lanes],
    ) {
        let (bands, latent) = self.loadings.shape();
        let (fields, step) = (self.latent.fields(), panels_per_step(2 * bands));
        if self.products.is_none() {
            self.fill_products(&mut scratch.products);
        }
        let products = self.products.as_ref().unwrap_or(&scratch.products);
        let inputs = values
            .chunks(step * bands)
            .zip(variances.chunks(step * bands));
        let outputs = logs.chunks_mut(step).zip(records.chunks_mut(step * fields));
        for ((values, variances), (logs, records)) in inputs.zip(outputs) {
            let (weights, weighted) = (
                scratch.weights.take(values.len()),
                scratch.weighted.take(values.len()),
            );
            let wholes = scratch.wholes.take(logs.len());
            with_simd!(|simd| for panel in 0..logs.len() {
                let at = panel * bands;
                let inputs = [&values[at..], &variances[at..]];
                [wholes[panel], logs[panel]] =
                    self.weigh(simd, inputs, &mut weights[at..], &mut weighted[at..]);
            });
            let precisions = scratch.precisions.take(logs.len() * triangle(latent));
            let information_vectors = scratch.information_vectors.take(logs.len() * latent);
            products.multiply(weights, precisions);
            self.information_vector
                .multiply(weighted, information_vectors);
            let spare = scratch.spare.take(bands.max(triangle(latent)));
            with_simd!(
                |simd| for (panel, record) in records.chunks_exact_mut(fields).enumerate() {
                    let evidence = BandSums {
                        precision: &mut precisions[panel * triangle(latent)..][..triangle(latent)],
                        information_vector: &mut information_vectors[panel * latent..][..latent],
                        whole: wholes[panel],
                        log_volume: logs[panel],
                    };
                    let inputs = [&values[panel * bands..], &weights[panel * bands..]];
                    logs[panel] = self.latent.update(
                        simd,
                        evidence,
                        spare,
                        record,
                        #[inline(always)]
                        |xi, spare| self.misfit(simd, inputs, xi, spare),
                    );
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
        let count = self.bands.len();
        let (values, variances) = (&inputs[0][..count], &inputs[1][..count]);
        let (weights, weighted) = (&mut weights[..count], &mut weighted[..count]);
        let (centre, per_sd) = (&self.centre[..count], &self.per_sd[..count]);
        let (mut whole, mut volume) = (simd.zero(), NoiseVolume::new(simd));
        for (i, band) in self.bands.iter().enumerate() {
            let weight = volume.include(simd, i, band, simd.vector(variances[i]));
            let residual = (simd.vector(values[i]) - centre[i]) * per_sd[i];
            (weights[i], weighted[i]) = (weight.to_array(), (weight * residual).to_array());
            whole = (weight * residual).mul_add(residual, whole);
        }
        [whole.to_array(), volume.log(simd).to_array()]
    }

    /// ‖r − E ξ‖²_W.
    #[inline(always)]
    fn misfit<S: Simd>(
        &self,
        simd: S,
        [values, weights]: [&[Lanes]; 2],
        xi: &[Lanes],
        fitted: &mut [Lanes],
    ) -> S::F64 {
        let mut distance = simd.zero();
        self.expansion.multiply(xi, fitted);
        for (i, (centre, per_sd)) in self.centre.iter().zip(&self.per_sd).enumerate() {
            let residual = (simd.vector(values[i]) - *centre) * *per_sd - simd.vector(fitted[i]);
            distance = (residual * simd.vector(weights[i])).mul_add(residual, distance);
        }
        distance
    }
}
