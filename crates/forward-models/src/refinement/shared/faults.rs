//! What one observation's residuals say of each fault that its errors may have.

use run_control::Stream;
use vecmath::dot;

use crate::refinement::counts::count_scales;
use crate::refinement::goodness::Goodness;
use crate::refinement::linear_fit::LinearFit;
use crate::refinement::relative::{powers, scales};
use crate::target::{Structure, Target};

/// With fewer spare bands, an observation cannot allow by itself for a correlation of a half: with no
/// noise given, and with one.
const TOO_FEW_FOR_CORRELATION: [usize; 2] = [12, 36];
/// Nor, with no noise given, for errors that follow the signal. With one it never does.
const TOO_FEW_FOR_RELATIVE: usize = 16;
/// Intervals bear such errors if they understate a variance by this factor. The test is against the second.
const UNDERSTATEMENTS: [f64; 2] = [1.3, 2.2];
/// The floors under such errors that are tried.
const FLOORS: i32 = 24;
/// Residuals with more of the signal's power than this are beyond the linear model. With more than
/// the second, the fit does not even show which bands are bright.
const MOST_NOISE_POWERS: [f64; 2] = [0.04, 0.2];
/// Errors with a smaller share of their stated variance leave the intervals wide enough.
const GENEROUS: f64 = 0.3;
/// A correlation this strong hides most of the errors from the residuals.
const HIDING_CORRELATION: f64 = 0.98;
/// Intervals bear this multiple of the stated variance. The test is against the second.
const DISPERSIONS: [f64; 2] = [1.5, 2.0];

/// What the residuals say of a fault of the errors.
#[derive(Clone, Copy)]
pub(super) struct Support {
    /// The log likelihood ratio of a strong fault to none.
    pub log_ratio: f64,
    /// Whether it seems stronger than intervals can bear.
    pub is_strong: bool,
}

/// For errors that are correlated, follow the signal steeply or mildly, or are understated.
/// `noise_share` is the residuals' power over the signal's.
pub(super) fn supports(
    target: &Target,
    linear: &LinearFit,
    fit: &Goodness,
    noise_share: f64,
    rng: &mut Stream,
) -> [Option<Support>; 4] {
    let is_gaussian = target.problem().likelihood.is_gaussian();
    let [is_linear, has_signal] = MOST_NOISE_POWERS.map(|most| is_gaussian && noise_share < most);
    [
        (is_linear && !target.has_equal_values()).then(|| correlated(target, linear)),
        is_linear.then(|| relative(target, linear, &fit.prediction)),
        has_signal.then(|| mildly_relative(target, linear, &fit.prediction)),
        is_stated(target).then(|| understated(target, linear, fit, rng)),
    ]
    .map(Option::flatten)
}

pub(super) fn is_stated(target: &Target) -> bool {
    target.errors().unknown_scale.is_none()
}

/// From a structure that intervals can bear, and one that they cannot.
fn support(linear: &LinearFit, [weak, strong]: [Structure; 2]) -> Option<Support> {
    let at = |errors: &Structure| linear.likelihood(errors).map(|it| it.free_scale);
    let strong = at(&strong)?;
    Some(Support {
        log_ratio: strong - at(&Structure::default())?,
        is_strong: strong > at(&weak)?,
    })
}

fn correlated(target: &Target, linear: &LinearFit) -> Option<Support> {
    let at = |correlation| Structure {
        correlation,
        ..Structure::default()
    };
    let stated = is_stated(target);
    let is_generous = |correlation| {
        stated && (linear.likelihood(&at(correlation))).is_none_or(|it| it.variance < GENEROUS)
    };
    let few = target.spare_bands() < TOO_FEW_FOR_CORRELATION[usize::from(stated)];
    match few && !is_generous(0.0) {
        true => support(linear, [0.2, 0.5].map(at)),
        false if is_generous(HIDING_CORRELATION) => None,
        false => support(linear, [0.5, 0.8].map(at)),
    }
}

fn relative(target: &Target, linear: &LinearFit, prediction: &[f64]) -> Option<Support> {
    let powers = powers(target, prediction);
    let [weak, strong] = [1.0, 0.25].map(|floor| scaled(scales(&powers, floor)));
    if is_stated(target) {
        let largest = strong.scales.iter().copied().fold(0.0, f64::max);
        let is_short = linear.likelihood(&strong)?.variance * largest * largest > DISPERSIONS[0];
        return is_short.then(|| support(linear, [weak, strong]))?;
    }
    if target.spare_bands() >= TOO_FEW_FOR_RELATIVE {
        return None;
    }
    let Some(counts) = count_scales(target, prediction) else {
        return support(linear, [weak, strong]);
    };
    // The errors of counts are allowed for, so only steeper ones are a fault.
    let at = |scales| linear.likelihood(&scaled(scales)).map(|it| it.free_scale);
    let log_ratio = at(scales(&powers, 0.1))? - at(counts)?;
    Some(Support {
        log_ratio,
        is_strong: log_ratio > 0.0,
    })
}

/// Errors that follow the signal only mildly, as shot noise does. They matter where a few bright bands
/// decide a parameter.
fn mildly_relative(target: &Target, linear: &LinearFit, prediction: &[f64]) -> Option<Support> {
    let is_allowed_for = is_stated(target)
        || target.spare_bands() >= TOO_FEW_FOR_RELATIVE
        || count_scales(target, prediction).is_some();
    if is_allowed_for {
        return None;
    }
    let powers = powers(target, prediction);
    let [weak, strong] = UNDERSTATEMENTS.map(|factor| {
        let mut steeper = (0..FLOORS).map(|step| scales(&powers, 4.0 * 0.8f64.powi(step)));
        steeper.find(|scales| linear.understatement(scales) > Some(factor))
    });
    support(linear, [weak?, strong?].map(scaled))
}

fn scaled(scales: Vec<f64>) -> Structure {
    Structure {
        scales,
        ..Structure::default()
    }
}

fn understated(
    target: &Target,
    linear: &LinearFit,
    fit: &Goodness,
    rng: &mut Stream,
) -> Option<Support> {
    // Under heavy tails the deviance exceeds the normal scores' χ². A robust fit also leaves more in
    // those than least squares would, so their ratio is taken out twice.
    let scores = target.normal_scores(&fit.prediction, rng);
    let shrinkage = (dot(&scores, &scores) / fit.chi2).min(1.0).powi(2);
    let variance = shrinkage * linear.likelihood(&Structure::default())?.variance;
    let (freedom, [bearable, tested]) = (linear.freedom(), DISPERSIONS);
    // The median of χ² over its degrees of freedom (Wilson and Hilferty 1931).
    let median = (1.0 - 2.0 / (9.0 * freedom)).powi(3);
    Some(Support {
        log_ratio: freedom / 2.0 * (variance * (1.0 - 1.0 / tested) - tested.ln()),
        is_strong: variance > bearable * median,
    })
}
