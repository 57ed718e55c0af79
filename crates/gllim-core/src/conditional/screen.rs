//! A cheap upper bound on each component's density, for observations that share a noise.
//!
//! For any matrix U and any residual r with covariance S, rᵀ S⁻¹ r ≥ (Uᵀr)ᵀ (Uᵀ S U)⁻¹ (Uᵀr). With
//! a few principal directions of y as U, the right side costs the same whatever the number of bands.

use covariance::{Covariance, Form};
use faer::{Accum, Mat};
use gmm::panels::{Buffer, Lanes, Scores, Table, Whitening};
use vecmath::dense;

use super::factored::{Factored, factor};
use super::local::{Local, scale_rows};
use crate::Gllim;
use crate::principal::leading_directions;

#[derive(Debug)]
pub(super) struct Screen {
    /// Centres y and scales it by a typical noise.
    standardise: Whitening,
    /// Uᵀ, after that.
    directions: Table,
    components: Vec<Whitening>,
}

impl Screen {
    /// `None` if a bound would cost too large a share of the exact value.
    pub fn new(model: &Gllim, locals: &[Local], noise: &[f64]) -> Option<Self> {
        let (size, parts) = (model.dimensions(), model.components());
        let (bands, latent) = (size.bands, size.latent());
        // A dense Σ can hide further directions in which components differ.
        let rank = latent + if parts[0].sigma.is_diagonal() { 3 } else { 10 };
        let whitening_cost = if parts[0].sigma.is_diagonal() {
            0
        } else {
            bands / 2
        };
        let exact_cost = size.components * bands * (latent + 3 + whitening_cost);
        let bound_cost = size.components * rank * (rank / 2 + 6) + bands * rank;
        if rank >= bands || 2 * bound_cost > exact_cost || size.components < 4 {
            return None;
        }

        let (mut centre, mut log_noise) = (vec![0.0; bands], vec![0.0; bands]);
        for (part, local) in parts.iter().zip(locals) {
            vecmath::add_scaled(&mut centre, part.weight, &local.centre);
            let mut logs = part.sigma.variances();
            vecmath::add_scaled(&mut logs, 1.0, noise);
            vecmath::ln_in_place(&mut logs);
            vecmath::add_scaled(&mut log_noise, part.weight, &logs);
        }
        let scales: Vec<f64> = log_noise.iter().map(|log| (-0.5 * log).exp()).collect();
        // Each component's offset and loadings, whose outer products sum to the signal's covariance.
        let signal = Mat::from_fn(bands, size.components * (1 + latent), |i, j| {
            let local = &locals[j / (1 + latent)];
            scales[i]
                * match j % (1 + latent) {
                    0 => local.centre[i] - centre[i],
                    column => local.loadings[(i, column - 1)],
                }
        });
        let (_, directions) = leading_directions(signal.as_ref(), rank, 0);
        let rank = directions.ncols();
        if rank == 0 {
            return None;
        }
        let projected = dense::product(directions.transpose(), signal.as_ref());
        let unscaled = scale_rows(&directions, &scales);

        let project = |(k, part): (usize, &crate::Component)| {
            let mut spread = match part.sigma.form() {
                Form::Dense { matrix, .. } => dense::product(matrix, unscaled.as_ref()),
                _ => Mat::zeros(bands, rank),
            };
            let mut diagonal = noise.to_vec();
            if part.sigma.is_diagonal() {
                vecmath::add_scaled(&mut diagonal, 1.0, &part.sigma.variances());
            }
            for j in 0..rank {
                for ((out, u), variance) in spread
                    .col_as_slice_mut(j)
                    .iter_mut()
                    .zip(unscaled.col_as_slice(j))
                    .zip(&diagonal)
                {
                    *out += u * variance;
                }
            }
            let mut covariance = dense::product(unscaled.transpose(), spread.as_ref());
            let loadings = projected.subcols(k * (1 + latent) + 1, latent);
            dense::multiply(
                covariance.as_mut(),
                Accum::Add,
                loadings,
                loadings.transpose(),
                1.0,
            );
            // A slightly wider covariance keeps the bound a bound in spite of rounding.
            let widened = 1.0 + (rank * bands) as f64 * f64::EPSILON;
            let covariance = factor(rank, |i, j| {
                covariance[(i, j)] * if i == j { widened } else { 1.0 }
            });
            Whitening::new(
                projected.col_as_slice(k * (1 + latent)).to_vec(),
                &covariance,
            )
        };
        Some(Self {
            components: parts.iter().enumerate().map(project).collect(),
            directions: Table::new(directions.transpose()),
            standardise: Whitening::diagonal(centre, scales),
        })
    }

    /// Fills `scores` with upper bounds on the log joint densities of `points`, which lie end to end.
    pub fn bound(
        &self,
        exact: &[Factored],
        points: &[f64],
        everyone: &[u32],
        stages: &mut Stages,
        scores: &mut Scores,
    ) {
        const STEP: usize = 2;
        let (bands, rank) = (
            self.standardise.mean().len(),
            self.components[0].mean().len(),
        );
        let projected = stages
            .projected
            .take(everyone.len().div_ceil(vecmath::LANES) * rank);
        for (chosen, out) in everyone
            .chunks(STEP * vecmath::LANES)
            .zip(projected.chunks_mut(STEP * rank))
        {
            let panels: &mut [Lanes] = stages.panels.take(out.len() / rank * bands);
            gmm::panels::gather(points, bands, chosen, panels);
            self.directions.multiply(
                self.standardise.apply(panels, bands, &mut stages.whitening),
                out,
            );
        }
        for (k, (component, exact)) in self.components.iter().zip(exact).enumerate() {
            component.log_densities(
                exact.log_peak,
                projected,
                rank,
                &mut stages.whitening,
                scores.component_mut(k),
            );
        }
    }
}

/// Memory for [`Screen::bound`].
#[derive(Debug, Default)]
pub(super) struct Stages {
    panels: Buffer,
    projected: Buffer,
    whitening: [Buffer; 2],
}
