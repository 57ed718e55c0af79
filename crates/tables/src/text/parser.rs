//! Turns rows of text into values and labels.

use std::ops::Range;

use run_control::for_each_chunk;
use vecmath::first_non_finite;

use super::cells::{Content, is_missing, parse_number};
use super::decimal::convert;
use super::places::Places;
use super::records::{Cells, Record, SPACES, blanks_len, quoted_len, separator_bytes, unquoted};
use crate::error::{Error, Result, quoted};
use crate::format::utf8;
use crate::options::Decimal;
use crate::rows::{Column, Role, Rows, Selection};

const CELLS_PER_TASK: usize = 1 << 12;
/// The place of a cell that its row does not have.
const ABSENT: Range<usize> = usize::MAX..usize::MAX;

/// Where a column's cells go.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Value(usize),
    Label(usize),
    Nowhere,
}

pub struct Parser<'a> {
    separator: u8,
    decimal: Decimal,
    columns: &'a [Column],
    selection: &'a Selection,
    targets: Vec<Target>,
}

impl<'a> Parser<'a> {
    pub fn new(
        separator: u8,
        decimal: Decimal,
        columns: &'a [Column],
        selection: &'a Selection,
    ) -> Self {
        let mut targets = vec![Target::Nowhere; columns.len()];
        for (slot, &at) in selection.values.iter().enumerate() {
            targets[at] = Target::Value(slot);
        }
        for (slot, &at) in selection.labels.iter().enumerate() {
            targets[at] = Target::Label(slot);
        }
        Self {
            separator,
            decimal,
            columns,
            selection,
            targets,
        }
    }

    /// Appends the `records` of `buffer` to `rows`, in parallel. An empty one has no values.
    pub fn append(&self, buffer: &[u8], records: &[Record], rows: &mut Rows) -> Result<()> {
        let (width, label_count) = (self.selection.values.len(), self.selection.labels.len());
        let (mut values, mut labels) = rows.grow(records.len(), width, label_count)?;
        let mut tasks = Vec::new();
        for records in records.chunks(CELLS_PER_TASK.div_ceil(self.columns.len().max(1))) {
            tasks.push((
                records,
                values.split_off_mut(..records.len() * width),
                labels.split_off_mut(..records.len() * label_count),
            ));
        }
        for_each_chunk(&mut tasks, 1, |_, task| match task {
            [(records, Some(values), Some(labels))] => self.parse(buffer, records, values, labels),
            _ => unreachable!("the rows have room for every record"),
        })
    }

    /// Finds the cells, converts the bare numbers together, and then looks at each other value.
    fn parse(
        &self,
        buffer: &[u8],
        records: &[Record],
        values: &mut [f64],
        labels: &mut [String],
    ) -> Result<()> {
        let (width, label_count) = (self.selection.values.len(), self.selection.labels.len());
        let (offset, text) = text_of(buffer, records)?;
        let [one, other] = separator_bytes(self.separator);
        let places = Places::of([one, other, b'\n', b'\r'], text.as_bytes());
        let mut stops = places.starting_at(0);
        let mut cells = vec![ABSENT; values.len()];
        let mut fault = None;
        for (row, Record { bytes, line }) in records.iter().enumerate() {
            let cells = &mut cells[row * width..][..width];
            let labels = &mut labels[row * label_count..][..label_count];
            let bytes = bytes.start - offset..bytes.end - offset;
            if !bytes.is_empty()
                && let Err(error) = self.split_row(text, bytes, &mut stops, cells, labels)
            {
                fault = Some(error.on_line(*line));
                break;
            }
        }
        convert(text.as_bytes(), &cells, self.bare_mark(), values);
        let mut next = 0;
        while let Some(skipped) = first_non_finite(&values[next..]) {
            let at = next + skipped;
            if let Some(cell) = text.get(cells[at].clone()) {
                values[at] = match self.value(cell) {
                    Some(value) if value.is_finite() || self.selection.allows_missing => value,
                    value => {
                        let column = self.selection.values[at % width];
                        let error = self.refusal(&unquoted(cell), value, column);
                        return Err(error.on_line(records[at / width].line));
                    }
                };
            }
            next = at + 1;
        }
        fault.map_or(Ok(()), Err)
    }

