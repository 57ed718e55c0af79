//! Streams observations through an inversion, into a table and a report.

use std::path::Path;
use std::time::{Duration, Instant};

use gllim::emulation::Emulated;
use gllim::faer::MatRef;
use gllim::forward_models::RefineSettings;
use gllim::inverse_problem::evaluate_physical;
use gllim::run_control::{Observer, Quiet};
use gllim::{ColumnKind, Inversion, Overview, Status, Summaries, Trained};
use gllim_io::{AtomicFile, Field, Rows, TableLayout, TableWriter};

use crate::Outcome;
use crate::block_rows;
use crate::console::Console;
use crate::observations::{Block, Observations};
use crate::options::ChosenModel;
use crate::report::{Digest, Report};
use crate::resuming::Unfinished;
use crate::statuses::{Advice, ModelError};
use crate::text::{count, destination};

/// The rows in the first refined block, and in the largest, for each thread.
const REFINED_ROWS: [usize; 2] = [64, 4096];
/// A stop loses a block, so blocks grow beyond this time only while that speeds up their rows, as it
/// does for a model whose calls are dear.
const BLOCK_TIME: Duration = Duration::from_secs(1);

/// How the observations are inverted.
pub struct Method<'a> {
    pub inversion: &'a Inversion<'a>,
    /// Every row's result, if an emulator has found them.
    pub emulated: Option<&'a Emulated>,
    pub forward: Option<&'a ChosenModel<'a>>,
    pub trained: Option<&'a Trained>,
    /// The number of observations, if they have been counted.
    pub n_rows: Option<usize>,
    pub seed: u64,
}

/// An inversion whose files are open, and which waits for its method.
pub struct Job {
    observations: Observations,
    parameters: Vec<String>,
    refining: Option<RefineSettings>,
    layout: TableLayout,
    table: Option<TableWriter>,
    report: Option<AtomicFile>,
    destinations: Vec<String>,
    overview: Overview,
    digest: Digest,
}

impl Job {
    pub fn new(
        observations: Observations,
        parameters: &[String],
        refining: Option<RefineSettings>,
        table: Option<&Path>,
        report: Option<&Path>,
    ) -> Outcome<Self> {
        let columns = Summaries::columns(parameters, refining.is_some()).into_iter();
        let values = columns.map(|column| Field {
            categories: match column.kind {
                ColumnKind::Status => Status::ALL.map(Status::as_str).into(),
                ColumnKind::Number | ColumnKind::Flag => Vec::new(),
            },
            ..Field::new(column.name)
        });
        let layout = TableLayout {
            labels: observations.labels(),
            values: values.collect(),
            grid: observations.reader.table().grid.clone(),
            forward: None,
        };
        Ok(Self {
            observations,
            parameters: parameters.to_vec(),
            refining,
            table: table
                .map(|path| TableWriter::create(path, layout.clone()))
                .transpose()?,
            report: report.map(AtomicFile::create).transpose()?,
            destinations: table.into_iter().chain(report).map(destination).collect(),
            overview: Overview::new(parameters, refining.is_some()),
            digest: Digest::new(layout.grid.as_ref().filter(|_| report.is_some())),
            layout,
        })
    }

    pub fn band_names(&self) -> Option<Vec<String>> {
        self.observations.reader.value_names()
    }

    /// Returns a sample of the results.
    pub fn run(
        mut self,
        method: &Method,
        mut unfinished: Unfinished,
        started: Instant,
        console: &Console,
    ) -> Outcome<Digest> {
        unfinished.begin(method.inversion.proposal())?;
        while let Some(summaries) = unfinished.replay() {
            console.check()?;
            let block = self.next_block(summaries.len())?;
            let block = block.filter(|block| block.rows.len == summaries.len());
            self.write(
                block.ok_or("the observations changed while they were read")?,
                &summaries,
            )?;
        }
        self.stream(method, &mut unfinished, console)?;
        let page = self
            .report
            .is_some()
            .then(|| self.page(method, console))
            .transpose()?;
        let statuses = self.advice(method).table(&self.overview);
        self.table.map(TableWriter::finish).transpose()?;
        if let Some((file, page)) = self.report.zip(page) {
            file.finish(page.as_bytes())?;
        }
        unfinished.finish()?;
        let how = match self.refining {
            Some(_) => "Inverted and refined",
            None => "Inverted",
        };
        let rows = count(self.overview.total(), "observation");
        let seconds = started.elapsed().as_secs_f64();
        let summary = format!(
            "{how} {rows} in {seconds:.1} s\n{}\n\n{}",
            statuses.trim_end(),
            self.overview
        );
        console.say(summary.trim_end());
        if !self.destinations.is_empty() {
            console.say(format_args!("Wrote {}", self.destinations.join(" and ")));
        }
        Ok(self.digest)
    }

    fn advice(&self, method: &Method) -> Advice {
        let proposal = method.inversion.proposal();
        Advice {
            has_budget: method.emulated.is_some(),
            model_error: match self.refining.map(|it| it.model_error) {
                _ if proposal.is_some_and(|it| it.shared_misfit()) => ModelError::Shared,
                Some(None) if !self.observations.likelihood.takes_model_error() => {
                    ModelError::NotTaken
                }
                Some(None) => ModelError::Automatic,
                _ => ModelError::Fixed,
            },
        }
    }

    fn next_block(&mut self, most: usize) -> Outcome<Option<Block>> {
        let labelled =
            self.report.is_some() || self.table.as_ref().is_some_and(TableWriter::keeps_labels);
        self.observations.next_block(most, labelled)
    }

