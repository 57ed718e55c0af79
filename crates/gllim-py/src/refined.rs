//! Sampled posteriors, as arrays with a row for each observation.

use forward_models::{Estimate, Refined as Row, relabel_solutions};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use run_control::stream;

use crate::arrays::{Array, Labels, array, by_rows, labels};
use crate::failure::{Failure, Outcome};
use crate::stored::{self, Reduced};

/// Roughly the operations in sorting one parameter's kept draws.
const SORTING_COST: usize = 50_000;

#[pyclass(frozen, module = "gllim._native")]
pub struct Refined {
    rows: Vec<Row>,
    dim: usize,
}

impl Refined {
    pub fn new(rows: Vec<Row>, dim: usize) -> Self {
        Self { rows, dim }
    }

    fn estimate(&self, row: usize, physical: bool) -> &Estimate {
        match physical {
            true => &self.rows[row].physical,
            false => &self.rows[row].cube,
        }
    }

    /// An array (n, L, …) of something that each estimate holds.
    fn gather<'py>(
        &self,
        py: Python<'py>,
        physical: bool,
        axes: usize,
        fill: fn(&Estimate, &mut [f64]),
    ) -> Outcome<Array<'py>> {
        let shape = [self.rows.len(), self.dim, self.dim];
        by_rows(py, &shape[..axes], self.dim, |row, out| {
            fill(self.estimate(row, physical), out);
            Ok(())
        })
    }
}

#[pymethods]
impl Refined {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        let (rows, dim): (Vec<Row>, usize) = stored::parse("refined", bytes)?;
        let fits = |row: &Row| [&row.cube, &row.physical].map(|it| it.mean().len()) == [dim; 2];
        if !rows.iter().all(fits) {
            return Err(Failure::value("the stored results differ in size"));
        }
        Ok(Self { rows, dim })
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "refined", &(&this.get().rows, this.get().dim))
    }

    fn __len__(&self) -> usize {
        self.rows.len()
    }

    fn status<'py>(&self, py: Python<'py>) -> Labels<'py> {
        labels(py, self.rows.iter().map(|row| row.status.as_str()))
    }

    fn diagnostics<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyDict>> {
        let all = PyDict::new(py);
        let add = |name: &str, value: fn(&Row) -> f64| -> Outcome<()> {
            let values = self.rows.iter().map(value).collect();
            Ok(all.set_item(name, array(py, values, &[self.rows.len()])?)?)
        };
        add("log_evidence", |row| row.log_evidence)?;
        add("ess", |row| row.ess)?;
        add("pareto_k", |row| row.pareto_k.unwrap_or(f64::NAN))?;
        add("chi2", |row| row.chi2)?;
        add("model_error", |row| row.model_error)?;
        add("n_evaluations", |row| row.n_evaluations as f64)?;
        add("n_finite_draws", |row| row.n_finite_draws as f64)?;
        add("largest_weight", |row| row.largest_weight)?;
        Ok(all)
    }

    fn mean<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<Array<'py>> {
        self.gather(py, physical, 2, |it, out| out.copy_from_slice(it.mean()))
    }

    fn best_fit<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<Array<'py>> {
        self.gather(py, physical, 2, |it, out| {
            out.copy_from_slice(it.best_fit())
        })
    }

    fn cov<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<Array<'py>> {
        self.gather(py, physical, 3, |it, out| {
            out.copy_from_slice(&vecmath::packed_columns(it.covariance()));
        })
    }

    fn quantiles<'py>(
        &self,
        py: Python<'py>,
        physical: bool,
        levels: Vec<f64>,
    ) -> Outcome<Array<'py>> {
        let shape = [self.rows.len(), levels.len(), self.dim];
        by_rows(py, &shape, self.dim * SORTING_COST, |row, out| {
            out.copy_from_slice(&self.estimate(row, physical).quantiles(&levels)?.concat());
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
        let shape = [self.rows.len(), count, self.dim];
        by_rows(py, &shape, SORTING_COST, |row, out| {
            let mut rng = stream(seed, first_row.wrapping_add(row as u64));
            out.copy_from_slice(&self.estimate(row, physical).sample(count, &mut rng)?);
            Ok(())
        })
    }

    /// One observation's kept draws, and their weights.
    fn draws<'py>(&self, py: Python<'py>, physical: bool, row: usize) -> Outcome<[Array<'py>; 2]> {
        if row >= self.rows.len() {
            return Err(Failure::value(format!("there is no row {row}")));
        }
        let estimate = self.estimate(row, physical);
        let weights = estimate.weights();
        let count = weights.len();
        Ok([
            array(py, estimate.draws(), &[count, self.dim])?,
            array(py, weights, &[count])?,
        ])
    }

    /// The solutions' weights, means and standard deviations, each in the place of its label.
    fn solutions<'py>(&self, py: Python<'py>, physical: bool) -> Outcome<[Array<'py>; 3]> {
        let labels = py.detach(|| relabel_solutions(&self.rows))?;
        let places = labels.iter().flatten().max().map_or(0, |last| last + 1);
        let shape = [self.rows.len(), places, self.dim];
        let mut weights = vec![0.0; self.rows.len() * places];
        let mut means = vec![f64::NAN; weights.len() * self.dim];
        let mut sds = means.clone();
        for (row, labels) in labels.iter().enumerate() {
            for (solution, label) in self.estimate(row, physical).solutions().iter().zip(labels) {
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
