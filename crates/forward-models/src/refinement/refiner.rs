//! The call that refines a batch of observations.

use std::rc::Rc;

use faer::MatRef;
use gmm::Mixture;
use inverse_problem::{
    ForwardModel, Noise, Observations, Priors, check_given, dimensions, priors_of,
};
use run_control::{Observer, Silent, Stage, Stream, child_seed, map_blocks, stream};

use super::model_error::first_errors;
use super::one_row::{Method, Outcome, has_other_solution};
use super::summary::{Located, Summary};
use super::{RefineSettings, Refined};
use crate::draws::Points;
use crate::error::{Error, ModelError, require, require_count};
use crate::optimise::{Optima, find_optima};
use crate::proposal::StudentMixture;
use crate::sampling::{AnySampler, Effort, Sampler};
use crate::target::{Coordinates, Exchange, Neighbours, Problem, Target, run_alone, run_together};

/// The most observations whose points go to the model together, on one thread.
const MAX_GROUP: usize = 1024;
/// A model that had no value at this many points is taken to have none.
const LEAST_TRIES: usize = 10_000;

/// Gives the proposal for the observation at a position in the batch, in unit-cube coordinates.
/// `None` leaves the sampler to start from the prior. It is not asked about one with no data.
pub type Proposals<'a> = dyn Fn(usize) -> Result<Option<Mixture>, ModelError> + Sync + 'a;

/// Samples the posteriors of observations under a forward model.
#[derive(Clone, Copy)]
pub struct Refiner<'a> {
    model: &'a dyn ForwardModel,
    settings: RefineSettings,
    effort: Effort,
    usual_solutions: usize,
    own_sampler: Option<&'a dyn Sampler>,
    observer: &'a dyn Observer,
    first_row: u64,
}

impl<'a> Refiner<'a> {
    /// Checks the settings.
    pub fn new(model: &'a dyn ForwardModel, settings: RefineSettings) -> Result<Self, Error> {
        dimensions(model)?;
        settings.check()?;
        Ok(Self {
            model,
            settings,
            effort: Effort::default(),
            usual_solutions: 1,
            own_sampler: None,
            observer: &Silent,
            first_row: 0,
        })
    }

    /// Reports each finished observation, and lets the observer cancel within one.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// The number of the first observation in [`refine`](Self::refine). Random streams follow
    /// these numbers, so a series gives the same results however it is cut into batches.
    pub fn first_row(self, first_row: u64) -> Self {
        Self { first_row, ..self }
    }

    /// How much the adaptive sampler spends on each observation.
    pub fn effort(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    /// How many separate solutions observations commonly have. A proposal that stands in for the
    /// search and leads to fewer is checked by a search.
    pub fn usual_solutions(self, usual_solutions: usize) -> Self {
        Self {
            usual_solutions,
            ..self
        }
    }

    /// Uses a sampler of your own in place of the one in the settings.
    pub fn sampler(self, sampler: &'a dyn Sampler) -> Self {
        let own_sampler = Some(sampler);
        Self {
            own_sampler,
            ..self
        }
    }

    /// [`refine_observations`](Self::refine_observations) for the columns of `y` (D, n), with
    /// independent Gaussian noise.
    pub fn refine(
        &self,
        y: MatRef<f64>,
        noise: Noise,
        proposals: &Proposals,
    ) -> Result<Vec<Refined>, Error> {
        require_count("bands in each observation", self.model.n_bands(), y.nrows())?;
        let gaussian = &inverse_problem::likelihoods::Gaussian;
        let observations = Observations::new(y, noise, gaussian, None, self.first_row)?;
        self.refine_observations(&observations, proposals)
    }

    /// The posterior of each observation, on all threads.
    ///
    /// One whose errors are zero and cannot be estimated has no data. If that leaves nothing to
    /// refine, the call is refused.
    pub fn refine_observations(
        &self,
        observations: &Observations,
        proposals: &Proposals,
    ) -> Result<Vec<Refined>, Error> {
        let (model, settings, count) = (self.model, &self.settings, observations.len());
        let problem = Problem {
            coordinates: Coordinates::new(model),
            likelihood: observations.likelihood(),
            neighbours: Neighbours::new(model),
            observer: self.observer,
            wanted_ess: settings.target_ess,
            max_evaluations: settings.max_evaluations,
        };
        self.check(&problem, observations)?;
        let batch = Batch {
            problem: &problem,
            prior: priors_of(model)?,
            observations,
            proposals,
            settings,
            method: Method {
                other_sampler: (self.own_sampler)
                    .or((settings.sampler != AnySampler::Adaptive).then_some(&settings.sampler)),
                effort: self.effort,
                automatic_error: settings.model_error.is_none(),
            },
            usual_solutions: self.usual_solutions,
            stage: Stage::begin(self.observer, "refining", count)?,
        };
        // Another sampler calls the model as it goes, and cannot wait for other observations.
        let together = model.prefers_large_batches() && batch.method.other_sampler.is_none();
        let group = if together {
            count.div_ceil(2).clamp(1, MAX_GROUP)
        } else {
            1
        };
        let groups = map_blocks(count, group, |rows| match rows.len() {
            1 => Ok(vec![run_alone(batch.refine(rows.start, None))?]),
            len => run_together(&problem.coordinates, len, |index, exchange| {
                batch.refine(rows.start + index, Some(exchange))
            }),
        })?;
        Ok(groups.into_iter().flatten().collect())
    }

    fn check(&self, problem: &Problem, observations: &Observations) -> Result<(), Error> {
        self.own_sampler.map_or(Ok(()), Sampler::check)?;
        require_count(
            "bands in each observation",
            self.model.n_bands(),
            observations.n_bands(),
        )?;
        check_given(self.model, observations.given(), observations.first_row())?;
        let (likelihood, model_error) = (problem.likelihood, self.settings.model_error);
        let valid = likelihood.takes_model_error() || model_error.is_none_or(|error| error == 0.0);
        require(
            valid,
            "model_error",
            "0 or automatic for this kind of noise",
            model_error.unwrap_or(0.0),
        )?;
        let rows = (0..observations.len()).map(|index| observations.row(index));
        let mut with_values = rows.filter(|row| !row.bands.is_empty()).peekable();
        let usable =
            |row| first_errors(likelihood, &row, problem.coordinates.n_free, model_error).is_some();
        if with_values.peek().is_some() && !with_values.any(usable) {
            return Err(Error::NoiseNeeded);
        }
        Ok(())
    }
}

struct Batch<'a> {
    problem: &'a Problem<'a>,
    prior: Priors,
    observations: &'a Observations<'a>,
    proposals: &'a Proposals<'a>,
    settings: &'a RefineSettings,
    method: Method<'a>,
    usual_solutions: usize,
    stage: Stage<'a>,
}

