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
pub use search::{Candidate, Criterion, Search};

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
