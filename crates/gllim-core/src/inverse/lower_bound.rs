//! A cheap lower bound on each component's Mahalanobis distance.
//!
//! For any matrix U and any residual r with covariance S, rᵀ S⁻¹ r ≥ (Uᵀr)ᵀ (Uᵀ S U)⁻¹ (Uᵀr). With
//! a few principal directions of y as U, the right side costs the same for any number of bands.

use covariance::{Covariance, Form, Full};
use faer::{Accum, Mat, MatRef};
use vecmath::panels::{Buffer, Projection, Scores, Whitening, gather};
use vecmath::{LANES, dense};

use super::standardised::{StandardisedComponent, scale_rows};
use crate::principal::leading_directions;
use crate::{Component, Gllim};

/// The most blocks that go without a bound, after bounds that spared too little.
const LONGEST_PAUSE: usize = 31;

#[derive(Debug)]
pub(super) struct MahalanobisLowerBound {
    /// Centres y, scales it by a typical noise, and applies Uᵀ.
    projection: Projection,
    components: Vec<Whitening>,
    /// For each component, a lower bound on ln |S| − ln |Σ + diag s²|.
    pub log_gains: Vec<f64>,
}

/// Memory for [`MahalanobisLowerBound::bound`].
#[derive(Debug, Default)]
pub(super) struct Scratch {
    panels: Buffer,
    projected: Buffer,
    whitening: [Buffer; 2],
}

impl MahalanobisLowerBound {
    /// For `noise` of at most these variances; a band where that is infinite is left out.
    ///
    /// `None` if a bound would cost too large a share of an exact value, which takes `band_cost`
    /// products for each band.
    pub fn new(
        model: &Gllim,
        standardised: &[StandardisedComponent],
        noise: &[f64],
        band_cost: usize,
    ) -> Option<Self> {
        let (size, parts) = (model.dimensions(), model.components());
        let (bands, width) = (size.bands, 1 + size.latent());
        // A dense Σ can hide further directions in which components differ.
        let wanted = size.latent() + if parts[0].sigma.is_diagonal() { 3 } else { 10 };
        let bound_cost = wanted * (wanted / 2 + 6 + bands / size.components);
        if wanted >= bands || 2 * bound_cost > bands * band_cost || size.components < 4 {
            return None;
        }

        let (mut centre, mut log_noise) = (vec![0.0; bands], vec![0.0; bands]);
        for (part, standardised) in parts.iter().zip(standardised) {
            vecmath::add_scaled(&mut centre, part.weight, &standardised.centre);
            let mut logs = part.sigma.variances();
            vecmath::add_scaled(&mut logs, 1.0, noise);
            vecmath::ln_in_place(&mut logs);
            vecmath::add_scaled(&mut log_noise, (size.components as f64).recip(), &logs);
        }
        let scales: Vec<f64> = log_noise.iter().map(|log| (-0.5 * log).exp()).collect();
        // Each component's offset and loadings, whose outer products sum to the signal's spread.
        let mut signal = Mat::zeros(bands, size.components * width);
        for (k, standardised) in standardised.iter().enumerate() {
            let offset = signal.col_as_slice_mut(k * width);
            offset.copy_from_slice(&standardised.centre);
            vecmath::add_scaled(offset, -1.0, &centre);
            signal
                .as_mut()
                .subcols_mut(k * width + 1, width - 1)
                .copy_from(&standardised.loadings);
        }
        let signal = scale_rows(signal, &scales);
        let (_, directions) = leading_directions(signal.as_ref(), wanted, 4, 2, 0);
        if directions.ncols() == 0 {
            return None;
        }
        let projected = dense::product(directions.transpose(), signal.as_ref());
        let unscaled = scale_rows(directions.clone(), &scales);
        let noise: Vec<f64> = noise
            .iter()
            .map(|v| if v.is_finite() { *v } else { 0.0 })
            .collect();
        let (components, log_gains) = (0..size.components)
            .map(|k| {
                project(
                    &parts[k],
                    projected.subcols(k * width, width),
                    &unscaled,
                    &noise,
                )
            })
            .collect::<Option<_>>()?;
        Some(Self {
            projection: Projection::new(
                Whitening::diagonal(centre, scales),
                directions.transpose(),
            ),
            components,
            log_gains,
        })
    }

