//! The record of a long job, from which it goes on after a stop.

use std::fs::{self, File, TryLockError};
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tables::{Error, Result, about};

use super::container;

const ENTRY: &str = "journal entry";

/// A file of entries, each in a container of its own, that are read back in order and then added to.
///
/// An entry that was cut short by a crash is dropped, with all that follows it.
#[derive(Debug)]
pub struct Journal {
    file: File,
    path: PathBuf,
    /// The end of the entries read or written so far.
    position: u64,
}

impl Journal {
    /// Opens the file, or starts it, and locks it against other processes.
    pub fn open(path: &Path) -> Result<Self> {
        about(path, || {
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?;
            // Some file systems have no locks.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                return Err(Error::mismatch("another run is writing the same results"));
            }
            if file.metadata()?.len() > 0 && !container::starts_with_magic(&file) {
                return Err(Error::mismatch(
                    "unfinished results are kept under this name, but it is another file's: move it",
                ));
            }
            Ok(Self {
                file,
                path: path.to_owned(),
                position: 0,
            })
        })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The next entry, or `None` after the last sound one.
    pub fn read<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.file.seek(SeekFrom::Start(self.position)).ok()?;
        let bytes = container::read_next(&self.file).ok()?;
        let entry = super::from_bytes(ENTRY, &bytes).ok()?;
        self.position += bytes.len() as u64;
        Some(entry)
    }

    /// Goes back to the start, so that the next [`append`](Self::append) replaces everything.
    pub fn rewind(&mut self) {
        self.position = 0;
    }

    /// Adds an entry after those that were read, in place of any that were not.
    pub fn append(&mut self, entry: &impl Serialize) -> Result<()> {
        about(&self.path, || {
            let bytes = container::encode(ENTRY, entry)?;
            self.file.set_len(self.position)?;
            self.file.seek(SeekFrom::Start(self.position))?;
            self.file.write_all(&bytes)?;
            self.position += bytes.len() as u64;
            Ok(())
        })
    }

    /// Removes the file.
    pub fn remove(self) -> Result<()> {
        drop(self.file);
        about(&self.path, || Ok(fs::remove_file(&self.path)?))
    }
}
