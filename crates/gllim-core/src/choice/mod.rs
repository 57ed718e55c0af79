//! Choosing the numbers of components and of hidden factors.

mod components;
mod correction;
mod folds;
mod search;
mod trial;
mod wide;

use covariance::Covariance;
use run_control::Observer;

use correction::Correction;
use folds::{Folds, least_samples};
pub use search::{Candidate, Criterion, Search};
use trial::Trial;

use crate::data::subsample;
use crate::{Error, FitSettings, Summary, TrainingData};

/// What is settled before the first start.
pub(crate) struct Plan {
    pub components: usize,
    /// `None` leaves the choice to the first start.
    pub hidden: Option<usize>,
    /// What the fitted model then needs.
    pub correction: Option<Correction>,
}

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    pub(crate) fn plan(
        &self,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let most = match self.n_components.or(self.start.n_components()) {
            None => self.most_components(summary),
            Some(1) if self.is_wide(summary) => 1,
            Some(components) => return Ok(Plan::plain(components, self.n_hidden)),
        };
        self.choose_components(most, summary, data, observer)
    }

    /// The plan for a checkpoint, which holds the sizes but not the correction.
    pub(crate) fn plan_to_resume(
        &self,
        (components, hidden): (usize, usize),
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Plan, Error> {
        let (plan, saved) = (
            self.plan(summary, data, observer)?,
            Plan::plain(components, Some(hidden)),
        );
        if plan.components == components && plan.hidden.is_none_or(|planned| planned == hidden) {
            return Ok(Plan {
                correction: plan.correction,
                ..saved
            });
        }
        // Another release or seed chose these sizes, so their correction has to be measured.
        let most = self.most_components(summary);
        let too_few = summary.n_samples() < least_samples(summary.n_observed());
        if !self.chooses_factors() || too_few || components > most {
            return Ok(saved);
        }
        let folds = Folds::new(
            &subsample(data, summary, most, self.seed, observer)?,
            self.seed,
        )?;
        let Trial {
            mut plan, means, ..
        } = self.try_plan(saved, &folds, summary, observer)?;
        if components == 1 && self.is_wide(summary) {
            plan.correction = Some(self.wide_correction(&means, &folds, summary)?);
        }
        Ok(plan)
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
