//! Finds where rows and cells begin and end.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2};

use super::places::Places;
use crate::error::{Error, Result, check_limit};
use crate::limits;

const READ_BYTES: usize = 1 << 19;

/// The separator that stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

/// The bytes that end a cell.
pub fn separator_bytes(separator: u8) -> [u8; 2] {
    [
        separator,
        if separator == SPACES {
            b'\t'
        } else {
            separator
        },
    ]
}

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
    /// The line breaks and quotes in the buffer.
    breaks_and_quotes: Places,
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
            breaks_and_quotes: Places::default(),
            at_end: false,
            passed: 0,
        }
    }

    /// Reads up to `len` more bytes.
    pub fn extend(&mut self, len: usize) -> Result<()> {
        self.buffer.reserve(len);
        let mut more = self.input.by_ref().take(len as u64);
        self.at_end = more.read_to_end(&mut self.buffer)? < len;
        self.breaks_and_quotes = Places::of(*b"\n\r\"", &self.buffer);
        Ok(())
    }

    /// Forgets all that lies before `cursor`, and reads on.
    pub fn advance(&mut self, cursor: &mut Cursor) -> Result<()> {
        self.buffer.drain(..cursor.offset);
        self.passed += std::mem::take(&mut cursor.offset) as u64;
        self.extend(READ_BYTES.max(self.buffer.len()))
    }

    /// Adds the rows from `cursor` on to `records`, while that has fewer than `most`, they have no
    /// quotes, and `is_data` holds for their first byte. It is the quick way through most tables.
    #[inline(always)]
    pub fn take_plain_records(
        &self,
        cursor: &mut Cursor,
        is_data: impl Fn(u8) -> bool,
        most: usize,
        records: &mut Vec<Record>,
    ) {
        let (mut start, mut line) = (cursor.offset, cursor.line);
        let mut ends = self.breaks_and_quotes.starting_at(start);
        while records.len() < most
            && let Some(end) = ends.find(|&end| end >= start)
            && start < end
            && is_data(self.buffer[start])
        {
            let next = match self.buffer[end..] {
                [b'\n', ..] => end + 1,
                [b'\r', b'\n', ..] => end + 2,
                _ => break,
            };
            let bytes = start..end;
            records.push(Record { bytes, line });
            (start, line) = (next, line + 1);
        }
        (cursor.offset, cursor.line) = (start, line);
    }

    /// The row at `cursor`, or `None` if the buffer holds no further whole row.
    #[inline(always)]
    pub fn next_record(&self, cursor: &mut Cursor, separator: u8) -> Result<Option<Record>> {
        let (start, line) = (cursor.offset, cursor.line);
        let rest = &self.buffer[start..];
        let (end, quoted_lines) = find_end(
            rest,
            self.breaks_and_quotes
                .starting_at(start)
                .map(|at| at - start),
            separator,
        );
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
fn find_end(
    bytes: &[u8],
    mut breaks_and_quotes: impl Iterator<Item = usize>,
    separator: u8,
) -> (End, u64) {
    let (mut from, mut quoted_lines) = (0, 0);
    while let Some(at) = breaks_and_quotes.find(|&at| at >= from) {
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

/// The length of the blanks that `cell` starts with.
pub fn blanks_len(cell: &[u8], separator: u8) -> usize {
    let is_blank = |&&byte: &&u8| byte == b' ' || separator == SPACES && byte == b'\t';
    cell.iter().take_while(is_blank).count()
}

/// The length of the quoted part that `cell` starts with, in which a separator is plain text.
#[inline(always)]
pub fn quoted_len(cell: &[u8]) -> usize {
    match cell {
        [b'"', inner @ ..] => closing_quote(inner).map_or(0, |len| len + 2),
        _ => 0,
    }
}

/// A cell's content, without its quotes and the spaces around it.
pub fn unquoted(cell: &str) -> Cow<'_, str> {
    let len @ 1.. = quoted_len(cell.as_bytes()) else {
        return cell.trim().into();
    };
    let (content, after) = (cell[1..len - 1].trim(), cell[len..].trim());
    match after.is_empty() && !content.contains('"') {
        true => content.into(),
        false => (content.replace("\"\"", "\"") + after).into(),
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
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Self::Item> {
        let (rest, separator) = (self.rest?, self.separator);
        let text = &rest[blanks_len(rest.as_bytes(), separator)..];
        let from = quoted_len(text.as_bytes());
        let [one, other] = separator_bytes(separator);
        let end = memchr2(one, other, &text.as_bytes()[from..]).map(|len| from + len);
        self.rest = end.map(|end| &text[end + 1..]);
        Some(unquoted(&text[..end.unwrap_or(text.len())]))
    }
}
