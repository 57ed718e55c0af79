//! Short fits that judge a plan, and find how much too narrow its posteriors are.

use covariance::Covariance;
use run_control::Observer;

use super::folds::Folds;
use super::{Correction, Plan, mean};
use crate::{EmSettings, Error, FitSettings, Start, Summary};

const ITERATIONS: usize = 4;
/// Intervals that are too short by under this share still cover 88% in place of 90%.
const LEAST_SHORTFALL: f64 = 0.05;
/// Errors in standard deviations are held to this range. A smaller one is only rounding, as in a
/// constant column, and is left out.
const SCORES: [f64; 2] = [1e-4, 10.0];

pub(super) struct Trial {
    /// The plan, with the correction that it needs.
    pub plan: Plan,
    /// ln p(x | y) of each held-out sample, after that correction.
    pub log_densities: Vec<f64>,
    /// Their posterior means before it, end to end.
    pub means: Vec<f64>,
}

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// These settings, cut down to one short run.
    pub(super) fn shortened(&self) -> Self {
        Self {
            start: Start::default(),
            n_init: 1,
            em: EmSettings {
                max_iter: ITERATIONS,
                ..self.em
            },
            ..self.clone()
        }
    }

    pub(super) fn try_plan(
        &self,
        mut plan: Plan,
        folds: &Folds,
        summary: &Summary,
        observer: &dyn Observer,
    ) -> Result<Trial, Error> {
        let models = folds.fit(&self.shortened(), &plan, observer)?;
        let held_out = folds.test(&models, observer)?;
        let (mut log_densities, width) = (held_out.log_densities, relative_width(&held_out.scores));
        // Intervals fall short by a share that is inversely proportional to the number of samples.
        // On wide data the held-out samples do not help, for the fit then takes more factors.
        let held_out_too = if self.is_wide(summary) { 1.25 } else { 1.0 };
        let trained_share =
            (held_out_too * folds.n_training() as f64 / summary.n_samples() as f64).min(1.0);
        let shortfall = |width: f64| (1.0 - width) * trained_share;
        if self.chooses_factors() && shortfall(width) >= LEAST_SHORTFALL {
            let correct = |model| Correction::Dilution(width.powi(-2)).apply(model);
            let models: Vec<_> = models.iter().map(correct).collect::<Result<_, _>>()?;
            let corrected = folds.test(&models, observer)?;
            // The prior's share of the precision is not diluted, so that may not have been enough.
            let width = width * relative_width(&corrected.scores).min(1.0);
            plan.correction = Some(Correction::Dilution((1.0 - shortfall(width)).powi(-2)));
            log_densities = corrected.log_densities;
        }
        Ok(Trial {
            plan,
            log_densities,
            means: held_out.means,
        })
    }
}

/// The posteriors' width as a share of the right one, given errors in standard deviations.
///
/// The mean absolute error is used, for a few wild errors would decide a mean square.
fn relative_width(scores: &[f64]) -> f64 {
    let sizes = scores.iter().map(|score| score.abs());
    let counted = sizes.filter(|size| *size > SCORES[0]);
    let sizes: Vec<f64> = counted.map(|size| size.min(SCORES[1])).collect();
    match sizes.is_empty() {
        true => 1.0,
        false => std::f64::consts::FRAC_2_PI.sqrt() / mean(&sizes),
    }
}
