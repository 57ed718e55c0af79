//! The automatic model error: its size.

use inverse_problem::{Likelihood, Row};
use run_control::Stream;

use super::goodness::Goodness;
use super::resolution::{LEAST_RELATIVE_ERROR, exact_chi2, rounding_error, size};
use crate::draws::Points;
use crate::error::Error;
use crate::optimise::{NEGLIGIBLE_COST, Optima};
use crate::target::{Errors, Target};

/// Rounded values may be fitted exactly by chance, so χ² gains the rounding errors of so many bands.
const ROUNDED_BANDS: usize = 2;
/// With no noise given, the search starts under an error of this share of the data's size.
const FIRST_RELATIVE_ERROR: f64 = 1e-3;
/// A model error this close to the last leaves the bands' weights as they were.
const SETTLED: f64 = 0.03;
/// With no more spare bands than this, an unknown error gives the variance no variance.
const HEAVY_TAILED: usize = 4;

/// Whether the size of the noise is known in every band.
pub(super) fn is_stated(likelihood: &dyn Likelihood, row: &Row) -> bool {
    !likelihood.needs_level() || row.bands.iter().all(|band| band.level > 0.0)
}

/// The errors to begin with; `None` if the observation has no likelihood.
pub(super) fn first_errors(
    likelihood: &dyn Likelihood,
    row: &Row,
    n_free: usize,
    given: Option<f64>,
) -> Option<Errors> {
    let (stated, bands) = (is_stated(likelihood, row), row.bands.len());
    match given {
        _ if bands == 0 => None,
        Some(model_error) => (stated || model_error > 0.0).then_some(Errors {
            model_error,
            ..Errors::default()
        }),
        None if stated => Some(Errors {
            tied: true,
            ..Errors::default()
        }),
        None => (bands > n_free).then(|| estimated(row, n_free, FIRST_RELATIVE_ERROR * size(row))),
    }
}

/// Errors whose size comes from the residuals, and so is not taken as exact.
fn estimated(row: &Row, n_free: usize, model_error: f64) -> Errors {
    let rounded = ROUNDED_BANDS as f64 * (rounding_error(row, n_free) / model_error).powi(2);
    Errors {
        model_error,
        unknown_scale: Some(exact_chi2(row, model_error) + rounded),
        rounded_bands: if rounded > 0.0 { ROUNDED_BANDS } else { 0 },
        tied: true,
        ..Errors::default()
    }
}

/// The stated errors, but known only up to a common factor.
pub(super) fn overdispersed(target: &Target) -> Errors {
    Errors {
        unknown_scale: Some(target.n_bands() as f64 * LEAST_RELATIVE_ERROR.powi(2)),
        ..Errors::default()
    }
}

/// Gives the target the model error that brings the best fit's χ² to D − L, and returns that
/// error with the fit under it.
pub(super) async fn balance(
    target: &mut Target<'_>,
    optima: &mut Optima,
    mut fit: Goodness,
    rng: &mut Stream,
) -> Result<(f64, Goodness), Error> {
    let mut error = balancing_error(target, &fit.prediction)?;
    // The error changes the bands' weights, and with them the best fit.
    for pass in 0..6 {
        if target.error_is_only_a_scale()
            || (error / target.errors().model_error - 1.0).abs() < SETTLED
        {
            break;
        }
        target.set_errors(estimated(target.row(), target.coordinates().n_free, error))?;
        let reach = if pass == 0 {
            f64::INFINITY
        } else {
            2.0 * NEGLIGIBLE_COST
        };
        optima.follow_errors(target, reach, None).await?;
        fit = Goodness::measure(target, optima, false, rng).await?;
        if !fit.chi2.is_finite() {
            break;
        }
        error = balancing_error(target, &fit.prediction)?;
    }
    Ok((error, fit))
}

/// Takes the least error as known if the data are exact. With few spare bands, an unknown one would
/// spread the posterior over every decade from there up.
pub(super) async fn fix_if_exact(
    target: &mut Target<'_>,
    optima: &mut Optima,
    model_error: f64,
) -> Result<(), Error> {
    let least = LEAST_RELATIVE_ERROR * size(target.row());
    if target.spare_bands() > HEAVY_TAILED || model_error > 2.0 * least {
        return Ok(());
    }
    target.set_errors(Errors {
        model_error,
        ..Errors::default()
    })?;
    optima.follow_errors(target, f64::INFINITY, None).await
}

/// The model error at which χ² at this prediction is D − L, by false position on their logs.
fn balancing_error(target: &Target, prediction: &[f64]) -> Result<f64, Error> {
    let (row, freedom) = (target.row(), target.spare_bands() as f64);
    let mut residuals = Points::zeros(row.bands.len(), 1);
    let mut excess = |log_error: f64| {
        let likelihood = target
            .problem()
            .likelihood
            .condition(row, log_error.exp())?;
        likelihood.residuals(
            faer::MatRef::from_row_major_slice(prediction, 1, prediction.len()),
            residuals.columns_mut().transpose_mut(),
        );
        target.ties().whiten(&mut residuals);
        let residuals = residuals.point(0);
        Ok::<_, Error>((
            log_error,
            (vecmath::dot(&residuals, &residuals) / freedom).ln(),
        ))
    };
    let rounding = rounding_error(row, target.coordinates().n_free);
    let least = (LEAST_RELATIVE_ERROR * size(row)).max(rounding).ln();
    let misses = row
        .bands
        .iter()
        .map(|band| (prediction[band.index] - band.value).powi(2));
    let mut high = excess(((misses.sum::<f64>() / freedom).ln() / 2.0).max(least))?;
    let mut low = high;
    for _ in 0..60 {
        match (low.1, high.1) {
            (_, 1e-6..) => (low, high) = (high, excess(high.0 + 1.0)?),
            (..-1e-6, _) if low.0 > least => (low, high) = (excess(low.0 - 1.0)?, low),
            (1e-4.., ..-1e-4) => {
                let middle = excess(low.0 + (high.0 - low.0) * low.1 / (low.1 - high.1))?;
                *(if middle.1 > 0.0 { &mut low } else { &mut high }) = middle;
            }
            _ => break,
        }
    }
    Ok(if low.1.abs() < high.1.abs() {
        low.0
    } else {
        high.0
    }
    .max(least)
    .exp())
}
