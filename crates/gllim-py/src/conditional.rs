//! GLLiM's two conditional densities.

use faer::MatRef;
use gllim::PhysicalPosterior;
use gllim::gllim_core::{self as core, ConditionalError, gmm};
use numpy::{PyReadonlyArray3, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use run_control::Observer;

use crate::arrays::{
    Array, Labels, Rows, array, by_rows, columns, copy_of, labels, rows_of, zeros,
};
use crate::failure::Outcome;
use crate::priors::Priors;
use crate::result_table::ResultTable;
use crate::run::{self, Caller};
use crate::stored::{self, Reduced};

#[pyclass(frozen, module = "gllim._native")]
pub struct Posterior(pub core::Posterior);

/// Roughly the operations that one component of one row costs.
const COMPONENT_COST: usize = 1000;

impl Posterior {
    fn cost(&self) -> usize {
        self.0.len() * self.0.n_components() * COMPONENT_COST
    }

    fn physical(&self, priors: Option<&Priors>) -> Result<PhysicalPosterior<'_>, gllim::Error> {
        PhysicalPosterior::new(&self.0, priors.map(|priors| &priors.0))
    }

    /// An array with one `row_shape` for each observation.
    fn query<'py, E: std::error::Error + Send + Sync + 'static>(
        &self,
        py: Python<'py>,
        row_shape: &[usize],
        query: impl FnOnce(&Caller) -> Result<Vec<f64>, E> + Send,
    ) -> Outcome<Array<'py>> {
        let shape = [&[self.0.len()], row_shape].concat();
        let cost = shape.iter().fold(10, |cost, n| n.saturating_mul(cost));
        let values = run::sized(py, self.cost().max(cost), |caller| Ok(query(caller)?))?;
        array(py, values, &shape)
    }
}

#[pymethods]
impl Posterior {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("posterior", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "posterior", &this.get().0)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    #[getter]
    fn n_components(&self) -> usize {
        self.0.n_components()
    }

    fn all_ok(&self) -> bool {
        self.0.status().iter().all(|&row| row == core::Status::Ok)
    }

    fn status<'py>(&self, py: Python<'py>) -> Labels<'py> {
        labels(py, self.0.status().iter().map(|status| status.name()))
    }

    fn mean<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        rows_of(py, self.0.mean())
    }

    fn cov<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        let shape = [self.0.len(), self.0.dim(), self.0.dim()];
        copy_of(py, self.0.covariances(), &shape)
    }

    fn log_evidence<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        copy_of(py, self.0.log_evidence(), &[self.0.len()])
    }

    fn weights<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        let shape = [self.0.n_components()];
        self.query(py, &shape, |caller| self.0.component_weights(caller))
    }

    fn means<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        let shape = [self.0.n_components(), self.0.dim()];
        self.query(py, &shape, |caller| self.0.component_means(caller))
    }

    /// One row stands for all, if they are the same.
    fn covs<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        let shape = [1, self.0.n_components(), self.0.dim(), self.0.dim()];
        match self.0.shared_covariances() {
            Some(shared) => array(py, shared, &shape),
            None => self.query(py, &shape[1..], |caller| {
                self.0.component_covariances(caller)
            }),
        }
    }

    fn quantiles<'py>(&self, py: Python<'py>, levels: Vec<f64>) -> Outcome<Array<'py>> {
        let shape = [levels.len(), self.0.dim()];
        self.query(py, &shape, |caller| self.0.quantiles(&levels, caller))
    }

    fn log_prob<'py>(&self, py: Python<'py>, x: Rows<'py>) -> Outcome<Array<'py>> {
        let x = columns(&x)?;
        self.query(py, &[], |caller| self.0.log_density(x, caller))
    }

    fn sample<'py>(
        &self,
        py: Python<'py>,
        draws: usize,
        seed: u64,
        first_row: u64,
    ) -> Outcome<Array<'py>> {
        let shape = [draws, self.0.dim()];
        self.query(py, &shape, |caller| {
            self.0.sample(draws, seed, first_row, caller)
        })
    }

    fn sample_row<'py>(
        &self,
        py: Python<'py>,
        row: usize,
        draws: usize,
        seed: u64,
    ) -> Outcome<Array<'py>> {
        let (mixture, shape) = (self.0.mixture(row)?, [draws, self.0.dim()]);
        let mut values = zeros(&shape)?;
        py.detach(|| mixture.sample_into(&mut values, &mut run_control::stream(seed, row as u64)));
        array(py, values, &shape)
    }

    fn select(&self, rows: Vec<usize>) -> Outcome<Self> {
        Ok(Self(self.0.select(&rows)?))
    }

    fn table(
        &self,
        py: Python<'_>,
        names: Vec<String>,
        priors: Option<&Priors>,
    ) -> Outcome<ResultTable> {
        Ok(ResultTable {
            table: run::sized(py, self.cost(), |caller| {
                Ok(self.physical(priors)?.table(caller)?)
            })?,
            names,
            refined: false,
        })
    }

    fn physical_mean<'py>(&self, py: Python<'py>, priors: Option<&Priors>) -> Outcome<Array<'py>> {
        self.query(py, &[self.0.dim()], |caller| {
            self.physical(priors)?.mean(caller)
        })
    }

    fn physical_cov<'py>(&self, py: Python<'py>, priors: Option<&Priors>) -> Outcome<Array<'py>> {
        self.query(py, &[self.0.dim(); 2], |caller| {
            self.physical(priors)?.covariances(caller)
        })
    }

    fn physical_quantiles<'py>(
        &self,
        py: Python<'py>,
        priors: Option<&Priors>,
        levels: Vec<f64>,
    ) -> Outcome<Array<'py>> {
        let shape = [levels.len(), self.0.dim()];
        self.query(py, &shape, |caller| {
            self.physical(priors)?.quantiles(&levels, caller)
        })
    }

    /// Its own draws to physical units, in place.
    fn convert_draws(
        &self,
        priors: Option<&Priors>,
        mut draws: PyReadwriteArrayDyn<'_, f64>,
    ) -> Outcome<()> {
        self.physical(priors)?.convert_draws(draws.as_slice_mut()?);
        Ok(())
    }

    fn heaviest_mean(&self, row: usize) -> Outcome<Vec<f64>> {
        let mixture = self.0.mixture(row)?;
        let weights = mixture.weights();
        let heaviest = (0..weights.len()).max_by(|&i, &j| weights[i].total_cmp(&weights[j]));
        Ok(mixture.component_mean(heaviest.unwrap_or(0)).to_vec())
    }

    fn merge(&self, py: Python<'_>, count: usize, threshold: f64) -> Outcome<Self> {
        run::sized(py, self.cost(), |caller| {
            Ok(Self(self.0.merge(count, threshold, caller)?))
        })
    }
}

