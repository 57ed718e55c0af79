//! Bounded Levenberg–Marquardt from many starts at once, so that the model sees batches.

use super::NEGLIGIBLE_COST;
use super::linearise::linearise;
use super::local::{HIGH, LOW, Local};
use crate::error::Error;
use crate::sampling::Target;

/// Far below the prior's precision: it only steadies flat directions.
const LEAST_DAMPING: f64 = 0.1;

pub(super) struct Descent {
    pub at: Local,
    /// The coordinate that does not move.
    pinned: Option<usize>,
    damping: f64,
    finished: bool,
}

pub(super) struct Limits {
    pub steps: usize,
    /// A descent ends when it could gain less than this.
    pub tolerance: f64,
    /// The lowest cost known beforehand.
    pub best_cost: f64,
}

impl Descent {
    /// A descent from each start that has a value, in order, as far as the budget goes.
    pub fn begin(
        target: &mut Target,
        mut starts: Vec<Vec<f64>>,
        pinned: impl Fn(usize) -> Option<usize>,
        relative_damping: f64,
    ) -> Result<Vec<Option<Self>>, Error> {
        starts.truncate(target.affordable_jacobians());
        (starts.iter_mut().flatten()).for_each(|x| *x = x.clamp(LOW, HIGH));
        let begin = |(index, at): (usize, Option<Local>)| {
            at.map(|at| Self {
                damping: (relative_damping * at.mean_curvature()).max(LEAST_DAMPING),
                at,
                pinned: pinned(index),
                finished: false,
            })
        };
        let models = linearise(target, &starts)?;
        Ok(models.into_iter().enumerate().map(begin).collect())
    }

    /// The next point to try and its predicted gain, unless the descent is over.
    fn propose(&mut self, tolerance: f64) -> Option<(Vec<f64>, f64)> {
        let pin = self.pinned.map(|axis| (axis, self.at.x[axis]));
        let mut trial = self.at.step(self.damping, pin);
        if trial.1 < tolerance && self.damping > LEAST_DAMPING {
            // Damping alone may hide a long, gentle slope.
            let undamped = self.at.step(LEAST_DAMPING, pin).1;
            self.finished = undamped < tolerance || trial.1 < 1e-6 * tolerance;
            trial.1 = trial.1.max(f64::MIN_POSITIVE);
        } else {
            self.finished = trial.1.is_nan() || trial.1 < tolerance;
        }
        (!self.finished).then_some(trial)
    }

    fn judge(&mut self, trial: Option<Local>, predicted: f64) {
        let gain = (trial.as_ref()).map_or(-1.0, |trial| (self.at.cost - trial.cost) / predicted);
        let factor = match gain {
            ..=0.0 => 8.0,
            ..=0.25 => 2.0,
            ..=0.75 => 0.5,
            _ => 0.1,
        };
        self.damping = (self.damping * factor).max(LEAST_DAMPING);
        match trial {
            Some(trial) if gain > 0.0 => self.at = trial,
            _ => self.damping = self.damping.max(1e-7 * self.at.mean_curvature()),
        }
    }
}

/// Runs the descents to their ends. `redundant` may stop one, given the others.
pub(super) fn descend(
    target: &mut Target,
    descents: &mut [&mut Descent],
    limits: Limits,
    redundant: impl Fn(&Local, &[&mut Descent]) -> bool,
) -> Result<(), Error> {
    for _ in 0..limits.steps {
        let costs = descents.iter().map(|descent| descent.at.cost);
        let best = costs.fold(limits.best_cost, f64::min);
        let (mut trials, mut pending) = (Vec::new(), Vec::new());
        for index in 0..descents.len() {
            if descents[index].finished || redundant(&descents[index].at, descents) {
                descents[index].finished = true;
                continue;
            }
            // The leader may be reported as the best fit, while a hopeless one need not be precise.
            let cost = descents[index].at.cost;
            let tolerance = match cost - best {
                ..=0.0 => 0.01 * limits.tolerance + 1e-9 * cost,
                behind => limits.tolerance + 0.01 * (behind - NEGLIGIBLE_COST).max(1e-5 * cost),
            };
            if let Some((trial, predicted)) = descents[index].propose(tolerance) {
                trials.push(trial);
                pending.push((index, predicted));
            }
        }
        trials.truncate(target.affordable_jacobians());
        if trials.is_empty() {
            break;
        }
        for ((index, predicted), trial) in pending.into_iter().zip(linearise(target, &trials)?) {
            descents[index].judge(trial, predicted);
        }
    }
    Ok(())
}
