//! The result table, which every interface shows.

use std::borrow::Cow;

use forward_models::{PackedRows, Refined};
use gmm::Components;
use run_control::map_blocks;
use serde::{Deserialize, Serialize};

use crate::marginals::{PhysicalUnits, TAIL};
use crate::{Error, Status};

const STATISTICS: [&str; 4] = ["mean", "sd", "q05", "q95"];
const DIAGNOSTICS: [&str; 4] = ["ess", "pareto_k", "chi2", "model_error"];

/// A column of the result table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResultColumn {
    /// Such as `theta_sd`, or `status`.
    pub name: String,
    /// The name without its parameter's, such as `sd`.
    pub quantity: &'static str,
    /// The parameter that it describes, if it describes one.
    pub parameter: Option<usize>,
    /// What its values mean.
    pub kind: ColumnKind,
}

/// What a column's values mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Themselves.
    Number,
    /// 1 for yes and 0 for no.
    Flag,
    /// A place in [`Status::ALL`].
    Status,
}

/// One row for each observation, in physical units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summaries {
    parameters: usize,
    width: usize,
    /// Row after row.
    values: Vec<f64>,
    /// Row after row, if refined.
    best_fits: Option<Vec<f64>>,
}

impl Summaries {
    /// The table's columns, in order.
    pub fn columns(parameter_names: &[String], refined: bool) -> Vec<ResultColumn> {
        use ColumnKind::{Flag, Number};
        let of_row = |quantity: &'static str, kind| ResultColumn {
            name: quantity.to_owned(),
            quantity,
            parameter: None,
            kind,
        };
        let of_parameter = |at: usize, quantity, kind| ResultColumn {
            name: format!("{}_{quantity}", parameter_names[at]),
            parameter: Some(at),
            ..of_row(quantity, kind)
        };
        let parameters = 0..parameter_names.len();
        let estimates = |at| STATISTICS.map(|statistic| of_parameter(at, statistic, Number));
        let mut columns: Vec<_> = parameters.clone().flat_map(estimates).collect();
        columns.push(of_row("status", ColumnKind::Status));
        if refined {
            columns.extend(DIAGNOSTICS.map(|name| of_row(name, Number)));
        }
        columns.push(of_row("log_evidence", Number));
        if refined {
            columns.extend([
                of_row("error_correlation", Number),
                of_row("errors_overstated", Flag),
            ]);
            columns.extend(
                parameters
                    .clone()
                    .map(|at| of_parameter(at, "narrowing", Number)),
            );
            columns.extend(parameters.map(|at| of_parameter(at, "against_bound", Flag)));
            columns.push(of_row("errors_follow_signal", Flag));
        }
        columns
    }

    /// `NAME_mean`, `NAME_sd`, `NAME_q05` and `NAME_q95` for each parameter.
    pub fn estimate_names(parameter_names: &[String]) -> Vec<String> {
        let columns = Self::columns(parameter_names, false).into_iter();
        columns
            .map_while(|column| column.parameter.map(|_| column.name))
            .collect()
    }

    /// `ess`, `pareto_k`, `chi2` and `model_error`.
    pub fn diagnostic_names() -> [&'static str; 4] {
        DIAGNOSTICS
    }

    /// The table of sampled posteriors over this many parameters.
    pub fn of_refined(parameters: usize, rows: &[Refined]) -> Result<Self, Error> {
        Self::of_rows(parameters, rows.len(), &|row| Cow::Borrowed(&rows[row]))
    }

    /// The table of posteriors that kept no draws.
    pub fn of_packed(rows: &PackedRows) -> Result<Self, Error> {
        Self::of_rows(rows.dim(), rows.len(), &|row| Cow::Owned(rows.row(row)))
    }

    fn of_rows<'a>(
        parameters: usize,
        count: usize,
        row: &(dyn Fn(usize) -> Cow<'a, Refined> + Sync),
    ) -> Result<Self, Error> {
        let blocks = map_blocks(count, 16, |block| {
            let (mut values, mut best_fits) = (Vec::new(), Vec::new());
            for row in block.map(row) {
                push_refined(&mut values, &row)?;
                best_fits.extend_from_slice(row.physical.best_fit());
            }
            Ok::<_, Error>((values, best_fits))
        })?;
        let (values, best_fits): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        Ok(Self {
            parameters,
            width: Self::columns(&vec![String::new(); parameters], true).len(),
            values: values.concat(),
            best_fits: Some(best_fits.concat()),
        })
    }

    /// From the rows of [`row_of_mixture`].
    pub(crate) fn alone(parameters: usize, values: Vec<f64>) -> Self {
        Self {
            parameters,
            width: Self::columns(&vec![String::new(); parameters], false).len(),
            values,
            best_fits: None,
        }
    }

    /// The number of observations.
    pub fn len(&self) -> usize {
        self.values.len() / self.width.max(1)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Every row's values, end to end.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// A row's values, in the order of [`columns`](Self::columns).
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    /// How far a row can be trusted.
    pub fn status(&self, row: usize) -> Status {
        Status::ALL[self.row(row)[self.parameters * STATISTICS.len()] as usize]
    }

    /// A row's values, in the order of [`estimate_names`](Self::estimate_names).
    pub fn estimates(&self, row: usize) -> &[f64] {
        &self.row(row)[..self.parameters * STATISTICS.len()]
    }

    /// A refined row's values, in the order of [`diagnostic_names`](Self::diagnostic_names).
    pub fn diagnostics(&self, row: usize) -> Option<&[f64; 4]> {
        self.best_fits.as_ref()?;
        self.row(row)[self.parameters * STATISTICS.len() + 1..].first_chunk()
    }

    /// The parameters to draw a row's fit at: the best fit if refined, and otherwise the mean.
    pub fn best_fit(&self, row: usize) -> Vec<f64> {
        match &self.best_fits {
            Some(fits) => fits[row * self.parameters..][..self.parameters].to_vec(),
            None => self
                .estimates(row)
                .iter()
                .step_by(STATISTICS.len())
                .copied()
                .collect(),
        }
    }
}

