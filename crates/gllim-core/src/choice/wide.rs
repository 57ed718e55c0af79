//! One linear map for data with few samples and many bands.
//!
//! Each band's slope then holds some noise, and the likeliest model counts all of it as signal:
//! its posteriors are too narrow and pulled toward the mean. Cross-validation measures how the
//! posterior mean really depends on x, and the model is then made to agree.

use covariance::Covariance;
use faer::{Mat, MatRef};
use run_control::{Observer, Stage};

use super::components::MOST_REGRESSED_BANDS;
use super::folds::{Folds, least_samples};
use super::{Correction, Plan};
use crate::fit::moments::Regression;
use crate::start::{most_factors, regress};
use crate::{Error, FitSettings, Rows, Summary};

/// Data are wide when they have at most this many samples for each band.
pub(super) const SAMPLES_PER_BAND: usize = 2;
/// The same, where bands are too many for least squares to compete.
const SAMPLES_PER_BAND_OF_MANY: usize = 6;
/// With fewer bands, the noise in the slopes does not add up to much.
const LEAST_BANDS: usize = 32;
/// Another number of factors must lower the log of the held-out error variance by this.
const LEAST_GAIN: f64 = 0.02;
/// The most factors that are tried.
const MOST_FACTORS: usize = 32;

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Whether the data are wide, and the fit is free to choose its factors.
    pub(super) fn is_wide(&self, summary: &Summary) -> bool {
        let (observed, bands) = (summary.n_observed(), summary.n_bands());
        let per_band = match bands > MOST_REGRESSED_BANDS {
            true => SAMPLES_PER_BAND_OF_MANY,
            false => SAMPLES_PER_BAND,
        };
        self.chooses_factors()
            && bands >= LEAST_BANDS + observed
            && (least_samples(observed)..=per_band * bands).contains(&summary.n_samples())
    }

    /// Tries no factors, and as many as the samples support, against the usual choice, whose
    /// held-out posterior `means` are given.
    pub(super) fn plan_wide(
        &self,
        means: Vec<f64>,
        folds: &Folds,
        summary: &Summary,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let (observed, negligible) = (summary.n_observed(), self.maximiser(summary)?.negligible);
        let truth = folds.held_out_x();
        let most = most_factors(folds.n_training() as f64, observed, summary.n_bands());
        let log_error = |means: &[f64]| {
            let errors = regress(&paired(observed, means, &truth)?, &negligible).residual;
            let log_variance = |l: usize| match negligible[l].is_finite() {
                true => errors[(l, l)].max(negligible[l]).ln(),
                false => 0.0,
            };
            Ok::<_, Error>((0..observed).map(log_variance).sum::<f64>() / observed as f64)
        };
        let stage = Stage::begin(observer, "cross-validating", 2)?;
        let mut best = (log_error(&means)?, None, means);
        for hidden in [0, most.min(MOST_FACTORS)].map(Some) {
            let models = folds.fit(&self.shortened(), &Plan::plain(1, hidden), observer)?;
            let means = folds.test(&models, observer)?.means;
            let score = log_error(&means)?;
            if score < best.0 - LEAST_GAIN {
                best = (score, hidden, means);
            }
            stage.advance(1)?;
        }
        let (_, hidden, means) = best;
        Ok(Plan {
            components: 1,
            hidden,
            correction: Some(self.wide_correction(&means, folds, summary)?),
        })
    }

    /// The correction for a fit with these held-out posterior `means`.
    pub(super) fn wide_correction(
        &self,
        means: &[f64],
        folds: &Folds,
        summary: &Summary,
    ) -> Result<Correction, Error> {
        let (observed, negligible) = (summary.n_observed(), self.maximiser(summary)?.negligible);
        let pairs = paired(observed, &folds.held_out_x(), means)?;
        let Regression { a, residual, .. } = regress(&pairs, &negligible);
        let count = means.len() / observed;
        let unbiased = count as f64 / (count - observed - 1) as f64;
        let noise = Mat::from_fn(observed, observed, |i, j| {
            unbiased * residual[(i.max(j), i.min(j))]
        });
        Ok(Correction::Regression { slopes: a, noise })
    }
}

/// Two sets of points in `dim` dimensions, each end to end, as x and y.
fn paired(dim: usize, x: &[f64], y: &[f64]) -> Result<Rows, Error> {
    let [x, y] =
        [x, y].map(|values| MatRef::from_column_major_slice(values, dim, values.len() / dim));
    Rows::copy_of(x, y)
}
