//! Models, checkpoints and online states, saved in one container.

mod checkpoint;
mod container;
mod journal;
mod payload;
mod results;
mod state;
mod version_1;

use std::path::Path;

use gllim::Trained;
use gllim::gllim_core::Checkpoint;
use gllim::gp::Regression;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use checkpoint::CheckpointFile;
use container::Contents;
pub use container::FORMAT_VERSION;
pub use journal::Journal;
pub use results::{Posteriors, SavedResults};
pub use state::{NamedState, load_state, save_state, state_from_bytes, state_to_bytes};
use tables::AtomicFile;
use tables::{Error, Result, about};

const MODEL: &str = "model";
const RESULTS: &str = "result";
const REGRESSION: &str = "regression";
const STATE: &str = "state";
const CHECKPOINT: &str = "checkpoint";

/// The bytes of a model file.
pub fn model_to_bytes(trained: &Trained) -> Result<Vec<u8>> {
    file_bytes(MODEL, trained)
}

/// The model in the bytes of a model file, checked as a new one would be.
pub fn model_from_bytes(bytes: &[u8]) -> Result<Trained> {
    from_bytes(MODEL, bytes)
}

/// Writes a model file.
pub fn save_model(path: &Path, trained: &Trained) -> Result<()> {
    about(path, || {
        AtomicFile::create(path)?.finish(&model_to_bytes(trained)?)
    })
}

/// Reads a model file.
pub fn load_model(path: &Path) -> Result<Trained> {
    about(path, || model_from_bytes(&container::read(path)?))
}

/// The bytes of the model file of a sparse Gaussian process.
pub fn regression_to_bytes(regression: &Regression) -> Result<Vec<u8>> {
    file_bytes(REGRESSION, regression)
}

/// Writes the model file of a sparse Gaussian process.
pub fn save_regression(path: &Path, regression: &Regression) -> Result<()> {
    about(path, || {
        AtomicFile::create(path)?.finish(&regression_to_bytes(regression)?)
    })
}

/// Reads the model file of a sparse Gaussian process.
pub fn load_regression(path: &Path) -> Result<Regression> {
    about(path, || from_bytes(REGRESSION, &container::read(path)?))
}

/// Any value in the container of a model file, under the name `kind`, with no limit on its size.
///
/// Fields and variants are stored by name, so the type may later gain fields that have defaults.
pub fn to_bytes(kind: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    container::encode(kind, value)
}

/// The value that [`to_bytes`] stored under the name `kind`.
pub fn from_bytes<T: DeserializeOwned>(kind: &str, bytes: &[u8]) -> Result<T> {
    Contents::of(bytes)?.decode(kind)
}

/// Whatever a saved file holds.
#[derive(Debug)]
pub enum Saved {
    /// A trained model.
    Model(Box<Trained>),
    /// Posteriors.
    Results(Box<SavedResults<'static>>),
    /// A sparse Gaussian process.
    Regression(Box<Regression>),
    /// The state of an online selector.
    State(Box<NamedState>),
    /// An unfinished fit.
    Checkpoint(Box<Checkpoint>),
}

impl Saved {
    /// Whether the file at `path` starts as gllim's saved files do.
    pub fn is_at(path: &Path) -> bool {
        container::has_magic(path)
    }

    /// Reads a saved file of any kind.
    pub fn load(path: &Path) -> Result<Self> {
        about(path, || {
            let bytes = container::read(path)?;
            let contents = Contents::of(&bytes)?;
            match &*contents.kind {
                MODEL => Ok(Self::Model(Box::new(contents.decode(MODEL)?))),
                RESULTS => Ok(Self::Results(Box::new(SavedResults::of(&contents)?))),
                REGRESSION => Ok(Self::Regression(Box::new(contents.decode(REGRESSION)?))),
                STATE => Ok(Self::State(Box::new(NamedState::of(&contents)?))),
                CHECKPOINT => Ok(Self::Checkpoint(Box::new(contents.decode(CHECKPOINT)?))),
                other => Err(Error::mismatch(format!(
                    "the file holds a {}, which only Python reads",
                    other.escape_debug()
                ))),
            }
        })
    }
}

/// Nothing is written that could not be read back.
fn file_bytes(kind: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = container::encode(kind, value)?;
    container::check_size(kind, bytes.len() as u64)?;
    Ok(bytes)
}
