//! One component's posterior, factored once for all the observations that share a noise.
//!
//! With e = (Σ + diag s²)^(−1/2) (y − μ) and E the loadings whitened likewise, ξ solves the least
//! squares problem [E; I] ξ ≈ [e; 0]. Factor [E; I] = Q T with T lower triangular, and let
//! u = Qᵀ [e; 0]. Then ξ has mean T⁻¹ u and covariance T⁻¹ T⁻ᵀ, and the squared Mahalanobis
//! distance of y is ‖e‖² − ‖u‖². The hidden factors come last, so x needs only the first values of u.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use covariance::{Covariance, Form, Full};
use faer::{Mat, MatMut, MatRef};
use vecmath::panels::{
    Buffer, Lanes, Projection, Table, Whitening, panels_per_step, squared_norms,
};
use vecmath::{Aligned, LANES, Mask, Simd, Vector, dense, padded, with_simd};

use super::records::{DISTANCE, MEAN, cancels};
use super::standardised::{StandardisedComponent, scale_rows};
use crate::Component;

#[derive(Debug)]
pub(super) struct SharedNoise {
    /// ln π − ½ ln |2π S|, where S is the covariance of y.
    pub log_peak: f64,
    /// V, the posterior covariance of x.
    pub covariance: Vec<f64>,
    c: Vec<f64>,
    /// Q.
    basis: Mat<f64>,
    /// Takes y to e, and that to u.
    projection: Projection,
    /// Takes u to m − c.
    gain: Table,
    /// Takes u to Q u.
    expansion: OnceLock<Table>,
}

/// Memory for [`SharedNoise::evaluate`].
#[derive(Debug, Default)]
pub(super) struct Scratch {
    whitening: [Buffer; 2],
    projected: Buffer,
    shifts: Buffer,
    fitted: Buffer,
}

impl SharedNoise {
    /// For added noise of these `variances`.
    pub fn new(
        component: &Component,
        standardised: &StandardisedComponent,
        variances: &[f64],
    ) -> Self {
        let (bands, latent) = standardised.loadings.shape();
        let (whitening, white, noise_log_det) = whiten(component, standardised, variances);
        let (basis, precision_log_det) = orthonormalise(white.as_ref());
        let observed = component.c.len();
        let root = dense::product(
            standardised.root.as_ref(),
            basis.submatrix(bands, 0, observed, observed),
        );
        let covariance = dense::product(root.as_ref(), root.transpose());
        let mut gain = Mat::zeros(observed, latent);
        gain.as_mut().subcols_mut(0, observed).copy_from(root);
        let log_volume = noise_log_det + precision_log_det + bands as f64 * TAU.ln();
        Self {
            log_peak: component.weight.ln() - 0.5 * log_volume,
            covariance: vecmath::packed_columns(covariance.as_ref()).into_owned(),
            c: component.c.clone(),
            projection: Projection::new(whitening, basis.subrows(0, bands).transpose()),
            gain: Table::lower_triangular(gain.as_ref()),
            expansion: OnceLock::new(),
            basis,
        }
    }

    /// Writes each panel's log joint density, and its record of distance and mean.
    pub fn evaluate(
        &self,
        panels: &[Lanes],
        scratch: &mut Scratch,
        logs: &mut [Lanes],
        records: &mut [Lanes],
    ) {
        let (latent, observed) = (self.basis.ncols(), self.c.len());
        let (bands, fields) = (self.basis.nrows() - latent, MEAN + observed);
        let step = panels_per_step(bands);
        let outputs = logs.chunks_mut(step).zip(records.chunks_mut(step * fields));
        for (panels, (logs, records)) in panels.chunks(step * bands).zip(outputs) {
            let projected = scratch.projected.take(logs.len() * latent);
            let shifts = scratch.shifts.take(logs.len() * observed);
            self.projection
                .apply(panels, &mut scratch.whitening, projected, logs);
            self.gain.multiply(projected, shifts);
            with_simd!(
                |simd| for (panel, record) in records.chunks_exact_mut(fields).enumerate() {
                    let u = &projected[panel * latent..][..latent];
                    let whole = simd.vector(logs[panel]);
                    let mut distance = whole - squared_norms(simd, u);
                    let inexact = cancels(simd, whole, distance);
                    if inexact.any() {
                        let y = &panels[panel * bands..][..bands];
                        let e = self
                            .projection
                            .whitening()
                            .apply(y, bands, &mut scratch.whitening);
                        let residual = self.residual(e, u, &mut scratch.fitted);
                        distance = squared_norms(simd, residual).keep(inexact, distance);
                    }
                    logs[panel] = (distance * -0.5 + self.log_peak).to_array();
                    record[DISTANCE] = distance.to_array();
                    for ((mean, shift), c) in record[MEAN..]
                        .iter_mut()
                        .zip(&shifts[panel * observed..])
                        .zip(&self.c)
                    {
                        *mean = (simd.vector(*shift) + *c).to_array();
                    }
                }
            );
        }
    }

