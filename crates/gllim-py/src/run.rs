//! Calls that release the GIL, answer Ctrl-C and show progress.
//!
//! The work runs on the pool. The calling thread stays behind to look for signals, draw the bar and
//! run Python callbacks, so a user's function is never called from another thread, or twice at once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rayon::ThreadPool;
use run_control::{Cancelled, Observer, Progress};

use crate::failure::Outcome;
use crate::threads;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Calls that end sooner show no bar.
const BAR_DELAY: Duration = Duration::from_secs(1);
/// Less arithmetic than this is done sooner than the pool wakes.
const LEAST_PARALLEL_COST: usize = 1 << 20;

/// Runs `work` on all threads, with the GIL released.
pub fn long<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Caller) -> Outcome<T> + Send,
) -> Outcome<T> {
    sized(py, usize::MAX, work)
}

/// As [`long`], but on the calling thread if `cost`, a rough count of operations, is small.
pub fn sized<T: Send>(
    py: Python<'_>,
    cost: usize,
    work: impl FnOnce(&Caller) -> Outcome<T> + Send,
) -> Outcome<T> {
    let (mut work, mut result) = (Some(work), None);
    supervise(py, cost, &mut |caller| {
        result = work.take().map(|work| work(caller));
    })?;
    result.expect("the work has run")
}

type Work<'a> = dyn FnMut(&Caller) + Send + 'a;

fn supervise(py: Python<'_>, cost: usize, work: &mut Work<'_>) -> Outcome<()> {
    let pool = match cost < LEAST_PARALLEL_COST {
        true => None,
        false => threads::pool(py)?,
    };
    let caller = py.detach(|| match pool {
        Some(pool) => run_on(&pool, work),
        None => {
            let caller = Caller::new(None);
            work(&caller);
            caller
        }
    });
    Ok(caller.finish(py)?)
}

fn run_on(pool: &ThreadPool, work: &mut Work<'_>) -> Caller {
    /// Tells the calling thread that the work has ended, even by a panic.
    struct Ending(Sender<Message>);
    impl Drop for Ending {
        fn drop(&mut self) {
            let _ = self.0.send(Message::Done);
        }
    }

    let (sender, receiver) = mpsc::channel();
    let ending = Ending(sender.clone());
    let caller = Caller::new(Some(sender));
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            let _ending = ending;
            work(&caller);
        });
        caller.serve(receiver);
    });
    caller
}

enum Message {
    Run(Box<dyn FnOnce() + Send>),
    Done,
}

/// The Python thread that waits for a call: its observer, and its way back into Python.
#[derive(Clone)]
pub struct Caller(Arc<Shared>);

struct Shared {
    thread: ThreadId,
    messages: Option<Sender<Message>>,
    began: Instant,
    stopped: AtomicBool,
    progress: Mutex<Option<Progress>>,
    own: Mutex<Own>,
}

/// What only the calling thread uses.
#[derive(Default)]
struct Own {
    last_poll: Duration,
    bar: Option<Py<PyAny>>,
    exception: Option<PyErr>,
}

impl Caller {
    fn new(messages: Option<Sender<Message>>) -> Self {
        Self(Arc::new(Shared {
            thread: thread::current().id(),
            messages,
            began: Instant::now(),
            stopped: AtomicBool::new(false),
            progress: Mutex::default(),
            own: Mutex::default(),
        }))
    }

    /// Runs `callback` on the calling thread. Its exception ends the whole call, which raises it.
    pub fn ask<T: Send + 'static>(
        &self,
        callback: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T, Cancelled> {
        let Some(messages) = &self.0.messages else {
            return self.attached(callback);
        };
        let (reply, answer) = mpsc::sync_channel(1);
        let caller = self.clone();
        let job = move || {
            // The pool may be wholly taken up with waiting for this answer.
            let was_serial = threads::set_serial(true);
            let _ = reply.send(caller.attached(callback));
            threads::set_serial(was_serial);
        };
        let _ = messages.send(Message::Run(Box::new(job)));
        answer.recv().unwrap_or(Err(Cancelled))
    }

    fn attached<T>(&self, callback: impl FnOnce(Python) -> PyResult<T>) -> Result<T, Cancelled> {
        self.running()?;
        Python::attach(callback).map_err(|exception| {
            self.own().exception = Some(exception);
            self.0.stopped.store(true, Ordering::Relaxed);
            Cancelled
        })
    }

    fn running(&self) -> Result<(), Cancelled> {
        match self.0.stopped.load(Ordering::Relaxed) {
            true => Err(Cancelled),
            false => Ok(()),
        }
    }

    fn own(&self) -> MutexGuard<'_, Own> {
        self.0.own.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, messages: Receiver<Message>) {
        loop {
            match messages.recv_timeout(POLL_INTERVAL) {
                Ok(Message::Run(job)) => job(),
                Err(RecvTimeoutError::Timeout) => {}
                Ok(Message::Done) | Err(RecvTimeoutError::Disconnected) => return,
            }
            self.poll();
        }
    }

    fn poll(&self) {
        let elapsed = self.0.began.elapsed();
        if elapsed < POLL_INTERVAL || elapsed < self.own().last_poll + POLL_INTERVAL {
            return;
        }
        self.own().last_poll = elapsed;
        let progress = self.0.progress.lock().map_or(None, |progress| *progress);
        let _ = self.attached(|py| {
            py.check_signals()?;
            match progress {
                Some(progress) if elapsed >= BAR_DELAY => self.draw(py, progress),
                _ => Ok(()),
            }
        });
    }

    fn draw(&self, py: Python<'_>, Progress { stage, done, total }: Progress) -> PyResult<()> {
        let bar = match self.own().bar.take() {
            Some(bar) => bar.into_bound(py),
            None => py.import("gllim._control")?.call_method0("Bar")?,
        };
        self.own().bar = Some(bar.clone().unbind());
        bar.call_method1("show", (stage, done, total)).map(drop)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        let Own { bar, exception, .. } = std::mem::take(&mut *self.own());
        if let Some(bar) = bar {
            bar.call_method0(py, "clear")?;
        }
        exception.map_or(Ok(()), Err)
    }
}

impl Observer for Caller {
    fn observe(&self, progress: Progress) -> Result<(), Cancelled> {
        if let Ok(mut latest) = self.0.progress.try_lock() {
            *latest = Some(progress);
        }
        self.check()
    }

    fn check(&self) -> Result<(), Cancelled> {
        if self.0.messages.is_none() && thread::current().id() == self.0.thread {
            self.poll();
        }
        self.running()
    }
}
