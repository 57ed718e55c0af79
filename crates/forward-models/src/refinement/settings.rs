//! What a caller may choose.

use serde::{Deserialize, Serialize};

use crate::error::{Error, require, require_non_negative};
use crate::sampling::{AnySampler, MAX_DRAWS, Sampler};

const LEAST_BUDGET: usize = 100;

/// How to refine. The defaults need no tuning.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefineSettings {
    /// Adaptive by default.
    pub sampler: AnySampler,
    /// A standard deviation that joins every band's noise in quadrature.
    ///
    /// `None`, the default, is automatic: when the best fit's χ² is implausible (p < 0.001), it is
    /// the error that brings χ² to its degrees of freedom, and otherwise 0. The errors are then also
    /// taken as correlated if the residuals are.
    pub model_error: Option<f64>,
    /// The effective sample size at which the adaptive sampler may stop: from 1 to 10⁶, and 400 by
    /// default.
    pub target_ess: f64,
    /// The adaptive sampler's budget for one observation: from 100 to 10⁸, and 10⁶ by default.
    pub max_evaluations: usize,
    /// The most weighted draws that a result keeps, for its quantiles. `None`, the default, is
    /// 2.5 times `target_ess`, and at least 1,000. With 0 it keeps only its moments and the physical
    /// quantiles at [`Estimate::SUMMARY_PROBABILITIES`](crate::Estimate::SUMMARY_PROBABILITIES).
    pub kept_draws: Option<usize>,
    /// With an observation's number, it fixes the result on any number of threads.
    pub seed: u64,
}

impl Default for RefineSettings {
    fn default() -> Self {
        Self {
            sampler: AnySampler::default(),
            model_error: None,
            target_ess: 400.0,
            max_evaluations: 1_000_000,
            kept_draws: None,
            seed: 0,
        }
    }
}

impl RefineSettings {
    /// Refuses a setting that is out of its range.
    pub fn check(&self) -> Result<(), Error> {
        self.sampler.check()?;
        require_non_negative("model_error", self.model_error.unwrap_or(0.0))?;
        let (ess, budget) = (self.target_ess, self.max_evaluations);
        require(
            (1.0..=1e6).contains(&ess),
            "target_ess",
            "from 1 to 10^6",
            ess,
        )?;
        let valid = (LEAST_BUDGET..=MAX_DRAWS).contains(&budget);
        require(valid, "max_evaluations", "from 100 to 10^8", budget)
    }

    pub(super) fn draws_to_keep(&self) -> usize {
        (self.kept_draws).unwrap_or(((2.5 * self.target_ess) as usize).max(1000))
    }
}
