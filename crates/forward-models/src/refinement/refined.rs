//! The result for one observation.

use faer::{Mat, MatRef};
use inverse_problem::Status;
use serde::{Deserialize, Serialize};

use super::Estimate;
use crate::error::Error;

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
    /// The correlation between the errors of neighbouring bands that was used. It is 0 unless the
    /// model error is automatic and the residuals show one.
    #[serde(default)]
    pub error_correlation: f64,
    /// Whether the errors were taken to grow with the signal, as counts or the residuals do.
    #[serde(default)]
    pub errors_follow_signal: bool,
    /// Whether χ² is implausibly small (p < 0.001): the given errors are too large, or correlated.
    #[serde(default)]
    pub errors_overstated: bool,
    /// For each parameter, whether its posterior is densest at a bound. Empty in results that were
    /// stored in format version 1.
    #[serde(default)]
    pub against_bound: Vec<bool>,
    /// For each parameter, its posterior sd over its prior's. Near 1, the data say nothing about it.
    /// Empty in results that were stored in format version 1.
    #[serde(default)]
    pub narrowing: Vec<f64>,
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

    /// The result for an observation with nothing to refine.
    pub fn no_data(parameters: usize) -> Self {
        Self {
            status: Status::NoData,
            cube: Estimate::unknown(parameters),
            physical: Estimate::unknown(parameters),
            chi2: f64::NAN,
            model_error: f64::NAN,
            error_correlation: 0.0,
            errors_follow_signal: false,
            errors_overstated: false,
            against_bound: vec![false; parameters],
            narrowing: vec![f64::NAN; parameters],
            log_evidence: f64::NAN,
            ess: 0.0,
            pareto_k: None,
            n_evaluations: 0,
            n_finite_draws: 0,
            largest_weight: f64::NAN,
        }
    }
}

/// Labels the solutions along a series of observations, such as a spectrum, so that those with one
/// label form a curve: for each observation, the label of each of its solutions.
pub fn relabel_solutions(series: &[Refined]) -> Result<Vec<Vec<usize>>, Error> {
    let means = |refined: &Refined| {
        let solutions = refined.cube.solutions();
        let dim = refined.cube.mean().len();
        Mat::from_fn(dim, solutions.len(), |axis, k| solutions[k].mean[axis])
    };
    let means: Vec<Mat<f64>> = series.iter().map(means).collect();
    let views: Vec<MatRef<f64>> = means.iter().map(Mat::as_ref).collect();
    gmm::relabel(&views).map_err(Error::mixture)
}
