//! The threads that calls run on.
//!
//! Rayon's global pool can be neither resized nor used after `fork`. It is therefore given one
//! thread, which makes work outside our own pool run on the thread that asks for it.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::failure::{Failure, Outcome};

const MAX_THREADS: usize = 1024;

struct Pool {
    /// The size asked for; 0 leaves it to `RAYON_NUM_THREADS` or the number of cores.
    wanted: usize,
    /// The threads, and the process that has them.
    built: Option<(Arc<ThreadPool>, u32)>,
}

/// Locked only while attached to Python, so never across `os.fork`.
static POOL: Mutex<Pool> = Mutex::new(Pool {
    wanted: 0,
    built: None,
});

thread_local! {
    static SERIAL: Cell<bool> = const { Cell::new(false) };
}

impl Pool {
    fn discard(&mut self) {
        if let Some((pool, process)) = self.built.take()
            && process != std::process::id()
        {
            // Its threads are the parent's, and may have held its locks.
            std::mem::forget(pool);
        }
    }
}

/// The pool, or `None` if the calling thread is to do the work itself.
pub fn pool(_: Python<'_>) -> Outcome<Option<Arc<ThreadPool>>> {
    if SERIAL.get() {
        return Ok(None);
    }
    let mut state = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    let pool = match &state.built {
        Some((pool, process)) if *process == std::process::id() => pool.clone(),
        _ => {
            state.discard();
            let pool = Arc::new(ThreadPoolBuilder::new().num_threads(state.wanted).build()?);
            state.built = Some((pool.clone(), std::process::id()));
            pool
        }
    };
    Ok((pool.current_num_threads() > 1).then_some(pool))
}

/// Whether this thread's calls keep off the pool. Returns the earlier choice.
#[pyfunction]
pub fn set_serial(serial: bool) -> bool {
    SERIAL.replace(serial)
}

#[pyfunction]
fn set_threads(count: usize) -> Outcome<()> {
    if count > MAX_THREADS {
        let message = format!("threads must be at most {MAX_THREADS}, but is {count}");
        return Err(Failure::value(message));
    }
    let mut state = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    state.wanted = count;
    state.discard();
    Ok(())
}

#[pyfunction]
fn get_threads(py: Python<'_>) -> Outcome<usize> {
    Ok(pool(py)?.map_or(1, |pool| pool.current_num_threads()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // This fails only if the module has been imported before, when it is already done.
    let _ = ThreadPoolBuilder::new().num_threads(1).build_global();
    module.add_function(wrap_pyfunction!(set_serial, module)?)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(get_threads, module)?)
}
