//! What one observation's best fit leaves.

use inverse_problem::Row;
use run_control::Stream;
use vecmath::{dot, squared_distance};

use crate::draws::Points;
use crate::error::Error;
use crate::optimise::{Optima, find_optima, search_harder};
use crate::refinement::counts::count_scales;
use crate::refinement::goodness::{Goodness, hopeless_cost};
use crate::refinement::linear_fit::LinearFit;
use crate::refinement::pattern::is_exact;
use crate::refinement::relative::{powers, scales};
use crate::target::{Structure, Target};

/// With fewer spare bands, an observation cannot allow by itself for a correlation of a half: with no
/// noise given, and with one.
const TOO_FEW_FOR_CORRELATION: [usize; 2] = [12, 36];
/// Nor, with no noise given, for errors that follow the signal. With one it never does.
const TOO_FEW_FOR_RELATIVE: usize = 12;
/// Residuals with more of the signal's power than this are beyond the linear model.
const MOST_NOISE_POWER: f64 = 0.04;
/// Errors with a smaller share of their stated variance leave the intervals wide enough.
const GENEROUS: f64 = 0.3;
/// A correlation this strong hides most of the errors from the residuals.
const HIDING_CORRELATION: f64 = 0.98;
/// Intervals bear this multiple of the stated variance. The test is against the second.
const DISPERSIONS: [f64; 2] = [1.5, 2.0];
/// Where χ² is this many times a hopeless cost, no observation like it passes by chance.
const FAR_OFF: f64 = 4.0;

pub(super) struct RowResiduals {
    /// Of length 1, and 0 in the missing bands.
    pub direction: Vec<f64>,
    pub spare_bands: usize,
    /// Whether the size of its errors was given.
    pub stated: bool,
    /// For errors that are correlated, follow the signal, or are understated, where that counts.
    pub support: [Option<Support>; 3],
    /// Whether it is a misfit by itself.
    pub patterned: bool,
    /// The best fit, with the noise that was given, or else white noise as large as the residuals.
    pub control: Row,
}

/// What the residuals say of a fault of the errors.
#[derive(Clone, Copy)]
pub(super) struct Support {
    /// The log likelihood ratio of a strong fault to none.
    pub log_ratio: f64,
    /// Whether it seems stronger than intervals can bear.
    pub is_strong: bool,
}

impl RowResiduals {
    /// `None` if the search does not finish, or the fit is exact or far off.
    pub async fn find(target: &mut Target<'_>, rng: &mut Stream) -> Result<Option<Self>, Error> {
        if !target.likelihood().has_residuals() {
            return Ok(None);
        }
        let optima = &mut Optima::default();
        find_optima(target, optima, None, rng).await?;
        // Under a noise that was given, a lesser optimum is implausible, and so counts for little.
        if !is_stated(target) && optima.points().count() > 1 {
            search_harder(target, optima, rng).await?;
        }
        if optima.unfinished || target.affordable_jacobians() == 0 {
            return Ok(None);
        }
        let fit = Goodness::measure(target, optima, is_stated(target), rng).await?;
        let linear = LinearFit::at_best(target, optima).await?;
        let linear = linear.filter(|_| fit.chi2 < FAR_OFF * hopeless_cost(target));
        Ok(linear.and_then(|linear| Self::of(target, &linear, &fit, rng)))
    }

    fn of(target: &Target, linear: &LinearFit, fit: &Goodness, rng: &mut Stream) -> Option<Self> {
        let (row, spare_bands, stated) = (target.row(), target.spare_bands(), is_stated(target));
        let residuals = linear.least_residuals(&Structure::default(), None);
        if !stated && is_exact(target, &residuals) {
            return None;
        }
        let length = dot(&residuals, &residuals).sqrt().max(f64::MIN_POSITIVE);
        let mut direction = vec![0.0; row.n_bands];
        for (band, residual) in row.bands.iter().zip(&residuals) {
            direction[band.index] = residual / length;
        }
        let data: Vec<f64> = row.bands.iter().map(|band| band.value).collect();
        let fitted = target.in_present_bands(&fit.prediction);
        let noise_power = squared_distance(&data, &fitted) / spare_bands as f64;
        let is_linear = target.problem().likelihood.is_gaussian()
            && noise_power < MOST_NOISE_POWER * dot(&fitted, &fitted) / data.len() as f64;
        let support = [
            (is_linear && !target.has_many_zeros()).then(|| correlated(target, linear)),
            is_linear.then(|| relative(target, linear, &fit.prediction)),
            stated.then(|| understated(target, linear, fit, rng)),
        ];
        Some(Self {
            direction,
            spare_bands,
            stated,
            support: support.map(Option::flatten),
            patterned: fit.patterned || fit.implausible,
            control: control(target, fit, (!stated).then(|| noise_power.sqrt()), rng)?,
        })
    }
}

fn is_stated(target: &Target) -> bool {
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
    let of = |scales| Structure {
        scales,
        ..Structure::default()
    };
    let [weak, strong] = [1.0, 0.25].map(|floor| of(scales(&powers, floor)));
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
    let at = |scales| linear.likelihood(&of(scales)).map(|it| it.free_scale);
    let log_ratio = at(scales(&powers, 0.1))? - at(counts)?;
    Some(Support {
        log_ratio,
        is_strong: log_ratio > 0.0,
    })
}

fn understated(
    target: &Target,
    linear: &LinearFit,
    fit: &Goodness,
    rng: &mut Stream,
) -> Option<Support> {
    // Under heavy tails the deviance exceeds the normal scores' χ². A robust fit also leaves more in
    // those than least squares would, so their ratio is taken out twice.
    let prediction = Points::from_packed(fit.prediction.len(), &fit.prediction);
    let mut scores = target.residuals_of(&prediction).point(0);
    target
        .likelihood()
        .normal_scores(&fit.prediction, rng, &mut scores);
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

/// The observation as its law would give it at the best fit, with this `level` in place of its own.
fn control(target: &Target, fit: &Goodness, level: Option<f64>, rng: &mut Stream) -> Option<Row> {
    let (mut row, mut values) = (target.row().clone(), fit.prediction.clone());
    let mut levels = vec![0.0; row.n_bands];
    for band in &row.bands {
        levels[band.index] = level.unwrap_or(band.level);
    }
    let law = target.problem().likelihood;
    law.simulate(&mut values, &levels, rng).ok()?;
    for band in &mut row.bands {
        band.value = values[band.index];
        law.check_value(band)
            .ok()
            .filter(|()| band.value.is_finite())?;
    }
    Some(row)
}
