//! What went wrong, and where.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

/// The result of reading or writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused.
    #[error(transparent)]
    Io(io::Error),
    /// The file is damaged, or is not what its name says.
    #[error("{0}")]
    Malformed(String),
    /// The file can be read in more than one way. The message names the option that decides.
    #[error("{0}")]
    Ambiguous(String),
    /// The file is sound, but does not hold what is needed.
    #[error("{0}")]
    Mismatch(String),
    /// The file passes one of the [`limits`](crate::limits).
    #[error("{what} is over the limit of {limit}")]
    TooLarge {
        /// What is too large, with its unit.
        what: &'static str,
        /// The most that is accepted.
        limit: u64,
    },
}

/// A failure, with its file, line and column where they are known.
#[derive(Debug)]
pub struct Error {
    /// The cause.
    pub kind: ErrorKind,
    /// The file.
    pub path: Option<PathBuf>,
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// The column, counted from 1.
    pub column: Option<usize>,
}

impl Error {
    /// An [`ErrorKind::Malformed`].
    pub fn malformed(message: impl Into<String>) -> Self {
        ErrorKind::Malformed(message.into()).into()
    }

    /// An [`ErrorKind::Ambiguous`].
    pub fn ambiguous(message: impl Into<String>) -> Self {
        ErrorKind::Ambiguous(message.into()).into()
    }

    /// An [`ErrorKind::Mismatch`].
    pub fn mismatch(message: impl Into<String>) -> Self {
        ErrorKind::Mismatch(message.into()).into()
    }

    pub(crate) fn on_line(mut self, line: u64) -> Self {
        self.line.get_or_insert(line);
        self
    }

    pub(crate) fn in_column(mut self, index: usize) -> Self {
        self.column = Some(index + 1);
        self
    }

    /// Names the file, unless one is named already.
    pub fn in_file(mut self, path: &Path) -> Self {
        if self.path.is_none() && !path.as_os_str().is_empty() {
            self.path = Some(path.to_owned());
        }
        self
    }

    /// Whether the reader of an output pipe has gone, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(&self.kind, ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
    }
}

/// Runs `work`, and names `path` in its error.
pub fn about<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.in_file(path))
}

/// Refuses a `size` over `limit`. `what` names it, with its unit.
pub fn check_limit(size: u64, limit: u64, what: &'static str) -> Result<()> {
    if size > limit {
        return Err(ErrorKind::TooLarge { what, limit }.into());
    }
    Ok(())
}

/// A file's text as a message shows it: quoted, cut short, and without control characters.
pub(crate) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    let rest = if start.len() < text.len() { "…" } else { "" };
    format!("{start:?}{rest}")
}

/// The first few of `names`, for a message.
pub(crate) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 6;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(quoted).collect();
    match names.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.as_ref().map(|path| path.display().to_string());
        let line = self.line.map(|line| format!("line {line}"));
        let column = self.column.map(|column| format!("column {column}"));
        let place: Vec<_> = [path, line, column].into_iter().flatten().collect();
        if !place.is_empty() {
            write!(f, "{}: ", place.join(", "))?;
        }
        self.kind.fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self {
            kind,
            path: None,
            line: None,
            column: None,
        }
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => Self::malformed("the file is cut short"),
            _ => ErrorKind::Io(cause).into(),
        }
    }
}

impl From<zip::result::ZipError> for Error {
    fn from(cause: zip::result::ZipError) -> Self {
        match cause {
            zip::result::ZipError::Io(cause) => cause.into(),
            other => Self::malformed(format!("not a readable NPZ file: {other}")),
        }
    }
}