    /// Results do not depend on the blocks, so their size may follow the clock.
    fn stream(
        &mut self,
        method: &Method,
        unfinished: &mut Unfinished,
        console: &Console,
    ) -> Outcome {
        let largest = block_rows(self.observations.width());
        let [mut most, largest] = match self.refining {
            Some(_) => REFINED_ROWS.map(|rows| largest.min(rows * rayon::current_num_threads())),
            None => [largest; 2],
        };
        let (mut before, mut last_row_time) = (Some(0.0), Duration::MAX);
        while let Some(block) = self.next_block(most)? {
            let began = Instant::now();
            let span = match method.n_rows {
                Some(rows) => {
                    let share = |done: usize| (block.first + done) as f64 / rows as f64;
                    Some((share(0), share(block.rows.len)))
                }
                None => {
                    let read = self.observations.reader.fraction_read();
                    std::mem::replace(&mut before, read).zip(read)
                }
            };
            let observations = self.observations.checked(&block)?;
            let summaries = match method.emulated {
                Some(all) => {
                    let rows = all.results.get(block.first..block.first + block.rows.len);
                    Summaries::of_refined(
                        self.parameters.len(),
                        rows.ok_or("the observations changed while they were read")?,
                    )?
                }
                None => {
                    (method.inversion).table(&observations, &console.part("inverting", span))?
                }
            };
            unfinished.record(&summaries)?;
            self.write(block, &summaries)?;
            let (time, row_time) = (began.elapsed(), began.elapsed() / most as u32);
            if time < BLOCK_TIME || row_time.mul_f64(1.25) < last_row_time {
                most = largest.min(2 * most);
            }
            last_row_time = row_time;
        }
        Ok(())
    }

    fn write(&mut self, mut block: Block, summaries: &Summaries) -> Outcome {
        self.overview.add(summaries);
        let results = Rows {
            len: block.rows.len,
            values: summaries.values().to_vec(),
            sd: None,
            labels: std::mem::take(&mut block.rows.labels),
        };
        self.digest.add(
            &results,
            &self.observations.as_predicted(&block.rows),
            &block.given,
            |row| summaries.best_fit(row),
        );
        match self.table.as_mut().map(|table| table.write(&results)) {
            // The table's reader has gone, but the report is still wanted.
            Some(Err(error)) if error.is_closed_pipe() && self.report.is_some() => {
                self.table = None
            }
            written => written.unwrap_or(Ok(()))?,
        }
        Ok(())
    }

    /// The model's bands at the best parameters of each of the digest's observations.
    fn fitted(&self, method: &Method, console: &Console) -> Outcome<Vec<f64>> {
        let shown = &self.digest.observations.items;
        if let Some(all) = method.emulated {
            // The budget allows no more calls.
            let bands = all.fitted.len() / all.results.len().max(1);
            let of_best = |best: &[f64]| {
                let row = all
                    .results
                    .iter()
                    .position(|row| row.physical.best_fit() == best);
                (0..bands)
                    .map(move |band| row.map_or(f64::NAN, |row| all.fitted[row * bands + band]))
            };
            return Ok(shown.iter().flat_map(|it| of_best(&it.best)).collect());
        }
        let best: Vec<f64> = shown.iter().flat_map(|it| &it.best).copied().collect();
        let best = MatRef::from_column_major_slice(&best, self.parameters.len(), shown.len());
        Ok(
            match (method.forward.map(ChosenModel::as_dyn), method.trained) {
                (Some(forward), _) => {
                    let given: Vec<f64> = shown.iter().flat_map(|it| &it.given).copied().collect();
                    let given =
                        MatRef::from_column_major_slice(&given, forward.n_given(), shown.len());
                    evaluate_physical(forward, best, given)?
                }
                (None, Some(trained)) => trained.predict(0, best, &Quiet(console))?,
                (None, None) => Vec::new(),
            },
        )
    }

    fn page(&self, method: &Method, console: &Console) -> Outcome<String> {
        let path = &self.observations.reader.table().path;
        let refinement =
            self.refining
                .map_or("none: GLLiM's own posterior".to_owned(), |settings| {
                    let model_error = settings
                        .model_error
                        .map_or("auto".to_owned(), |sd| sd.to_string());
                    format!(
                        "{} sampler, target effective sample size {}, model error {model_error}",
                        settings.sampler.name(),
                        settings.target_ess
                    )
                });
        let training = match (
            method.trained,
            method
                .inversion
                .proposal()
                .and_then(|proposal| proposal.gllim()),
        ) {
            (Some(trained), _) => trained.to_string(),
            (None, Some(_)) => {
                "a GLLiM for these observations, which only guides the sampler".to_owned()
            }
            (None, None) => method.emulated.map_or("none".to_owned(), |all| {
                format!("an emulator, from {}", count(all.calls, "call"))
            }),
        };
        let trained_names = || method.trained.map(|trained| trained.band_names().to_vec());
        let bands = self.band_names().or_else(trained_names);
        let report = Report {
            title: &path.file_name().unwrap_or_default().to_string_lossy(),
            parameters: &self.parameters,
            bands: &bands.unwrap_or_else(|| {
                gllim::inverse_problem::numbered('y', self.observations.reader.width())
            }),
            layout: &self.layout,
            columns: &Summaries::columns(&self.parameters, self.refining.is_some()),
            digest: &self.digest,
            fitted: &self.fitted(method, console)?,
            overview: &self.overview,
            advice: self.advice(method),
            settings: &[
                (
                    "Forward model",
                    method
                        .forward
                        .map_or("none".to_owned(), ChosenModel::describe),
                ),
                ("Noise", self.observations.describe_noise()),
                ("Refinement", refinement),
                ("Training", training),
                ("Seed", method.seed.to_string()),
                (
                    "Program",
                    concat!("gllim ", env!("CARGO_PKG_VERSION")).to_owned(),
                ),
            ],
        };
        Ok(report.html())
    }
}
