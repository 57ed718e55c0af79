//! Streams the rows of a text table. Rows are found in order, and parsed in parallel.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::Path;

use run_control::map_blocks;

use super::cells::{Content, is_missing, parse_number, swap_marks};
use super::layout::detect;
use super::records::{Cells, Cursor, Record, SPACES, Window};
use crate::error::{Error, Result, quoted};
use crate::format::{is_standard_stream, utf8};
use crate::table::{Column, Decimal, ReadOptions, Role, Rows, Selection, Source, Table};

const READ_BYTES: usize = 1 << 20;
const CELLS_PER_TASK: usize = 1 << 12;

pub(crate) struct TextReader {
    window: Window,
    cursor: Cursor,
    separator: u8,
    decimal: Decimal,
    size: Option<u64>,
    /// Rows of bare separators. They count only if a row of data follows.
    empty_rows: usize,
    /// The line of the latest row, if that is labelled as a total.
    totals_line: Option<u64>,
}

/// Where a column's cells go.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Value(usize),
    Label(usize),
    Nowhere,
}

pub(crate) fn open(path: &Path, options: &ReadOptions, expected: &[String]) -> Result<Table> {
    let (mut window, size) = if is_standard_stream(path) {
        (Window::new(Box::new(io::stdin())), None)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Window::new(Box::new(file)), (size > 0).then_some(size))
    };
    let layout = detect(&mut window, options, expected)?;
    let reader = TextReader {
        window,
        cursor: layout.first_row,
        separator: layout.separator,
        decimal: layout.decimal,
        size,
        empty_rows: 0,
        totals_line: None,
    };
    let mut table = Table::new(path, layout.columns, Source::Text(reader));
    table.named = layout.has_header;
    table.notes = layout.notes;
    Ok(table)
}

impl TextReader {
    pub fn fraction_read(&self) -> Option<f64> {
        let read = self.window.passed + self.cursor.offset as u64;
        self.size.map(|size| read as f64 / size as f64)
    }

    /// Appends to `rows` until it has `most` or the input ends.
    pub fn read(
        &mut self,
        columns: &[Column],
        selection: &Selection,
        most: usize,
        rows: &mut Rows,
    ) -> Result<()> {
        let mut targets = vec![Target::Nowhere; columns.len()];
        for (slot, &at) in selection.values.iter().enumerate() {
            targets[at] = Target::Value(slot);
        }
        for (slot, &at) in selection.labels.iter().enumerate() {
            targets[at] = Target::Label(slot);
        }
        // With no label to mark it, an observation with every band missing is just separators.
        let keeps_empty = selection.allows_missing
            && columns.iter().all(|column| column.role == Role::Value)
            && selection.labels.is_empty();
        while rows.len < most {
            let records = self.next_records(most - rows.len, keeps_empty, columns.len())?;
            if records.is_empty() {
                if self.window.at_end {
                    return self.totals_line.map_or(Ok(()), |line| {
                        Err(Error::ambiguous("the last row looks like a total and not like data: remove it, or rename it").on_line(line))
                    });
                }
                self.window.advance(&mut self.cursor);
                self.window
                    .extend(READ_BYTES.max(self.window.buffer.len()))?;
                continue;
            }
            let last = records.last().filter(|last| self.is_total(last));
            self.totals_line = last.map(|last| last.line);
            let parser = Parser {
                text: &self.window.buffer,
                separator: self.separator,
                decimal: self.decimal,
                columns,
                targets: &targets,
                selection,
            };
            let task_rows = CELLS_PER_TASK / columns.len().max(1);
            for part in map_blocks(records.len(), task_rows, |part| {
                parser.parse(&records[part])
            })? {
                rows.append(part)?;
            }
        }
        Ok(())
    }

    /// Up to `most` rows of data from the buffer. An empty record is a row of missing values.
    fn next_records(
        &mut self,
        most: usize,
        keeps_empty: bool,
        width: usize,
    ) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        while records.len() < most {
            let mut after = self.cursor;
            let Some(record) = self.window.next_record(&mut after, self.separator)? else {
                break;
            };
            let bytes = &self.window.buffer[record.bytes.clone()];
            let is_padding = |byte: &u8| *byte == self.separator || b" \t\"".contains(byte);
            if bytes.iter().all(is_padding) {
                let has_cells =
                    self.separator != SPACES && bytes.contains(&self.separator) || bytes == b"\"\"";
                self.empty_rows += usize::from(keeps_empty && has_cells);
            } else if self.is_comment(bytes, width) {
                // Skipped.
            } else if self.empty_rows > 0 {
                self.empty_rows -= 1;
                records.push(Record {
                    bytes: 0..0,
                    ..record
                });
                continue;
            } else {
                records.push(record);
            }
            self.cursor = after;
        }
        Ok(records)
    }

    fn is_total(&self, record: &Record) -> bool {
        let text = utf8(&self.window.buffer[record.bytes.clone()]).unwrap_or_default();
        let first = Cells::new(text, self.separator).find(|cell| !cell.is_empty());
        first.is_some_and(|label| {
            ["total", "totals", "grand total"].contains(&label.to_lowercase().as_str())
        })
    }

    /// A row of full width is data even so: its label may be `# 1`.
    fn is_comment(&self, bytes: &[u8], width: usize) -> bool {
        bytes.starts_with(b"# ")
            && utf8(bytes).is_ok_and(|text| {
                let contents: Vec<_> = Cells::new(text, self.separator)
                    .map(|cell| Content::of(&cell))
                    .collect();
                contents.len() != width || !contents.contains(&Content::Number)
            })
    }
}

