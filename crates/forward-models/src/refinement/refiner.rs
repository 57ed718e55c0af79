//! The call that refines a batch of observations.

use std::sync::atomic::AtomicUsize;

use faer::MatRef;
use inverse_problem::{ForwardModel, Noise, Observations, check_given, dimensions, priors_of};
use run_control::{Observer, Silent, Stage, child_seed};

use super::batch::{Batch, Proposals};
use super::model_error::first_errors;
use super::one_row::Method;
use super::{RefineSettings, Refined, shared};
use crate::draws::Points;
use crate::error::{Error, require, require_count};
use crate::optimise::{LocalFit, local_fits};
use crate::sampling::{AnySampler, Effort, Sampler};
use crate::target::{Coordinates, Neighbours, Problem, Target, map_rows};

/// Samples the posteriors of observations under a forward model.
#[derive(Clone, Copy)]
pub struct Refiner<'a> {
    model: &'a dyn ForwardModel,
    settings: RefineSettings,
    effort: Effort,
    usual_solutions: usize,
    rugged: Option<&'a AtomicUsize>,
    shared_misfit: bool,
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
            rugged: None,
            shared_misfit: false,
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

    /// Adds to `count` each observation whose proposal stood in for the search, but led to several
    /// poor optima, so that it was searched after all.
    pub fn count_rugged(self, count: &'a AtomicUsize) -> Self {
        let rugged = Some(count);
        Self { rugged, ..self }
    }

    /// If true, every observation is at best a misfit. See
    /// [`share_a_misfit`](Self::share_a_misfit).
    pub fn shared_misfit(self, shared_misfit: bool) -> Self {
        Self {
            shared_misfit,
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
        let problem = self.problem(observations, settings.max_evaluations);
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
                rugged: self.rugged,
            },
            usual_solutions: self.usual_solutions,
            shared_misfit: self.shared_misfit,
            stage: Stage::begin(self.observer, "refining", count)?,
        };
        // Another sampler calls the model as it goes, and cannot wait for other observations.
        let together = model.prefers_large_batches() && batch.method.other_sampler.is_none();
        map_rows(&problem.coordinates, count, together, |index, exchange| {
            batch.refine(index, exchange)
        })
    }

    /// Whether the observations' residuals, taken together, are systematic or far from white.
    /// It may seek the best fit of each, so give it a sample of a few hundred.
    pub fn share_a_misfit(&self, observations: &Observations) -> Result<bool, Error> {
        let problem = self.problem(observations, shared::MOST_EVALUATIONS);
        let rows = shared::testable_rows(&problem, observations);
        if rows.is_empty() || self.settings.model_error.is_some() {
            return Ok(false);
        }
        self.check(&problem, observations)?;
        let (together, seed) = (self.model.prefers_large_batches(), self.settings.seed);
        shared::share_a_misfit(&problem, &rows, together, child_seed(seed, 3))
    }

    /// For each observation, the separate optima that short descents reach from the columns of
    /// `starts` (L, n), in the unit cube. The best comes first. The noise must be given.
    pub fn local_fits(
        &self,
        observations: &Observations,
        starts: MatRef<f64>,
    ) -> Result<Vec<Vec<LocalFit>>, Error> {
        let problem = self.problem(observations, self.settings.max_evaluations);
        self.check(&problem, observations)?;
        let parameters = self.model.n_parameters();
        require_count("parameters in each point", parameters, starts.nrows())?;
        let model_error = self.settings.model_error.or(Some(0.0));
        let of_row = async |index: usize, exchange| {
            let (row, n_free) = (observations.row(index), problem.coordinates.n_free);
            let errors = first_errors(problem.likelihood, &row, n_free, model_error);
            let errors = errors.ok_or(Error::NoiseNeeded)?;
            let mut target = Target::new(&problem, row, errors, exchange)?;
            local_fits(&mut target, Points::from_columns(starts)).await
        };
        let together = self.model.prefers_large_batches();
        map_rows(&problem.coordinates, observations.len(), together, of_row)
    }

    fn problem<'b>(
        &'b self,
        observations: &Observations<'b>,
        most_evaluations: usize,
    ) -> Problem<'b> {
        Problem {
            coordinates: Coordinates::new(self.model),
            likelihood: observations.likelihood(),
            neighbours: Neighbours::new(self.model),
            observer: self.observer,
            wanted_ess: self.settings.target_ess,
            max_evaluations: self.settings.max_evaluations.min(most_evaluations),
        }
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
