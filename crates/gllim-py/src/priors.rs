//! Priors: one as plain numbers, and those of all of a model's parameters.

use forward_models::inverse_problem::{self, AnyPrior, Coordinate, Prior as _, priors::Tabulated};
use pyo3::prelude::*;

use crate::arrays::{Array, Rows, array, columns};
use crate::failure::{Failure, Outcome};
use crate::stored::{self, Reduced};

/// One valid prior, or a fixed value.
#[pyclass(frozen, eq, module = "gllim._native")]
#[derive(PartialEq)]
pub struct Prior(AnyPrior);

#[pymethods]
impl Prior {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("prior", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "prior", &this.get().0)
    }

    #[staticmethod]
    fn of(kind: &str, numbers: Vec<f64>) -> Outcome<Self> {
        let prior = Self(AnyPrior::from_numbers(kind, &numbers)?);
        prior.size().map(|_| prior)
    }

    #[staticmethod]
    fn scores() -> Vec<f64> {
        Tabulated::scores()
    }

    /// From its quantiles at `scores()`.
    #[staticmethod]
    fn tabulated(support: [f64; 2], quantiles: Vec<f64>) -> Outcome<Self> {
        Ok(Self(
            Tabulated::new(support, Coordinate::Score, quantiles)?.stored()?,
        ))
    }

    /// The number of its parameters.
    fn size(&self) -> Outcome<usize> {
        Ok(match &self.0 {
            AnyPrior::Fixed(_) => 1,
            prior => prior.clone().build()?.n_parameters(),
        })
    }

    fn numbers(&self) -> (&'static str, Vec<f64>) {
        self.0.to_numbers()
    }
}

/// Named parameters and their priors.
#[pyclass(frozen, module = "gllim._native")]
pub struct Priors(pub inverse_problem::Priors);

#[pymethods]
impl Priors {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("priors", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "priors", &this.get().0)
    }

    #[staticmethod]
    fn of(blocks: Vec<(Vec<String>, Py<Prior>)>) -> Outcome<Self> {
        let mut priors = inverse_problem::Priors::default();
        for (names, prior) in blocks {
            priors = priors.with_stored(names, prior.get().0.clone())?;
        }
        Ok(Self(priors))
    }

    fn blocks(&self) -> Outcome<Vec<(Vec<String>, Prior)>> {
        let blocks = self.0.stored()?.into_iter();
        Ok(blocks.map(|(names, prior)| (names, Prior(prior))).collect())
    }

    fn replaced(&self, changes: &Self) -> Outcome<Self> {
        Ok(Self(self.0.replaced(&changes.0)?))
    }

    fn renamed(&self, names: Vec<String>) -> Outcome<Self> {
        Ok(Self(self.0.renamed(names)?))
    }

    /// Of the parameters that are not fixed.
    fn names(&self) -> Vec<String> {
        self.0.names()
    }

    fn supports(&self) -> Vec<[f64; 2]> {
        (0..self.0.n_parameters())
            .map(|i| self.0.support(i))
            .collect()
    }

    /// The cube's centre in physical units, with the fixed values.
    fn centre(&self) -> Outcome<Vec<f64>> {
        let unit = faer::Mat::full(self.0.n_parameters(), 1, 0.5);
        Ok(self
            .0
            .complete(self.0.physical_points(unit.as_ref())?.transpose()))
    }
}

/// Cube coordinates to physical units, or back.
#[pyfunction]
fn convert<'py>(
    py: Python<'py>,
    priors: &Priors,
    x: Rows<'py>,
    to_physical: bool,
) -> Outcome<Array<'py>> {
    let (x, width) = (columns(&x)?, priors.0.n_parameters());
    if x.nrows() != width || width == 0 {
        return Err(Failure::value("x needs one column for each parameter"));
    }
    let mut values = vecmath::packed_columns(x).into_owned();
    // In blocks that stay in cache while one axis after another is converted.
    py.detach(|| {
        for block in values.chunks_mut(width * 512) {
            let count = block.len() / width;
            let points = faer::MatMut::from_column_major_slice_mut(block, width, count);
            match to_physical {
                true => priors.0.to_physical(points),
                false => priors.0.to_unit(points),
            }
        }
    });
    array(py, values, &[x.ncols(), width])
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(convert, module)?)?;
    module.add_class::<Prior>()?;
    module.add_class::<Priors>()
}
