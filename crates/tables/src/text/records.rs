//! Finds where rows begin and end, so that they can be parsed in parallel.

use std::io::Read;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr3};

use super::cells::SPACES;
use crate::error::{Error, Result, check_limit};
use crate::limits;

const READ_BYTES: usize = 1 << 19;

/// One row's place in a buffer, without its line end.
#[derive(Clone, Debug)]
pub struct Record {
    pub bytes: Range<usize>,
    pub line: u64,
}

/// A window that moves along the input.
pub struct Window {
    input: Box<dyn Read + Send + Sync>,
    pub buffer: Vec<u8>,
    pub at_end: bool,
    /// Bytes of the input that lie before the buffer.
    pub passed: u64,
}

/// Where the next row starts.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub offset: usize,
    pub line: u64,
}

impl Window {
    pub fn new(input: Box<dyn Read + Send + Sync>) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            at_end: false,
            passed: 0,
        }
    }

    /// Reads up to `len` more bytes.
    pub fn extend(&mut self, len: usize) -> Result<()> {
        self.buffer.reserve(len);
        let mut more = self.input.by_ref().take(len as u64);
        self.at_end = more.read_to_end(&mut self.buffer)? < len;
        Ok(())
    }

    /// Forgets all that lies before `cursor`, and reads on.
    pub fn advance(&mut self, cursor: &mut Cursor) -> Result<()> {
        self.buffer.drain(..cursor.offset);
        self.passed += std::mem::take(&mut cursor.offset) as u64;
        self.extend(READ_BYTES.max(self.buffer.len()))
    }

    /// The row at `cursor`, or `None` if the buffer holds no further whole row.
    #[inline(always)]
    pub fn next_record(&self, cursor: &mut Cursor, separator: u8) -> Result<Option<Record>> {
        let (start, line) = (cursor.offset, cursor.line);
        let rest = &self.buffer[start..];
        let (end, quoted_lines) = find_end(rest, separator);
        let (len, line_end) = match end {
            End::Break(at) if rest[at] == b'\n' => (at, 1),
            End::Break(at) if rest[at..].starts_with(b"\r\n") => (at, 2),
            End::Break(at) if at + 1 < rest.len() || self.at_end => (at, 1),
            End::Open if self.at_end && !rest.is_empty() => (rest.len(), 0),
            End::InQuotes if self.at_end || rest.len() as u64 > limits::ROW_BYTES => {
                return Err(Error::malformed("a quote is opened and never closed").on_line(line));
            }
            _ => {
                check_limit(
                    rest.len() as u64,
                    limits::ROW_BYTES,
                    "the row's size in bytes",
                )
                .map_err(|error| error.on_line(line))?;
                return Ok(None);
            }
        };
        cursor.offset += len + line_end;
        cursor.line += 1 + quoted_lines;
        let bytes = start..start + len;
        Ok(Some(Record { bytes, line }))
    }
}

enum End {
    Break(usize),
    Open,
    InQuotes,
}

/// The first line break outside quotes, and the number of lines that end inside them before it.
#[inline(always)]
fn find_end(bytes: &[u8], separator: u8) -> (End, u64) {
    let (mut from, mut quoted_lines) = (0, 0);
    while let Some(at) = memchr3(b'\n', b'\r', b'"', &bytes[from..]).map(|len| from + len) {
        if bytes[at] != b'"' {
            return (End::Break(at), quoted_lines);
        }
        from = at + 1;
        if starts_cell(&bytes[..at], separator) {
            let Some(len) = closing_quote(&bytes[from..]) else {
                return (End::InQuotes, quoted_lines);
            };
            quoted_lines += memchr_iter(b'\n', &bytes[from..][..len]).count() as u64;
            from += len + 1;
        }
    }
    (End::Open, quoted_lines)
}

/// Whether a cell starts after `before`. A quote elsewhere, as in `5" disc`, is plain text.
fn starts_cell(before: &[u8], separator: u8) -> bool {
    if separator == SPACES {
        return before.last().is_none_or(|last| b" \t".contains(last));
    }
    let last = before.iter().rfind(|&&byte| byte != b' ');
    last.is_none_or(|&last| last == separator)
}

/// The first quote that is not doubled.
fn closing_quote(bytes: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr(b'"', &bytes[from..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        from = at + 2;
    }
}
