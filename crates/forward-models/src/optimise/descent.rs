//! Bounded Levenberg–Marquardt from many starts at once, so that the model sees batches.

use super::NEGLIGIBLE_COST;
use super::gauss_newton::{Damping, GaussNewtonModel, HIGH, LOW};
use super::linearise::{Probe, linearise};
use crate::error::Error;
use crate::target::Target;

/// Far below the prior's precision: it only steadies flat directions.
const LEAST_DAMPING: f64 = 0.1;
/// How much more a correcting step is damped, so that it goes across a valley and not along it.
const CORRECTOR_DAMPING: f64 = 10.0;

/// Where a descent begins.
pub(super) struct Start {
    probe: Probe,
    /// The coordinate that does not move.
    pinned: Option<usize>,
}

impl Start {
    pub fn at(x: Vec<f64>) -> Self {
        let probe = Probe { x, steps: None };
        Self {
            probe,
            pinned: None,
        }
    }

    /// A start where the slopes are likely to be those of a known model.
    pub fn near(x: Vec<f64>, known: &GaussNewtonModel) -> Self {
        let mut start = Self::at(x);
        start.probe.steps = Some(known.steps.clone());
        start
    }

    pub fn pinning(self, axis: usize) -> Self {
        let pinned = Some(axis);
        Self { pinned, ..self }
    }
}

pub(super) struct Descent {
    pub at: GaussNewtonModel,
    pinned: Option<usize>,
    /// Relative to the curvature.
    damping: f64,
    next: Next,
    /// The fall in cost that was predicted for the latest step, and the damping that would halve it.
    predicted: (f64, f64),
}

enum Next {
    Step,
    /// The step left a curved valley. A second one from its end may come back further down, which
    /// allows far longer steps (the second-order correction of Fletcher 1982).
    Correct(GaussNewtonModel),
    /// The step failed, and the slopes are to blame.
    Remeasure,
    Finished,
    /// It was left on its way, as another stands for it.
    Abandoned,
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
    pub async fn begin(
        target: &mut Target<'_>,
        mut starts: Vec<Start>,
        damping: f64,
    ) -> Result<Vec<Option<Self>>, Error> {
        starts.truncate(target.affordable_jacobians());
        let (mut probes, pins): (Vec<Probe>, Vec<_>) = starts
            .into_iter()
            .map(|start| (start.probe, start.pinned))
            .unzip();
        for x in probes.iter_mut().flat_map(|probe| &mut probe.x) {
            *x = x.clamp(LOW, HIGH);
        }
        let begin = |(at, pinned): (Option<GaussNewtonModel>, _)| {
            let (next, predicted) = (Next::Step, (0.0, 0.0));
            Some(Self {
                at: at?,
                pinned,
                damping,
                next,
                predicted,
            })
        };
        let models = linearise(target, probes).await?;
        Ok(models.into_iter().zip(pins).map(begin).collect())
    }

    pub fn was_abandoned(&self) -> bool {
        matches!(self.next, Next::Abandoned)
    }

    fn step(&self, from: &GaussNewtonModel, relative: f64) -> (Probe, f64) {
        let pin = self.pinned.map(|axis| (axis, self.at.x[axis]));
        let (x, fall) = from.step(
            Damping {
                absolute: LEAST_DAMPING,
                relative,
            },
            pin,
        );
        (
            Probe {
                x,
                steps: Some(from.steps.clone()),
            },
            fall,
        )
    }

    /// The next point to try, unless the descent is over.
    fn propose(&mut self, tolerance: f64) -> Option<Probe> {
        match &self.next {
            Next::Correct(ahead) => {
                let damping = self.damping.max(0.1 * self.predicted.1) * CORRECTOR_DAMPING;
                let (probe, fall) = self.step(ahead, damping);
                if self.at.cost - (ahead.cost - fall) > 0.25 * self.predicted.0 {
                    return Some(probe);
                }
                self.shorten();
                return self.propose(tolerance);
            }
            Next::Remeasure => {
                return Some(Probe {
                    x: self.at.x.clone(),
                    steps: Some(self.at.steps.clone()),
                });
            }
            Next::Finished | Next::Abandoned => return None,
            Next::Step => {}
        }
        let (probe, fall) = self.step(&self.at, self.damping);
        // Damping alone may hide a long, gentle slope.
        let hidden = || fall > 1e-6 * tolerance && self.step(&self.at, 0.0).1 >= tolerance;
        if fall >= tolerance || (self.damping > 0.0 && hidden()) {
            self.predicted = (fall, self.at.halving_damping(&probe.x, fall));
            return Some(probe);
        }
        self.next = if self.at.poor_slopes {
            Next::Remeasure
        } else {
            Next::Finished
        };
        self.propose(tolerance)
    }

    fn shorten(&mut self) {
        self.damping = (8.0 * self.damping).max(self.predicted.1);
        self.next = if self.at.poor_slopes {
            Next::Remeasure
        } else {
            Next::Step
        };
    }

    fn judge(&mut self, trial: Option<GaussNewtonModel>) {
        let gain = |trial: &GaussNewtonModel| (self.at.cost - trial.cost) / self.predicted.0;
        match (std::mem::replace(&mut self.next, Next::Step), trial) {
            (Next::Remeasure, trial) => {
                self.at = trial.unwrap_or_else(|| self.at.clone());
                self.at.poor_slopes = false;
            }
            (last, Some(trial)) if gain(&trial) > 0.0 => {
                self.damping *= match (last, gain(&trial)) {
                    (_, ..=0.25) => 2.0,
                    (Next::Correct(_), _) | (_, ..=0.75) => 0.5,
                    _ => 0.1,
                };
                self.at = trial;
            }
            (Next::Step, Some(trial)) => self.next = Next::Correct(trial),
            _ => self.shorten(),
        }
    }
}

/// Says whether a descent at this point is no longer needed, given the others.
type Redundant<'a> = dyn Fn(&GaussNewtonModel, &[&mut Descent]) -> bool + 'a;

/// Runs the descents to their ends.
pub(super) async fn descend(
    target: &mut Target<'_>,
    descents: &mut [&mut Descent],
    limits: Limits,
    redundant: &Redundant<'_>,
) -> Result<(), Error> {
    for _ in 0..limits.steps {
        let costs = descents.iter().map(|descent| descent.at.cost);
        let best = costs.fold(limits.best_cost, f64::min);
        let base = limits.tolerance * target.excess_variance(best);
        let (mut trials, mut pending) = (Vec::new(), Vec::new());
        for index in 0..descents.len() {
            if matches!(descents[index].next, Next::Finished | Next::Abandoned) {
                continue;
            }
            if redundant(&descents[index].at, descents) {
                descents[index].next = Next::Abandoned;
                continue;
            }
            // The leader may be reported as the best fit, while a hopeless one need not be precise.
            let (cost, noise) = (descents[index].at.cost, descents[index].at.cost_noise);
            let tolerance = match cost - best {
                ..=0.0 => 0.4 * base,
                behind => {
                    base + 0.01
                        * (behind - NEGLIGIBLE_COST)
                            .max(0.0)
                            .min(target.fall_to_zero(cost))
                }
            };
            if let Some(trial) = descents[index].propose(tolerance + noise) {
                trials.push(trial);
                pending.push(index);
            }
        }
        trials.truncate(target.affordable_jacobians());
        if trials.is_empty() {
            break;
        }
        for (index, trial) in pending.into_iter().zip(linearise(target, trials).await?) {
            descents[index].judge(trial);
        }
    }
    Ok(())
}
