//! Splits one row into cells. The `csv` crate undoes the quoting.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::content::swap_mark;
use crate::options::Decimal;

/// The separator that stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

/// The cells of a row, unquoted and trimmed.
pub struct Cells<'a> {
    /// From the next cell on, and `None` after the last.
    rest: Option<&'a str>,
    separator: u8,
    /// Made at the first quote, with room for a cell's content.
    quoting: Option<(Box<Reader>, Vec<u8>)>,
}

impl<'a> Cells<'a> {
    pub fn new(row: &'a str, separator: u8) -> Self {
        let mut cells = Self {
            rest: None,
            separator,
            quoting: None,
        };
        cells.start(row);
        cells
    }

    /// Goes on to another row.
    #[inline]
    pub fn start(&mut self, row: &'a str) {
        let row = if self.separator == SPACES {
            row.trim()
        } else {
            row
        };
        self.move_to(Some(row));
    }

    pub fn is_at_quote(&self) -> bool {
        self.rest.is_some_and(|rest| rest.starts_with('"'))
    }

    /// Takes the next cell if it is just a finite number like `-12.5e-3`, as most are.
    #[inline]
    pub fn plain_number(&mut self, decimal: Decimal) -> Option<f64> {
        let rest = self.rest?;
        let parsed = match decimal {
            Decimal::Point => fast_float2::parse_partial(rest),
            // A longer number is cut short here, and so is not taken.
            Decimal::Comma => {
                let mut start = [0; 32];
                let len = rest.len().min(start.len());
                start[..len].copy_from_slice(&rest.as_bytes()[..len]);
                fast_float2::parse_partial(start.map(swap_mark))
            }
        };
        let (value, len): (f64, _) = parsed.ok()?;
        let ends = rest
            .as_bytes()
            .get(len)
            .is_none_or(|&byte| self.separates(byte));
        (ends && value.is_finite()).then(|| {
            self.move_to(rest.get(len + 1..));
            value
        })
    }

    #[inline]
    fn separates(&self, byte: u8) -> bool {
        byte == self.separator || self.separator == SPACES && byte == b'\t'
    }

    #[inline]
    fn move_to(&mut self, rest: Option<&'a str>) {
        let is_blank = |byte: &u8| *byte == b' ' || self.separator == SPACES && *byte == b'\t';
        self.rest = rest.map(|rest| &rest[rest.bytes().take_while(is_blank).count()..]);
    }

    fn quoted_cell(&mut self, text: &'a str) -> String {
        let (reader, content) = self.quoting.get_or_insert_with(|| {
            let mut builder = ReaderBuilder::new();
            if self.separator == SPACES {
                builder.terminator(Terminator::Any(b'\t'));
            }
            (builder.delimiter(self.separator).build().into(), Vec::new())
        });
        reader.reset();
        content.resize(content.len().max(text.len()), 0);
        let (end, read, len) = reader.read_field(text.as_bytes(), content);
        let cell = String::from_utf8_lossy(&content[..len]).trim().to_owned();
        self.move_to(matches!(end, ReadFieldResult::Field { .. }).then(|| &text[read..]));
        cell
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, str>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest?;
        if self.is_at_quote() {
            return Some(self.quoted_cell(rest).into());
        }
        let end = rest.bytes().position(|byte| self.separates(byte));
        self.move_to(end.map(|end| &rest[end + 1..]));
        Some(rest[..end.unwrap_or(rest.len())].trim().into())
    }
}
