//! The automatic choice of K.

use covariance::Covariance;
use run_control::{Observer, Stage};

use super::folds::Folds;
use super::{Plan, mean};
use crate::data::subsample;
use crate::{Error, FitSettings, Summary, TrainingData};

/// Powers of two are tried up to this.
const MOST_COMPONENTS: usize = 128;
/// More components must raise the mean held-out log density by this, and by its standard error.
const LEAST_GAIN: f64 = 0.02;

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Doubles K while short fits to a subsample predict held-out x better.
    pub(super) fn choose_components(
        &self,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<usize, Error> {
        let (hidden, bands) = (self.n_hidden.unwrap_or(0), summary.n_bands());
        let for_noise = if S::kind(&self.sigma).is_diagonal() {
            0
        } else {
            bands
        };
        let per_component = 4 * (summary.n_observed() + hidden.min(bands) + 2) + for_noise;
        let most = (summary.n_samples() / per_component).min(MOST_COMPONENTS);
        if most < 2 {
            return Ok(1);
        }
        let stage = Stage::begin(
            observer,
            "choosing the components",
            most.ilog2() as usize + 1,
        )?;
        let rows = subsample(data, summary, most, self.seed, observer)?;
        let (folds, settings) = (Folds::new(rows.x(), rows.y(), self.seed)?, self.trial());
        drop(rows);
        let trial = |components| {
            let scores = folds.log_densities(
                &settings,
                &Plan::plain(components, self.n_hidden),
                observer,
            )?;
            stage.advance(1)?;
            Ok::<_, Error>(scores)
        };
        let (mut best, mut best_scores) = (1, trial(1)?);
        for components in (1..=most.ilog2()).map(|power| 1 << power) {
            // One doubling that does not help may be chance; two in a row end the search.
            if components > 4 * best {
                break;
            }
            let scores = trial(components)?;
            let gains: Vec<f64> = scores
                .iter()
                .zip(&best_scores)
                .map(|(new, old)| new - old)
                .collect();
            let gain = mean(&gains);
            let squares: f64 = gains.iter().map(|each| (each - gain).powi(2)).sum();
            if gain > LEAST_GAIN.max(squares.sqrt() / gains.len() as f64) {
                (best, best_scores) = (components, scores);
            }
        }
        Ok(best)
    }
}
