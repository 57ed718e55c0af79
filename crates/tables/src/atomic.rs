//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::envi::files_written;
use crate::error::{Error, Result, about};
use crate::format::is_standard_stream;

/// A file that takes the place of `path` only when it is committed.
///
/// Dropping it, or killing the process, leaves what was at `path` as it was.
#[derive(Debug)]
pub struct AtomicFile {
    file: File,
    /// `None` for a device, a named pipe or an open descriptor, which is written directly.
    draft: Option<TempPath>,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts a draft beside `path`. This fails at once if the folder cannot be written to.
    pub fn create(path: &Path) -> Result<Self> {
        about(path, || {
            if is_standard_stream(path) {
                return Err(Error::mismatch(
                    "only a table can go to standard output: name a file",
                ));
            }
            let (old, target) = (fs::metadata(path).ok(), follow_links(path)?);
            if is_descriptor(&target) || old.as_ref().is_some_and(|old| !old.is_file()) {
                return Ok(Self {
                    file: open_directly(&target)?,
                    draft: None,
                    path: path.to_owned(),
                });
            }
            let path = target;
            let (file, draft) = tempfile::Builder::new()
                .prefix(&draft_prefix(&path))
                .suffix(".part")
                .make_in(path.parent().unwrap_or(&path), |draft| {
                    File::create_new(draft)
                })?
                .into_parts();
            // The lock tells a draft from one that was abandoned. Some file systems have none.
            file.try_lock().ok();
            if let Some(old) = old {
                if old.permissions().readonly() {
                    return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
                }
                // Some file systems have no permissions to copy.
                file.set_permissions(old.permissions()).ok();
            }
            Ok(Self {
                file,
                draft: Some(draft),
                path,
            })
        })
    }

    /// Removes the drafts of `path`, and of a cube's other files, that killed processes left.
    pub fn remove_abandoned(path: &Path) {
        let (headers, data) = files_written(path);
        let mut targets = [headers, vec![data, path.to_owned()]].concat();
        targets.dedup();
        for target in targets.iter().flat_map(|target| follow_links(target)) {
            let prefix = draft_prefix(&target);
            let entries = fs::read_dir(target.parent().unwrap_or(&target));
            for entry in entries.into_iter().flatten().flatten() {
                let is_draft = |name: &str| name.starts_with(&prefix) && name.ends_with(".part");
                if entry.file_name().to_str().is_some_and(is_draft)
                    && File::open(entry.path()).is_ok_and(|draft| draft.try_lock().is_ok())
                {
                    // One that stays does no harm.
                    fs::remove_file(entry.path()).ok();
                }
            }
        }
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// A nameless scratch file on the same disk.
    pub(crate) fn scratch(&self) -> io::Result<File> {
        match self.draft.as_ref().and_then(|draft| draft.parent()) {
            Some(folder) => tempfile::tempfile_in(folder),
            None => tempfile::tempfile(),
        }
    }

    /// Writes `bytes` as the rest of the file, and commits it.
    pub fn finish(mut self, bytes: &[u8]) -> Result<()> {
        about(&self.path, || Ok(self.file.write_all(bytes)?))?;
        self.commit()
    }

    /// Puts the file in its place.
    pub(crate) fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else {
            return Ok(());
        };
        about(&self.path, || {
            self.file.sync_all()?;
            drop(self.file);
            Ok(draft.persist(&self.path).map_err(|failed| failed.error)?)
        })
    }
}

/// It tells the target by a hash, as the target's name may be of the greatest length already.
fn draft_prefix(target: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    target.file_name().hash(&mut hasher);
    format!(".gllim-{:016x}-", hasher.finish())
}

/// Where opening `path` would write, whether or not a file is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(path);
        };
        let real = fs::canonicalize(folder)?.join(name);
        match fs::read_link(&real) {
            Ok(target) if !is_descriptor(&real) => path = real.with_file_name("").join(target),
            _ => return Ok(real),
        }
    }
    Err(io::Error::other("the symbolic links go round in a circle"))
}

/// Whether `path` stands for a file that is already open, as what `/dev/stdout` links to does.
fn is_descriptor(path: &Path) -> bool {
    let folder = path.parent().unwrap_or(path);
    folder.ends_with("fd") && (folder.starts_with("/proc") || folder.starts_with("/dev"))
}

fn open_directly(path: &Path) -> io::Result<File> {
    // Opening standard output anew would empty a file that the shell appends to.
    #[cfg(unix)]
    if is_descriptor(path) && path.ends_with("1") {
        return Ok(std::os::fd::AsFd::as_fd(&io::stdout())
            .try_clone_to_owned()?
            .into());
    }
    File::create(path)
}
