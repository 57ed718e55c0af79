//! One component's posterior, factored once for all the observations that share a noise.
//!
//! With e = (Σ + diag s²)^(−1/2) (y − μ) and E the loadings whitened likewise, ξ solves the least
//! squares problem [E; I] ξ ≈ [e; 0]. Factor [E; I] = Q T with T lower triangular, and let
//! u = Qᵀ [e; 0]. Then ξ has mean T⁻¹ u and covariance T⁻¹ T⁻ᵀ, and the squared Mahalanobis
//! distance of y is ‖e‖² − ‖u‖². The hidden factors come last, so x needs only the first values of u.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use covariance::{Covariance, Floor, Full, Scatter};
use faer::{Mat, MatRef};
use gmm::panels::{Buffer, Lanes, Table, Whitening, panels_per_step, squared_norms};
use vecmath::{Mask, Simd, Vector, dense, with_simd};

use super::local::Local;
use super::records::{DISTANCE, MEAN, cancels};
use crate::Component;

#[derive(Debug)]
pub(super) struct Factored {
    /// ln π − ½ ln |2π S|, where S is the covariance of y.
    pub log_peak: f64,
    /// V, the posterior covariance of x.
    pub covariance: Vec<f64>,
    c: Vec<f64>,
    whitening: Whitening,
    /// Q.
    basis: Mat<f64>,
    /// Takes e to u.
    projection: Table,
    /// Takes u to m − c.
    gain: Table,
    /// Takes u to Q u.
    expansion: OnceLock<Table>,
}

/// Memory for [`Factored::evaluate`].
#[derive(Debug, Default)]
pub(super) struct Stages {
    pub whitening: [Buffer; 2],
    projected: Buffer,
    shifts: Buffer,
    fitted: Buffer,
}

impl Factored {
    /// For added noise of these `variances`. One that is infinite marks a missing band.
    pub fn new(component: &Component, local: &Local, variances: &[f64]) -> Self {
        let (bands, latent) = local.loadings.shape();
        let (whitening, white, noise_log_det) = whiten(component, local, variances);
        let (basis, precision_log_det) = orthonormalise(white.as_ref());
        let observed = component.c.len();
        let root = dense::product(
            local.root.as_ref(),
            basis.submatrix(bands, 0, observed, observed),
        );
        let covariance = dense::product(root.as_ref(), root.transpose());
        let present = variances
            .iter()
            .filter(|variance| variance.is_finite())
            .count();
        let log_volume = noise_log_det + precision_log_det + present as f64 * TAU.ln();
        Self {
            log_peak: component.weight.ln() - 0.5 * log_volume,
            covariance: vecmath::packed_columns(covariance.as_ref()).into_owned(),
            c: component.c.clone(),
            whitening,
            projection: Table::from_fn(latent, bands, |i, j| basis[(j, i)]),
            gain: Table::from_fn(
                observed,
                latent,
                |i, j| if j <= i { root[(i, j)] } else { 0.0 },
            ),
            expansion: OnceLock::new(),
            basis,
        }
    }

