//! One start's iterations.

use covariance::Covariance;
use run_control::{Observer, Stage};

use super::maximise::{Maximiser, Repaired};
use crate::{
    EmSettings, Error, Fit, FitReport, RepairKind, Stop, Sums, TrainingData, VarianceFloor,
};

/// Sees a fit after each iteration that does not end it.
type AfterIteration<'a, G, S> = dyn FnMut(&Fit<G, S>) -> Result<(), Error> + 'a;

/// One start under way: a fit, and the sums of its model.
pub(super) struct Run<G, S> {
    pub fit: Fit<G, S>,
    sums: Sums,
}

impl<G: Covariance, S: Covariance> Run<G, S> {
    pub fn begin(
        (model, repairs): Repaired<G, S>,
        n_samples: usize,
        floor: VarianceFloor,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let sums = data.sums(&model, observer)?;
        let mut report = FitReport {
            n_samples,
            floor,
            initial_log_likelihood: mean_log_likelihood(&sums, n_samples)?,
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
        fit: Fit<G, S>,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let sums = data.sums(&fit.model, observer)?;
        Ok(Self { fit, sums })
    }

    pub fn iterate(
        &mut self,
        maximiser: &Maximiser<G, S>,
        settings: &EmSettings,
        data: &mut dyn TrainingData<G, S>,
        after_iteration: &mut AfterIteration<'_, G, S>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let left = settings
            .max_iter
            .saturating_sub(self.fit.report.iterations());
        let stage = Stage::begin(observer, "training", left)?;
        for _ in 0..left {
            let (model, repairs) = maximiser.step(&self.fit.model, &self.sums)?;
            self.sums = data.sums(&model, observer)?;
            self.fit.model = model;

            let report = &mut self.fit.report;
            let likelihood = mean_log_likelihood(&self.sums, report.n_samples)?;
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

pub(super) fn mean_log_likelihood(sums: &Sums, n_samples: usize) -> Result<f64, Error> {
    if sums.n_samples() != n_samples {
        return Err(Error::Mismatch(
            "the number of samples changed between passes",
        ));
    }
    let mean = sums.log_likelihood() / n_samples as f64;
    mean.is_finite().then_some(mean).ok_or(Error::Likelihood)
}
