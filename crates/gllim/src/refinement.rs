//! The whole job in one call, and the refinement of a posterior that is at hand.

use faer::MatRef;
use forward_models::{ForwardModel, RefineSettings, Refined, Refiner};
use gllim_core::Posterior;
use inverse_problem::{Noise, Observations};
use run_control::Observer;

use crate::error::expect_len;
use crate::inversion::{check_observations, gaussian};
use crate::{Error, Inversion, Pilot, Training};

/// The whole job, for observations `y` (D, n) with Gaussian noise. NaN marks a missing band.
///
/// Under the default [`Training`] it trains only as much as the observations repay.
pub fn invert(
    forward: &dyn ForwardModel,
    y: MatRef<f64>,
    noise: Noise,
    training: &Training,
    refining: RefineSettings,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    expect_len("values in each observation", forward.n_bands(), y.nrows())?;
    let training = Some(training).filter(|training| !training.is_default());
    invert_observations(
        forward,
        &gaussian(0, y, noise)?,
        training,
        refining,
        observer,
    )
}

/// The whole job, under any likelihood and with any known inputs.
///
/// With no `training` it trains only as much as the observations repay.
pub fn invert_observations(
    forward: &dyn ForwardModel,
    observations: &Observations,
    training: Option<&Training>,
    refining: RefineSettings,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    // Mistakes are reported before the training, not after it.
    check_observations(forward, observations)?;
    let (pilot, likelihood) = (Pilot::of(observations), observations.likelihood());
    Inversion::automatic(forward, &pilot, likelihood, refining, training, observer)?
        .posteriors(observations, observer)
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
    refine_observations(
        forward,
        posterior,
        &gaussian(first_row, y, noise)?,
        settings,
        observer,
    )
}

/// [`refine`] under any likelihood.
pub fn refine_observations(
    forward: &dyn ForwardModel,
    posterior: &Posterior,
    observations: &Observations,
    settings: RefineSettings,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    expect_len(
        "observations, as in the posterior",
        posterior.len(),
        observations.len(),
    )?;
    expect_len(
        "parameters in the posterior",
        forward.n_parameters(),
        posterior.dim(),
    )?;
    let refiner = Refiner::new(forward, settings)?.observer(observer);
    Ok(refiner.refine_observations(observations, &|row| Ok(Some(posterior.mixture(row)?)))?)
}

/// `noise` as a [`Refiner`] takes it, which is as it is.
pub fn whole_error(noise: Noise<'_>) -> Noise<'_> {
    noise
}
