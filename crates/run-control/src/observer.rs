//! Progress and cancellation.

use std::sync::atomic::{AtomicUsize, Ordering};

/// An observer stopped the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// How far one stage of a long call has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, such as `"training"`.
    pub stage: &'static str,
    /// Steps finished.
    pub done: usize,
    /// The most steps that the stage can take; it may end sooner.
    pub total: usize,
}

/// Watches a long call, and may cancel it. Any thread may call it, and often: keep it cheap.
///
/// A closure from [`Progress`] to `Result<(), Cancelled>` is one.
pub trait Observer: Sync {
    /// Sees progress. An error ends the call.
    fn observe(&self, progress: Progress) -> Result<(), Cancelled>;

    /// Asked during steps too long to wait for. An error ends the call.
    fn check(&self) -> Result<(), Cancelled> {
        Ok(())
    }
}

impl<F: Fn(Progress) -> Result<(), Cancelled> + Sync> Observer for F {
    fn observe(&self, progress: Progress) -> Result<(), Cancelled> {
        self(progress)
    }
}

/// The observer that shows nothing and never cancels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Observer for Silent {
    fn observe(&self, _: Progress) -> Result<(), Cancelled> {
        Ok(())
    }
}

/// Hides an inner call's progress from an observer, which can still cancel it.
#[derive(Clone, Copy)]
pub struct Quiet<'a>(pub &'a dyn Observer);

impl Observer for Quiet<'_> {
    fn observe(&self, _: Progress) -> Result<(), Cancelled> {
        self.check()
    }

    fn check(&self) -> Result<(), Cancelled> {
        self.0.check()
    }
}

/// Counts the steps of one stage for an observer, from any number of threads.
pub struct Stage<'a> {
    observer: &'a dyn Observer,
    name: &'static str,
    done: AtomicUsize,
    total: usize,
}

impl<'a> Stage<'a> {
    /// Announces a stage of at most `total` steps.
    pub fn begin(
        observer: &'a dyn Observer,
        name: &'static str,
        total: usize,
    ) -> Result<Self, Cancelled> {
        let done = AtomicUsize::new(0);
        let stage = Self {
            observer,
            name,
            done,
            total,
        };
        stage.advance(0)?;
        Ok(stage)
    }

    /// Reports `steps` more steps as finished.
    pub fn advance(&self, steps: usize) -> Result<(), Cancelled> {
        self.observer.observe(Progress {
            stage: self.name,
            done: self.done.fetch_add(steps, Ordering::Relaxed) + steps,
            total: self.total,
        })
    }
}
