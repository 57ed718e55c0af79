//! The rows near the top of a file, from which its layout is told.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use super::cells::Cells;
use super::content::{Content, is_number, parse_number};
use super::records::{Cursor, Record, Window};
use crate::error::{Error, Result, check_limit};
use crate::format::utf8;
use crate::limits;
use crate::names::name_key;
use crate::options::Decimal;

const HEAD_ROWS: usize = 1000;

pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    pub cells: Vec<Cow<'a, str>>,
    /// The length of the cells that are numbers as they stand.
    pub digits: usize,
    /// Whether a comment's mark was taken off its front.
    pub is_comment: bool,
    contents: Vec<Content>,
}

impl<'a> Line<'a> {
    pub fn new(number: u64, text: &'a str, separator: u8) -> Result<Self> {
        let cells = Vec::from_iter(Cells::new(text, separator).take(limits::COLUMNS as usize + 1));
        check_limit(cells.len() as u64, limits::COLUMNS, "the number of columns")
            .map_err(|error| error.on_line(number))?;
        let mut digits = 0;
        let content = |cell: &Cow<str>| {
            let is_number = is_number(cell);
            digits += if is_number { cell.len() } else { 0 };
            Content::knowing(cell, is_number)
        };
        let contents = cells.iter().map(content).collect();
        Ok(Self {
            number,
            text,
            cells,
            digits,
            is_comment: false,
            contents,
        })
    }

    pub fn content(&self, column: usize) -> Content {
        self.contents.get(column).copied().unwrap_or(Content::Empty)
    }

    pub fn count(&self, content: Content, columns: &[usize]) -> usize {
        let has_it = |at: &&usize| self.content(**at) == content;
        columns.iter().filter(has_it).count()
    }

    pub fn has_number(&self) -> bool {
        self.contents.contains(&Content::Number)
    }

    pub fn is_all_text(&self) -> bool {
        self.contents.iter().all(|&it| it == Content::Text)
    }

    pub fn starts_with_quote(&self) -> bool {
        self.text.starts_with('"')
    }

    /// The number of cells up to the last that is not empty.
    pub fn filled_len(&self) -> usize {
        let last = self.contents.iter().rposition(|&it| it != Content::Empty);
        last.map_or(0, |at| at + 1)
    }

    pub fn keys(&self) -> HashSet<String> {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.map(|cell| name_key(cell)).collect()
    }

    pub fn longest(&self, columns: &[usize]) -> usize {
        let cells = columns.iter().filter_map(|&at| self.cells.get(at));
        cells.map(|cell| cell.len()).max().unwrap_or(0)
    }

    /// The number in a cell, with either decimal mark.
    pub fn value(&self, column: usize) -> Option<f64> {
        let cell = self.cells.get(column)?;
        parse_number(cell, Decimal::Point).or_else(|| parse_number(cell, Decimal::Comma))
    }
}

/// The first rows in the window, and where the next would start.
pub fn head_records(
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
pub fn split<'a>(window: &'a Window, records: &[Record], separator: u8) -> Result<Vec<Line<'a>>> {
    const MOST_CELLS: usize = 1 << 20;
    let (mut lines, mut cells_seen) = (Vec::new(), 0);
    for record in records {
        let on_line = |error: Error| error.on_line(record.line);
        let text = utf8(&window.buffer[record.bytes.clone()]).map_err(on_line)?;
        let line = Line::new(record.line, text, separator)?;
        if line.filled_len() > 0 {
            cells_seen += line.cells.len();
            lines.push(line);
        }
        if cells_seen > MOST_CELLS {
            break;
        }
    }
    Ok(lines)
}

/// The number of cells in the rows that hold most of the numbers, and those numbers' length.
pub fn usual_width(lines: &[Line]) -> (usize, usize) {
    let mut digits_by_width = BTreeMap::new();
    for line in lines {
        *digits_by_width.entry(line.cells.len()).or_insert(0) += line.digits;
    }
    let best = digits_by_width
        .into_iter()
        .max_by_key(|&(_, digits)| digits);
    best.unwrap_or((0, 0))
}

/// The columns with no more text than numbers.
pub fn numeric_columns<'a>(
    lines: impl IntoIterator<Item = &'a Line<'a>>,
    width: usize,
) -> Vec<usize> {
    let mut balance = vec![0; width];
    for line in lines {
        for (balance, &content) in balance.iter_mut().zip(&line.contents) {
            *balance += i32::from(content == Content::Number) - i32::from(content == Content::Text);
        }
    }
    (0..width).filter(|&at| balance[at] >= 0).collect()
}

/// Whether the first column is 0, 1, 2… or 1, 2, 3…, as pandas and R write it.
pub fn counts_rows(body: &[Line]) -> bool {
    (0..2).any(|first| {
        (first..)
            .zip(body)
            .all(|(row, line)| line.cells[0].parse() == Ok::<usize, _>(row))
    })
}

/// Whether the cells of column `at` are nothing but digits.
pub fn has_whole_numbers(body: &[Line], at: usize) -> bool {
    let mut cells = body.iter().filter_map(|line| line.cells.get(at));
    cells.all(|cell| cell.bytes().all(|byte| byte.is_ascii_digit()))
}
