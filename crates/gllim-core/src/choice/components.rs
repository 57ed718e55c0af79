//! The automatic choice of K.

use covariance::Covariance;
use run_control::{Observer, Stage};

use super::folds::Folds;
use super::wide::SAMPLES_PER_BAND;
use super::{Plan, mean};
use crate::data::subsample;
use crate::{Error, FitSettings, Summary, TrainingData};

/// Powers of two are tried up to this.
const MOST_COMPONENTS: usize = 128;
/// More components must raise the mean held-out log density by this, and by its standard error.
const LEAST_GAIN: f64 = 0.02;
/// Least squares is tried only if no more components than this did best, and up to so many bands.
const NEARLY_LINEAR: usize = 8;
pub(super) const MOST_REGRESSED_BANDS: usize = 256;

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Doubles K while short fits to a subsample predict held-out x better.
    pub(super) fn choose_components(
        &self,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let (hidden, bands) = (self.n_hidden.unwrap_or(0), summary.n_bands());
        let for_noise = if S::kind(&self.sigma).is_diagonal() {
            0
        } else {
            bands
        };
        let per_component = 4 * (summary.n_observed() + hidden.min(bands) + 2) + for_noise;
        let most = (summary.n_samples() / per_component).min(MOST_COMPONENTS);
        if most < 2 {
            return Ok(Plan::plain(1, self.n_hidden));
        }
        let rows = subsample(data, summary, most, self.seed, observer)?;
        // Repeats of one x do not determine a component's slopes.
        let places = rows.sets_of_equal_x().len() / (summary.n_observed() + 2);
        let doublings = most.min(places).max(1).ilog2() as usize;
        let stage = Stage::begin(observer, "choosing the components", doublings + 2)?;
        let (folds, settings) = (Folds::new(&rows, self.seed)?, self.trial());
        drop(rows);
        let trial = |components, hidden| {
            let plan = Plan::plain(components, hidden);
            let scores = folds.log_densities(&settings, &plan, observer)?;
            stage.advance(1)?;
            Ok::<_, Error>((plan, scores))
        };
        let mut best = trial(1, self.n_hidden)?;
        for components in (1..=doublings).map(|power| 1 << power) {
            // One doubling that does not help may be chance; two in a row end the search.
            if components > 4 * best.0.components {
                break;
            }
            let other = trial(components, self.n_hidden)?;
            if is_better(&other.1, &best.1) {
                best = other;
            }
        }
        if best.0.components <= NEARLY_LINEAR && self.may_regress(summary) {
            let other = trial(1, Some(bands - 1))?;
            if is_better(&other.1, &best.1) {
                best = other;
            }
        }
        Ok(best.0)
    }

    /// Whether to try one component with D − 1 factors, whose posterior mean is the least-squares
    /// regression of x on y. When x is a sum of unrelated bands, what it explains lies in the
    /// residuals' smallest direction, which no fewer factors reach.
    fn may_regress(&self, summary: &Summary) -> bool {
        let bands = summary.n_bands();
        self.n_hidden.is_none()
            && S::kind(&self.sigma).is_diagonal()
            && (2..=MOST_REGRESSED_BANDS).contains(&bands)
            && summary.n_samples() > SAMPLES_PER_BAND * bands
    }
}

/// Whether these held-out log densities are clearly above the `old` ones of the same samples.
fn is_better(new: &[f64], old: &[f64]) -> bool {
    let gains: Vec<f64> = new.iter().zip(old).map(|(new, old)| new - old).collect();
    let gain = mean(&gains);
    let squares: f64 = gains.iter().map(|each| (each - gain).powi(2)).sum();
    gain > LEAST_GAIN.max(squares.sqrt() / gains.len() as f64)
}
