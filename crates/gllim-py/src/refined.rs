//! Sampled posteriors, as arrays with a row for each observation.

use std::borrow::Cow;

use forward_models::{Estimate, PackedRows, Refined as Row, Units, relabel_solutions};
use gllim::Summaries;
use gllim_io::Posteriors;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use run_control::stream;

use crate::arrays::{Array, Labels, array, by_rows, labels};
use crate::failure::{Failure, Outcome};
use crate::result_table::ResultTable;
use crate::run;
use crate::stored::{self, Reduced};

/// Roughly the operations in sorting one parameter's kept draws.
const SORTING_COST: usize = 50_000;

#[pyclass(frozen, module = "gllim._native")]
pub struct Refined {
    rows: Rows,
    dim: usize,
}

enum Rows {
    Whole(Vec<Row>),
    Packed(PackedRows),
}

fn estimate(row: &Row, physical: bool) -> &Estimate {
    row.estimate(if physical {
        Units::Physical
    } else {
        Units::Cube
    })
}

impl From<PackedRows> for Refined {
    fn from(mut rows: PackedRows) -> Self {
        rows.shrink_to_fit();
        Self {
            dim: rows.dim(),
            rows: Rows::Packed(rows),
        }
    }
}

impl Refined {
    pub fn new(rows: Vec<Row>, dim: usize) -> Self {
        let rows = Rows::Whole(rows);
        Self { rows, dim }
    }

    /// From rows that kept no draws.
    pub fn packed(rows: impl IntoIterator<Item = Row>, dim: usize) -> Outcome<Self> {
        let mut packed = PackedRows::new(dim);
        rows.into_iter().try_for_each(|row| packed.push(&row))?;
        Ok(packed.into())
    }

    pub fn stored(&self) -> Posteriors<'_> {
        match &self.rows {
            Rows::Whole(rows) => Posteriors::Refined(rows.into()),
            Rows::Packed(rows) => Posteriors::Packed(Cow::Borrowed(rows)),
        }
    }

    fn row(&self, row: usize) -> Cow<'_, Row> {
        match &self.rows {
            Rows::Whole(rows) => Cow::Borrowed(&rows[row]),
            Rows::Packed(rows) => Cow::Owned(rows.row(row)),
        }
    }

    fn iter(&self) -> impl Iterator<Item = Cow<'_, Row>> {
        (0..self.__len__()).map(|row| self.row(row))
    }

    fn check_row(&self, row: usize) -> Outcome<()> {
        match row < self.__len__() {
            true => Ok(()),
            false => Err(Failure::value(format!("there is no row {row}"))),
        }
    }

    /// An array (n, L, …) of something that each row holds.
    fn gather<'py>(
        &self,
        py: Python<'py>,
        axes: usize,
        fill: &(dyn Fn(&Row, &mut [f64]) + Sync),
    ) -> Outcome<Array<'py>> {
        let shape = [self.__len__(), self.dim, self.dim];
        by_rows(py, &shape[..axes], 100 * self.dim, |row, out| {
            fill(&self.row(row), out);
            Ok(())
        })
    }
}

