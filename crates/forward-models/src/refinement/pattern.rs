//! Whether residuals can be noise at all: they may be too small, or large and far from white.

use statrs::function::beta::checked_beta_reg;
use statrs::function::factorial::ln_binomial;

use super::correlation::serial_correlation;
use super::counts::count_scales;
use super::resolution::exact_chi2;
use crate::draws::Points;
use crate::error::Error;
use crate::target::Target;

/// Residuals with this share of the data's variance are a misfit, unless they are white noise.
const GROSS_SHARE: f64 = 0.05;
/// The chance that white noise fails one test.
const NOT_WHITE: f64 = 2e-3;
/// Smooth residuals have at least this serial correlation.
const SMOOTH: f64 = 0.55;
/// With fewer spare bands the tests are weak, and the residuals' size is judged too.
const FEW_SPARE_BANDS: usize = 16;
/// Residuals this many times the model's largest value are then not its noise.
const OUT_OF_REACH: f64 = 10.0;
/// The points of the prior at which that value is sought.
const PROBES: usize = 32;
/// Residuals with a smaller share of their stated variance are not noise, but exact data.
const LEAST_VARIANCE_SHARE: f64 = 0.05;

/// Whether residuals are too small to be noise.
fn is_exact(target: &Target, residuals: &[f64]) -> bool {
    let least = match target.errors() {
        errors if errors.unknown_scale.is_none() => {
            LEAST_VARIANCE_SHARE * target.spare_bands() as f64
        }
        errors if errors.model_error == 0.0 => 0.0,
        errors => 100.0 * exact_chi2(target.row(), errors.model_error),
    };
    vecmath::dot(residuals, residuals) < least
}

/// Whether equal values show a rounding that residuals are no larger than. It can pass for any structure.
fn is_rounding(target: &Target, residuals: &[f64]) -> bool {
    let variance = square(residuals) / target.spare_bands().max(1) as f64;
    (target.ties()).explain(variance * target.errors().model_error.powi(2))
}

/// Whether residuals can show the errors' structure.
pub(super) fn is_noise(target: &Target, residuals: &[f64]) -> bool {
    !is_exact(target, residuals) && !is_rounding(target, residuals)
}

/// Whether residuals are a large part of the data and look as they do when the data have the wrong
/// units, sign or order, or hold fill values. So is a row that has no scatter, or none
/// where the model varies.
pub(super) async fn is_gross_pattern(
    target: &mut Target<'_>,
    residuals: &[f64],
    prediction: &[f64],
) -> Result<bool, Error> {
    let (bands, spare) = (&target.row().bands, target.spare_bands());
    let data: Vec<f64> = bands.iter().map(|band| band.value).collect();
    if data.iter().all(|&value| value == data[0]) {
        return Ok(true);
    }
    let fitted = target.in_present_bands(prediction);
    let missed = vecmath::squared_distance(&data, &fitted);
    if is_exact(target, residuals) {
        return Ok(false);
    }
    let serial = || serial_correlation(residuals, target.links());
    let ties = target.ties();
    // A row with ties is given no correlation, so a faint one is a misfit too.
    let beyond_rounding = spare >= 3 && !ties.is_empty() && !is_rounding(target, residuals);
    if ties.are_missed_by(&fitted) || (beyond_rounding && is_smooth(serial(), spare)) {
        return Ok(true);
    }
    if missed <= GROSS_SHARE * square(&centred(&data)) {
        return Ok(false);
    }
    // Zeros that the model misses count as other bands do.
    let missed_bands = effective_bands(residuals).saturating_sub(target.coordinates().n_free);
    let is_patterned = spare >= 3
        && (is_smooth(serial(), spare.max(missed_bands))
            || follows(&fitted, residuals, spare)
            || has_one_sign(residuals));
    // The brightest bands hold most of the errors of counts.
    let beyond_counts = |scales: Vec<f64>| {
        let scaled = residuals
            .iter()
            .zip(scales)
            .map(|(residual, scale)| residual / scale);
        has_outliers(&Vec::from_iter(scaled), spare, 0.0)
    };
    let rounding = (ties.step / target.errors().model_error).powi(2) / 12.0;
    let is_spiky = has_outliers(residuals, spare, rounding)
        && count_scales(target, prediction).is_none_or(beyond_counts);
    if is_patterned || is_spiky {
        return Ok(true);
    }
    let size = (missed / data.len() as f64).sqrt() / OUT_OF_REACH;
    Ok(spare < FEW_SPARE_BANDS && largest(&fitted) < size && largest_value(target).await? < size)
}

