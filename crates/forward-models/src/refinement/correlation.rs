//! Whether neighbouring bands share their errors, and how strongly.

use super::linear_fit::{Finding, LinearFit, RestrictedLikelihood, grid_quantile};
use crate::target::{Link, Structure};

/// The correlations that are tried are the tanh of multiples of this, up to 0.99.
const GRID_STEP: f64 = 0.1;
const GRID_POINTS: usize = 27;
/// Independent errors pass this log likelihood ratio about once in 150 times.
const SIGNIFICANT: f64 = 3.0;
/// Where the spare bands are few, that test would miss even a strong correlation. With no noise given
/// it then counts in part from the first of these ratios, so that results do not jump, and in full
/// from the second. Beyond that many bands the first rises with their square.
const SUGGESTIVE: [f64; 2] = [0.4, 1.4];
const FEW_SPARE_BANDS: usize = 24;
/// A suggestion counts against stated errors if their size bears it out by this ratio: correlated
/// errors leave residuals that are too small.
const BORNE_OUT: f64 = 4.0;
/// A correlation narrows what the signal's rapid changes decide. Where that outweighs what it widens,
/// it needs this ratio, which independent errors pass about once in 10⁴ times.
const BEYOND_CHANCE: f64 = 7.0;
/// The correlation is taken at this quantile of its posterior, since too low a value narrows
/// intervals far more than too high a one widens them.
const CAUTIOUS_QUANTILE: f64 = 0.75;

/// The correlation of neighbouring residuals, as 1 − d/2 for Durbin and Watson's d.
pub(super) fn serial_correlation(residuals: &[f64], links: &[Link]) -> f64 {
    let steps = links
        .iter()
        .map(|link| (residuals[link.child] - residuals[link.parent]).powi(2));
    let mean_square = vecmath::dot(residuals, residuals) / residuals.len() as f64;
    1.0 - steps.sum::<f64>() / links.len() as f64 / (2.0 * mean_square)
}

/// A quick test, which spares most white residuals the linear model.
pub(super) fn may_be_correlated(
    residuals: &[f64],
    links: &[Link],
    spare: usize,
    stated: bool,
) -> bool {
    let bands = residuals.len() as f64;
    let mut serial = serial_correlation(residuals, links);
    let small = !stated || vecmath::dot(residuals, residuals) < 0.7 * spare as f64;
    if small {
        // Each parameter takes up a smooth part of the errors.
        serial += 1.0 - spare as f64 / bands;
    }
    serial * bands.sqrt() >= 1.0
}

/// `base` with a correlation, if the residuals show one. `stated` says whether the size of the
/// errors was given.
pub(super) fn find_correlation(
    linear: &LinearFit,
    base: &Structure,
    stated: bool,
) -> Option<Finding> {
    let at = |step: f64| Structure {
        correlation: (GRID_STEP * step).tanh(),
        ..base.clone()
    };
    let many = (linear.freedom() / FEW_SPARE_BANDS as f64).max(1.0);
    let span = SUGGESTIVE[1] - SUGGESTIVE[0];
    let suggestive = (SUGGESTIVE[0] * many * many).min(SIGNIFICANT - span);
    let white = linear.likelihood(base)?;
    let (mut grid, mut log_ratio, mut borne_out) = (vec![white], 0.0, false);
    for step in 1..GRID_POINTS {
        let next = linear.likelihood(&at(step as f64))?;
        let gain = next.free_scale - white.free_scale;
        if gain < log_ratio && log_ratio < suggestive {
            return None;
        }
        log_ratio = f64::max(log_ratio, gain);
        borne_out |=
            gain > suggestive + span / 4.0 && next.stated_scale - white.stated_scale > BORNE_OUT;
        grid.push(next);
    }
    let significant = log_ratio > SIGNIFICANT || (stated && borne_out);
    let part = match stated {
        true => f64::from(significant),
        false => ((log_ratio - suggestive) / span).min(1.0),
    };
    let log_posterior = |(step, at): (usize, &RestrictedLikelihood)| {
        // Jeffreys' prior, uniform in the correlation's arcsine.
        let log_prior = -(GRID_STEP * step as f64).cosh().ln();
        log_prior
            + if stated {
                at.stated_scale
            } else {
                at.free_scale
            }
    };
    let posterior = grid.iter().enumerate().map(log_posterior).collect();
    let step = part * grid_quantile(posterior, CAUTIOUS_QUANTILE);
    // Under half a step would hardly change the posterior.
    let is_safe =
        || log_ratio > BEYOND_CHANCE || widens(linear, base, &at(step), stated) == Some(true);
    (part > 0.0 && step > 0.5 && is_safe()).then(|| Finding {
        structure: at(step),
        log_ratio,
        significant,
    })
}

/// Whether these `errors` raise some parameter's variance by a larger factor than they lower any.
fn widens(linear: &LinearFit, base: &Structure, errors: &Structure, stated: bool) -> Option<bool> {
    let (before, after) = (
        linear.variances(base, stated)?,
        linear.variances(errors, stated)?,
    );
    let factors = after
        .iter()
        .zip(before)
        .map(|(after, before)| after / before);
    Some(factors.clone().reduce(f64::max)? * factors.reduce(f64::min)? > 1.0)
}
