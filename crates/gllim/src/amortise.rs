//! What to train before sampling, and how each observation then uses it.

use forward_models::{ForwardModel, RefineSettings, Refined, Refiner};
use inverse_problem::{Likelihood, Observations};
use run_control::{Observer, Quiet};
use serde::{Deserialize, Serialize};

use crate::{ClosedForm, Error, Pilot, Training};

/// Fewer rows than this do not repay any training.
const LEAST_ROWS: usize = 200;

/// What guides the sampler for every observation of one job. It never changes a posterior.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proposal {
    gllim: ClosedForm,
}

impl Proposal {
    /// From a GLLiM that was trained on the forward model's unit cube.
    pub fn given(gllim: ClosedForm) -> Self {
        Self { gllim }
    }
}

/// Trains as `training` says, or else as much as the pilot's rows will repay, which may be nothing.
pub fn proposal(
    forward: &dyn ForwardModel,
    pilot: &Pilot,
    likelihood: &dyn Likelihood,
    settings: &RefineSettings,
    training: Option<&Training>,
    observer: &dyn Observer,
) -> Result<Option<Proposal>, Error> {
    let mut training = match training {
        Some(training) => training.clone(),
        None if pilot.n_rows() < LEAST_ROWS || forward.n_given() > 0 => return Ok(None),
        None => Training::default().seed(settings.seed),
    };
    let assumed_noise = training.assume_noise(pilot, likelihood)?;
    // A model that has too few values to fit is sampled from the prior.
    training.fit.check()?;
    match training.fit(forward, observer) {
        Ok(fit) => Ok(Some(Proposal::given(ClosedForm::new(
            fit.model,
            assumed_noise,
        )))),
        Err(Error::TooFewValues { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The posterior of each observation of one block.
pub fn refine(
    forward: &dyn ForwardModel,
    proposal: Option<&Proposal>,
    observations: &Observations,
    settings: RefineSettings,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    let posterior = proposal
        .map(|proposal| {
            proposal
                .gllim
                .approximate_posterior(observations, &Quiet(observer))
        })
        .transpose()?;
    let mixture = |row| Ok(posterior.as_ref().map(|it| it.mixture(row)).transpose()?);
    let refiner = Refiner::new(forward, settings)?.observer(observer);
    Ok(refiner.refine_observations(observations, &mixture)?)
}