    /// Writes each panel's log joint density, and its record of distance and mean.
    pub fn evaluate(
        &self,
        panels: &[Lanes],
        stages: &mut Stages,
        logs: &mut [Lanes],
        records: &mut [Lanes],
    ) {
        let (latent, observed) = (self.basis.ncols(), self.c.len());
        let (bands, fields) = (self.basis.nrows() - latent, MEAN + observed);
        let step = panels_per_step(bands);
        let outputs = logs.chunks_mut(step).zip(records.chunks_mut(step * fields));
        for (panels, (logs, records)) in panels.chunks(step * bands).zip(outputs) {
            let white = self.whitening.apply(panels, bands, &mut stages.whitening);
            let projected = stages.projected.take(logs.len() * latent);
            let shifts = stages.shifts.take(logs.len() * observed);
            self.projection.multiply(white, projected);
            self.gain.multiply(projected, shifts);
            with_simd!(
                |simd| for (panel, record) in records.chunks_exact_mut(fields).enumerate() {
                    let (e, u) = (
                        &white[panel * bands..][..bands],
                        &projected[panel * latent..][..latent],
                    );
                    let whole = squared_norms(simd, e);
                    let mut distance = whole - squared_norms(simd, u);
                    let inexact = cancels(simd, whole, distance);
                    if inexact.any() {
                        let residual = self.residual(e, u, &mut stages.fitted);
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
        let (rows, latent) = self.basis.shape();
        let fitted = fitted.take(rows);
        let expansion = || Table::from_fn(rows, latent, |i, j| self.basis[(i, j)]);
        self.expansion.get_or_init(expansion).multiply(u, fitted);
        vecmath::add_scaled(fitted[..e.len()].as_flattened_mut(), -1.0, e.as_flattened());
        fitted
    }
}

/// The map from y to e, the loadings E, and ln |Σ + diag s²|, over the bands that are present.
fn whiten(component: &Component, local: &Local, variances: &[f64]) -> (Whitening, Mat<f64>, f64) {
    let (sigma, centre) = (&component.sigma, local.centre.clone());
    let (bands, latent) = local.loadings.shape();
    if sigma.is_diagonal() {
        let mut totals = sigma.variances();
        vecmath::add_scaled(&mut totals, 1.0, variances);
        let scales: Vec<f64> = totals.iter().map(|total| total.sqrt().recip()).collect();
        vecmath::ln_in_place(&mut totals);
        let log_det = totals.iter().filter(|log| log.is_finite()).sum();
        let white = Mat::from_fn(bands, latent, |i, j| scales[i] * local.loadings[(i, j)]);
        return (Whitening::diagonal(centre, scales), white, log_det);
    }
    // A missing band is given unit variance and no correlations, and then no weight.
    let missing = |band: usize| variances[band] == f64::INFINITY;
    let total = factor(bands, |i, j| match (missing(i) || missing(j), i == j) {
        (true, on_diagonal) => f64::from(on_diagonal),
        (false, true) => sigma.entry(i, j) + variances[i],
        (false, false) => sigma.entry(i, j),
    });
    let mut whitener = total.whitener();
    for band in (0..bands).filter(|&band| missing(band)) {
        whitener[(band, band)] = 0.0;
    }
    let white = dense::product(whitener.as_ref(), local.loadings.as_ref());
    (
        Whitening::dense(centre, whitener.as_ref()),
        white,
        total.log_det(),
    )
}

/// Factors a matrix that is positive definite but for rounding.
pub(super) fn factor(dim: usize, entry: impl Fn(usize, usize) -> f64) -> Full {
    Full::from_lower(dim, &entry).unwrap_or_else(|_| {
        let matrix = Mat::from_fn(dim, dim, |i, j| entry(i, j).clamp(-f64::MAX, f64::MAX));
        Full::estimate(
            &(),
            Scatter::Dense(matrix.as_ref()),
            Floor::Clamp(&vec![0.0; dim]),
        )
        .expect("a finite matrix with a positive diagonal can be clamped")
    })
}

/// Q and ln |TᵀT| for [`white`; I] = Q T, by Gram–Schmidt from the last column. Q ends in T⁻¹.
pub(super) fn orthonormalise(white: MatRef<'_, f64>) -> (Mat<f64>, f64) {
    let (bands, latent) = white.shape();
    let rows = bands + latent;
    let mut basis = Mat::zeros(rows, latent);
    let (mut column, mut log_det) = (vec![0.0; rows], 0.0);
    basis.as_mut().subrows_mut(0, bands).copy_from(white);
    for j in (0..latent).rev() {
        column.copy_from_slice(basis.col_as_slice(j));
        column[bands + j] = 1.0;
        // The second sweep removes what rounding left in the first.
        for later in (j + 1..latent).chain(j + 1..latent) {
            let share = vecmath::dot(&column, basis.col_as_slice(later));
            vecmath::add_scaled(&mut column, -share, basis.col_as_slice(later));
        }
        let squared = vecmath::dot(&column, &column);
        log_det += squared.ln();
        let scale = squared.sqrt().recip();
        for (out, value) in basis.col_as_slice_mut(j).iter_mut().zip(&column) {
            *out = value * scale;
        }
    }
    (basis, log_det)
}
