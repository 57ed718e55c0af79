//! The posterior of ξ, once an observation's bands have been summed over.
//!
//! With r = y − μ and W = (Σ + diag s²)⁻¹, ξ has precision P = I + Ãᵀ W Ã and mean P⁻¹ Ãᵀ W r. The
//! factorisation P = Tᵀ Δ T, with T unit lower triangular, runs on eight observations at once.

use std::f64::consts::LN_2;

use vecmath::panels::Lanes;
use vecmath::{Mask, Simd, Vector, ln};

use super::records::{DISTANCE, MEAN, cancels};
use super::standardised::StandardisedComponent;
use crate::Component;
use vecmath::panels::triangle;

/// The sums over a panel's bands.
pub(super) struct BandSums<'a> {
    /// The lower triangle of Ãᵀ W Ã.
    pub precision: &'a mut [Lanes],
    /// Ãᵀ W r.
    pub information_vector: &'a mut [Lanes],
    /// rᵀ W r.
    pub whole: Lanes,
    /// ln |2π W⁻¹|.
    pub log_volume: Lanes,
}

/// A component's prior.
#[derive(Debug)]
pub(super) struct Latent {
    log_weight: f64,
    c: Vec<f64>,
    /// F's lower triangle, row by row.
    root: Vec<f64>,
}

impl Latent {
    pub fn new(component: &Component, standardised: &StandardisedComponent) -> Self {
        let root =
            (0..component.c.len()).flat_map(|i| (0..=i).map(move |j| standardised.root[(i, j)]));
        Self {
            log_weight: component.weight.ln(),
            c: component.c.clone(),
            root: root.collect(),
        }
    }

    /// The length of a record: distance, mean and covariance.
    pub fn fields(&self) -> usize {
        MEAN + self.c.len() + self.root.len()
    }

    /// Fills a panel's record, and returns its log joint density.
    ///
    /// `misfit(ξ, spare)` is ‖r − Ã ξ‖²_W. With ‖ξ‖² it gives the distance without cancellation.
    #[inline(always)]
    pub fn update<S: Simd>(
        &self,
        simd: S,
        evidence: BandSums<'_>,
        spare: &mut [Lanes],
        record: &mut [Lanes],
        misfit: impl FnOnce(&[Lanes], &mut [Lanes]) -> S::F64,
    ) -> Lanes {
        let BandSums {
            precision: factors,
            information_vector: g,
            whole,
            log_volume,
        } = evidence;
        let (explained, log_det) = eliminate(simd, factors, g);
        self.record_moments(simd, factors, g, spare, &mut record[MEAN..]);
        let mut distance = simd.vector(whole) - explained;
        let inexact = cancels(simd, simd.vector(whole), distance);
        if inexact.any() {
            // ξ = T⁻¹ g.
            let mut length = simd.zero();
            for i in 0..g.len() {
                let mut value = simd.vector(g[i]);
                for (earlier, factor) in g[..i].iter().zip(&factors[triangle(i)..]) {
                    value = simd
                        .vector(*earlier)
                        .neg_mul_add(simd.vector(*factor), value);
                }
                (g[i], length) = (value.to_array(), value.mul_add(value, length));
            }
            distance = (misfit(g, spare) + length).keep(inexact, distance);
        }
        record[DISTANCE] = distance.to_array();
        ((simd.vector(log_volume) + log_det + distance) * -0.5 + self.log_weight).to_array()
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
}

/// Factors I + `matrix` = Tᵀ Δ T in place, with Δ⁻¹ on the diagonal, and turns the `information_vector` h into
/// g = Δ⁻¹ T⁻ᵀ h. Returns hᵀ P⁻¹ h and ln |P|.
#[inline(always)]
fn eliminate<S: Simd>(
    simd: S,
    matrix: &mut [Lanes],
    information_vector: &mut [Lanes],
) -> (S::F64, S::F64) {
    let one = simd.splat(1.0);
    let (mut explained, mut product, mut exponents) = (simd.zero(), one, simd.zero());
    for p in (0..information_vector.len()).rev() {
        let (above, row) = matrix[..triangle(p + 1)].split_at_mut(triangle(p));
        // No pivot of P is under 1, though rounding may say so.
        let pivot = simd.vector(row[p]).max(simd.zero()) + one;
        let (per_pivot, own_information) = (one / pivot, simd.vector(information_vector[p]));
        for i in (0..p).rev() {
            let factor = simd.vector(row[i]) * per_pivot;
            for (entry, source) in above[triangle(i)..][..=i].iter_mut().zip(&*row) {
                *entry = factor
                    .neg_mul_add(simd.vector(*source), simd.vector(*entry))
                    .to_array();
            }
            information_vector[i] = factor
                .neg_mul_add(own_information, simd.vector(information_vector[i]))
                .to_array();
            row[i] = factor.to_array();
        }
        (row[p], information_vector[p]) = (
            per_pivot.to_array(),
            (own_information * per_pivot).to_array(),
        );
        explained = (own_information * per_pivot).mul_add(own_information, explained);
        let (mantissa, exponent) = simd.split(product * pivot);
        (product, exponents) = (mantissa, exponents + exponent);
    }
    (explained, exponents * LN_2 + ln(simd, product))
}
