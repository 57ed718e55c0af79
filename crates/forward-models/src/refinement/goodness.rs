//! Tests of the residuals at the best fit.

use run_control::Stream;
use statrs::function::gamma::checked_gamma_ur;

use super::linear_fit::LinearFit;
use super::pattern::is_gross_pattern;
use crate::draws::Points;
use crate::error::Error;
use crate::optimise::Optima;
use crate::target::Target;

/// A fit is implausible when so large a χ² has less than this probability.
const IMPLAUSIBLE: f64 = 1e-3;

/// The best fit, and what its residuals say.
#[derive(Clone, Debug)]
pub(super) struct Goodness {
    pub best_fit: Vec<f64>,
    /// The model's value there, in all its bands.
    pub prediction: Vec<f64>,
    pub chi2: f64,
    /// The stated errors are too small to explain the residuals.
    pub implausible: bool,
    /// They are so large that residuals this small are implausible.
    pub overstated: bool,
    /// The residuals are far from white noise.
    pub patterned: bool,
}

impl Goodness {
    /// At the target's best point. `stated` says whether the size of the errors was given.
    pub async fn measure(
        target: &mut Target<'_>,
        optima: &Optima,
        stated: bool,
        rng: &mut Stream,
    ) -> Result<Self, Error> {
        let mut fit = Self {
            best_fit: vec![0.5; target.n_parameters()],
            prediction: Vec::new(),
            chi2: f64::INFINITY,
            implausible: true,
            overstated: false,
            patterned: false,
        };
        let Some(best) = target.best().cloned() else {
            return Ok(fit);
        };
        let predictions = target
            .predictions(&Points::from_packed(best.x.len(), &best.x))
            .await?;
        (fit.best_fit, fit.prediction) = (best.x, predictions.point(0));
        (fit.chi2, fit.implausible) = (f64::NAN, false);
        if !target.likelihood().has_residuals() {
            return Ok(fit);
        }
        let residuals = target.residuals_of(&predictions).point(0);
        fit.chi2 = vecmath::dot(&residuals, &residuals);
        if !stated {
            fit.patterned = is_gross_pattern(target, &residuals, &fit.prediction).await?;
            return Ok(fit);
        }
        let scores = target.normal_scores(&fit.prediction, rng);
        // The fit takes up degrees of freedom only where it minimised the very sum that is tested.
        // With no band to spare, the best fit is at least as good as the truth, which has D.
        let minimised = target.spare_bands() > 0 && scores == residuals;
        let freedom = if minimised {
            target.spare_bands()
        } else {
            target.n_bands()
        };
        let mut tested = vecmath::dot(&scores, &scores);
        fit.overstated = minimised && 1.0 - chance_of_more(tested, freedom) < IMPLAUSIBLE;
        if chance_of_more(tested, freedom) < IMPLAUSIBLE && !target.coordinates().scored.is_empty()
        {
            // An informative prior may hold the fit away from the data, which is no fault of the model.
            if let (Some(linear), Some(at)) =
                (LinearFit::at_best(target, optima).await?, optima.best())
            {
                let free: Vec<usize> = (0..at.x.len())
                    .filter(|&j| !at.pressed_on_face(j))
                    .collect();
                let least = linear.least_residuals(&target.errors().structure, Some(&free));
                tested *= vecmath::dot(&least, &least) / fit.chi2;
            }
        }
        fit.implausible = chance_of_more(tested, freedom) < IMPLAUSIBLE;
        Ok(fit)
    }
}

/// The chance that χ² is larger than this.
pub(super) fn chance_of_more(chi2: f64, freedom: usize) -> f64 {
    checked_gamma_ur(freedom as f64 / 2.0, chi2 / 2.0).unwrap_or(f64::from(chi2 < 1.0))
}

/// A cost above which the fit is surely implausible, under stated errors.
pub(super) fn hopeless_cost(target: &Target) -> f64 {
    let bands = target.n_bands() as f64;
    let testable = target.likelihood().has_residuals() && target.errors().unknown_scale.is_none();
    if testable {
        bands + 3.0 * bands.sqrt() + 10.0
    } else {
        f64::INFINITY
    }
}
