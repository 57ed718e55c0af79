//! Finds where rows and cells begin and end.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr3};

use crate::error::{Error, Result, check_limit};
use crate::limits;

/// The separator that stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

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

    /// Forgets all that lies before `cursor`.
    pub fn advance(&mut self, cursor: &mut Cursor) {
        self.buffer.drain(..cursor.offset);
        self.passed += std::mem::take(&mut cursor.offset) as u64;
    }

    /// The row at `cursor`, or `None` if the buffer holds no further whole row.
    pub fn next_record(&self, cursor: &mut Cursor, separator: u8) -> Result<Option<Record>> {
        let (start, line) = (cursor.offset, cursor.line);
        let rest = &self.buffer[start..];
        let end = find_end(rest, separator);
        let (len, line_end) = match end {
            End::Break(at) if rest[at..].starts_with(b"\r\n") => (at, 2),
            End::Break(at) if rest[at..] != *b"\r" || self.at_end => (at, 1),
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
        cursor.line += 1 + memchr_iter(b'\n', &rest[..len]).count() as u64;
        let bytes = start..start + len;
        Ok(Some(Record { bytes, line }))
    }
}

enum End {
    Break(usize),
    Open,
    InQuotes,
}

/// The first line break outside quotes.
fn find_end(bytes: &[u8], separator: u8) -> End {
    let mut from = 0;
    while let Some(found) = memchr3(b'\n', b'\r', b'"', &bytes[from..]) {
        let at = from + found;
        if bytes[at] != b'"' {
            return End::Break(at);
        }
        from = at + 1;
        if starts_cell(&bytes[..at], separator) {
            match closing_quote(&bytes[from..]) {
                Some(len) => from += len + 1,
                None => return End::InQuotes,
            }
        }
    }
    End::Open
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

/// The cells of one row, unquoted and trimmed.
pub struct Cells<'a> {
    /// `None` after the last cell.
    rest: Option<&'a str>,
    separator: u8,
}

impl<'a> Cells<'a> {
    pub fn new(row: &'a str, separator: u8) -> Self {
        let row = if separator == SPACES { row.trim() } else { row };
        Self {
            rest: Some(row),
            separator,
        }
    }

    /// The text of the cells that have not been taken.
    pub fn rest(&self) -> &'a str {
        self.rest.unwrap_or_default()
    }

    /// Takes the next cell if it is a bare number, as nearly all are.
    ///
    /// `with_points` ends as the row does, but has points for decimal marks.
    #[inline]
    pub fn plain_number(&mut self, with_points: &[u8]) -> Option<f64> {
        let rest = self.rest?;
        let (value, len) =
            fast_float2::parse_partial(&with_points[with_points.len() - rest.len()..]).ok()?;
        self.rest = match rest.as_bytes().get(len) {
            None => None,
            Some(&next) if next == self.separator => Some(&rest[len + 1..]),
            Some(_) => return None,
        };
        Some(value)
    }

    /// Takes the text up to the next separator.
    fn take_bare(&mut self, text: &'a str) -> &'a str {
        let end = match self.separator {
            SPACES => text.find([' ', '\t']),
            separator => text.bytes().position(|byte| byte == separator),
        };
        self.rest = end.map(|end| &text[end + 1..]);
        text[..end.unwrap_or(text.len())].trim()
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Self::Item> {
        let text = match self.separator {
            SPACES => self.rest?.trim_start_matches([' ', '\t']),
            _ => self.rest?.trim_start_matches(' '),
        };
        let opened = text.strip_prefix('"');
        let Some((inner, len)) =
            opened.and_then(|inner| Some((inner, closing_quote(inner.as_bytes())?)))
        else {
            return Some(self.take_bare(text).into());
        };
        let (content, after) = (inner[..len].trim(), self.take_bare(&inner[len + 1..]));
        Some(if after.is_empty() && !content.contains('"') {
            content.into()
        } else {
            (content.replace("\"\"", "\"") + after).into()
        })
    }
}