struct Parser<'a> {
    text: &'a [u8],
    separator: u8,
    decimal: Decimal,
    columns: &'a [Column],
    targets: &'a [Target],
    selection: &'a Selection,
}

impl Parser<'_> {
    fn parse(&self, records: &[Record]) -> Result<Rows> {
        let (width, label_count) = (self.selection.values.len(), self.selection.labels.len());
        let mut values = vec![f64::NAN; records.len() * width];
        let mut labels = vec![String::new(); records.len() * label_count];
        for (row, record) in records.iter().enumerate() {
            if !record.bytes.is_empty() {
                let values = &mut values[row * width..][..width];
                let labels = &mut labels[row * label_count..][..label_count];
                self.parse_row(&self.text[record.bytes.clone()], values, labels)
                    .map_err(|error| error.on_line(record.line))?;
            }
        }
        Ok(Rows {
            len: records.len(),
            values,
            sd: None,
            labels,
        })
    }

    fn parse_row(&self, row: &[u8], values: &mut [f64], labels: &mut [String]) -> Result<()> {
        let mut cells = Cells::new(utf8(row)?, self.separator);
        let with_points = match self.decimal {
            Decimal::Comma if self.separator != b',' => swap_marks(cells.rest()).into(),
            _ => Cow::from(cells.rest().as_bytes()),
        };
        for (at, &target) in self.targets.iter().enumerate() {
            if let Target::Value(slot) = target
                && let Some(value) = cells.plain_number(&with_points)
            {
                values[slot] = self.allowed(value, at)?;
                continue;
            }
            match (cells.next(), target) {
                (Some(cell), Target::Value(slot)) => {
                    values[slot] = self.allowed(self.value(&cell, at)?, at)?
                }
                (Some(cell), Target::Label(slot)) => {
                    labels[slot] = self.label(cell.into_owned(), at)
                }
                (Some(_), Target::Nowhere) => {}
                (None, _) if self.columns[at].role == Role::Ignored => {}
                (None, _) => {
                    let message =
                        format!("the row ends after {at} of {} cells", self.columns.len());
                    return Err(Error::malformed(message).in_column(at));
                }
            }
        }
        match cells.position(|cell| !cell.is_empty()) {
            Some(extra) => Err(Error::malformed(format!(
                "the row has more cells than the table's {}: quote any cell that holds the separator",
                self.columns.len()
            )).in_column(self.columns.len() + extra)),
            None => Ok(()),
        }
    }

    #[inline]
    fn allowed(&self, value: f64, at: usize) -> Result<f64> {
        if value.is_finite() || self.selection.allows_missing {
            return Ok(value);
        }
        let problem = if value.is_nan() {
            "missing"
        } else {
            "infinite"
        };
        let message = format!(
            "the value{} is {problem}: this table needs a number in every cell, except in the columns named in --labels",
            self.of_column(at)
        );
        Err(Error::malformed(message).in_column(at))
    }

    fn value(&self, cell: &str, at: usize) -> Result<f64> {
        if is_missing(cell) {
            return Ok(f64::NAN);
        }
        parse_number(cell, self.decimal).ok_or_else(|| {
            let advice = match (Content::of(cell), self.decimal) {
                (Content::Number, Decimal::Point) => {
                    "write it like -1234.5, or give --decimal comma"
                }
                (Content::Number, Decimal::Comma) => {
                    "write it like -1234,5, or give --decimal point"
                }
                _ => "correct it, leave it empty if it is missing, or name the column in --labels",
            };
            let message = format!(
                "{}{} is not a number: {advice}",
                quoted(cell),
                self.of_column(at)
            );
            Error::malformed(message).in_column(at)
        })
    }

    /// A wavelength of `0,4` is passed on as `0.4`.
    fn label(&self, cell: String, at: usize) -> String {
        let is_numeric = self.decimal == Decimal::Comma && self.columns[at].is_numeric();
        match is_numeric && parse_number(&cell, self.decimal).is_some() {
            true => cell.replace(',', "."),
            false => cell,
        }
    }

    fn of_column(&self, at: usize) -> String {
        match self.columns[at].name.as_str() {
            "" => String::new(),
            name => format!(" under {}", quoted(name)),
        }
    }
}
