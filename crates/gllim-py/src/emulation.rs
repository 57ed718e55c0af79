//! Inversion within a budget of calls.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use gllim::calls::{Budget, CallStore, Done};
use gllim::emulation::{Error, TimeEstimate};
use gllim::forward_models::{ForwardModel, ModelError};
use gllim_io::CallFile;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::arrays::array;
use crate::failure::{Failure, Outcome};
use crate::forward::Forward;
use crate::problem::Measured;
use crate::refined::Refined;
use crate::refinement::Settings;
use crate::run::Caller;

/// What a `gllim.FunctionModel` offers for calls that must be kept one by one.
pub struct Calling {
    each: Arc<Py<PyAny>>,
    /// The calls that were made to count its bands.
    pub spent: usize,
}

impl Calling {
    /// `None` for a built-in model.
    pub fn of(model: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let each = model.getattr_opt("_each")?;
        each.map(|each| {
            Ok(Self {
                each: Arc::new(each.unbind()),
                spent: model.getattr("_n_probed")?.extract()?,
            })
        })
        .transpose()
    }

    /// Python goes on to the next point only once `done` has had the last, on a thread of its own.
    pub fn call(
        &self,
        caller: &Caller,
        model: &dyn ForwardModel,
        points: &[&[f64]],
        done: &Done,
    ) -> Result<(), ModelError> {
        let (count, n_given) = (points.len(), model.n_given());
        let (x, given): (Vec<_>, Vec<_>) = points
            .iter()
            .map(|point| point.split_at(point.len() - n_given))
            .unzip();
        let (each, x, given) = (self.each.clone(), x.concat(), given.concat());
        let (results, arrivals) = mpsc::channel::<(usize, Vec<f64>)>();
        let (receipts, kept) = mpsc::channel();
        thread::scope(|scope| {
            let keeper = scope.spawn(move || {
                arrivals
                    .iter()
                    .try_for_each(|(at, y)| done(at, &y).map(|()| _ = receipts.send(())))
            });
            let asked = caller.ask(move |py| {
                let matrix = |values: Vec<f64>| {
                    let shape = [count, values.len() / count];
                    array(py, values, &shape)
                };
                let finished = match n_given {
                    0 => each.bind(py).call1((matrix(x)?,))?,
                    _ => each.bind(py).call1((matrix(x)?, matrix(given)?))?,
                };
                for item in finished.try_iter()? {
                    let (at, y): (usize, PyReadonlyArray1<f64>) = item?.extract()?;
                    if results.send((at, y.as_array().to_vec())).is_err() || kept.recv().is_err() {
                        break;
                    }
                }
                Ok(())
            });
            keeper.join().map_err(|_| "a call could not be kept")??;
            Ok(asked?)
        })
    }
}

#[pyfunction]
fn emulate(
    py: Python<'_>,
    model: Bound<'_, PyAny>,
    measured: Measured<'_>,
    settings: Settings,
    budget: usize,
    store: Option<PathBuf>,
) -> Outcome<Refined> {
    let (calling, forward) = (Calling::of(&model)?, model.extract::<Forward>()?);
    let (lent, settings) = (measured.lend()?, settings.build()?);
    let built_in = match &forward {
        Forward::BuiltIn(model) => Some(&model.get().0),
        Forward::Function { .. } => None,
    };
    let file = store
        .map(|path| CallFile::for_model(&path, built_in))
        .transpose()?;
    let budget = Budget {
        calls: budget,
        store: file.as_ref().map(|file| file as &dyn CallStore),
    };
    let refined = forward.run(py, usize::MAX, |model, caller| {
        lent.observations(caller, 0, |observations| {
            let emulation = gllim::within_budget(model, settings, budget).observer(caller);
            let found = match &calling {
                Some(calling) => {
                    let function =
                        |points: &[&[f64]], done: &Done| calling.call(caller, model, points, done);
                    emulation
                        .through(&function)
                        .after_calls(calling.spent)
                        .invert(observations)
                }
                None => emulation.invert(observations),
            };
            match found {
                Ok(found) => Ok(Refined::new(found.results, model.n_parameters())),
                // So that a file's error is an `OSError`.
                Err(Error::Call(cause)) => Err(Failure::boxed(cause)),
                Err(error) => Err(error.into()),
            }
        })
    })?;
    file.map(CallFile::finish).transpose()?;
    Ok(refined)
}

/// The bands of the calls in a store, if it has any.
#[pyfunction]
fn stored_bands(store: PathBuf) -> Option<usize> {
    CallFile::n_outputs(&store)
}

/// How long an inversion without a budget would take, if that is long, and a budget for it.
#[pyfunction]
fn time_estimate(
    py: Python<'_>,
    model: Forward,
    measured: Measured<'_>,
    rows: usize,
) -> Outcome<Option<(String, usize)>> {
    let lent = measured.lend()?;
    let estimate = model.run(py, 0, |model, caller| {
        lent.observations(caller, 0, |observations| {
            Ok(TimeEstimate::of(model, observations, rows)?)
        })
    })?;
    Ok(estimate.map(|estimate| (estimate.to_string(), estimate.budget)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(emulate, module)?)?;
    module.add_function(wrap_pyfunction!(stored_bands, module)?)?;
    module.add_function(wrap_pyfunction!(time_estimate, module)?)
}
