//! Inputs that can be read only once, copied so that they can be read again.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use gllim::run_control::Observer;
use gllim_io::is_standard_stream;
use tempfile::TempDir;

use crate::console::Console;
use crate::{Failure, Outcome};

/// Temporary copies, which last as long as this does.
#[derive(Default)]
pub struct Copies(Vec<Copy>);

struct Copy {
    original: PathBuf,
    path: PathBuf,
    _folder: TempDir,
}

impl Copies {
    /// Replaces `path` by that of a copy, if it is standard input or a pipe.
    pub fn make_rereadable(&mut self, path: &mut PathBuf, console: &Console) -> Outcome {
        let is_pipe = path
            .metadata()
            .is_ok_and(|it| !it.is_file() && !it.is_dir());
        if !is_pipe && !is_standard_stream(path) {
            return Ok(());
        }
        let folder = tempfile::Builder::new().prefix("gllim-").tempdir()?;
        // The extension tells the format.
        let copy = folder
            .path()
            .join(path.file_name().unwrap_or("input".as_ref()));
        let mut to = File::create(&copy)?;
        let mut from = open(path).map_err(|error| format!("{}: {error}", path.display()))?;
        let mut buffer = vec![0; 1 << 16];
        console.busy("reading");
        while let count @ 1.. = from.read(&mut buffer)? {
            console.check()?;
            to.write_all(&buffer[..count])?;
        }
        self.0.push(Copy {
            original: std::mem::replace(path, copy.clone()),
            path: copy,
            _folder: folder,
        });
        Ok(())
    }

    /// `text`, with each copy called by the name that the user gave.
    fn as_given(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, copy| {
            text.replace(
                &*copy.path.to_string_lossy(),
                &copy.original.to_string_lossy(),
            )
        })
    }

    /// As [`as_given`](Self::as_given), for an error.
    pub fn failure_as_given(&self, failure: Failure) -> Failure {
        let (message, renamed) = (failure.to_string(), self.as_given(&failure.to_string()));
        if message == renamed {
            failure
        } else {
            renamed.into()
        }
    }
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(match is_standard_stream(path) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    })
}
