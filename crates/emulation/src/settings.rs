//! The call that inverts within a budget.

use forward_models::{RefineSettings, Refined, Refiner};
use inverse_problem::{ForwardModel, ModelError, Observations};
use run_control::{Observer, Silent};

use crate::calls::{Budget, Done};

/// Evaluates a model at some points, and reports each result as soon as it has it. A point holds
/// the physical parameters, fixed ones included, and then any given inputs.
pub type Function<'a> = dyn Fn(&[&[f64]], &Done) -> Result<(), ModelError> + Sync + 'a;

/// Samples the posteriors of some observations.
pub type Sampling<'a> =
    dyn Fn(&Observations, RefineSettings) -> Result<Vec<Refined>, ModelError> + Sync + 'a;

/// Prepares to sample many observations under a cheap model, as by training a proposal on it.
pub type Amortiser = for<'a> fn(
    &'a dyn ForwardModel,
    &Observations,
    &RefineSettings,
    &'a dyn Observer,
) -> Result<Box<Sampling<'a>>, ModelError>;

/// An inversion that calls its model a limited number of times.
#[derive(Clone, Copy)]
pub struct Emulation<'a> {
    pub(crate) model: &'a dyn ForwardModel,
    pub(crate) settings: RefineSettings,
    pub(crate) budget: Budget<'a>,
    pub(crate) function: Option<&'a Function<'a>>,
    pub(crate) amortiser: Option<Amortiser>,
    pub(crate) spent: usize,
    pub(crate) observer: &'a dyn Observer,
}

impl<'a> Emulation<'a> {
    /// `settings` are those of the sampler that runs on the emulator.
    pub fn new(model: &'a dyn ForwardModel, settings: RefineSettings, budget: Budget<'a>) -> Self {
        Self {
            model,
            settings,
            budget,
            function: None,
            amortiser: None,
            spent: 0,
            observer: &Silent,
        }
    }

    /// Reports progress, and lets the observer cancel.
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    /// Calls the model through `function`, such as a pool of processes. By default each point is a
    /// call of its own, on all threads, unless the model prefers large batches.
    pub fn through(self, function: &'a Function<'a>) -> Self {
        Self {
            function: Some(function),
            ..self
        }
    }

    /// Samples hundreds of observations on the emulator in this way, which spares each a search of
    /// the whole prior. `gllim::within_budget` sets one.
    pub fn amortised(self, amortiser: Amortiser) -> Self {
        let amortiser = Some(amortiser);
        Self { amortiser, ..self }
    }

    /// Counts calls that were made beforehand against the budget.
    pub fn after_calls(self, spent: usize) -> Self {
        Self { spent, ..self }
    }

    /// Refuses all that the sampler would, before any call is spent.
    pub(crate) fn check(&self, observations: &Observations) -> Result<(), inverse_problem::Error> {
        Refiner::new(self.model, self.settings)?
            .refine_observations(&observations.rows(0..0), &|_| Ok(None))?;
        inverse_problem::check_given(self.model, observations.given(), observations.first_row())
    }
}
