//! What happened during a fit.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::VarianceFloor;

/// Why EM stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    /// An iteration gained no more than the tolerance.
    Converged,
    /// The iterations ran out.
    IterationLimit,
}

/// What was done about a component with too few samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RepairKind {
    /// It borrowed its neighbours' samples at the start, or later kept the covariances and slopes
    /// that its own samples could not determine. (An absolute or added floor is left to do that
    /// job.) The likelihood still never falls.
    Regularised,
    /// It had lost every sample, and took over half of the heaviest component. The likelihood may
    /// fall at this iteration.
    Reseeded,
    /// The start left it no samples, as when x has fewer distinct values than there are
    /// components. It is not in the model.
    Dropped,
    /// The samples were few, so after the last iteration its posteriors were made as wide as the
    /// errors that cross-validation found. The likelihood falls at this step.
    Calibrated,
}

/// One repair. A component that is regularised again and again is listed once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// The iteration, counting from 1; the start is 0.
    pub iteration: usize,
    /// The component: its place in the model, or in the start if it was dropped.
    pub component: usize,
    /// What was done.
    pub kind: RepairKind,
}

/// How the returned model was reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FitReport {
    /// N.
    pub n_samples: usize,
    /// The floor that was used. Resume with it to go on as the fit would have.
    pub floor: VarianceFloor,
    /// The mean log-likelihood before the first iteration.
    pub initial_log_likelihood: f64,
    /// The mean log-likelihood after each iteration. The last is that of the returned model.
    pub history: Vec<f64>,
    /// Why EM stopped.
    pub stop: Stop,
    /// What was repaired.
    pub repairs: Vec<Repair>,
    /// The final mean log-likelihood of every start.
    pub starts: Vec<f64>,
}

impl FitReport {
    /// The returned model's mean log-likelihood on the training data.
    pub fn log_likelihood(&self) -> f64 {
        *self.history.last().unwrap_or(&self.initial_log_likelihood)
    }

    /// The number of iterations.
    pub fn iterations(&self) -> usize {
        self.history.len()
    }

    /// Continues this report with that of a resumed fit.
    pub fn extend(&mut self, later: Self) {
        let done = self.iterations();
        for repair in later.repairs {
            self.record(done + repair.iteration, repair.component, repair.kind);
        }
        self.history.extend(later.history);
        (self.n_samples, self.floor, self.stop) = (later.n_samples, later.floor, later.stop);
    }

    pub(crate) fn n_dropped(&self) -> usize {
        self.count(RepairKind::Dropped)
    }

    fn count(&self, kind: RepairKind) -> usize {
        self.repairs
            .iter()
            .filter(|repair| repair.kind == kind)
            .count()
    }

    pub(crate) fn record(&mut self, iteration: usize, component: usize, kind: RepairKind) {
        let repeats = |repair: &Repair| (repair.component, repair.kind) == (component, kind);
        if kind != RepairKind::Regularised || !self.repairs.iter().any(repeats) {
            self.repairs.push(Repair {
                iteration,
                component,
                kind,
            });
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Converged => "converged",
            Self::IterationLimit => "reached the iteration limit",
        })
    }
}

impl fmt::Display for RepairKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Regularised => "regularised",
            Self::Reseeded => "reseeded",
            Self::Dropped => "dropped",
            Self::Calibrated => "calibrated",
        })
    }
}

impl fmt::Display for FitReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (iterations, likelihood) = (self.iterations(), self.log_likelihood());
        write!(
            formatter,
            "{} after {iterations} iterations; mean log-likelihood {likelihood:.3}",
            self.stop
        )?;
        for kind in [
            RepairKind::Regularised,
            RepairKind::Reseeded,
            RepairKind::Dropped,
            RepairKind::Calibrated,
        ] {
            match self.count(kind) {
                0 => {}
                1 => write!(formatter, "; 1 component {kind}")?,
                count => write!(formatter, "; {count} components {kind}")?,
            }
        }
        Ok(())
    }
}
