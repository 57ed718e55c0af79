//! The loop that drives EM.

mod floors;
pub(crate) mod maximise;
pub(crate) mod moments;
mod online;
mod report;
mod settings;

use covariance::{AnyCovariance, Covariance};
use faer::MatRef;
use run_control::{Observer, Stage};
use serde::{Deserialize, Serialize};

use maximise::{Maximiser, Repaired};
pub use online::OnlineFit;
pub use report::{FitReport, Repair, RepairKind, Stop};
pub use settings::{EmSettings, FitSettings};

use crate::start::Starter;
use crate::{Error, Gllim, InMemory, SourceError, Summary, Sums, TrainingData, VarianceFloor};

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

/// Sees a fit after each iteration that does not end it.
type AfterIteration<'a, G, S> = dyn FnMut(&Fit<G, S>) -> Result<(), Error> + 'a;
/// Stores a checkpoint, if it cares to.
type Save<'a, G, S> = dyn FnMut(&Checkpoint<G, S>) -> Result<(), SourceError> + 'a;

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
        self.run_starts(data, None, None, observer)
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
        self.run_starts(data, from, Some(save), observer)
    }

    fn run_starts(
        &self,
        data: &mut dyn TrainingData<G, S>,
        from: Option<Checkpoint<G, S>>,
        mut save: Option<&mut Save<'_, G, S>>,
        observer: &dyn Observer,
    ) -> Result<Fit<G, S>, Error> {
        self.check()?;
        let summary = data.summary(observer)?;
        let maximiser = self.maximiser(&summary)?;
        let (mut finished, mut best, mut resumed) = match from {
            Some(from) => {
                self.check_checkpoint(&from, &summary)?;
                (from.finished, from.best, Some(from.current))
            }
            None => (Vec::new(), None, None),
        };
        let n_starts = if self.start.is_random() {
            self.n_init
        } else {
            1
        };
        // A checkpoint has already made the automatic choices.
        let sizes = resumed.as_ref().map(Fit::starting_sizes);
        let mut starter = None;
        loop {
            let mut run = match resumed.take() {
                Some(fit) => Run::resume(fit, data, observer)?,
                None => {
                    let starter = match &mut starter {
                        Some(starter) => starter,
                        none => none.insert(Starter::new(self, sizes, &summary, data, observer)?),
                    };
                    let start = starter.start(finished.len(), observer)?;
                    Run::begin(start, summary.n_samples(), data, observer)?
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
            run.iterate(&maximiser, &self.em, data, &mut offer, observer)?;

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
        let mut run = Run::begin(start, summary.n_samples(), data, observer)?;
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

/// One start under way: a fit, and the sums of its model.
pub(crate) struct Run<G, S> {
    pub fit: Fit<G, S>,
    sums: Sums,
}

impl<G: Covariance, S: Covariance> Run<G, S> {
    pub fn begin(
        (model, repairs): Repaired<G, S>,
        n_samples: usize,
        data: &mut dyn TrainingData<G, S>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let sums = data.sums(&model, observer)?;
        let mut report = FitReport {
            n_samples,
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

    fn resume(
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

pub(crate) fn mean_log_likelihood(sums: &Sums, n_samples: usize) -> Result<f64, Error> {
    if sums.n_samples() != n_samples {
        return Err(Error::Mismatch(
            "the number of samples changed between passes",
        ));
    }
    let mean = sums.log_likelihood() / n_samples as f64;
    mean.is_finite().then_some(mean).ok_or(Error::Likelihood)
}
