//! The calls of a costly function, in an NPZ file and a journal beside it.
//!
//! A zip file cannot be appended to safely, so each call first goes to `NAME.npz.journal` as one
//! line of JSON. The journal is folded into the NPZ file at the end, or by the next run.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gllim::calls::{Call, CallStore, Fingerprint, Origin, Signature};
use gllim::forward_models::{BuiltIn, ModelError};
use tables::{
    Column, Error, Field, ReadOptions, Result, Role, Rows, Side, Table, TableLayout, TableWriter,
    Wanted, about,
};

/// A line is in the system's hands at once. This often, it is also forced onto the disk.
const SYNC_INTERVAL: Duration = Duration::from_millis(200);
const ORIGIN: &str = "origin";

/// A [`CallStore`] whose file holds `x` (n, inputs), `y` (n, D) and each call's `origin`.
pub struct CallFile {
    path: PathBuf,
    journal_path: PathBuf,
    description: String,
    state: Mutex<State>,
}

struct State {
    journal: File,
    synced: Instant,
    /// Known once the calls are loaded, with its fingerprint.
    signature: Option<(Signature, u64)>,
    calls: Vec<Call>,
    /// How many of them the NPZ file holds.
    saved: usize,
}

impl CallFile {
    /// Takes the store at `path` for this process, which need not exist yet.
    ///
    /// `description` is whatever tells the function from another of the same shape, or empty.
    pub fn open(path: &Path, description: &str) -> Result<Self> {
        about(path, || {
            if !path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
            {
                return Err(Error::mismatch(
                    "the name of a store of calls must end in .npz",
                ));
            }
            let journal_path = path.with_added_extension("journal");
            let journal = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(&journal_path)?;
            // A file system that has no locks is no reason to refuse.
            if let Err(TryLockError::WouldBlock) = journal.try_lock() {
                return Err(Error::mismatch("another run is using this store of calls"));
            }
            let state = State {
                journal,
                synced: Instant::now(),
                signature: None,
                calls: Vec::new(),
                saved: 0,
            };
            Ok(Self {
                path: path.to_owned(),
                journal_path,
                description: description.to_owned(),
                state: Mutex::new(state),
            })
        })
    }

    /// [`open`](Self::open) for a forward model. A built-in one is told by its settings too.
    pub fn for_model(path: &Path, built_in: Option<&BuiltIn>) -> Result<Self> {
        let description = built_in
            .map(|model| serde_json::to_string(model.base()))
            .transpose();
        Self::open(
            path,
            &description.map_err(io::Error::from)?.unwrap_or_default(),
        )
    }

    /// How many values each call in the store at `path` has; `None` if it holds none, or cannot be read.
    pub fn n_outputs(path: &Path) -> Option<usize> {
        let file = Self::open(path, "").ok()?;
        let entries = read_arrays(path).or_else(|_| read_journal(&mut file.state().journal));
        Some(entries.ok()?.first()?.2.len())
    }

    /// Writes the NPZ file and removes the journal. Dropping the store does the same, but cannot
    /// report an error; the journal then keeps the calls.
    pub fn finish(self) -> Result<()> {
        self.fold()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fold(&self) -> Result<()> {
        let state = &mut *self.state();
        about(&self.path, || {
            if let Some((signature, function)) = state.signature.take() {
                if state.calls.len() > state.saved {
                    write_arrays(&self.path, &signature, function, &state.calls)?;
                }
                state.journal.set_len(0)?;
            }
            if state.journal.metadata()?.len() == 0 {
                // An empty journal that stays does no harm.
                let _ = fs::remove_file(&self.journal_path);
            }
            Ok(())
        })
    }

    fn read(&self, signature: &Signature) -> Result<Vec<Call>> {
        let names = signature.inputs.join("\0");
        let [function, undescribed] = [&self.description, ""].map(|description| {
            let parts = [signature.kind, description, &names].join("\0");
            let named = Fingerprint::default().bytes(parts.as_bytes());
            named.count(signature.outputs as u64).0
        });
        let state = &mut *self.state();
        let mut entries = if self.path.try_exists()? {
            read_arrays(&self.path)?
        } else {
            Vec::new()
        };
        let saved = entries.len();
        entries.extend(
            read_journal(&mut state.journal).map_err(|error| error.in_file(&self.journal_path))?,
        );

        // A crash while folding leaves calls in both files.
        let mut seen = HashSet::new();
        let mut calls = Vec::new();
        for (label, x, y) in entries {
            let (of, origin) = parse_label(&label).ok_or_else(not_a_store)?;
            // Python's simulators were at first stored with no description.
            let is_own = of == function || of == undescribed && signature.kind == "simulator";
            if !is_own || (x.len(), y.len()) != (signature.inputs.len(), signature.outputs) {
                return Err(Error::mismatch(format!(
                    "it holds calls of another function than this {} of {}: choose another store",
                    signature.kind,
                    signature.inputs.join(", ")
                )));
            }
            calls.extend(seen.insert(origin).then_some(Call { origin, x, y }));
        }
        (state.signature, state.calls, state.saved) =
            (Some((signature.clone(), function)), calls.clone(), saved);
        Ok(calls)
    }

    fn append(&self, call: &Call) -> Result<()> {
        let state = &mut *self.state();
        let (_, function) = state
            .signature
            .as_ref()
            .ok_or_else(|| Error::mismatch("the calls must be loaded first"))?;
        let mut line = serde_json::to_vec(&(label(*function, call.origin), &call.x, &call.y))
            .map_err(io::Error::from)?;
        line.push(b'\n');
        state.calls.push(call.clone());
        state.journal.write_all(&line)?;
        if state.synced.elapsed() >= SYNC_INTERVAL {
            state.journal.sync_data()?;
            state.synced = Instant::now();
        }
        Ok(())
    }
}

impl CallStore for CallFile {
    fn load(&self, signature: &Signature) -> std::result::Result<Vec<Call>, ModelError> {
        Ok(about(&self.path, || self.read(signature))?)
    }

