//! The loop that drives EM.

mod average;
mod floors;
pub(crate) mod maximise;
pub(crate) mod moments;
mod online;
mod report;
mod run;
mod settings;

use covariance::{AnyCovariance, Covariance};
use faer::MatRef;
use run_control::Observer;
use serde::{Deserialize, Serialize};

use maximise::Maximiser;
pub use online::OnlineFit;
pub use report::{FitReport, Repair, RepairKind, Stop};
use run::{Run, mean_log_likelihood};
pub use settings::{EmSettings, FitSettings};

use crate::choice::Plan;
use crate::start::Starter;
use crate::{Error, Gllim, InMemory, SourceError, Summary, TrainingData, VarianceFloor};

/// A fitted model, and how it was reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
pub struct Fit<G = AnyCovariance, S = AnyCovariance> {
    /// The model.
    pub model: Gllim<G, S>,
    /// The report.
    pub report: FitReport,
}

/// An unfinished fit, from which [`FitSettings::fit_with_checkpoints`] goes on to the same model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
pub struct Checkpoint<G = AnyCovariance, S = AnyCovariance> {
    summary: Summary,
    seed: u64,
    /// The final likelihood of each finished start.
    finished: Vec<f64>,
    best: Option<Fit<G, S>>,
    current: Fit<G, S>,
}

impl<G: Covariance, S: Covariance> Fit<G, S> {
    /// K and L_w, as the start was asked for them.
    fn starting_sizes(&self) -> (usize, usize) {
        (
            self.model.n_components() + self.report.n_dropped(),
            self.model.n_hidden(),
        )
    }
}

impl<G, S> Checkpoint<G, S> {
    /// The start that is being run, as far as it has come.
    pub fn current(&self) -> &Fit<G, S> {
        &self.current
    }
}

/// Stores a checkpoint, if it cares to.
pub(crate) type Save<'a, G, S> = dyn FnMut(&Checkpoint<G, S>) -> Result<(), SourceError> + 'a;

impl<G: Covariance, S: Covariance> FitSettings<G, S> {
    /// Fits x (L_t, N) and y (D, N).
    pub fn fit(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.fit_data(&mut InMemory::new(x, y)?, observer)
    }

    /// Fits data that may be on disk or on other machines.
    pub fn fit_data(
        &self,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.plan_and_run(data, None, None, observer)
    }

    /// As [`fit_data`](Self::fit_data), but offers `save` a checkpoint after each iteration, and
    /// goes on `from` one that the same data and settings gave.
    pub fn fit_with_checkpoints(
        &self,
        data: &mut dyn TrainingData<G, S>,
        from: Option<Checkpoint<G, S>>,
        save: &mut Save<'_, G, S>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.plan_and_run(data, from, Some(save), observer)
    }

    fn plan_and_run(
        &self,
        data: &mut dyn TrainingData<G, S>,
        from: Option<Checkpoint<G, S>>,
        save: Option<&mut Save<'_, G, S>>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.check()?;
        let summary = data.summary(observer)?;
        summary.variances()?;
        if let Some(from) = &from {
            self.check_checkpoint(from, &summary)?;
        }
        let plan = match &from {
            Some(from) => {
                self.plan_to_resume(from.current.starting_sizes(), &summary, data, observer)
            }
            None => self.plan(&summary, data, observer),
        }?;
        let mut fit = self.run_starts(&plan, &summary, data, from, save, observer)?;
        if let Some(correction) = plan.correction {
            fit.model = correction.apply(&fit.model)?;
            let (sums, report) = (data.sums(&fit.model, observer)?, &mut fit.report);
            report
                .history
                .push(mean_log_likelihood(&sums, report.n_samples)?);
            for k in 0..fit.model.n_components() {
                report.record(report.iterations(), k, RepairKind::Calibrated);
            }
        }
        Ok(fit)
    }

