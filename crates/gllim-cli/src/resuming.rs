//! The results so far of a long inversion, kept beside its output.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use gllim::Summaries;
use gllim::amortise::Proposal;
use gllim::faer::MatRef;
use gllim::inverse_problem::{Design, ForwardModel, Observations, evaluate_given};
use gllim_io::{Journal, is_standard_stream};

use crate::Outcome;
use crate::console::Console;
use crate::text::grouped;

/// A model is known again by its values at this many points.
const PROBES: usize = 256;

/// A journal of the job's fingerprint, its proposal, and then each block's results.
pub struct Unfinished<'a> {
    journal: Option<Journal>,
    console: &'a Console,
    /// The proposal of an earlier run of the same job.
    pub earlier: Option<Option<Arc<Proposal>>>,
    fingerprint: u64,
    is_replaying: bool,
    rows: usize,
}

impl<'a> Unfinished<'a> {
    /// Keeps nothing, for work that is quick.
    pub fn nothing(console: &'a Console) -> Self {
        Self {
            journal: None,
            console,
            earlier: None,
            fingerprint: 0,
            is_replaying: false,
            rows: 0,
        }
    }

    /// Nothing is kept for an `output` that is not a file.
    pub fn open(output: &Path, fingerprint: u64, console: &'a Console) -> Outcome<Self> {
        let is_file = !is_standard_stream(output) && (output.is_file() || !output.exists());
        let path = is_file.then(|| output.with_added_extension("unfinished"));
        let mut journal =
            (path.map(|path| own_journal(&path, fingerprint, console))).transpose()?;
        let earlier = journal.as_mut().and_then(|journal| {
            journal.read::<u64>().filter(|&of| of == fingerprint)?;
            journal.read()
        });
        Ok(Self {
            journal,
            console,
            is_replaying: earlier.is_some(),
            earlier,
            fingerprint,
            rows: 0,
        })
    }

    /// Begins the record, unless it goes on from an earlier run.
    pub fn begin(&mut self, proposal: Option<&Arc<Proposal>>) -> Outcome {
        if let Some(journal) = self.journal.as_mut().filter(|_| !self.is_replaying) {
            journal.rewind();
            journal.append(&self.fingerprint)?;
            journal.append(&proposal)?;
        }
        Ok(())
    }

    /// The next block that an earlier run finished.
    pub fn replay(&mut self) -> Option<Summaries> {
        let block: Option<Summaries> = self.journal.as_mut().filter(|_| self.is_replaying)?.read();
        self.is_replaying = block.is_some();
        self.rows += block.as_ref().map_or(0, Summaries::len);
        if block.is_none() && self.rows > 0 {
            let rows = grouped(self.rows);
            self.console.say(format_args!(
                "Going on after the {rows} rows of an earlier run"
            ));
        }
        block
    }

    pub fn record(&mut self, block: &Summaries) -> Outcome {
        if let Some(journal) = &mut self.journal {
            journal.append(block)?;
            self.rows += block.len();
        }
        Ok(())
    }

    /// Removes the record, once the results are safe.
    pub fn finish(mut self) -> Outcome {
        Ok(self.journal.take().map_or(Ok(()), Journal::remove)?)
    }
}

/// The journal at `path`. Another job's is first set aside, and this job's is brought back.
fn own_journal(path: &Path, fingerprint: u64, console: &Console) -> Outcome<Journal> {
    let aside = |of: u64| path.with_added_extension(format!("{of:016x}"));
    let rename = |from: &Path, to: &Path| {
        fs::rename(from, to).map_err(|error| format!("{}: {error}", from.display()))
    };
    let mut journal = Journal::open(path)?;
    let of = journal.read::<u64>();
    if of == Some(fingerprint) {
        journal.rewind();
        return Ok(journal);
    }
    let has_results =
        journal.read::<Option<Arc<Proposal>>>().is_some() && journal.read::<Summaries>().is_some();
    drop(journal);
    if let Some(other) = of.filter(|_| has_results).map(aside) {
        rename(path, &other)?;
        console.say(format_args!(
            "note: {} is of other data or settings. It is kept as {}, from which its own command will go on",
            path.display(),
            other.display()
        ));
    }
    if aside(fingerprint).is_file() {
        rename(&aside(fingerprint), path)?;
    }
    Ok(Journal::open(path)?)
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        match self.journal.take() {
            Some(journal) if self.rows > 0 || self.is_replaying => self.console.say(format_args!(
                "The results so far are in {}: run the same command again to go on",
                journal.path().display()
            )),
            // The failure that ended the run is the one to report.
            Some(journal) => drop(journal.remove()),
            None => {}
        }
    }
}

pub fn hash_values(values: &[f64], hasher: &mut DefaultHasher) {
    values
        .iter()
        .for_each(|value| hasher.write_u64(value.to_bits()));
}

/// A hash of all that decides the results: the input's hash, the settings and the values of the model and of any likelihood written in Python.
pub fn fingerprint(
    input: u64,
    settings: &str,
    forward: &dyn ForwardModel,
    sample: Option<Observations>,
) -> Outcome<u64> {
    let mut hasher = DefaultHasher::new();
    let priors = format!("{:?}", forward.prior().map(|priors| priors.stored()));
    (env!("CARGO_PKG_VERSION"), input, settings, priors).hash(&mut hasher);
    // With no row that has data, the model is never called.
    if let Some(sample) = sample {
        let row = sample.row(0);
        let x = Design::Random.points(PROBES, forward.n_parameters(), 0)?;
        let x = MatRef::from_column_major_slice(&x, forward.n_parameters(), PROBES);
        let mut values = evaluate_given(forward, x, row.given_for(PROBES))?;
        if sample.likelihood().stored().is_none() {
            let (predicted, mut logs) = (
                MatRef::from_row_major_slice(&values, PROBES, row.n_bands),
                [0.0; PROBES],
            );
            sample
                .likelihood()
                .condition(&row, 0.0)?
                .log_likelihood(predicted, &mut logs)?;
            values.extend(logs);
        }
        hash_values(&values, &mut hasher);
    }
    Ok(hasher.finish())
}