pub(crate) fn row_of_mixture(
    units: &PhysicalUnits,
    components: &Components,
    status: Status,
    log_evidence: f64,
) -> Vec<f64> {
    let estimates = components.dim() * STATISTICS.len();
    let mut values = vec![f64::NAN; estimates + 2];
    values[estimates] = f64::from(status as u8);
    if status != Status::NoData {
        let places = values.as_chunks_mut().0.iter_mut();
        for (parameter, statistics) in units.parameters(components).zip(places) {
            let ((mean, sd), [low, high]) = (parameter.mean_and_sd(), parameter.interval());
            *statistics = [mean, sd, low, high];
        }
        values[estimates + 1] = log_evidence;
    }
    values
}

fn push_refined(values: &mut Vec<f64>, row: &Refined) -> Result<(), Error> {
    let estimate = &row.physical;
    let (sd, ends) = (estimate.sd(), estimate.quantiles(&[TAIL, 1.0 - TAIL])?);
    let parameters = 0..sd.len();
    let statistics = |i: usize| [estimate.mean()[i], sd[i], ends[0][i], ends[1][i]];
    values.extend(parameters.clone().flat_map(statistics));
    values.extend([
        f64::from(row.status as u8),
        row.ess,
        row.pareto_k.unwrap_or(f64::NAN),
        row.chi2,
        row.model_error,
        row.log_evidence,
        row.error_correlation,
        f64::from(row.errors_overstated),
    ]);
    // Results of format version 1 have neither.
    values.extend(
        parameters
            .clone()
            .map(|i| *row.narrowing.get(i).unwrap_or(&f64::NAN)),
    );
    values.extend(parameters.map(|i| f64::from(row.against_bound.get(i) == Some(&true))));
    values.push(f64::from(row.errors_follow_signal));
    Ok(())
}
