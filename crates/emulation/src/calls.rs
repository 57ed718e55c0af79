//! Calls of a costly function: counted against a budget, and kept so that none is made twice.
//!
//! A run numbers its calls. Run again with the same data and settings, it is answered from the
//! store for as long as that lasts, and so ends as if it had never stopped.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use faer::MatRef;
use inverse_problem::ModelError;

/// Which run made a call, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The [`Fingerprint`] of the observations. Their calls share one budget.
    pub problem: u64,
    /// The fingerprint of the settings, and of the calls that the run began with.
    pub run: u64,
    /// The call's number in that run.
    pub number: u64,
}

/// One finished call.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Who asked for it.
    pub origin: Origin,
    /// All that the function was given.
    pub x: Vec<f64>,
    /// What it returned. NaN marks a failure.
    pub y: Vec<f64>,
}

/// What a store's calls are of. A store refuses to mix two functions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The kind of function, such as `"forward model"`.
    pub kind: &'static str,
    /// The name of each value of x.
    pub inputs: Vec<String>,
    /// The number of values of y.
    pub outputs: usize,
}

/// Where calls outlive a run. `gllim_io::CallFile` is one.
pub trait CallStore: Sync {
    /// Every call so far, in the order in which they were recorded. It is asked once, first.
    fn load(&self, signature: &Signature) -> Result<Vec<Call>, ModelError>;

    /// Keeps a call. Once this returns, the end of the process must not lose it.
    fn record(&self, call: &Call) -> Result<(), ModelError>;
}

/// How many calls may be made, and where they are kept.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    /// The most calls for these observations, with those that the store already holds for them.
    pub calls: usize,
    /// Its calls for other observations are used too, and are free.
    pub store: Option<&'a dyn CallStore>,
}

/// FNV-1a, which is the same on every machine and in every version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(pub u64);

impl Default for Fingerprint {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Fingerprint {
    /// With these bytes taken in.
    pub fn bytes(self, bytes: &[u8]) -> Self {
        let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        Self(bytes.iter().fold(self.0, mix))
    }

    /// With a whole number taken in.
    pub fn count(self, count: u64) -> Self {
        self.bytes(&count.to_le_bytes())
    }

    /// With a matrix taken in. All NaNs count alike.
    pub fn matrix(self, values: MatRef<f64>) -> Self {
        let bits = |value: &f64| {
            if value.is_nan() {
                u64::MAX
            } else {
                value.to_bits()
            }
        };
        (values.col_iter().flat_map(|column| column.iter().map(bits))).fold(self, Self::count)
    }
}

/// Takes the result of one of the points that were asked for, by its place among them.
pub type Done<'a> = dyn Fn(usize, &[f64]) -> Result<(), ModelError> + Sync + 'a;

/// Calls a function at the points in some places, and reports each result.
pub type AtPlaces<'a> = dyn Fn(&[usize], &Done) -> Result<(), ModelError> + 'a;

/// One run's account of its calls.
pub struct Ledger<'a> {
    store: Option<&'a dyn CallStore>,
    earlier: Vec<Call>,
    /// What an interrupted or finished run of the same job has stored, by number.
    own: HashMap<u64, Call>,
    /// The next call's.
    next: Origin,
    allowed: usize,
    made: usize,
}

impl<'a> Ledger<'a> {
    /// Reads the store. `problem` stands for the observations, and `settings` for all else but
    /// the budget that decides which calls a run makes.
    pub fn open(
        budget: Budget<'a>,
        signature: &Signature,
        problem: Fingerprint,
        settings: Fingerprint,
    ) -> Result<Self, ModelError> {
        let mut earlier = (budget.store).map_or(Ok(Vec::new()), |store| store.load(signature))?;
        let run_after = |known: usize| {
            settings
                .count(problem.0)
                .count(budget.calls as u64)
                .count(known as u64)
                .0
        };
        let is_ours = |call: &&Call| call.origin.problem == problem.0;
        // Only the latest run can be taken up again: an older one's budget has been spent since.
        let latest = earlier.iter().rfind(is_ours).map(|call| call.origin.run);
        let first = earlier
            .iter()
            .position(|call| Some(call.origin.run) == latest);
        let known = first
            .filter(|&first| Some(run_after(first)) == latest)
            .unwrap_or(earlier.len());
        let run = run_after(known);
        let own = earlier
            .split_off(known)
            .into_iter()
            .filter(|call| call.origin.run == run);
        Ok(Self {
            store: budget.store,
            own: own.map(|call| (call.origin.number, call)).collect(),
            next: Origin {
                problem: problem.0,
                run,
                number: 0,
            },
            allowed: budget
                .calls
                .saturating_sub(earlier.iter().filter(is_ours).count()),
            made: 0,
            earlier,
        })
    }

    /// Counts calls that were made outside the ledger against the budget.
    pub fn after_calls(mut self, spent: usize) -> Self {
        self.allowed = self.allowed.saturating_sub(spent).max(self.used());
        self
    }

    /// The calls that other runs had stored when this one first began.
    pub fn earlier(&self) -> &[Call] {
        &self.earlier
    }

    /// How many more calls the budget allows.
    pub fn remaining(&self) -> usize {
        self.allowed - self.used()
    }

    /// How many calls this run has asked for, stored or not. It is the next one's number.
    pub fn used(&self) -> usize {
        self.next.number as usize
    }

    /// How many of those the function had to make.
    pub fn made(&self) -> usize {
        self.made
    }

    /// The calls at these points, of which there must be at most [`remaining`](Self::remaining).
    ///
    /// `function` is given the places of the points that are not stored, if there are any, and
    /// reports each result as soon as it has it, by its place in that list. A stored call keeps its
    /// own x, which on another machine may differ from the one asked for.
    pub fn call(
        &mut self,
        points: &[Vec<f64>],
        function: &AtPlaces,
    ) -> Result<Vec<Call>, ModelError> {
        assert!(points.len() <= self.remaining(), "over the budget");
        let first = self.next;
        let origin = |at: usize| Origin {
            number: first.number + at as u64,
            ..first
        };
        let calls = Vec::from_iter((0..points.len()).map(|at| self.own.remove(&origin(at).number)));
        let missing = Vec::from_iter((0..points.len()).filter(|&at| calls[at].is_none()));
        let (calls, store) = (Mutex::new(calls), self.store);
        self.next = origin(points.len());
        self.made += missing.len();
        if !missing.is_empty() {
            function(&missing, &|place, y| {
                let at = missing[place];
                let y = y
                    .iter()
                    .map(|&y| if y.is_finite() { y } else { f64::NAN })
                    .collect();
                let call = Call {
                    origin: origin(at),
                    x: points[at].clone(),
                    y,
                };
                store.map_or(Ok(()), |store| store.record(&call))?;
                calls.lock().unwrap_or_else(PoisonError::into_inner)[at] = Some(call);
                Ok(())
            })?;
        }
        let calls = calls.into_inner().unwrap_or_else(PoisonError::into_inner);
        (calls.into_iter().collect::<Option<_>>())
            .ok_or_else(|| "the function left a point without a result".into())
    }
}
