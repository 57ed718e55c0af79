//! Whether the model fits, and the error that would make it fit.

use gmm::Mixture;
use run_control::Stream;
use statrs::function::gamma::checked_gamma_ur;

use crate::error::Error;
use crate::optimise::{find_optima, polish, search_harder};
use crate::sampling::{Band, Target};

/// A fit is implausible when so large a χ² has less than this probability.
const IMPLAUSIBLE: f64 = 1e-3;
/// An estimated error is at least this share of the data's size, even when the fit is exact.
const LEAST_RELATIVE_ERROR: f64 = 1e-7;

/// The χ² of a best fit, and its place in the cube.
pub(super) type BestFit = (f64, Vec<f64>);

pub(super) fn is_implausible(chi2: f64, bands: usize, parameters: usize) -> bool {
    // With no band to spare, the best fit is at least as good as the truth, which has D degrees.
    let freedom = if bands > parameters {
        bands - parameters
    } else {
        bands
    };
    let chance = checked_gamma_ur(freedom as f64 / 2.0, chi2 / 2.0);
    chi2 > freedom as f64 && !chance.is_ok_and(|chance| chance >= IMPLAUSIBLE)
}

/// Whether the observation has a likelihood, with this model error or an automatic one.
pub(super) fn has_errors(bands: &[Band], parameters: usize, model_error: Option<f64>) -> bool {
    noise_is_complete(bands) || model_error.map_or(bands.len() > parameters, |error| error > 0.0)
}

fn noise_is_complete(bands: &[Band]) -> bool {
    bands.iter().all(|band| band.sd > 0.0)
}

/// Gives the target its automatic model error, and returns it. When one is added to a complete
/// noise, the best fit under that noise alone comes too.
pub(super) fn choose(
    target: &mut Target,
    proposal: Option<&Mixture>,
    rng: &mut Stream,
) -> Result<(f64, Option<BestFit>), Error> {
    let (bands, parameters) = (target.n_bands(), target.n_parameters());
    if bands <= parameters {
        return Ok((0.0, None));
    }
    let size = (target.bands().iter()).fold(0.0, |size, band| band.value.abs().max(size));
    let size = if size > 0.0 { size } else { 1.0 };
    let complete = noise_is_complete(target.bands());
    let mut error = if complete { 0.0 } else { 1e-3 * size };
    target.set_model_error(error);
    let fits = |target: &Target| {
        complete && (target.best()).is_some_and(|best| !is_implausible(best.0, bands, parameters))
    };
    find_optima(target, proposal, rng)?;
    if !fits(target) {
        search_harder(target, rng)?;
    }
    if fits(target) {
        return Ok((0.0, None));
    }
    let as_given = target.best().filter(|_| complete).cloned();
    // The error changes the bands' weights, and with them the best fit.
    for _ in 0..8 {
        let Some((_, x)) = target.best().cloned() else {
            break;
        };
        let misses = target.misses(&x)?;
        let least = f64::from(!complete) * LEAST_RELATIVE_ERROR * size;
        let next = balancing_error(&misses, target.bands(), (bands - parameters) as f64).max(least);
        if (next - error).abs() <= 2e-4 * error {
            break;
        }
        error = next;
        target.set_model_error(error);
        polish(target, x)?;
    }
    Ok((error, as_given))
}

/// The e at which Σ miss² / (sd² + e²) falls to `freedom`.
fn balancing_error(misses: &[f64], bands: &[Band], freedom: f64) -> f64 {
    let chi2 = |error: f64| -> f64 {
        let term = |(miss, band): (&f64, &Band)| miss * miss / (band.sd * band.sd + error * error);
        misses.iter().zip(bands).map(term).sum()
    };
    let (mut low, mut high) = (0.0, (vecmath::dot(misses, misses) / freedom).sqrt());
    for _ in 0..40 {
        let middle = (low + high) / 2.0;
        *(if chi2(middle) > freedom {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    high
}