type Diagnostic = (&'static str, fn(&Row) -> f64);

const DIAGNOSTICS: [Diagnostic; 12] = [
    ("log_evidence", |row| row.log_evidence),
    ("ess", |row| row.ess),
    ("pareto_k", |row| row.pareto_k.unwrap_or(f64::NAN)),
    ("chi2", |row| row.chi2),
    ("model_error", |row| row.model_error),
    ("error_correlation", |row| row.error_correlation),
    ("errors_follow_signal", |row| {
        f64::from(row.errors_follow_signal)
    }),
    ("errors_overstated", |row| f64::from(row.errors_overstated)),
    ("n_evaluations", |row| row.n_evaluations as f64),
    ("n_finite_draws", |row| row.n_finite_draws as f64),
    ("largest_weight", |row| row.largest_weight),
    // The effective size of the draws that were kept; infinite if none were.
    ("kept_ess", |row| {
        let weights = row.cube.weights().into_iter();
        weights
            .fold(0.0, |sum: f64, weight| sum + weight * weight)
            .recip()
    }),
];

#[pymethods]
impl Refined {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        if let Ok(rows) = stored::parse::<PackedRows>("packed rows", bytes) {
            return Ok(rows.into());
        }
        let (rows, dim): (Vec<Row>, usize) = stored::parse("refined", bytes)?;
        let fits = |row: &Row| [&row.cube, &row.physical].map(|it| it.mean().len()) == [dim; 2];
        if !rows.iter().all(fits) {
            return Err(Failure::value("the stored results differ in size"));
        }
        Ok(Self::new(rows, dim))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        match &this.get().rows {
            Rows::Whole(rows) => stored::reduce(this, "refined", &(rows, this.get().dim)),
            Rows::Packed(rows) => stored::reduce(this, "packed rows", rows),
        }
    }

    fn __len__(&self) -> usize {
        match &self.rows {
            Rows::Whole(rows) => rows.len(),
            Rows::Packed(rows) => rows.len(),
        }
    }

    fn select(&self, rows: Vec<usize>) -> Outcome<Self> {
        rows.iter().try_for_each(|&row| self.check_row(row))?;
        let rows = rows.into_iter().map(|row| self.row(row).into_owned());
        match self.rows {
            Rows::Whole(_) => Ok(Self::new(rows.collect(), self.dim)),
            Rows::Packed(_) => Self::packed(rows, self.dim),
        }
    }

    fn has_draws(&self) -> bool {
        !self.iter().any(|row| row.physical.dropped_draws())
    }

    /// The probabilities of the physical quantiles that are kept without draws.
    #[staticmethod]
    fn summary_levels() -> Vec<f64> {
        Estimate::SUMMARY_PROBABILITIES.into()
    }

    fn table(&self, py: Python<'_>, names: Vec<String>) -> Outcome<ResultTable> {
        let table = run::sized(py, self.__len__() * self.dim * SORTING_COST, |_| {
            Ok(match &self.rows {
                Rows::Whole(rows) => Summaries::of_refined(self.dim, rows)?,
                Rows::Packed(rows) => Summaries::of_packed(rows)?,
            })
        })?;
        Ok(ResultTable {
            table,
            names,
            refined: true,
        })
    }

    fn status<'py>(&self, py: Python<'py>) -> Labels<'py> {
        labels(py, self.iter().map(|row| row.status.as_str()))
    }

    fn diagnostics<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyDict>> {
        let mut columns = DIAGNOSTICS.map(|_| Vec::with_capacity(self.__len__()));
        for row in self.iter() {
            for (column, (_, value)) in columns.iter_mut().zip(DIAGNOSTICS) {
                column.push(value(&row));
            }
        }
        let all = PyDict::new(py);
        for (column, (name, _)) in columns.into_iter().zip(DIAGNOSTICS) {
            all.set_item(name, array(py, column, &[self.__len__()])?)?;
        }
        Ok(all)
    }

    fn mean<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<Array<'py>> {
        self.gather(py, 2, &|row, out| {
            out.copy_from_slice(estimate(row, physical).mean())
        })
    }

    fn best_fit<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<Array<'py>> {
        self.gather(py, 2, &|row, out| {
            out.copy_from_slice(estimate(row, physical).best_fit())
        })
    }

    fn cov<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<Array<'py>> {
        self.gather(py, 3, &|row, out| {
            let covariance = estimate(row, physical).covariance();
            out.copy_from_slice(&vecmath::packed_columns(covariance));
        })
    }

    /// NaN in results of format version 1.
    fn narrowing<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.gather(py, 2, &|row, out| {
            for (i, out) in out.iter_mut().enumerate() {
                *out = *row.narrowing.get(i).unwrap_or(&f64::NAN);
            }
        })
    }

    fn against_bound<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.gather(py, 2, &|row, out| {
            for (out, &flag) in out.iter_mut().zip(&row.against_bound) {
                *out = f64::from(flag);
            }
        })
    }

    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        physical: bool,
        levels: Vec<f64>,
    ) -> Outcome<Array<'py>> {
        let shape = [self.__len__(), levels.len(), self.dim];
        by_rows(py, &shape, self.dim * SORTING_COST, |row, out| {
            out.copy_from_slice(
                &estimate(&self.row(row), physical)
                    .quantiles(&levels)?
                    .concat(),
            );
            Ok(())
        })
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        physical: bool,
        count: usize,
        seed: u64,
        first_row: u64,
    ) -> Outcome<Array<'py>> {
        let shape = [self.__len__(), count, self.dim];
        by_rows(py, &shape, SORTING_COST, |row, out| {
            let mut rng = stream(seed, first_row.wrapping_add(row as u64));
            out.copy_from_slice(&estimate(&self.row(row), physical).sample(count, &mut rng)?);
            Ok(())
        })
    }

    /// One observation's kept draws, and their weights.
    fn draws<'py>(&self, py: Python<'py>, physical: bool, row: usize) -> Outcome<[Array<'py>; 2]> {
        self.check_row(row)?;
        let row = self.row(row);
        let estimate = estimate(&row, physical);
        let weights = estimate.weights();
        let count = weights.len();
        Ok([
            array(py, estimate.draws(), &[count, self.dim])?,
            array(py, weights, &[count])?,
        ])
    }

    /// The solutions' weights, means and standard deviations, each in the place of its label.
    fn solutions<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<[Array<'py>; 3]> {
        let rows: Cow<[Row]> = match &self.rows {
            Rows::Whole(rows) => rows.into(),
            Rows::Packed(_) => self.iter().map(Cow::into_owned).collect(),
        };
        let labels = py.detach(|| relabel_solutions(&rows))?;
        let places = labels.iter().flatten().max().map_or(0, |last| last + 1);
        let shape = [rows.len(), places, self.dim];
        let mut weights = vec![0.0; rows.len() * places];
        let mut means = vec![f64::NAN; weights.len() * self.dim];
        let mut sds = means.clone();
        for (row, labels) in labels.iter().enumerate() {
            for (solution, label) in estimate(&rows[row], physical)
                .solutions()
                .iter()
                .zip(labels)
            {
                let place = row * places + label;
                weights[place] = solution.weight;
                means[place * self.dim..][..self.dim].copy_from_slice(&solution.mean);
                sds[place * self.dim..][..self.dim].copy_from_slice(&solution.sd);
            }
        }
        Ok([
            array(py, weights, &shape[..2])?,
            array(py, means, &shape)?,
            array(py, sds, &shape)?,
        ])
    }
}