fn square(values: &[f64]) -> f64 {
    vecmath::dot(values, values)
}

fn centred(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
}

fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| most.max(value.abs()))
}

/// How many bands of normal noise would have residuals as even as these, up to their number.
fn effective_bands(residuals: &[f64]) -> usize {
    let fourth_powers: f64 = residuals.iter().map(|residual| residual.powi(4)).sum();
    ((3.0 * square(residuals).powi(2) / fourth_powers) as usize).min(residuals.len())
}

/// Under white noise the square of a correlation follows a beta law.
fn is_smooth(serial: f64, spare: usize) -> bool {
    let chance = checked_beta_reg(
        (spare as f64 + 1.0) / 2.0,
        0.5,
        1.0 - serial.min(1.0).powi(2),
    );
    serial >= SMOOTH && chance.is_ok_and(|both_signs| both_signs / 2.0 < NOT_WHITE)
}

/// Whether an offset and a multiple of the prediction explain the residuals.
fn follows(fitted: &[f64], residuals: &[f64], spare: usize) -> bool {
    let (fitted, rest) = (centred(fitted), centred(residuals));
    let followed = vecmath::dot(&rest, &fitted).powi(2) / square(&fitted).max(f64::MIN_POSITIVE);
    let unexplained = (square(&rest) - followed).max(0.0) / square(residuals);
    unexplained.powf(spare as f64 / 2.0) < NOT_WHITE
}

fn has_one_sign(residuals: &[f64]) -> bool {
    let positive = residuals.iter().filter(|&&residual| residual > 0.0).count();
    positive.is_multiple_of(residuals.len()) && 0.5f64.powi(residuals.len() as i32 - 1) < NOT_WHITE
}

/// Whether a few bands hold nearly all of χ². The share that k given bands leave follows a beta law,
/// and the chance is summed over every choice of them (Bonferroni's bound).
/// Each band gains the variance of the `rounding`, which brings some residuals too near 0.
fn has_outliers(residuals: &[f64], spare: usize, rounding: f64) -> bool {
    let mut squares: Vec<f64> = residuals
        .iter()
        .map(|residual| residual * residual + rounding)
        .collect();
    vecmath::order::sort(&mut squares);
    let (bands, mut total) = (squares.len(), 0.0);
    for square in &mut squares {
        total += *square;
        *square = total;
    }
    (1..spare.min(bands / 2 + 1)).any(|k| {
        let left = squares[bands - k - 1] / total;
        let chance = checked_beta_reg((spare - k) as f64 / 2.0, k as f64 / 2.0, left);
        let choices = ln_binomial(bands as u64, k as u64) + ((k * (k + 1)) as f64).ln();
        // With very many choices the chance would underflow, and seem to pass.
        choices < 600.0 && chance.is_ok_and(|chance| chance.ln() + choices < NOT_WHITE.ln())
    })
}

/// The largest size that the model's values have at some points of the prior.
async fn largest_value(target: &mut Target<'_>) -> Result<f64, Error> {
    if target.evaluations_left() < 4 * PROBES {
        return Ok(f64::INFINITY);
    }
    let (dim, rng) = (target.n_parameters(), &mut run_control::stream(0, 0));
    let mut values = vec![0.0; dim * PROBES];
    inverse_problem::Sobol::new(dim, rng).fill(0, &mut values);
    let mut points = Points::from_packed(dim, &values);
    target.coordinates().move_from_cube(&mut points);
    let predictions = target.predictions(&points).await?;
    let sizes = target
        .row()
        .bands
        .iter()
        .map(|band| largest(predictions.axis(band.index)));
    Ok(sizes.fold(0.0, f64::max))
}
