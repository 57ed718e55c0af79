//! What happened during a fit.

use std::fmt;

use covariance::{AnyCovariance, Covariance};
use serde::{Deserialize, Serialize};

use crate::{Error, Gllim, VarianceFloor};

/// The report lists this many outliers by number.
const LISTED_OUTLIERS: usize = 10;

/// A fitted model, and how it was reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
pub struct Fit<G = AnyCovariance, S = AnyCovariance> {
    /// The model.
    pub model: Gllim<G, S>,
    /// The report.
    pub report: FitReport,
}

impl<G: Covariance, S: Covariance> Fit<G, S> {
    pub(crate) fn erased(self) -> Fit {
        Fit {
            model: self.model.erased().into_owned(),
            report: self.report,
        }
    }
}

impl Fit {
    pub(crate) fn typed<G: Covariance, S: Covariance>(
        self,
        structures: &(G::Structure, S::Structure),
    ) -> Result<Fit<G, S>, Error> {
        Ok(Fit {
            model: self.model.typed(structures)?.into_owned(),
            report: self.report,
        })
    }
}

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
    /// The samples were few, or x had few levels, so after the last iteration its posteriors were
    /// made as wide as their errors. The likelihood falls at this step.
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
    /// The number of samples that were fitted: N, less the outliers.
    pub n_samples: usize,
    /// The rising numbers of the samples that were left out, as gross errors or for a fill value.
    #[serde(default)]
    pub outliers: Vec<usize>,
    /// L_w as EM ran, if a later step added factors.
    #[serde(default)]
    pub fitted_hidden: Option<usize>,
    /// Whether the start was [`Joint`](crate::Start::Joint).
    #[serde(default)]
    pub joint_start: bool,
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
        self.outliers = later.outliers;
        (self.n_samples, self.floor, self.stop) = (later.n_samples, later.floor, later.stop);
    }

    /// Takes in the report of an ensemble's next member, whose components follow so many `earlier`.
    pub(crate) fn add_member(&mut self, member: Self, earlier: usize) {
        for repair in member.repairs {
            self.record(repair.iteration, earlier + repair.component, repair.kind);
        }
        self.starts.extend(member.starts);
        if member.stop == Stop::IterationLimit {
            self.stop = member.stop;
        }
    }

    /// A sentence that names the outliers, if there are any.
    pub fn about_outliers(&self) -> Option<String> {
        let listed = self.outliers.iter().take(LISTED_OUTLIERS);
        let listed = Vec::from_iter(listed.map(usize::to_string)).join(", ");
        match self.outliers.len() {
            0 => None,
            1 => Some(format!(
                "left out row {listed} (counting from 0) as a gross error or for a fill value"
            )),
            count => Some(format!(
                "left out {count} rows as gross errors or for fill values: {listed}{} (counting from 0)",
                if count > LISTED_OUTLIERS { ", …" } else { "" }
            )),
        }
    }

    pub(crate) fn n_dropped(&self) -> usize {
        self.count(RepairKind::Dropped)
    }

    pub(crate) fn count(&self, kind: RepairKind) -> usize {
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
        (self.about_outliers()).map_or(Ok(()), |sentence| write!(formatter, "; {sentence}"))
    }
}
