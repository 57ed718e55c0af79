//! Streams the rows of a text table. Rows are found in order, and parsed in parallel.

use std::fs::File;
use std::io;
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::cells::{Cells, SPACES};
use super::comments::{is_data, uncommented};
use super::layout::{Layout, detect};
use super::parser::Parser;
use super::records::{Cursor, Record, Window};
use crate::error::{Error, Result};
use crate::format::{is_gzipped, is_standard_stream, utf8};
use crate::options::{Decimal, ReadOptions, Wanted};
use crate::rows::{Column, Role, Rows, Selection};

pub(crate) struct TextReader {
    window: Window,
    cursor: Cursor,
    separator: u8,
    decimal: Decimal,
    marks_start_labels: bool,
    size: Option<u64>,
    has_read_rows: bool,
    /// Rows of bare separators. They count only if a row of data follows.
    empty_rows: usize,
    /// The line of the latest row, if that is labelled as a total.
    totals_line: Option<u64>,
}

pub(crate) fn open(
    path: &Path,
    options: &ReadOptions,
    wanted: &Wanted,
) -> Result<(TextReader, Layout)> {
    let (mut window, size) = if is_standard_stream(path) {
        (Window::new(Box::new(io::stdin())), None)
    } else if is_gzipped(path) {
        (
            Window::new(Box::new(MultiGzDecoder::new(File::open(path)?))),
            None,
        )
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Window::new(Box::new(file)), (size > 0).then_some(size))
    };
    let layout = detect(&mut window, options, wanted)?;
    let reader = TextReader {
        window,
        cursor: layout.first_row,
        separator: layout.separator,
        decimal: layout.decimal,
        marks_start_labels: layout.marks_start_labels,
        size,
        has_read_rows: false,
        empty_rows: 0,
        totals_line: None,
    };
    Ok((reader, layout))
}

impl TextReader {
    pub fn fraction_read(&self) -> Option<f64> {
        let read = self.window.passed + self.cursor.offset as u64;
        self.size.map(|size| read as f64 / size as f64)
    }

    /// Appends `most` rows to `rows`, or fewer if the input ends.
    pub fn read(
        &mut self,
        columns: &[Column],
        selection: &Selection,
        most: usize,
        rows: &mut Rows,
    ) -> Result<()> {
        let parser = Parser::new(self.separator, self.decimal, columns, selection);
        // With no label to mark it, an observation with every band missing is just separators.
        let keeps_empty = selection.allows_missing
            && columns.iter().all(|column| column.role == Role::Value)
            && selection.labels.is_empty();
        let (full, mut records) = (rows.len.saturating_add(most), Vec::new());
        while rows.len < full {
            self.find_records(full - rows.len, keeps_empty, columns, &mut records)?;
            if records.is_empty() {
                if self.window.at_end {
                    return self.totals_line.map_or(Ok(()), |line| {
                        Err(Error::ambiguous("the last row looks like a total and not like data: remove it, or rename it").on_line(line))
                    });
                }
                self.window.advance(&mut self.cursor)?;
                continue;
            }
            let last = records.last().filter(|last| self.is_total(last));
            self.totals_line = last.map(|last| last.line);
            parser.append(&self.window.buffer, &records, rows)?;
        }
        Ok(())
    }

    /// Finds up to `most` rows of data in the buffer. An empty record is a row of missing values.
    fn find_records(
        &mut self,
        most: usize,
        keeps_empty: bool,
        columns: &[Column],
        records: &mut Vec<Record>,
    ) -> Result<()> {
        records.clear();
        let separator = self.separator;
        let is_padding = |&byte: &u8| byte == separator || matches!(byte, b' ' | b'\t' | b'"');
        while records.len() < most {
            let mut after = self.cursor;
            let Some(record) = self.window.next_record(&mut after, self.separator)? else {
                break;
            };
            let bytes = &self.window.buffer[record.bytes.clone()];
            if bytes.iter().all(is_padding) {
                let has_cells =
                    self.separator != SPACES && bytes.contains(&self.separator) || bytes == b"\"\"";
                self.empty_rows += usize::from(keeps_empty && has_cells);
            } else if self
                .is_comment(bytes, columns)
                .map_err(|error| error.on_line(record.line))?
            {
                // Skipped.
            } else if self.empty_rows > 0 {
                self.empty_rows -= 1;
                records.push(Record {
                    bytes: record.bytes.start..record.bytes.start,
                    ..record
                });
                continue;
            } else {
                self.has_read_rows = true;
                records.push(record);
            }
            self.cursor = after;
        }
        Ok(())
    }

    fn is_total(&self, record: &Record) -> bool {
        let text = utf8(&self.window.buffer[record.bytes.clone()]).unwrap_or_default();
        let first = Cells::new(text, self.separator).find(|cell| !cell.is_empty());
        first.is_some_and(|label| {
            ["total", "totals", "grand total"].contains(&label.to_lowercase().as_str())
        })
    }

    fn is_comment(&self, bytes: &[u8], columns: &[Column]) -> Result<bool> {
        if !matches!(bytes.trim_ascii_start(), [b'#' | b'%', ..]) {
            return Ok(false);
        }
        let row = utf8(bytes)?;
        match uncommented(row) {
            None => Ok(false),
            Some(remark) if self.has_read_rows && remark.starts_with("type: matrix") => Err(
                Error::ambiguous("a second Octave matrix starts here: save each to its own file"),
            ),
            Some(_) => Ok(!is_data(
                row,
                self.separator,
                columns,
                self.marks_start_labels,
            )?),
        }
    }
}
