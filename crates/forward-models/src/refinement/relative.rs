//! Whether the errors grow with the signal.
//!
//! Their variance is taken as floor² + f², up to a factor, for the best fit's values f.

use super::linear_fit::{Finding, LinearFit, grid_quantile};
use crate::target::{Structure, Target};

/// The floors that are tried halve from the root mean square of f.
const MOST_FLOORS: usize = 20;
/// Equal errors pass this log Bayes factor about once in 12 times.
const SUGGESTIVE: f64 = 0.6;
/// Past this one they keep under a thousandth of the posterior. It is strict, since weighing the
/// bands wrongly makes some intervals too narrow.
const SIGNIFICANT: f64 = 7.0;

/// The share of the posterior that such errors have, beside equal ones. It rises from 0, so that
/// results do not jump.
pub(super) fn share_of_posterior(finding: &Finding) -> f64 {
    let odds = 2.0 * (finding.log_ratio.exp() - SUGGESTIVE.exp());
    odds / (1.0 + odds)
}

/// f² over its mean, in each band that is present.
pub(super) fn powers(target: &Target, prediction: &[f64]) -> Vec<f64> {
    let fitted = target.in_present_bands(prediction);
    let mean = vecmath::dot(&fitted, &fitted) / fitted.len() as f64;
    fitted.iter().map(|value| value * value / mean).collect()
}

/// The relative sizes of errors whose floor is this multiple of the root mean square of f.
pub(super) fn scales(powers: &[f64], floor: f64) -> Vec<f64> {
    let scale = |power: &f64| ((floor * floor + power) / (floor * floor + 1.0)).sqrt();
    powers.iter().map(scale).collect()
}

/// `base` with errors that follow these [`powers`] in place of its own scales, if the residuals show that.
pub(super) fn find_relative(
    linear: &LinearFit,
    base: &Structure,
    powers: &[f64],
) -> Option<Finding> {
    let at = |step: f64| Structure {
        scales: scales(powers, 0.5f64.powf(step)),
        ..*base
    };
    // Floors well under the least value are all alike.
    let least = powers.iter().copied().fold(1.0, f64::min).sqrt();
    let steps = (0..MOST_FLOORS).take_while(|&step| 4.0 * 0.5f64.powi(step as i32) > least);
    let before = linear.likelihood(base)?.free_scale;
    let gain = |step: usize| Some(linear.likelihood(&at(step as f64))?.free_scale - before);
    let gains: Vec<f64> = steps.map(gain).collect::<Option<_>>()?;
    let log_ratio = vecmath::softmax_in_place(&mut gains.clone()) - (gains.len() as f64).ln();
    (log_ratio > SUGGESTIVE).then(|| Finding {
        structure: at(grid_quantile(gains, 0.5)),
        log_ratio,
        significant: log_ratio > SIGNIFICANT,
    })
}
