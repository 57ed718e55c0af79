//! Works out from its first rows how a text table is written.

use std::collections::BTreeMap;

use super::cells::{Content, could_be_thousands, is_number};
use super::header::{Line, find_header, numeric_columns};
use super::records::{Cells, Cursor, Record, SPACES, Window};
use crate::error::{Error, Result, check_limit, quoted};
use crate::format::{BYTE_ORDER_MARK, utf8};
use crate::limits;
use crate::options::{Decimal, ReadOptions};
use crate::rows::{Column, Role};

const HEAD_BYTES: usize = 128 << 10;
const HEAD_ROWS: usize = 1000;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Layout {
    pub separator: u8,
    pub decimal: Decimal,
    pub columns: Vec<Column>,
    pub has_header: bool,
    pub first_row: Cursor,
    pub notes: Vec<String>,
}

/// Reads the head of the input into `window`. `expected` are names that the header may hold.
pub fn detect(window: &mut Window, options: &ReadOptions, expected: &[String]) -> Result<Layout> {
    read_head(window)?;
    let has_mark = window.buffer.starts_with(BYTE_ORDER_MARK);
    let start = Cursor {
        offset: if has_mark { BYTE_ORDER_MARK.len() } else { 0 },
        line: 1,
    };
    let separator = find_separator(window, start)?;
    let (records, end) = head_records(window, start, separator)?;
    let lines = split(window, &records, separator)?;
    if lines.is_empty() {
        return Err(Error::malformed("the file is empty"));
    }
    let (header, first_data) =
        find_header(&lines, usual_width(&lines).0, options.header, expected)?;
    let header = header.map(|at| &lines[at]);
    let body = &lines[first_data..];
    let columns = columns(header, body);

    let skipped = first_data - usize::from(header.is_some());
    let notes = (skipped > 0).then(|| match header {
        Some(header) => format!(
            "the column names are on line {}; {skipped} other line(s) above the data were skipped",
            header.number
        ),
        None => format!("found no column names; {skipped} line(s) above the data were skipped"),
    });
    // Rows of bare separators just below the header may be observations.
    let last_skipped = first_data.checked_sub(1).map_or(0, |at| lines[at].number);
    let first_record = records.iter().find(|record| record.line > last_skipped);
    Ok(Layout {
        separator,
        decimal: options
            .decimal
            .map_or_else(|| find_decimal(body, &columns), Ok)?,
        columns,
        has_header: header.is_some(),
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

fn head_records(
    window: &Window,
    mut cursor: Cursor,
    separator: u8,
) -> Result<(Vec<Record>, Cursor)> {
    let mut records = Vec::new();
    while records.len() < HEAD_ROWS
        && let Some(record) = window.next_record(&mut cursor, separator)?
    {
        records.push(record);
    }
    Ok((records, cursor))
}

/// The rows that are not blank.
fn split<'a>(window: &'a Window, records: &[Record], separator: u8) -> Result<Vec<Line<'a>>> {
    const MOST_CELLS: usize = 1 << 20;
    let (mut lines, mut cells_seen) = (Vec::new(), 0);
    for record in records {
        let on_line = |error: Error| error.on_line(record.line);
        let text = utf8(&window.buffer[record.bytes.clone()]).map_err(on_line)?;
        let cells: Vec<_> = Cells::new(text, separator)
            .take(limits::COLUMNS as usize + 1)
            .collect();
        check_limit(cells.len() as u64, limits::COLUMNS, "the number of columns")
            .map_err(on_line)?;
        if cells.iter().any(|cell| !cell.is_empty()) {
            cells_seen += cells.len();
            lines.push(Line::new(record.line, cells));
        }
        if cells_seen > MOST_CELLS {
            break;
        }
    }
    Ok(lines)
}

/// The separator that makes the most of the text into numbers.
fn find_separator(window: &Window, start: Cursor) -> Result<u8> {
    const ROWS_TRIED: usize = 16;
    let score = |separator| -> Result<_> {
        let (mut records, _) = head_records(window, start, separator)?;
        let is_filled = |byte: &u8| !SEPARATORS.contains(byte) && !byte.is_ascii_whitespace();
        records.retain(|record| window.buffer[record.bytes.clone()].iter().any(is_filled));
        let lines = split(
            window,
            &records[records.len().saturating_sub(ROWS_TRIED)..],
            separator,
        )?;
        let (width, digits) = usual_width(&lines);
        // Under one name, `0,5` is one number and not two.
        let splits = width > 1 && !(lines.len() > 1 && is_one_column(window, &records));
        Ok(splits.then_some((digits, width, separator)))
    };
    let scores = SEPARATORS.map(score);
    let best = scores.iter().flatten().flatten().max().copied();
    if let Some((1.., _, separator)) = best {
        return Ok(separator);
    }
    // Nothing gave numbers, so a separator that failed was probably the right one.
    scores.into_iter().try_for_each(|score| score.map(drop))?;
    Ok(match (best, score(SPACES)) {
        (_, Ok(Some((1.., ..)))) => SPACES,
        (Some((.., separator)), _) => separator,
        (None, _) => b';',
    })
}

/// Whether the rows are one name above single numbers with decimal commas.
fn is_one_column(window: &Window, records: &[Record]) -> bool {
    let mut rows = records.iter().map(|record| {
        str::from_utf8(&window.buffer[record.bytes.clone()])
            .unwrap_or_default()
            .trim()
    });
    rows.next()
        .is_some_and(|name| !name.contains(',') && !is_number(name))
        && rows.all(|row| is_number(row) || Content::of(row) == Content::Missing)
}

/// The number of cells in the rows that hold most of the numbers, and those numbers' length.
fn usual_width(lines: &[Line]) -> (usize, usize) {
    let mut digits_by_width = BTreeMap::new();
    for line in lines {
        *digits_by_width.entry(line.cells.len()).or_insert(0) += line.digits;
    }
    let best = digits_by_width
        .into_iter()
        .max_by_key(|&(_, digits)| digits);
    best.unwrap_or((0, 0))
}

fn columns(header: Option<&Line>, body: &[Line]) -> Vec<Column> {
    let data_width = usual_width(body).0;
    let mut names: Vec<&str> = header.map_or(Vec::new(), |header| {
        header.cells.iter().map(|cell| cell.as_ref()).collect()
    });
    if let Some(first) = names.first_mut() {
        // NumPy writes its header as a comment.
        *first = first.strip_prefix('#').map_or(*first, str::trim_start);
        let has_row_names = counts_rows(body) || !numeric_columns(body, data_width).contains(&0);
        if first.is_empty() && names.len() == data_width + 1 {
            names.remove(0);
        } else if names.len() + 1 == data_width
            && has_row_names
            && body
                .iter()
                .any(|line| line.content(names.len()) != Content::Empty)
        {
            // R gives its row names no cell in the header.
            names.insert(0, "");
        }
    }
    let width = header.map_or(data_width, |_| names.len());
    let mut is_numeric = vec![false; width];
    numeric_columns(body, width)
        .into_iter()
        .for_each(|at| is_numeric[at] = true);
    let column = |at: usize| {
        let name = names.get(at).copied().unwrap_or_default();
        let is_empty = || body.iter().all(|line| line.content(at) == Content::Empty);
        let is_index = at == 0 && ["", "Unnamed: 0", "index"].contains(&name) && header.is_some();
        let numeric = is_numeric[at];
        let (name, role) = match name {
            "" if is_empty() && (header.is_some() || at + 1 == width) => ("", Role::Ignored),
            _ if is_index && counts_rows(body) => ("", Role::Ignored),
            _ if is_index => ("index", Role::Label { numeric }),
            _ if numeric && !is_identifier(name, at, body) => (name, Role::Value),
            "" => ("label", Role::Label { numeric }),
            _ => (name, Role::Label { numeric }),
        };
        Column::new(name, role)
    };
    (0..width).map(column).collect()
}

/// Whether column `at` only tells rows apart: whole numbers under a name such as `Sample ID`.
fn is_identifier(name: &str, at: usize, body: &[Line]) -> bool {
    let name = name.to_lowercase();
    let is_named_so = name.rsplit([' ', '_', '.']).next() == Some("id")
        || name == "sample"
        || name.starts_with("unnamed: 0");
    let mut cells = body.iter().filter_map(|line| line.cells.get(at));
    is_named_so && cells.all(|cell| cell.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether the first column is 0, 1, 2… or 1, 2, 3…, as pandas and R write it.
fn counts_rows(body: &[Line]) -> bool {
    (0..2).any(|first| {
        (first..)
            .zip(body)
            .all(|(row, line)| line.cells[0].parse() == Ok::<usize, _>(row))
    })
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