    /// Takes a row's labels, and the places of its values. `stops` are separators and line ends.
    #[inline(always)]
    fn split_row(
        &self,
        text: &str,
        Range { mut start, mut end }: Range<usize>,
        stops: &mut impl Iterator<Item = usize>,
        cells: &mut [Range<usize>],
        labels: &mut [String],
    ) -> Result<()> {
        if self.separator == SPACES {
            let row = text[start..end].trim_start();
            start = end - row.len();
            end = start + row.trim_end().len();
        }
        let bytes = &text.as_bytes()[..end];
        for (at, &target) in self.targets.iter().enumerate() {
            if start > end {
                return self.check_unused(at);
            }
            let mut from = start;
            // Blanks and quotes come before all else that a cell is likely to start with.
            if bytes.get(start).is_some_and(|&byte| byte <= b'"') {
                start += blanks_len(&bytes[start..], self.separator);
                from = start + quoted_len(&bytes[start..]);
            }
            let stop = stops
                .find(|&stop| stop >= from)
                .map_or(end, |stop| stop.min(end));
            match target {
                Target::Value(slot) => cells[slot] = start..stop,
                Target::Label(slot) => labels[slot] = self.label(&text[start..stop], at),
                Target::Nowhere => {}
            }
            start = stop + 1;
        }
        match start < end {
            true => self.check_empty(&text[start..end]),
            false => Ok(()),
        }
    }

    /// The decimal mark outside quotes, where a comma cannot be both that and the separator.
    fn bare_mark(&self) -> u8 {
        match self.decimal {
            Decimal::Comma if self.separator != b',' => b',',
            _ => b'.',
        }
    }

    /// Checks the columns that a row of `len` cells lacks.
    fn check_unused(&self, len: usize) -> Result<()> {
        let is_used = |&at: &usize| self.columns[at].role != Role::Ignored;
        (len..self.columns.len())
            .find(is_used)
            .map_or(Ok(()), |at| {
                let message = format!("the row ends after {at} of {} cells", self.columns.len());
                Err(Error::malformed(message).in_column(at))
            })
    }

    /// Checks what follows a row's last cell.
    fn check_empty(&self, rest: &str) -> Result<()> {
        match Cells::new(rest, self.separator).position(|cell| !cell.is_empty()) {
            Some(extra) => Err(Error::malformed(format!(
                "the row has more cells than the table's {}: quote any cell that holds the separator",
                self.columns.len()
            )).in_column(self.columns.len() + extra)),
            None => Ok(()),
        }
    }

    /// The value of a cell as it is `written`: NaN if it is missing, and `None` if it is no number.
    fn value(&self, written: &str) -> Option<f64> {
        let cell = unquoted(written);
        let may_have_point = self.bare_mark() == b'.' && !written.starts_with('"');
        let with_point = || parse_number(&cell, Decimal::Point).filter(|_| may_have_point);
        match is_missing(&cell) {
            true => Some(f64::NAN),
            false => parse_number(&cell, self.decimal).or_else(with_point),
        }
    }

    /// Why a `cell` of column `at` has no allowed value.
    fn refusal(&self, cell: &str, value: Option<f64>, at: usize) -> Error {
        let of_column = match self.columns[at].name.as_str() {
            "" => String::new(),
            name => format!(" under {}", quoted(name)),
        };
        let advice = match (Content::of(cell), self.decimal) {
            (Content::Number, Decimal::Point) => "write it like -1234.5, or give --decimal comma",
            (Content::Number, Decimal::Comma) => "write it like -1234,5, or give --decimal point",
            _ => "correct it, leave it empty if it is missing, or name the column in --labels",
        };
        let message = match value {
            None => format!("{}{of_column} is not a number: {advice}", quoted(cell)),
            Some(value) => format!(
                "the value{of_column} is {}: this table needs a number in every cell, except in the columns named in --labels",
                if value.is_nan() {
                    "missing"
                } else {
                    "infinite"
                }
            ),
        };
        Error::malformed(message).in_column(at)
    }

    /// A wavelength of `0,4` is passed on as `0.4`.
    fn label(&self, written: &str, at: usize) -> String {
        let cell = unquoted(written);
        let is_numeric = self.decimal == Decimal::Comma && self.columns[at].is_numeric();
        match is_numeric && parse_number(&cell, self.decimal).is_some() {
            true => cell.replace(',', "."),
            false => cell.into_owned(),
        }
    }
}

/// The text from the first of `records` to the last, and its place in `buffer`.
fn text_of<'t>(buffer: &'t [u8], records: &[Record]) -> Result<(usize, &'t str)> {
    let (start, end) = (records[0].bytes.start, records[records.len() - 1].bytes.end);
    let text = utf8(&buffer[start..end]).map_err(|error| {
        let is_faulty = |record: &&Record| utf8(&buffer[record.bytes.clone()]).is_err();
        error.on_line(records.iter().find(is_faulty).unwrap_or(&records[0]).line)
    })?;
    Ok((start, text))
}