impl Batch<'_> {
    async fn refine(&self, index: usize, exchange: Option<Rc<Exchange>>) -> Result<Refined, Error> {
        let (problem, row) = (self.problem, self.observations.row(index));
        let (dim, n_free) = (problem.coordinates.dim(), problem.coordinates.n_free);
        let mut refined = Refined::no_data(dim);
        if let Some(errors) =
            first_errors(problem.likelihood, &row, n_free, self.settings.model_error)
        {
            let proposal = (self.proposals)(index).map_err(Error::Proposal)?;
            let proposal_dim = proposal.as_ref().map_or(dim, Mixture::dim);
            require_count("parameters in the proposal", dim, proposal_dim)?;
            let rng = &mut stream(child_seed(self.settings.seed, 2), row.number);
            let mut target = Target::new(problem, row, errors, exchange)?;
            let outcome = self.method.run(&mut target, proposal.as_ref(), rng).await?;
            // With known inputs the fault may be this observation's alone.
            if !target.has_values()
                && target.row().given.is_empty()
                && target.n_evaluations() >= LEAST_TRIES
            {
                return Err(Error::NothingSimulated(target.n_evaluations()));
            }
            let guided = outcome.guided;
            refined = self.summarise(&target, outcome, rng);
            let solutions = refined.cube.solutions();
            if guided && solutions.len() < self.usual_solutions {
                let (mut optima, proposal) = (Optima::default(), proposal.as_ref());
                find_optima(&mut target, &mut optima, proposal, rng).await?;
                if has_other_solution(&target, &optima, solutions) {
                    let outcome = self
                        .method
                        .search_and_sample(&mut target, optima, proposal, rng)
                        .await?;
                    refined = self.summarise(&target, outcome, rng);
                }
            }
            refined.n_evaluations = target.n_evaluations();
        }
        self.stage.advance(1)?;
        Ok(refined)
    }

    /// Where no draw has weight, the prior is all that is known.
    fn summarise(&self, target: &Target, outcome: Outcome, rng: &mut Stream) -> Refined {
        const PRIOR_DRAWS: usize = 1024;
        let (status, coordinates) = (outcome.status(), target.coordinates());
        let Outcome {
            sample,
            assessment,
            n_solutions,
            ..
        } = outcome;
        let (mut points, mut weights) = (sample.points, &sample.weights[..]);
        if weights.is_empty() {
            points = StudentMixture::uniform(coordinates.dim()).draw(PRIOR_DRAWS, rng);
            coordinates.move_from_cube(&mut points);
            weights = &[1.0 / PRIOR_DRAWS as f64; PRIOR_DRAWS];
        }
        let locate = |mut cube: Points| {
            let mut physical = cube.clone();
            coordinates.move_to_physical(&mut physical);
            coordinates.move_to_cube(&mut cube);
            Located { cube, physical }
        };
        let best = locate(Points::from_packed(
            coordinates.dim(),
            &assessment.fit.best_fit,
        ));
        let summary = Summary {
            prior: &self.prior,
            sampled: (!coordinates.scored.is_empty()).then(|| points.clone()),
            draws: locate(points),
            weights,
            best_fit: [best.cube.point(0), best.physical.point(0)],
            n_solutions,
            kept_draws: self.settings.draws_to_keep(),
        };
        Refined {
            status,
            chi2: assessment.fit.chi2,
            model_error: assessment.model_error,
            error_correlation: target.errors().correlation,
            errors_overstated: assessment.fit.overstated,
            log_evidence: sample.log_evidence,
            ess: sample.ess,
            pareto_k: sample.pareto_k,
            n_finite_draws: sample.weights.len(),
            ..summary.finish(rng)
        }
    }
}