    fn record(&self, call: &Call) -> std::result::Result<(), ModelError> {
        Ok(about(&self.journal_path, || self.append(call))?)
    }
}

impl Drop for CallFile {
    fn drop(&mut self) {
        let _ = self.fold();
    }
}

/// A call's label, x and y.
type Entry = (String, Vec<f64>, Vec<f64>);

fn label(
    function: u64,
    Origin {
        problem,
        run,
        number,
    }: Origin,
) -> String {
    format!("{function:x}:{problem:x}:{run:x}:{number:x}")
}

fn parse_label(label: &str) -> Option<(u64, Origin)> {
    let parts: Option<Vec<_>> = label
        .split(':')
        .map(|part| u64::from_str_radix(part, 16).ok())
        .collect();
    let [function, problem, run, number] = parts?.try_into().ok()?;
    Some((
        function,
        Origin {
            problem,
            run,
            number,
        },
    ))
}

fn not_a_store() -> Error {
    Error::mismatch("it is not a store of calls: choose another name")
}

fn read_arrays(path: &Path) -> Result<Vec<Entry>> {
    let read = |side| {
        let table = Table::open(
            path,
            &Wanted {
                side,
                ..Wanted::default()
            },
            &ReadOptions::default(),
        )?;
        let selection = table.selection(table.value_columns(), true);
        let mut reader = table.read(selection)?;
        match &reader.labels()[..] {
            [only] if only.name == ORIGIN => reader.read_all(),
            _ => Err(not_a_store()),
        }
    };
    let (x, y) = (read(Side::X)?, read(Side::Y)?);
    let rows = |rows: &Rows| {
        Vec::from_iter(
            rows.matrix()
                .col_iter()
                .map(|row| Vec::from_iter(row.iter().copied())),
        )
    };
    let pairs = rows(&x).into_iter().zip(rows(&y));
    Ok(x.labels
        .into_iter()
        .zip(pairs)
        .map(|(label, (x, y))| (label, x, y))
        .collect())
}

fn write_arrays(path: &Path, signature: &Signature, function: u64, calls: &[Call]) -> Result<()> {
    let outputs = Vec::from_iter((1..=signature.outputs).map(|band| format!("y{band}")));
    let layout = TableLayout {
        labels: vec![Column::new(ORIGIN, Role::Label { numeric: false })],
        values: [
            Field::matrix("x", &signature.inputs),
            Field::matrix("y", &outputs),
        ]
        .concat(),
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(path, layout)?;
    writer.write(&Rows {
        len: calls.len(),
        values: calls
            .iter()
            .flat_map(|call| call.x.iter().chain(&call.y))
            .copied()
            .collect(),
        labels: calls
            .iter()
            .map(|call| label(function, call.origin))
            .collect(),
        ..Rows::default()
    })?;
    writer.finish()
}

/// A last line that a crash cut short is dropped.
fn read_journal(journal: &mut File) -> Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    journal.read_to_end(&mut bytes)?;
    let whole = bytes
        .iter()
        .rposition(|&byte| byte == b'\n')
        .map_or(0, |at| at + 1);
    let lines =
        serde_json::Deserializer::from_slice(&bytes[..whole])
            .into_iter::<(String, Vec<f64>, Vec<Option<f64>>)>();
    let entries = lines.map(|line| {
        let (label, x, y) =
            line.map_err(|error| Error::mismatch(format!("the journal is damaged: {error}")))?;
        Ok((
            label,
            x,
            y.into_iter().map(|y| y.unwrap_or(f64::NAN)).collect(),
        ))
    });
    let entries = entries.collect::<Result<_>>()?;
    journal.set_len(whole as u64)?;
    Ok(entries)
}
