//! What to train before sampling, and how each observation then uses it.
//!
//! Other rows may shape a row's proposal and its status, never its posterior. The choices depend only on the
//! [`Pilot`], and so not on timings, threads or blocks.

mod given;
mod mixtures;
mod reduce;
mod trial;

use forward_models::{
    AnySampler, Effort, ForwardModel, RefineSettings, Refined, Refiner, SimulationNoise,
};
use inverse_problem::{Likelihood, Observations};
use run_control::{Observer, Quiet};
use serde::{Deserialize, Serialize};

use crate::{ClosedForm, Error, Pilot, Training};
use given::GivenFeatures;
use mixtures::Guide;
use trial::Trial;

/// Fewer rows than this are each sampled thoroughly, and repay no training.
const LEAST_ROWS: usize = 100;
/// The pairs that are simulated, over the root of the job's effective draws. A sharper proposal
/// saves ever less, and this keeps the training near the point where it stops repaying.
const PAIRS_PER_ROOT: f64 = 22.0;
/// Known inputs add dimensions to what is learnt.
const MORE_FOR_GIVEN: f64 = 1.6;
const PAIRS: [f64; 2] = [8192.0, 262_144.0];
/// The most values in all the pairs, which bounds the memory where the bands are many.
const MAX_VALUES: usize = 1 << 23;
/// Fewer pairs than this guide nothing.
const LEAST_PAIRS: usize = 4096;
const PAIRS_PER_COMPONENT: usize = 250;
const MAX_COMPONENTS: usize = 400;
/// A proposal needs only the first iterations of EM.
const ITERATIONS: usize = 2;

/// What guides the sampler for every observation of one job. It never changes a posterior.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proposal {
    guide: Option<Guide>,
    effort: Effort,
    usual_solutions: usize,
    /// Whether the rows fail a test of their residuals together.
    #[serde(default)]
    shared_misfit: bool,
}

impl Proposal {
    /// From a GLLiM that was trained on the forward model's unit cube. It only gives starts to a
    /// search of the whole prior.
    pub fn given(gllim: ClosedForm) -> Self {
        Self {
            guide: Some(Guide { gllim, given: None }),
            effort: Effort::Thorough,
            usual_solutions: 1,
            shared_misfit: false,
        }
    }

    /// The same for the pilot's rows. If they are many, its GLLiM takes the search's place once it
    /// has passed a trial on some of them.
    pub(crate) fn tried(
        &self,
        forward: &dyn ForwardModel,
        pilot: &Pilot,
        likelihood: &dyn Likelihood,
        settings: &RefineSettings,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let trial = Trial::run(forward, pilot, likelihood, settings, observer)?;
        let shared_misfit = share_a_misfit(forward, pilot, likelihood, settings, observer)?;
        Self::after(trial, self.guide.clone(), shared_misfit)
    }

    fn after(
        trial: Option<Trial>,
        guide: Option<Guide>,
        shared_misfit: bool,
    ) -> Result<Self, Error> {
        let usual_solutions = trial.as_ref().map_or(1, Trial::usual_solutions);
        let effort = match (trial, &guide) {
            (None, _) => Effort::Thorough,
            (Some(trial), Some(guide)) => trial.least_effort(guide)?,
            _ => Effort::Lean,
        };
        Ok(Self {
            guide,
            effort,
            usual_solutions,
            shared_misfit,
        })
    }

    /// The GLLiM, if one was given or trained.
    pub fn gllim(&self) -> Option<&ClosedForm> {
        self.guide.as_ref().map(|guide| &guide.gllim)
    }

    /// Whether the job's residuals fail a test together, which makes every observation a misfit.
    pub fn shared_misfit(&self) -> bool {
        self.shared_misfit
    }

