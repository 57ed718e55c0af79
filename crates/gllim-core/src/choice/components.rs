//! The automatic choice of K.

use covariance::Covariance;
use run_control::{Observer, Stage};

use super::folds::{Folds, least_samples};
use super::trial::Trial;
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
    /// The most components that the samples can support.
    pub(super) fn most_components(&self, summary: &Summary) -> usize {
        let (hidden, bands) = (self.n_hidden.unwrap_or(0), summary.n_bands());
        let for_noise = match S::kind(&self.sigma).is_diagonal() {
            true => 0,
            false => bands,
        };
        let per_component = 4 * (summary.n_observed() + hidden.min(bands) + 2) + for_noise;
        (summary.n_samples() / per_component).clamp(1, MOST_COMPONENTS)
    }

    /// Doubles K, up to `most`, while short fits to a subsample predict held-out x better.
    pub(super) fn choose_components(
        &self,
        most: usize,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let too_few = summary.n_samples() < least_samples(summary.n_observed());
        if too_few || (most == 1 && !self.chooses_factors()) {
            return Ok(Plan::plain(1, self.n_hidden));
        }
        let rows = subsample(data, summary, most, self.seed, observer)?;
        // Repeats of one x do not determine a component's slopes.
        let places = rows.sets_of_equal_x().len() / (summary.n_observed() + 2);
        let doublings = most.min(places).max(1).ilog2() as usize;
        let stage = Stage::begin(observer, "choosing the components", doublings + 2)?;
        let folds = Folds::new(&rows, self.seed)?;
        drop(rows);
        let trial = |components, hidden| {
            let trial =
                self.try_plan(Plan::plain(components, hidden), &folds, summary, observer)?;
            stage.advance(1)?;
            Ok::<_, Error>(trial)
        };
        let mut best = trial(1, self.n_hidden)?;
        for components in (1..=doublings).map(|power| 1 << power) {
            let other = trial(components, self.n_hidden)?;
            if other.beats(&best, 1.0) {
                best = other;
                continue;
            }
            // One doubling that does not help may be chance, unless it clearly overfits.
            let overfits = other.plan.correction.is_some() && best.beats(&other, 3.0);
            if overfits || components >= 4 * best.plan.components {
                break;
            }
        }
        if best.plan.components <= NEARLY_LINEAR && self.may_regress(summary) {
            let other = trial(1, Some(summary.n_bands() - 1))?;
            if other.beats(&best, 1.0) {
                best = other;
            }
        }
        match best.plan.components == 1 && self.is_wide(summary) {
            true => self.plan_wide(best.means, &folds, summary, observer),
            false => Ok(best.plan),
        }
    }

    /// Whether to try one component with D − 1 factors, whose posterior mean is the least-squares
    /// regression of x on y. When x is a sum of unrelated bands, what it explains lies in the
    /// residuals' smallest direction, which no fewer factors reach.
    fn may_regress(&self, summary: &Summary) -> bool {
        let bands = summary.n_bands();
        self.chooses_factors()
            && (2..=MOST_REGRESSED_BANDS).contains(&bands)
            && summary.n_samples() > SAMPLES_PER_BAND * bands
    }
}

impl Trial {
    /// Whether its held-out log densities are higher by so many standard `errors`.
    fn beats(&self, other: &Self, errors: f64) -> bool {
        let pairs = self.log_densities.iter().zip(&other.log_densities);
        let gains: Vec<f64> = pairs.map(|(own, other)| own - other).collect();
        let gain = mean(&gains);
        let squares: f64 = gains.iter().map(|each| (each - gain).powi(2)).sum();
        gain > LEAST_GAIN.max(errors * squares.sqrt() / gains.len() as f64)
    }
}
