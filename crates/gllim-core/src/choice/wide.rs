//! One linear map for data with few samples and many bands.
//!
//! Each band's slope then holds some noise, and the likeliest model counts all of it as signal:
//! its posteriors are too narrow and pulled toward the mean. Cross-validation measures how the
//! posterior mean really depends on x, and the model is made to agree, by rescaling its slopes and
//! by L_t more hidden factors that lie along them.

use covariance::Covariance;
use faer::{Accum, Mat, MatRef};
use run_control::{Observer, Silent, Stage};
use vecmath::dense::{self, product};

use super::Plan;
use super::components::MOST_REGRESSED_BANDS;
use super::folds::Folds;
use crate::data::subsample;
use crate::fit::moments::Regression;
use crate::start::{most_factors, regress};
use crate::{Error, FitSettings, Gllim, Noise, Rows, Summary, TrainingData};

/// Data are wide when they have at most this many samples for each band.
pub(super) const SAMPLES_PER_BAND: usize = 2;
/// The same, where bands are too many for least squares to compete.
const SAMPLES_PER_BAND_OF_MANY: usize = 6;
/// With fewer bands, the noise in the slopes does not add up to much.
const LEAST_BANDS: usize = 32;
/// Another number of factors must lower the log of the held-out error variance by this.
const LEAST_GAIN: f64 = 0.02;
/// y says nothing about a direction of x in which it removes under this share of the variance.
const LEAST_INFORMATION: f64 = 1e-6;

/// The regression of held-out posterior means on the true x.
pub(crate) struct Correction {
    slopes: Mat<f64>,
    noise: Mat<f64>,
}

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Whether the data are wide, and the fit is free to choose its factors.
    pub(super) fn is_wide(&self, summary: &Summary) -> bool {
        let (observed, bands) = (summary.n_observed(), summary.n_bands());
        let per_band = match bands > MOST_REGRESSED_BANDS {
            true => SAMPLES_PER_BAND_OF_MANY,
            false => SAMPLES_PER_BAND,
        };
        self.n_hidden.is_none()
            && S::kind(&self.sigma).is_diagonal()
            && bands >= LEAST_BANDS + observed
            && (2 * (observed + 3)..=per_band * bands).contains(&summary.n_samples())
    }

    /// Tries the usual choice of factors, none, and as many as the samples support.
    pub(super) fn plan_wide(
        &self,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let (observed, negligible) = (summary.n_observed(), self.maximiser(summary)?.negligible);
        let rows = subsample(data, summary, 1, self.seed, observer)?;
        let (folds, settings) = (Folds::new(&rows, self.seed)?, self.trial());
        let truth = folds.held_out_x();
        let count = truth.len() / observed;
        let paired = |x: &[f64], y: &[f64]| {
            let [x, y] =
                [x, y].map(|values| MatRef::from_column_major_slice(values, observed, count));
            Rows::copy_of(x, y)
        };
        let most = most_factors(0.8 * rows.len() as f64, 1, observed, summary.n_bands());
        let stage = Stage::begin(observer, "cross-validating", 3)?;
        let trial = |hidden| {
            let means = folds.means(&settings, &Plan::plain(1, hidden), observer)?;
            let errors = regress(&paired(&means, &truth)?, &negligible).residual;
            let log_variance = |l: usize| match negligible[l].is_finite() {
                true => errors[(l, l)].max(negligible[l]).ln(),
                false => 0.0,
            };
            stage.advance(1)?;
            let score = (0..observed).map(log_variance).sum::<f64>() / observed as f64;
            Ok::<_, Error>((score, hidden, means))
        };
        let mut best = trial(None)?;
        for hidden in [0, most] {
            let other = trial(Some(hidden))?;
            if other.0 < best.0 - LEAST_GAIN {
                best = other;
            }
        }
        let (_, hidden, means) = best;
        let Regression { a, residual, .. } = regress(&paired(&truth, &means)?, &negligible);
        let unbiased = count as f64 / (count - observed - 1) as f64;
        let noise = Mat::from_fn(observed, observed, |i, j| {
            unbiased * residual[(i.max(j), i.min(j))]
        });
        Ok(Plan {
            components: 1,
            hidden,
            correction: Some(Correction { slopes: a, noise }),
        })
    }
}

impl Correction {
    /// In coordinates where Γ = I, let V be the model's posterior covariance and J = I − V. The
    /// model says that the posterior mean is J x plus noise of covariance J V; the folds say that
    /// it is B x plus noise of covariance E. Slopes A J⁻¹ B and loadings A J⁻¹ (E − J V)^½ say so too.
    pub fn apply<G: Covariance, S: Covariance>(
        &self,
        model: &Gllim<G, S>,
    ) -> Result<Gllim<G, S>, Error> {
        let mut component = model.components()[0].clone();
        let (observed, mean) = (component.c.len(), component.mean_y());
        let (root, whitener) = (component.gamma_root(), component.gamma.whitener());
        let whitened = |covariance: MatRef<'_, f64>| {
            product(
                product(whitener.as_ref(), covariance).as_ref(),
                whitener.transpose(),
            )
        };
        let typical = MatRef::from_column_major_slice(&mean, mean.len(), 1);
        let posterior = whitened(model.invert(typical, Noise::None, &Silent)?.covariance(0));
        let inverse_gain = spectral_map(&posterior, |v| match 1.0 - v > LEAST_INFORMATION {
            true => (1.0 - v).recip(),
            false => 0.0,
        })?;
        let (mut excess, claimed) = (
            whitened(self.noise.as_ref()),
            spectral_map(&posterior, |v| v * (1.0 - v))?,
        );
        for l in 0..observed {
            vecmath::add_scaled(excess.col_as_slice_mut(l), -1.0, claimed.col_as_slice(l));
        }
        let along = product(
            product(component.slopes(), root.as_ref()).as_ref(),
            inverse_gain.as_ref(),
        );
        let loadings = product(
            along.as_ref(),
            spectral_map(&excess, |v| v.max(0.0).sqrt())?.as_ref(),
        );

        let slopes = faer::MatMut::from_column_major_slice_mut(
            &mut component.a[..mean.len() * observed],
            mean.len(),
            observed,
        );
        let measured = product(whitener.as_ref(), self.slopes.as_ref());
        dense::multiply(
            slopes,
            Accum::Replace,
            along.as_ref(),
            measured.as_ref(),
            1.0,
        );
        component
            .a
            .extend_from_slice(&vecmath::packed_columns(loadings.as_ref()));
        component.set_mean_y(&mean);
        Gllim::new(vec![component])
    }
}

/// The symmetric matrix with each eigenvalue mapped.
fn spectral_map(matrix: &Mat<f64>, map: fn(f64) -> f64) -> Result<Mat<f64>, Error> {
    let (values, vectors) = dense::symmetric_eigen(matrix.as_ref()).ok_or(Error::Likelihood)?;
    let scaled = Mat::from_fn(values.len(), values.len(), |i, j| {
        vectors[(i, j)] * map(values[j])
    });
    Ok(product(scaled.as_ref(), vectors.transpose()))
}
