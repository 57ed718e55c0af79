//! The result for one observation.

pub use inverse_problem::Status;
use serde::{Deserialize, Serialize};

use super::Estimate;

/// The coordinates that parameters are given in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Units {
    /// The unit cube's.
    Cube,
    /// The model's own.
    Physical,
}

/// The posterior of one observation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refined {
    /// Read this first.
    pub status: Status,
    /// The parameters in the unit cube.
    pub cube: Estimate,
    /// The parameters in physical units, from the transformed draws.
    pub physical: Estimate,
    /// The best fit's χ² under the errors that were given: an automatic model error counts only
    /// when it stands in for the noise.
    pub chi2: f64,
    /// The model error that was used.
    pub model_error: f64,
    /// ln p(y), under the errors that were used.
    pub log_evidence: f64,
    /// The effective sample size.
    pub ess: f64,
    /// The tail index of the importance weights; absent after tempering, or if they have no tail.
    pub pareto_k: Option<f64>,
    /// The points at which the model was evaluated.
    pub n_evaluations: usize,
    /// The draws behind the estimate at which the posterior density is not zero.
    pub n_finite_draws: usize,
    /// The heaviest draw's share of the weight.
    pub largest_weight: f64,
}

impl Refined {
    /// [`cube`](Self::cube) or [`physical`](Self::physical).
    pub fn estimate(&self, units: Units) -> &Estimate {
        match units {
            Units::Cube => &self.cube,
            Units::Physical => &self.physical,
        }
    }

    pub(super) fn no_data(parameters: usize) -> Self {
        Self {
            status: Status::NoData,
            cube: Estimate::unknown(parameters),
            physical: Estimate::unknown(parameters),
            chi2: f64::NAN,
            model_error: f64::NAN,
            log_evidence: f64::NAN,
            ess: 0.0,
            pareto_k: None,
            n_evaluations: 0,
            n_finite_draws: 0,
            largest_weight: f64::NAN,
        }
    }
}