    pub(crate) fn run_starts(
        &self,
        plan: &Plan,
        summary: &Summary,
        data: &mut dyn TrainingData<G, S>,
        from: Option<Checkpoint<G, S>>,
        mut save: Option<&mut Save<'_, G, S>>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        let maximiser = self.maximiser(summary)?;
        let (mut finished, mut best, mut resumed) = match from {
            Some(from) => (from.finished, from.best, Some(from.current)),
            None => (Vec::new(), None, None),
        };
        let n_starts = if self.start.is_random() {
            self.n_init
        } else {
            1
        };
        let sizes = (plan.components, plan.hidden);
        let mut starter = None;
        loop {
            let mut run = match resumed.take() {
                Some(fit) => Run::resume(fit, data, observer)?,
                None => {
                    let starter = match &mut starter {
                        Some(starter) => starter,
                        none => none.insert(Starter::new(self, sizes, summary, data, observer)?),
                    };
                    let start = starter.start(finished.len(), observer)?;
                    Run::begin(start, summary.n_samples(), self.em.floor, data, observer)?
                }
            };
            if finished.len() + 1 >= n_starts {
                starter = None;
            }
            let mut offer = |fit: &Fit<G, S>| match &mut save {
                Some(save) => save(&Checkpoint {
                    summary: summary.clone(),
                    seed: self.seed,
                    finished: finished.clone(),
                    best: best.clone(),
                    current: fit.clone(),
                })
                .map_err(Error::Source),
                None => Ok(()),
            };
            let em = self.em_for(&run.fit.model, summary.n_samples());
            run.iterate(&maximiser, &em, data, &mut offer, observer)?;

            let likelihood = run.fit.report.log_likelihood();
            finished.push(likelihood);
            let better = |best: &Fit<G, S>| best.report.log_likelihood() >= likelihood;
            let mut kept = best.filter(better).unwrap_or(run.fit);
            if finished.len() >= n_starts {
                kept.report.starts = finished;
                return Ok(kept);
            }
            best = Some(kept);
        }
    }

    pub(crate) fn maximiser(&self, summary: &Summary) -> Result<Maximiser<G, S>, Error> {
        Maximiser::new(
            self.gamma.clone(),
            self.sigma.clone(),
            self.em.floor,
            summary,
        )
    }

    fn check_checkpoint(&self, from: &Checkpoint<G, S>, summary: &Summary) -> Result<(), Error> {
        let (model, (components, hidden)) = (&from.current.model, from.current.starting_sizes());
        let same_settings = from.seed == self.seed
            && model.gamma_structure() == self.gamma
            && model.sigma_structure() == self.sigma
            && self.n_components.unwrap_or(components) == components
            && self.n_hidden.unwrap_or(hidden) == hidden;
        if !same_settings {
            return Err(Error::Mismatch(
                "the checkpoint was made with other settings",
            ));
        }
        if !from.summary.resembles(summary) {
            return Err(Error::Mismatch("the checkpoint was made from other data"));
        }
        Ok(())
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// Runs EM from these parameters. The report covers the new iterations alone.
    pub fn resume(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        settings: &EmSettings,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.resume_data(&mut InMemory::new(x, y)?, settings, observer)
    }

    /// As [`resume`](Self::resume), for data that may be on disk or on other machines.
    pub fn resume_data(
        &self,
        data: &mut dyn TrainingData<G, S>,
        settings: &EmSettings,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        settings.check()?;
        let summary = data.summary(observer)?;
        let maximiser = self.maximiser(settings.floor, &summary)?;
        let start = (self.clone(), Vec::new());
        let mut run = Run::begin(start, summary.n_samples(), settings.floor, data, observer)?;
        run.iterate(&maximiser, settings, data, &mut |_| Ok(()), observer)?;
        run.fit.report.starts = vec![run.fit.report.log_likelihood()];
        Ok(run.fit)
    }

    pub(crate) fn maximiser(
        &self,
        floor: VarianceFloor,
        summary: &Summary,
    ) -> Result<Maximiser<G, S>, Error> {
        summary.check_widths(self.n_observed(), self.n_bands())?;
        Maximiser::new(
            self.gamma_structure(),
            self.sigma_structure(),
            floor,
            summary,
        )
    }
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/fitting.md")]
struct Manual;
