//! Streams observations through a trained model, into a table and a report.

use std::path::Path;
use std::time::Instant;

use gllim::faer::MatRef;
use gllim::forward_models::RefineSettings;
use gllim::run_control::Quiet;
use gllim::{Noise, Status, Summaries, Trained};
use gllim_io::{AtomicFile, Field, Rows, TableLayout, TableWriter};

use crate::Outcome;
use crate::commands::block_rows;
use crate::console::Console;
use crate::observations::Observations;
use crate::options::describe_forward;
use crate::report::{Digest, Report};
use crate::statuses::Tally;
use crate::text::{count, destination};

/// A refined row holds its draws until its block is done.
const REFINED_ROWS_PER_THREAD: usize = 128;

/// An inversion whose files are open, and which waits for its model.
pub struct Job {
    observations: Observations,
    refining: Option<RefineSettings>,
    layout: TableLayout,
    table: Option<TableWriter>,
    report: Option<AtomicFile>,
    destinations: Vec<String>,
    tally: Tally,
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
        let mut values: Vec<_> = Summaries::estimate_names(parameters)
            .into_iter()
            .map(Field::new)
            .collect();
        values.push(Field {
            categories: Status::ALL.map(Status::as_str).into(),
            ..Field::new("status")
        });
        if refining.is_some() {
            values.extend(Summaries::diagnostic_names().map(Field::new));
        }
        let grid = observations.reader.table().grid.clone();
        let layout = TableLayout {
            labels: observations.labels(),
            values,
            grid,
            forward: None,
        };
        Ok(Self {
            observations,
            refining,
            table: table
                .map(|path| TableWriter::create(path, layout.clone()))
                .transpose()?,
            report: report.map(AtomicFile::create).transpose()?,
            destinations: table.into_iter().chain(report).map(destination).collect(),
            tally: Tally::new(refining.is_some_and(|settings| settings.model_error.is_none())),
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
        trained: &Trained,
        seed: u64,
        started: Instant,
        console: &Console,
    ) -> Outcome<Digest> {
        self.stream(trained, console)?;
        let page = self
            .report
            .is_some()
            .then(|| self.page(trained, seed, console))
            .transpose()?;
        self.table.map(TableWriter::finish).transpose()?;
        if let Some((file, page)) = self.report.zip(page) {
            file.finish(page.as_bytes())?;
        }
        let how = if self.refining.is_some() {
            "Inverted and refined"
        } else {
            "Inverted"
        };
        let (rows, seconds) = (
            count(self.tally.total(), "observation"),
            started.elapsed().as_secs_f64(),
        );
        console.say(format!("{how} {rows} in {seconds:.1} s\n{}", self.tally.table()).trim_end());
        if !self.destinations.is_empty() {
            console.say(format_args!("Wrote {}", self.destinations.join(" and ")));
        }
        Ok(self.digest)
    }

    fn stream(&mut self, trained: &Trained, console: &Console) -> Outcome {
        let shared_sd = self.observations.shared_sd.clone();
        let inversion = trained.inversion(
            shared_sd.as_deref().map_or(Noise::None, Noise::PerBand),
            self.refining,
        )?;
        let bands = trained.model().n_bands();
        let most = match self.refining {
            Some(_) => REFINED_ROWS_PER_THREAD * rayon::current_num_threads(),
            None => block_rows(bands),
        };
        let mut read = Some(0.0);
        let labelled =
            self.report.is_some() || self.table.as_ref().is_some_and(TableWriter::keeps_labels);
        while let Some(rows) = self.observations.next_block(most, labelled)? {
            let before = std::mem::replace(&mut read, self.observations.reader.fraction_read());
            let progress = console.part("inverting", before.zip(read));
            let sds = rows
                .sd
                .as_ref()
                .map(|sds| MatRef::from_column_major_slice(sds, bands, rows.len));
            let summaries =
                inversion.summarise(self.tally.total(), rows.matrix(), sds, &progress)?;

            let mut results = Rows {
                len: rows.len,
                values: Vec::with_capacity(rows.len * self.layout.values.len()),
                sd: None,
                labels: rows.labels,
            };
            for row in 0..rows.len {
                let status = summaries.status(row);
                self.tally.add(status);
                results.values.extend(summaries.estimates(row));
                results.values.push(f64::from(status as u8));
                results
                    .values
                    .extend(summaries.diagnostics(row).into_iter().flatten());
            }
            self.digest
                .add(&results, &rows.values, |row| summaries.best_fit(row));
            match self.table.as_mut().map(|table| table.write(&results)) {
                // The table's reader has gone, but the report is still wanted.
                Some(Err(error)) if error.is_closed_pipe() && self.report.is_some() => {
                    self.table = None
                }
                written => written.unwrap_or(Ok(()))?,
            }
        }
        Ok(())
    }

    fn page(&self, trained: &Trained, seed: u64, console: &Console) -> Outcome<String> {
        let shown = &self.digest.observations.items;
        let best: Vec<_> = shown
            .iter()
            .flat_map(|observation| observation.best.clone())
            .collect();
        let best =
            MatRef::from_column_major_slice(&best, trained.model().n_observed(), shown.len());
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
        let report = Report {
            title: &path.file_name().unwrap_or_default().to_string_lossy(),
            parameters: trained.parameter_names(),
            bands: &self
                .band_names()
                .unwrap_or_else(|| trained.band_names().to_vec()),
            layout: &self.layout,
            digest: &self.digest,
            fitted: &trained.predict(0, best, &Quiet(console))?,
            tally: &self.tally,
            settings: &[
                (
                    "Forward model",
                    trained
                        .forward()
                        .map_or("none".to_owned(), describe_forward),
                ),
                ("Noise", self.observations.noise_source.clone()),
                ("Refinement", refinement),
                ("Training", trained.to_string()),
                ("Seed", seed.to_string()),
                (
                    "Program",
                    concat!("gllim ", env!("CARGO_PKG_VERSION")).to_owned(),
                ),
            ],
        };
        Ok(report.html())
    }
}
