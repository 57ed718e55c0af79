//! Choosing the numbers of components and of hidden factors.

mod components;
mod folds;
mod search;
mod wide;

use covariance::Covariance;
use run_control::Observer;

pub use search::{Candidate, Criterion, Search};
use wide::Correction;

use crate::{EmSettings, Error, FitSettings, Start, Summary, TrainingData};

/// A trial fit runs this many iterations.
const TRIAL_ITERATIONS: usize = 4;

/// What is settled before the first start.
pub(crate) struct Plan {
    pub components: usize,
    /// `None` leaves the choice to the first start.
    pub hidden: Option<usize>,
    /// What the fitted model then needs.
    pub correction: Option<Correction>,
}

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// `components` is K, if it has been chosen before.
    pub(crate) fn plan(
        &self,
        components: Option<usize>,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let plan = match components
            .or(self.n_components)
            .or(self.start.n_components())
        {
            Some(components) => Plan::plain(components, self.n_hidden),
            None => self.choose_components(summary, data, observer)?,
        };
        if plan.components == 1 && self.is_wide(summary) {
            return self.plan_wide(summary, data, observer);
        }
        Ok(plan)
    }

    /// These settings, cut down to one short run.
    fn trial(&self) -> Self {
        Self {
            start: Start::default(),
            n_init: 1,
            em: EmSettings {
                max_iter: TRIAL_ITERATIONS,
                ..self.em
            },
            ..self.clone()
        }
    }
}

impl Plan {
    fn plain(components: usize, hidden: Option<usize>) -> Self {
        Self {
            components,
            hidden,
            correction: None,
        }
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