    /// Fills `scores` with `log_peak(k)` less half the bound, for `points` that lie end to end.
    pub fn bound(
        &self,
        log_peak: &dyn Fn(usize) -> f64,
        points: &[f64],
        everyone: &[u32],
        scratch: &mut Scratch,
        scores: &mut Scores,
    ) {
        const STEP: usize = 2;
        let bands = self.projection.whitening().mean().len();
        let rank = self.components[0].mean().len();
        let projected = scratch
            .projected
            .take(everyone.len().div_ceil(LANES) * rank);
        for (chosen, out) in everyone
            .chunks(STEP * LANES)
            .zip(projected.chunks_mut(STEP * rank))
        {
            let norms = &mut [[0.0; LANES]; STEP][..out.len() / rank];
            let panels = scratch.panels.take(norms.len() * bands);
            gather(points, bands, chosen, panels);
            self.projection
                .apply(panels, &mut scratch.whitening, out, norms);
        }
        for (k, component) in self.components.iter().enumerate() {
            let out = scores.component_mut(k);
            component.log_densities(log_peak(k), projected, rank, &mut scratch.whitening, out);
        }
    }
}

/// A component's law of Uᵀy, from its projected offset and loadings, and its log gain.
fn project(
    part: &Component,
    signal: MatRef<'_, f64>,
    directions: &Mat<f64>,
    noise: &[f64],
) -> Option<(Whitening, f64)> {
    let ((bands, rank), mut diagonal) = (directions.shape(), noise.to_vec());
    if part.sigma.is_diagonal() {
        vecmath::add_scaled(&mut diagonal, 1.0, &part.sigma.variances());
    }
    let mut spread = scale_rows(directions.clone(), &diagonal);
    if let Form::Dense { matrix, .. } = part.sigma.form() {
        dense::multiply(
            spread.as_mut(),
            Accum::Add,
            matrix,
            directions.as_ref(),
            1.0,
        );
    }
    let mut of_noise = dense::product(directions.transpose(), spread.as_ref());
    let (offset, loadings) = signal.split_at_col(1);
    let of_signal = dense::product(loadings, loadings.transpose());
    for i in 0..rank {
        // A little more noise keeps the bound a bound in spite of rounding.
        of_noise[(i, i)] +=
            (of_noise[(i, i)] + of_signal[(i, i)]) * (rank * bands) as f64 * f64::EPSILON;
    }
    let total = Full::mended(rank, |i, j| of_noise[(i, j)] + of_signal[(i, j)]).ok()?;
    let log_gain = total.log_det() - Full::mended(rank, |i, j| of_noise[(i, j)]).ok()?.log_det();
    Some((
        total.whitening(offset.col(0).iter().copied().collect()),
        log_gain,
    ))
}

/// Stops using a bound, for longer and longer, while it spares too little work.
#[derive(Debug, Default)]
pub(super) struct Backoff {
    blocks_left: usize,
    next_pause: usize,
}

impl Backoff {
    /// Whether this block should try the bound.
    pub fn is_due(&mut self) -> bool {
        let due = self.blocks_left == 0;
        self.blocks_left = self.blocks_left.saturating_sub(1);
        due
    }

    /// Notes how the bound did on a block of `rows`. A failure on a few says little.
    pub fn record(&mut self, repaid: bool, rows: usize) {
        let pause = LONGEST_PAUSE.min(self.next_pause + rows / (2 * LANES));
        (self.blocks_left, self.next_pause) = if repaid {
            (0, 0)
        } else {
            (pause, 4 * pause + 1)
        };
    }
}
