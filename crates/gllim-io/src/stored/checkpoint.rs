//! The checkpoint of a long fit.

use std::path::{Path, PathBuf};
use std::time::Instant;

use gllim::gllim_core::Checkpoint;

use super::container::{self, Contents};
use super::{CHECKPOINT, file_bytes};
use tables::AtomicFile;
use tables::{Result, about};

/// After a save, this many times its duration must pass before the next.
const WORK_PER_SAVE: u32 = 20;

/// Keeps a fit's latest checkpoint in a file, at no more than a twentieth of the fit's time.
///
/// It serves [`FitSettings::fit_with_checkpoints`](gllim::FitSettings::fit_with_checkpoints).
#[derive(Debug)]
pub struct CheckpointFile {
    path: PathBuf,
    next_save: Instant,
}

impl CheckpointFile {
    /// The file, and the checkpoint that it holds if it exists. Fails if it could not be written.
    pub fn open(path: &Path) -> Result<(Self, Option<Checkpoint>)> {
        AtomicFile::create(path)?;
        let load = || Contents::of(&container::read(path)?)?.decode(CHECKPOINT);
        let checkpoint = path.exists().then(|| about(path, load)).transpose()?;
        Ok((
            Self {
                path: path.to_owned(),
                next_save: Instant::now(),
            },
            checkpoint,
        ))
    }

    /// Saves `checkpoint`, unless the last save was too recent.
    pub fn offer(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let start = Instant::now();
        if start >= self.next_save {
            let bytes = about(&self.path, || file_bytes(CHECKPOINT, checkpoint))?;
            AtomicFile::create(&self.path)?.finish(&bytes)?;
            self.next_save = Instant::now() + start.elapsed() * WORK_PER_SAVE;
        }
        Ok(())
    }

    /// Removes the file, once the fit is over and its model is safe.
    pub fn remove(self) -> Result<()> {
        about(&self.path, || match self.path.is_file() {
            true => Ok(std::fs::remove_file(&self.path)?),
            false => Ok(()),
        })
    }
}
