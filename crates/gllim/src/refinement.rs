//! Importance sampling with GLLiM's posterior as the proposal.

use faer::MatRef;
use forward_models::{ForwardModel, RefineSettings, Refined, Refiner};
use gllim_core::{Noise, Posterior};
use run_control::Observer;

use crate::error::expect_len;
use crate::inversion::check_observations;
use crate::{Error, Inversion, Training};

/// The whole job, for observations `y` (D, n) in which NaN marks a missing band.
pub fn invert(
    forward: &dyn ForwardModel,
    y: MatRef<f64>,
    noise: Noise,
    training: &Training,
    refining: RefineSettings,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    // Mistakes are reported before the training, not after it.
    refining.check()?;
    check_observations(forward.n_bands(), y, noise.per_observation())?;
    let model = training.fit(forward, observer)?.model;
    let inversion = Inversion::new(&model, Some(forward), noise, Some(refining))?;
    inversion.refine(0, y, noise.per_observation(), observer)
}

/// Refines the `posterior` that a GLLiM trained on `forward` gave for `y` (D, n).
///
/// `noise` is the observations' whole error. Random streams follow the rows, numbered from
/// `first_row`, so a series gives the same results however it is cut into blocks.
pub fn refine(
    forward: &dyn ForwardModel,
    posterior: &Posterior,
    y: MatRef<f64>,
    noise: Noise,
    settings: RefineSettings,
    first_row: usize,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    expect_len(
        "observations, as in the posterior",
        posterior.len(),
        y.ncols(),
    )?;
    expect_len(
        "parameters in the posterior",
        forward.n_parameters(),
        posterior.dim(),
    )?;
    let noise = whole_error(noise);
    let refiner = Refiner::new(forward, settings)?
        .observer(observer)
        .first_row(first_row as u64);
    Ok(refiner.refine(y, noise, &|row| Ok(Some(posterior.mixture(row)?)))?)
}

/// `noise` as a [`Refiner`] takes it: the whole error, which is unknown if none is given.
pub fn whole_error(noise: Noise<'_>) -> forward_models::Noise<'_> {
    match noise {
        Noise::None => forward_models::Noise::Unknown,
        Noise::Uniform(sd) => forward_models::Noise::Uniform(sd),
        Noise::PerBand(sds) => forward_models::Noise::PerBand(sds),
        Noise::PerObservation(sds) => forward_models::Noise::PerObservation(sds),
    }
}
