//! Training data: in memory, on disk, or held by Python, and the sums that chunks of it give.

use std::path::PathBuf;
use std::sync::Arc;

use gllim::Gllim;
use gllim::Trained;
use gllim::gllim_core::{self as core, Error, InMemory, Streamed, TrainingData};
use pyo3::prelude::*;
use run_control::Observer;

use crate::arrays::{Rows, columns};
use crate::failure::Outcome;
use crate::model::Model;
use crate::run::{self, Caller};
use crate::stored::{self, Reduced};

/// An argument that is training data.
#[derive(FromPyObject)]
pub enum Data<'py> {
    Arrays(Rows<'py>, Rows<'py>),
    /// NPY files of x and y.
    Files(PathBuf, PathBuf),
    /// An object with the methods `summary`, `rows` and `sums`. If it has `outliers` too, the first and
    /// the last also take the rows to leave out.
    Remote(Py<PyAny>),
}

impl Data<'_> {
    /// Lends the data to `work`, which runs as in [`run::long`].
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut dyn TrainingData, &Caller) -> Outcome<T> + Send,
    ) -> Outcome<T> {
        match self {
            Self::Arrays(x, y) => {
                let mut data = InMemory::new(columns(x)?, columns(y)?)?;
                run::long(py, |caller| work(&mut data, caller))
            }
            Self::Files(x, y) => run::long(py, |caller| {
                work(&mut Streamed(gllim_io::PairsOnDisk::open(x, y)?), caller)
            }),
            Self::Remote(object) => {
                let object = Arc::new(object.clone_ref(py));
                run::long(py, |caller| work(&mut Remote { object, caller }, caller))
            }
        }
    }
}

struct Remote<'a> {
    object: Arc<Py<PyAny>>,
    caller: &'a Caller,
}

impl Remote<'_> {
    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Bound<'_, PyAny>) -> Outcome<T> + Send + 'static,
    ) -> Result<T, Error> {
        let object = self.object.clone();
        Ok(self.caller.ask(move |py| Ok(question(object.bind(py))?))?)
    }
}

impl TrainingData for Remote<'_> {
    fn summary(&mut self, observer: &dyn Observer) -> Result<core::Summary, Error> {
        self.summary_without(0, &[], observer)
    }

    fn summary_without(
        &mut self,
        _: usize,
        left_out: &[usize],
        _: &dyn Observer,
    ) -> Result<core::Summary, Error> {
        let left_out = left_out.to_vec();
        self.ask(|data| {
            let summary = match left_out.is_empty() {
                true => data.call_method0("summary"),
                false => data.call_method1("summary", (left_out,)),
            }?;
            Ok(summary
                .cast::<Summary>()
                .map_err(PyErr::from)?
                .get()
                .0
                .clone())
        })
    }

    fn outliers(
        &mut self,
        _: usize,
        test: &core::OutlierTest,
        _: &dyn Observer,
    ) -> Result<Vec<usize>, Error> {
        let test = OutlierTest(test.clone());
        self.ask(|data| match data.hasattr("outliers")? {
            true => Ok(data.call_method1("outliers", (test,))?.extract()?),
            false => Ok(Vec::new()),
        })
    }

    fn rows(&mut self, numbers: &[usize], _: &dyn Observer) -> Result<core::Rows, Error> {
        let numbers = numbers.to_vec();
        self.ask(|data| {
            let (x, y): (Rows, Rows) = data.call_method1("rows", (numbers,))?.extract()?;
            Ok(core::Rows::copy_of(columns(&x)?, columns(&y)?)?)
        })
    }

    fn sums(&mut self, model: &Gllim, observer: &dyn Observer) -> Result<core::Sums, Error> {
        self.sums_without(0, &[], model, observer)
    }

    fn sums_without(
        &mut self,
        _: usize,
        left_out: &[usize],
        model: &Gllim,
        _: &dyn Observer,
    ) -> Result<core::Sums, Error> {
        let (model, left_out) = (Model::from(Trained::new(model.clone())), left_out.to_vec());
        self.ask(|data| {
            let sums = match left_out.is_empty() {
                true => data.call_method1("sums", (model,)),
                false => data.call_method1("sums", (model, left_out)),
            }?;
            Ok(sums.cast::<Sums>().map_err(PyErr::from)?.get().0.clone())
        })
    }
}

/// The size, means and spreads of a chunk.
#[pyclass(frozen, module = "gllim._native")]
struct Summary(core::Summary);

#[pymethods]
impl Summary {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("summary", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "summary", &this.get().0)
    }

    #[staticmethod]
    fn of(py: Python<'_>, x: Rows<'_>, y: Rows<'_>, first_row: usize) -> Outcome<Self> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        run::long(py, |_| Ok(Self(core::Summary::of(x, y, first_row)?)))
    }

    fn __add__(&self, other: &Self) -> Outcome<Self> {
        let mut total = self.0.clone();
        total.add(&other.0)?;
        Ok(Self(total))
    }
}

/// What one pass of EM gathers from a chunk.
#[pyclass(frozen, module = "gllim._native")]
struct Sums(core::Sums);

#[pymethods]
impl Sums {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("sums", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "sums", &this.get().0)
    }

    #[staticmethod]
    fn of(py: Python<'_>, x: Rows<'_>, y: Rows<'_>, model: &Model) -> Outcome<Self> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        run::long(py, |caller| {
            Ok(Self(model.expectation()?.sums(x, y, caller)?))
        })
    }

    fn __add__(&self, other: &Self) -> Outcome<Self> {
        let mut total = self.0.clone();
        total.add(&other.0)?;
        Ok(Self(total))
    }
}

/// What tells a chunk's gross errors and fill values.
#[pyclass(frozen, module = "gllim._native")]
struct OutlierTest(core::OutlierTest);

#[pymethods]
impl OutlierTest {
    #[new]
    fn from_bytes(bytes: &[u8]) -> Outcome<Self> {
        stored::parse("outlier test", bytes).map(Self)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> Outcome<Reduced<'py>> {
        stored::reduce(this, "outlier test", &this.get().0)
    }

    fn failures(&self, py: Python<'_>, x: Rows<'_>, y: Rows<'_>) -> Outcome<Vec<usize>> {
        let (x, y) = (columns(&x)?, columns(&y)?);
        run::long(py, |caller| Ok(self.0.failures(x, y, caller)?))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<OutlierTest>()?;
    module.add_class::<Summary>()?;
    module.add_class::<Sums>()
}
