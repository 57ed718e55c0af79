//! Whether an observation that has no noise given is one of counts.
//!
//! Their variance is taken in proportion to the best fit's values f, with an unknown factor that
//! allows for a detector's gain (Wedderburn 1974).

use super::linear_fit::LinearFit;
use crate::target::{Structure, Target};

/// Whole numbers are counts unless equal errors are likelier by this log likelihood ratio.
const PRIOR_LOG_ODDS: f64 = 2.0;
/// With a smaller share of the posterior than this, they are not sampled.
const LEAST_SHARE: f64 = 0.01;
/// Counts that were scaled and then saved are whole multiples to within this share.
const ROUNDING: f64 = 2e-3;

/// What one count is worth, if the values can be counts: the least of them where many are 0, or 1.
fn unit(target: &Target) -> Option<f64> {
    let values = || target.row().bands.iter().map(|band| band.value);
    let least = values().filter(|&value| value > 0.0).reduce(f64::min)?;
    let are_multiples = |unit: f64, within: f64| {
        let is_whole = |count: f64| (count - count.round()).abs() <= within * count;
        values().all(|value| value >= 0.0 && is_whole(value / unit))
    };
    match target.has_many_zeros() && are_multiples(least, ROUNDING) {
        true => Some(least),
        false => are_multiples(1.0, 0.0).then_some(1.0),
    }
}

/// The relative sizes of counts' errors about this `prediction`; `None` if the values are not counts.
pub(super) fn count_scales(target: &Target, prediction: &[f64]) -> Option<Vec<f64>> {
    let unit = target.error_is_only_a_scale().then(|| unit(target))??;
    // Zeros are not among the bands that tell the errors' size. This is the variance under which χ²
    // is, on average, the number of the others.
    let variance = |value: f64| {
        let rate = (value / unit).max(f64::EPSILON);
        rate / -(-rate).exp_m1()
    };
    let bands = &target.row().bands;
    let mean = bands.iter().map(|band| variance(band.value)).sum::<f64>() / bands.len() as f64;
    let scale = |value: f64| (variance(value) / mean).sqrt();
    Some(Vec::from_iter(
        target.in_present_bands(prediction).into_iter().map(scale),
    ))
}

/// Errors of these [`count_scales`] and their share of the posterior, which is whole unless the
/// residuals speak for equal ones.
pub(super) fn find_counts(linear: &LinearFit, scales: Vec<f64>) -> Option<(Structure, f64)> {
    let structure = Structure {
        scales,
        ..Structure::default()
    };
    let at = |errors: &Structure| linear.likelihood(errors).map(|it| it.free_scale);
    let log_ratio = at(&structure)? - at(&Structure::default())?;
    let share = (log_ratio + PRIOR_LOG_ODDS).exp().min(1.0);
    (share > LEAST_SHARE).then_some((structure, share))
}