    /// How much each observation is given.
    pub fn effort(&self) -> Effort {
        self.effort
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
    training.map_or(Ok(()), |training| training.fit.check())?;
    let trial = Trial::run(forward, pilot, likelihood, settings, observer)?;
    let training = match (training, &trial) {
        (Some(training), _) => Some(training.clone()),
        (None, Some(trial)) => {
            repaid_training(forward, pilot, settings).filter(|_| trial.suits_a_guide())
        }
        // The other samplers have nothing but their proposal.
        (None, None) => (settings.sampler != AnySampler::Adaptive)
            .then(|| Training::default().seed(settings.seed)),
    };
    let mut guide = None;
    if let Some(mut training) = training.filter(|_| pilot.n_rows() > 0) {
        let assumed_noise = training.assume_noise(pilot, likelihood)?;
        if let Some(error) = trial.as_ref().and_then(Trial::usual_model_error) {
            add_error(&mut training.simulation.noise, error);
        }
        let given = pilot
            .observations(likelihood)?
            .and_then(|rows| rows.given());
        guide = match train(forward, &training, given, assumed_noise, observer) {
            // A model that has too few values to fit is sampled from the prior.
            Err(Error::TooFewValues { .. }) => None,
            guide => Some(guide?),
        };
    }
    let shared_misfit = share_a_misfit(forward, pilot, likelihood, settings, observer)?;
    let plain = trial.is_none() && guide.is_none() && !shared_misfit;
    (!plain)
        .then(|| Proposal::after(trial, guide, shared_misfit))
        .transpose()
}

fn share_a_misfit(
    forward: &dyn ForwardModel,
    pilot: &Pilot,
    likelihood: &dyn Likelihood,
    settings: &RefineSettings,
    observer: &dyn Observer,
) -> Result<bool, Error> {
    let observer = Quiet(observer);
    let refiner = Refiner::new(forward, *settings)?.observer(&observer);
    let observations = pilot.observations(likelihood)?;
    Ok(observations.map_or(Ok(false), |rows| refiner.share_a_misfit(&rows))?)
}

fn repaid_training(
    forward: &dyn ForwardModel,
    pilot: &Pilot,
    settings: &RefineSettings,
) -> Option<Training> {
    let more = if forward.n_given() > 0 {
        MORE_FOR_GIVEN
    } else {
        1.0
    };
    let pairs = more * PAIRS_PER_ROOT * (pilot.n_rows() as f64 * settings.target_ess).sqrt();
    let mut training = Training::default().seed(settings.seed);
    training.n_samples =
        (pairs.clamp(PAIRS[0], PAIRS[1]) as usize).min(MAX_VALUES / forward.n_bands());
    training.fit.n_components =
        Some((training.n_samples / PAIRS_PER_COMPONENT).clamp(16, MAX_COMPONENTS));
    training.fit.n_hidden = Some(0);
    training.fit.keep_outliers = true;
    training.fit.em.max_iter = ITERATIONS;
    (training.n_samples >= LEAST_PAIRS).then_some(training)
}

fn add_error(noise: &mut SimulationNoise, error: f64) {
    match noise {
        SimulationNoise::None => *noise = SimulationNoise::Absolute(error),
        SimulationNoise::PerBand(sds) => sds.iter_mut().for_each(|sd| *sd = sd.hypot(error)),
        _ => {}
    }
}

fn train(
    forward: &dyn ForwardModel,
    training: &Training,
    given: Option<faer::MatRef<f64>>,
    assumed_noise: Vec<f64>,
    observer: &dyn Observer,
) -> Result<Guide, Error> {
    let (fit, given) = match given {
        None => (training.fit(forward, observer)?, None),
        Some(given) => {
            let features = GivenFeatures::new(given);
            (
                features.fit(forward, training, given, observer)?,
                Some(features),
            )
        }
    };
    let gllim = ClosedForm::new(fit.model, assumed_noise);
    Ok(Guide { gllim, given })
}

/// The posterior of each observation of one block.
pub fn refine(
    forward: &dyn ForwardModel,
    proposal: Option<&Proposal>,
    observations: &Observations,
    settings: RefineSettings,
    observer: &dyn Observer,
) -> Result<Vec<Refined>, Error> {
    let effort = proposal.map_or(Effort::Thorough, Proposal::effort);
    let refiner = Refiner::new(forward, settings)?
        .effort(effort)
        .usual_solutions(proposal.map_or(1, |proposal| proposal.usual_solutions))
        .shared_misfit(proposal.is_some_and(Proposal::shared_misfit))
        .observer(observer);
    match proposal.and_then(|proposal| proposal.guide.as_ref()) {
        None => Ok(refiner.refine_observations(observations, &|_| Ok(None))?),
        Some(guide) => guide.refine(&refiner, &settings, observations, &Quiet(observer)),
    }
}
