//! What structure the residuals at the best fit give the errors.

use super::correlation::{find_correlation, may_be_correlated, serial_correlation};
use super::counts::{count_scales, find_counts};
use super::linear_fit::LinearFit;
use super::pattern::is_noise;
use super::relative::{find_relative, powers, share_of_posterior};
use crate::draws::Points;
use crate::error::Error;
use crate::optimise::{NEGLIGIBLE_COST, Optima};
use crate::target::{Errors, Structure, Target};

/// With fewer spare bands, one observation says next to nothing about it.
const LEAST_SPARE_BANDS: usize = 6;
/// A correlation above this, and this many standard errors from zero, is a misfit.
const STRONG_CORRELATION: (f64, f64) = (0.55, 4.0);
/// Errors that follow the signal move the best fit, and so are fitted this many times.
const PASSES: usize = 3;
/// White noise seldom gains more log likelihood than this from a structure.
const MOST_BY_CHANCE: f64 = 3.0;

#[derive(Default)]
pub(super) struct Examination {
    /// What the errors are taken to have.
    pub structure: Structure,
    /// Whether chance is ruled out for any of that.
    pub significant: bool,
    /// The same with errors that may follow the signal, and its share of the posterior.
    pub rival: Option<(Structure, f64)>,
    /// What choosing the structure may have added to the log evidence by chance.
    pub chance_gain: f64,
    /// The residuals are strongly correlated.
    pub patterned: bool,
}

/// `prediction` is the model's value at the best fit.
pub(super) async fn examine(
    target: &mut Target<'_>,
    optima: &Optima,
    prediction: &[f64],
) -> Result<Examination, Error> {
    let (spare, stated) = (
        target.spare_bands(),
        target.errors().unknown_scale.is_none(),
    );
    if spare == 0 || prediction.is_empty() || !target.likelihood().has_residuals() {
        return Ok(Examination::default());
    }
    let (powers, testable) = (powers(target, prediction), spare >= LEAST_SPARE_BANDS);
    let counts = (!stated)
        .then(|| count_scales(target, prediction))
        .flatten();
    let prediction = Points::from_packed(prediction.len(), prediction);
    let residuals = target.unwhitened_residuals_of(&prediction).point(0);
    // A run of equal values would pass for correlation.
    let linkable = testable && !target.has_equal_values();
    let correlated = linkable && may_be_correlated(&residuals, target.links(), spare, stated);
    // A noise that was given keeps its weights.
    let relative = testable && !stated && target.error_is_only_a_scale();
    let linear = match correlated || relative || counts.is_some() {
        true => LinearFit::at_best(target, optima).await?,
        false => None,
    };
    let white = Structure::default();
    let leaves_noise = |linear: &LinearFit| is_noise(target, &linear.least_residuals(&white, None));
    let Some(linear) = linear.filter(leaves_noise) else {
        return Ok(Examination::default());
    };
    let (usual, rival) = match counts.and_then(|scales| find_counts(&linear, scales)) {
        Some((structure, 1.0)) => (structure, None),
        doubtful => (Structure::default(), doubtful),
    };
    let linked = |base: &Structure| {
        (correlated || (linkable && !base.is_white()))
            .then(|| find_correlation(&linear, base, stated && base.is_white()))?
    };
    let scaled = |base: &Structure| relative.then(|| find_relative(&linear, base, &powers))?;
    // Either kind can pass for the other, so the stronger is taken first.
    let (mut correlation, mut scales) = (linked(&usual), scaled(&usual));
    match (&correlation, &scales) {
        (other, Some(first))
            if first.significant && other.iter().all(|it| it.log_ratio < first.log_ratio) =>
        {
            correlation = linked(&first.structure);
        }
        (Some(first), _) => scales = scaled(&first.structure),
        _ => {}
    }
    let mut found = Examination {
        structure: usual,
        rival,
        ..Examination::default()
    };
    if let Some(finding) = correlation {
        (found.structure, found.significant) = (finding.structure, finding.significant);
    }
    match scales {
        Some(finding) if finding.significant => {
            (found.structure.scales, found.significant) = (finding.structure.scales, true);
            found.rival = None;
        }
        Some(finding) => {
            found.rival = Some((finding.structure.clone(), share_of_posterior(&finding)))
        }
        None => {}
    }
    let log_likelihood = |errors: &Structure| {
        let both = linear.likelihood(errors);
        both.map_or(0.0, |it| {
            if stated {
                it.stated_scale
            } else {
                it.free_scale
            }
        })
    };
    if !found.structure.is_white() {
        found.chance_gain =
            MOST_BY_CHANCE.min(log_likelihood(&found.structure) - log_likelihood(&white));
    }
    let independent = Structure {
        correlation: 0.0,
        ..found.structure.clone()
    };
    let is_strong = |errors: &Structure| {
        let serial = serial_correlation(&linear.least_residuals(errors, None), target.links());
        serial >= STRONG_CORRELATION.0
            && serial * (powers.len() as f64).sqrt() >= STRONG_CORRELATION.1
    };
    // Where a few bands hold most of the errors, they may seem smooth by chance.
    found.patterned = linkable && is_strong(&white) && is_strong(&independent);
    Ok(found)
}

/// Gives the target's errors this structure, and moves the optima accordingly.
pub(super) async fn adopt(
    target: &mut Target<'_>,
    optima: &mut Optima,
    structure: Structure,
) -> Result<(), Error> {
    target.set_errors(Errors {
        structure,
        ..*target.errors()
    })?;
    optima
        .follow_errors(target, 8.0 * NEGLIGIBLE_COST, None)
        .await
}

/// Examines the residuals, and adopts their structure.
pub(super) async fn examine_and_adopt(
    target: &mut Target<'_>,
    optima: &mut Optima,
) -> Result<Examination, Error> {
    let mut found = Examination::default();
    for _ in 0..PASSES {
        let Some(best) = target
            .best()
            .map(|best| Points::from_packed(best.x.len(), &best.x))
        else {
            break;
        };
        let prediction = target.predictions(&best).await?.point(0);
        found = examine(target, optima, &prediction).await?;
        if found.structure != target.errors().structure {
            adopt(target, optima, found.structure.clone()).await?;
        }
        if found.structure.scales.is_empty() {
            break;
        }
    }
    Ok(found)
}