    /// Q u − [e; 0], whose squared length is the distance without cancellation.
    fn residual<'a>(&self, e: &[Lanes], u: &[Lanes], fitted: &'a mut Buffer) -> &'a [Lanes] {
        let fitted = fitted.take(self.basis.nrows());
        let expansion = || Table::new(self.basis.as_ref());
        self.expansion.get_or_init(expansion).multiply(u, fitted);
        vecmath::add_scaled(fitted[..e.len()].as_flattened_mut(), -1.0, e.as_flattened());
        fitted
    }
}

/// The map from y to e, the loadings E, and ln |Σ + diag s²|.
fn whiten(
    component: &Component,
    standardised: &StandardisedComponent,
    variances: &[f64],
) -> (Whitening, Mat<f64>, f64) {
    let (sigma, centre) = (&component.sigma, standardised.centre.clone());
    if sigma.is_diagonal() {
        let mut totals = sigma.variances();
        vecmath::add_scaled(&mut totals, 1.0, variances);
        let scales: Vec<f64> = totals.iter().map(|total| total.sqrt().recip()).collect();
        vecmath::ln_in_place(&mut totals);
        let log_det = totals.iter().sum();
        let white = scale_rows(standardised.loadings.clone(), &scales);
        return (Whitening::diagonal(centre, scales), white, log_det);
    }
    if let Form::Blocks(blocks) = sigma.form() {
        let (mut white, mut log_det, mut done) = (standardised.loadings.clone(), 0.0, 0);
        let mut whiteners = Vec::new();
        for (own, block) in blocks.blocks() {
            let total = with_noise(block, &|i| variances[own[i]]);
            let whitener = total.whitener();
            let loadings = Mat::from_fn(own.len(), white.ncols(), |i, j| {
                standardised.loadings[(own[i], j)]
            });
            let out = white.subrows_mut(done, own.len());
            dense::multiply(
                out,
                faer::Accum::Replace,
                whitener.as_ref(),
                loadings.as_ref(),
                1.0,
            );
            (log_det, done) = (log_det + total.log_det(), done + own.len());
            whiteners.push((own, whitener));
        }
        let groups = Vec::from_iter(
            whiteners
                .iter()
                .map(|(own, whitener)| (*own, whitener.as_ref())),
        );
        return (Whitening::blocks(centre, &groups), white, log_det);
    }
    let total = with_noise(sigma, &|i| variances[i]);
    let whitener = total.whitener();
    let white = dense::product(whitener.as_ref(), standardised.loadings.as_ref());
    (
        Whitening::dense(centre, whitener.as_ref()),
        white,
        total.log_det(),
    )
}

fn with_noise(sigma: &impl Covariance, variance: &dyn Fn(usize) -> f64) -> Full {
    let entry = |i, j| (sigma.entry(i, j) + if i == j { variance(i) } else { 0.0 }).min(f64::MAX);
    Full::mended(sigma.dim(), entry).expect("a covariance with more on its diagonal is one")
}

/// Q and ln |TᵀT| for [`white`; I] = Q T, by Gram–Schmidt from the last column. Q ends in T⁻¹.
pub(super) fn orthonormalise(white: MatRef<'_, f64>) -> (Mat<f64>, f64) {
    let (bands, latent) = white.shape();
    let rows = padded(bands + latent);
    let mut values = Aligned::zeros(rows * latent);
    let mut basis = MatMut::from_column_major_slice_mut(&mut values, rows, latent);
    basis.as_mut().subrows_mut(0, bands).copy_from(white);
    let (columns, mut log_det) = (values.as_chunks_mut::<LANES>().0, 0.0);
    with_simd!(|simd| for j in (0..latent).rev() {
        let (column, later) = columns[j * rows / LANES..].split_at_mut(rows / LANES);
        column.as_flattened_mut()[bands + j] = 1.0;
        // The second sweep removes what rounding left in the first.
        for _ in 0..2 {
            for other in later.chunks_exact(column.len()) {
                let mut share = simd.zero();
                for (value, other) in column.iter().zip(other) {
                    share = simd.vector(*value).mul_add(simd.vector(*other), share);
                }
                let share = simd.splat(share.sum());
                for (value, other) in column.iter_mut().zip(other) {
                    *value = share
                        .neg_mul_add(simd.vector(*other), simd.vector(*value))
                        .to_array();
                }
            }
        }
        let squared = squared_norms(simd, column).sum();
        log_det += squared.ln();
        for value in column {
            *value = (simd.vector(*value) * squared.sqrt().recip()).to_array();
        }
    });
    let basis = MatRef::from_column_major_slice(&values, rows, latent);
    (basis.subrows(0, bands + latent).to_owned(), log_det)
}
