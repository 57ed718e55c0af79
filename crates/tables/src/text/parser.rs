//! Turns rows of text into values and labels.

use std::borrow::Cow;

use run_control::for_each_chunk;

use super::cells::Cells;
use super::content::{Content, is_missing, parse_number};
use super::records::Record;
use crate::error::{Error, Result, quoted};
use crate::format::utf8;
use crate::options::Decimal;
use crate::rows::{Column, Role, Rows, Selection};

const CELLS_PER_TASK: usize = 1 << 12;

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

    fn parse(
        &self,
        buffer: &[u8],
        records: &[Record],
        values: &mut [f64],
        labels: &mut [String],
    ) -> Result<()> {
        let (width, label_count) = (self.selection.values.len(), self.selection.labels.len());
        let (offset, text) = text_of(buffer, records)?;
        let mut cells = Cells::new("", self.separator);
        for (row, Record { bytes, line }) in records.iter().enumerate() {
            let values = &mut values[row * width..][..width];
            if bytes.is_empty() {
                values.fill(f64::NAN);
                continue;
            }
            cells.start(&text[bytes.start - offset..bytes.end - offset]);
            self.parse_row(&mut cells, values, &mut labels[row * label_count..])
                .map_err(|error| error.on_line(*line))?;
        }
        Ok(())
    }

    #[inline]
    fn parse_row(
        &self,
        cells: &mut Cells,
        values: &mut [f64],
        labels: &mut [String],
    ) -> Result<()> {
        // Outside quotes, a comma cannot be both the separator and the decimal mark.
        let bare = if self.separator == b',' {
            Decimal::Point
        } else {
            self.decimal
        };
        for (at, &target) in self.targets.iter().enumerate() {
            if let Target::Value(slot) = target
                && let Some(value) = cells.plain_number(bare)
            {
                values[slot] = value;
                continue;
            }
            let decimal = if cells.is_at_quote() {
                self.decimal
            } else {
                bare
            };
            let Some(cell) = cells.next() else {
                return self.check_unused(at);
            };
            match target {
                Target::Value(slot) => values[slot] = self.value(&cell, decimal, at)?,
                Target::Label(slot) => labels[slot] = self.label(cell, at),
                Target::Nowhere => {}
            }
        }
        self.check_empty(cells)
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
    fn check_empty(&self, rest: &mut Cells) -> Result<()> {
        match rest.position(|cell| !cell.is_empty()) {
            Some(extra) => Err(Error::malformed(format!(
                "the row has more cells than the table's {}: quote any cell that holds the separator",
                self.columns.len()
            )).in_column(self.columns.len() + extra)),
            None => Ok(()),
        }
    }

    /// The value of a `cell` in column `at`: NaN if it is missing.
    fn value(&self, cell: &str, decimal: Decimal, at: usize) -> Result<f64> {
        match parse_number(cell, decimal).or_else(|| is_missing(cell).then_some(f64::NAN)) {
            Some(value) if value.is_finite() || self.selection.allows_missing => Ok(value),
            value => Err(self.refusal(cell, value, at)),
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
    fn label(&self, cell: Cow<str>, at: usize) -> String {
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
