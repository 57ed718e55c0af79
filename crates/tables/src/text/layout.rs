//! Works out from its first rows how a text table is written.

use super::columns::{columns, settle_blank_columns, settle_row_numbers};
use super::comments::{marks_start_labels, without_comments};
use super::content::{Content, could_be_thousands};
use super::header::find_header;
use super::line::{Line, head_records, split, usual_width};
use super::records::{Cursor, Window};
use super::separator::find_separator;
use crate::error::{Error, Result, quoted};
use crate::format::BYTE_ORDER_MARK;
use crate::limits;
use crate::options::{Decimal, ReadOptions, Wanted};
use crate::rows::{Column, Role};

const HEAD_BYTES: usize = 128 << 10;

pub struct Layout {
    pub separator: u8,
    pub decimal: Decimal,
    pub columns: Vec<Column>,
    pub has_header: bool,
    pub marks_start_labels: bool,
    pub first_row: Cursor,
    pub notes: Vec<String>,
}

/// Reads the head of the input into `window`.
pub fn detect(window: &mut Window, options: &ReadOptions, wanted: &Wanted) -> Result<Layout> {
    read_head(window)?;
    let has_mark = window.buffer.starts_with(BYTE_ORDER_MARK);
    let start = Cursor {
        offset: if has_mark { BYTE_ORDER_MARK.len() } else { 0 },
        line: 1,
    };
    let separator = find_separator(window, start, options.decimal)?;
    let (records, end) = head_records(window, start, separator)?;
    let mut lines = split(window, &records, separator)?;
    let is_whole = window.at_end && end.offset == window.buffer.len();
    let marks_start_labels = marks_start_labels(&lines);
    if !marks_start_labels {
        lines = without_comments(lines, separator, options.header, wanted.names)?;
    }
    if lines.is_empty() {
        return Err(Error::malformed("the file is empty"));
    }
    let (header, first_data) = find_header(&lines, usual_width(&lines).0, options.header, wanted)?;
    let header = header.map(|at| &lines[at]);
    let body = &lines[first_data..];
    let mut columns = columns(header, body, separator);
    settle_blank_columns(&mut columns, body, is_whole, wanted);
    if header.is_none() {
        settle_row_numbers(&mut columns, body, options, wanted)?;
    }

    let skipped = first_data - usize::from(header.is_some());
    let notes = (skipped > 0).then(|| match header {
        Some(header) => format!(
            "the column names are on line {}; {skipped} other line(s) above the data were skipped",
            header.number
        ),
        None => format!("found no column names; {skipped} line(s) above the data were skipped"),
    });
    // Rows of bare separators just below the header may be observations.
    let last_skipped = match (first_data.checked_sub(1), header, body.first()) {
        (None, ..) => 0,
        (_, None, Some(first)) => first.number - 1,
        (Some(at), ..) => lines[at].number,
    };
    let first_record = records.iter().find(|record| record.line > last_skipped);
    Ok(Layout {
        separator,
        decimal: options
            .decimal
            .map_or_else(|| find_decimal(body, &columns), Ok)?,
        columns,
        has_header: header.is_some(),
        marks_start_labels,
        first_row: first_record.map_or(end, |record| Cursor {
            offset: record.bytes.start,
            line: record.line,
        }),
        notes: notes.into_iter().collect(),
    })
}

/// Reads enough to see several rows, however wide they are.
fn read_head(window: &mut Window) -> Result<()> {
    loop {
        window.extend(window.buffer.len().max(HEAD_BYTES))?;
        let breaks = memchr::memchr2_iter(b'\n', b'\r', &window.buffer).take(32);
        if window.at_end || breaks.count() == 32 || window.buffer.len() as u64 > limits::ROW_BYTES {
            return Ok(());
        }
    }
}

fn find_decimal(body: &[Line], columns: &[Column]) -> Result<Decimal> {
    let (mut points, mut commas, mut doubtful) = (0, 0, None);
    for line in body {
        for (at, (cell, column)) in line.cells.iter().zip(columns).enumerate() {
            if line.content(at) != Content::Number || column.role == Role::Ignored {
                continue;
            }
            match cell.bytes().rfind(|byte| matches!(byte, b'.' | b',')) {
                Some(b'.') => points += 1,
                Some(_) if could_be_thousands(cell) => {
                    doubtful.get_or_insert((line.number, at, cell));
                }
                Some(_) => commas += 1,
                None => {}
            }
        }
    }
    match doubtful {
        Some((line, at, cell)) if points == 0 && commas == 0 => Err(Error::ambiguous(format!(
            "the comma in {} may mark decimals or thousands: give --decimal comma, or save the numbers without thousands separators",
            quoted(cell)
        )).on_line(line).in_column(at)),
        _ if commas > points => Ok(Decimal::Comma),
        _ => Ok(Decimal::Point),
    }
}
