//! Results as rows of a table.

use forward_models::Refined;

use crate::marginals::{ParameterPosterior, TAIL};
use crate::{Error, Status};

const STATISTICS: [&str; 4] = ["mean", "sd", "q05", "q95"];
const DIAGNOSTICS: [&str; 4] = ["ess", "pareto_k", "chi2", "model_error"];

/// One row for each observation, in physical units.
#[derive(Clone, Debug, PartialEq)]
pub struct Summaries {
    parameters: usize,
    rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    status: Status,
    /// The statistics of each parameter; then, if refined, the diagnostics and the best fit.
    values: Vec<f64>,
}

impl Summaries {
    /// `NAME_mean`, `NAME_sd`, `NAME_q05` and `NAME_q95` for each parameter.
    pub fn estimate_names(parameter_names: &[String]) -> Vec<String> {
        let of = |name| STATISTICS.map(|statistic| format!("{name}_{statistic}"));
        parameter_names.iter().flat_map(of).collect()
    }

    /// `ess`, `pareto_k`, `chi2` and `model_error`.
    pub fn diagnostic_names() -> [&'static str; 4] {
        DIAGNOSTICS
    }

    pub(crate) fn new(parameters: usize, rows: Vec<Row>) -> Self {
        Self { parameters, rows }
    }

    /// The number of observations.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// How far a row can be trusted.
    pub fn status(&self, row: usize) -> Status {
        self.rows[row].status
    }

    /// A row's values, in the order of [`estimate_names`](Self::estimate_names).
    pub fn estimates(&self, row: usize) -> &[f64] {
        &self.rows[row].values[..self.parameters * STATISTICS.len()]
    }

    /// A refined row's values, in the order of [`diagnostic_names`](Self::diagnostic_names).
    pub fn diagnostics(&self, row: usize) -> Option<&[f64; 4]> {
        self.rows[row].values[self.parameters * STATISTICS.len()..].first_chunk()
    }

    /// The parameters to draw a row's fit at: the best fit if refined, and otherwise the mean.
    pub fn best_fit(&self, row: usize) -> Vec<f64> {
        let values = &self.rows[row].values;
        match self.diagnostics(row) {
            Some(_) => values[values.len() - self.parameters..].to_vec(),
            None => values.iter().step_by(STATISTICS.len()).copied().collect(),
        }
    }
}

impl Row {
    pub fn of_marginals<'a>(
        status: Status,
        marginals: impl ExactSizeIterator<Item = ParameterPosterior<'a>>,
    ) -> Self {
        let mut values = vec![f64::NAN; marginals.len() * STATISTICS.len()];
        if status != Status::NoData {
            for (statistics, marginal) in values.as_chunks_mut().0.iter_mut().zip(marginals) {
                let ((mean, sd), [low, high]) = (marginal.mean_and_sd(), marginal.interval());
                *statistics = [mean, sd, low, high];
            }
        }
        Self { status, values }
    }

    pub fn of_refined(refined: &Refined) -> Result<Self, Error> {
        let estimate = &refined.physical;
        let (sd, ends) = (estimate.sd(), estimate.quantiles(&[TAIL, 1.0 - TAIL])?);
        let statistics = |i: usize| [estimate.mean()[i], sd[i], ends[0][i], ends[1][i]];
        let mut values: Vec<f64> = (0..sd.len()).flat_map(statistics).collect();
        let pareto_k = refined.pareto_k.unwrap_or(f64::NAN);
        values.extend([refined.ess, pareto_k, refined.chi2, refined.model_error]);
        values.extend(estimate.best_fit());
        Ok(Self {
            status: refined.status.into(),
            values,
        })
    }
}