#[pyclass(frozen, module = "gllim._native")]
pub struct Prediction {
    pub prediction: core::Prediction,
    /// Whether the points have the same noise, and so the same component covariances.
    pub shared_noise: bool,
}

impl Prediction {
    /// An array with one `row_shape` for each point.
    fn query<'py>(
        &self,
        py: Python<'py>,
        row_shape: &[usize],
        query: fn(&core::Prediction, &dyn Observer) -> Result<Vec<f64>, ConditionalError>,
    ) -> Outcome<Array<'py>> {
        let [points, components, _] = self.sizes();
        let width = row_shape.iter().product::<usize>().max(50);
        let cost = (points * components).saturating_mul(width);
        let values = run::sized(py, cost, |caller| Ok(query(&self.prediction, caller)?))?;
        array(py, values, &[&[points], row_shape].concat())
    }
}

#[pymethods]
impl Prediction {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        let (prediction, shared_noise) = stored::parse("prediction", bytes)?;
        Ok(Self {
            prediction,
            shared_noise,
        })
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        let Self {
            prediction,
            shared_noise,
        } = this.get();
        stored::reduce(this, "prediction", &(prediction, shared_noise))
    }

    /// N, K and D.
    #[getter]
    fn sizes(&self) -> [usize; 3] {
        let model = self.prediction.model();
        [self.prediction.len(), model.n_components(), model.n_bands()]
    }

    fn mean<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.query(py, &self.sizes()[2..], core::Prediction::mean)
    }

    fn sd<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.query(py, &self.sizes()[2..], core::Prediction::sd)
    }

    fn weights<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.query(py, &self.sizes()[1..2], core::Prediction::component_weights)
    }

    fn cov<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.query(py, &[self.sizes()[2]; 2], core::Prediction::covariances)
    }

    fn means<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        self.query(py, &self.sizes()[1..], core::Prediction::component_means)
    }

    /// One row stands for all, if they are the same.
    fn covs<'py>(&self, py: Python<'py>) -> Outcome<Array<'py>> {
        let [points, components, bands] = self.sizes();
        let rows = if self.shared_noise {
            points.min(1)
        } else {
            points
        };
        let shape = [rows, components, bands, bands];
        by_rows(py, &shape, components * bands * bands, |row, out| {
            out.copy_from_slice(self.prediction.components(row)?.covariances());
            Ok(())
        })
    }
}

/// The label of each of the points (n, K, L).
#[pyfunction]
fn relabel(py: Python<'_>, points: PyReadonlyArray3<'_, f64>) -> Outcome<Vec<Vec<usize>>> {
    let [steps, count, dim] = [0, 1, 2].map(|axis| points.shape()[axis]);
    let points = MatRef::from_column_major_slice(points.as_slice()?, dim, steps * count);
    let series: Vec<_> = (0..steps)
        .map(|step| points.subcols(step * count, count))
        .collect();
    run::sized(py, 0, |_| Ok(gmm::relabel(&series)?))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Posterior>()?;
    module.add_class::<Prediction>()?;
    module.add_function(wrap_pyfunction!(relabel, module)?)
}
