//! One start's iterations.

use run_control::{Observer, Stage};

use crate::data::Source;
use crate::maximisation::{Maximiser, Repaired};
use crate::{EmSettings, Error, Fit, FitReport, RepairKind, Stop, Sums, VarianceFloor};

/// Sees a fit after each iteration that does not end it.
type AfterIteration<'a> = dyn FnMut(&Fit) -> Result<(), Error> + 'a;

/// One start under way: a fit, and the sums of its model.
pub(crate) struct Run {
    pub fit: Fit,
    sums: Sums,
}

impl Run {
    pub fn begin(
        (model, repairs): Repaired,
        floor: VarianceFloor,
        source: &mut Source<'_>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let sums = source.sums(&model, observer)?;
        let mut report = FitReport {
            n_samples: source.len(),
            outliers: Vec::new(),
            fitted_hidden: None,
            joint_start: false,
            floor,
            initial_log_likelihood: sums.mean_log_likelihood()?,
            history: Vec::new(),
            stop: Stop::IterationLimit,
            repairs: Vec::new(),
            starts: Vec::new(),
        };
        for (component, kind) in repairs {
            report.record(0, component, kind);
        }
        let fit = Fit { model, report };
        Ok(Self { fit, sums })
    }

    pub fn resume(
        fit: Fit,
        source: &mut Source<'_>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let sums = source.sums(&fit.model, observer)?;
        Ok(Self { fit, sums })
    }

    pub fn iterate(
        &mut self,
        maximiser: &Maximiser,
        settings: &EmSettings,
        source: &mut Source<'_>,
        after_iteration: &mut AfterIteration<'_>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let left = settings
            .max_iter
            .saturating_sub(self.fit.report.iterations());
        let stage = Stage::begin(observer, "training", left)?;
        for _ in 0..left {
            let (model, repairs) = maximiser.step(&self.fit.model, &self.sums, observer)?;
            self.sums = source.sums(&model, observer)?;
            self.fit.model = model;

            let report = &mut self.fit.report;
            let likelihood = self.sums.mean_log_likelihood()?;
            let gain = likelihood - report.log_likelihood();
            report.history.push(likelihood);
            for &(component, kind) in &repairs {
                report.record(report.iterations(), component, kind);
            }
            stage.advance(1)?;
            let reseeded = repairs
                .iter()
                .any(|(_, kind)| *kind == RepairKind::Reseeded);
            if settings.tol > 0.0 && gain.abs() <= settings.tol && !reseeded {
                report.stop = Stop::Converged;
                break;
            }
            after_iteration(&self.fit)?;
        }
        Ok(())
    }
}
