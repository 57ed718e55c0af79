//! Tells the column names from titles, units and data.

use std::borrow::Cow;
use std::collections::HashSet;

use super::cells::{Content, is_number, parse_number};
use crate::error::{Error, Result};
use crate::names::{is_label_name, name_key};
use crate::options::{Decimal, Header};

/// A row near the top of the file.
pub struct Line<'a> {
    pub number: u64,
    pub cells: Vec<Cow<'a, str>>,
    /// The length of the cells that are numbers as they stand.
    pub digits: usize,
    contents: Vec<Content>,
}

impl<'a> Line<'a> {
    pub fn new(number: u64, cells: Vec<Cow<'a, str>>) -> Self {
        let mut digits = 0;
        let content = |cell: &Cow<str>| {
            let is_number = is_number(cell);
            digits += if is_number { cell.len() } else { 0 };
            Content::knowing(cell, is_number)
        };
        let contents = cells.iter().map(content).collect();
        Self {
            number,
            cells,
            digits,
            contents,
        }
    }

    pub fn content(&self, column: usize) -> Content {
        self.contents.get(column).copied().unwrap_or(Content::Empty)
    }

    fn count(&self, content: Content, columns: &[usize]) -> usize {
        columns
            .iter()
            .filter(|&&at| self.content(at) == content)
            .count()
    }

    fn has_number(&self) -> bool {
        self.contents.contains(&Content::Number)
    }

    fn keys(&self) -> HashSet<String> {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled
            .map(|cell| name_key(cell.trim_start_matches('#')))
            .collect()
    }

    fn longest(&self, columns: &[usize]) -> usize {
        let cells = columns.iter().filter_map(|&at| self.cells.get(at));
        cells.map(|cell| cell.len()).max().unwrap_or(0)
    }

    fn numbers(&self, columns: &[usize]) -> Option<Vec<f64>> {
        let number =
            |&at: &usize| parse_number(&self.cells.get(at)?.replace(',', "."), Decimal::Point);
        columns.iter().map(number).collect()
    }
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

/// The indices in `lines` of the header, if there is one, and of the first row of data.
///
/// `width` is the number of cells in a row of data.
pub fn find_header(
    lines: &[Line],
    width: usize,
    choice: Header,
    expected: &[String],
) -> Result<(Option<usize>, usize)> {
    let is_row = |line: &&Line| line.cells.len() == width && line.has_number();
    let rows: Vec<_> = lines.iter().filter(is_row).collect();
    let mut numeric = numeric_columns(rows.iter().copied(), width);
    numeric.retain(|&at| rows.iter().any(|line| line.content(at) == Content::Number));
    let search = Search {
        lines,
        width,
        numeric,
        expected: expected.iter().map(|name| name_key(name)).collect(),
    };
    let header = match choice {
        Header::Detect => search.header()?,
        Header::Absent => None,
        Header::Line(number) => Some(
            lines
                .iter()
                .position(|line| line.number == number)
                .ok_or_else(|| {
                    Error::mismatch("no column names are on this line").on_line(number)
                })?,
        ),
    };
    Ok(match header {
        Some(at) => {
            let units = lines.get(at + 1).is_some_and(|line| search.is_units(line));
            (header, at + 1 + usize::from(units))
        }
        None => (None, search.first_data_row()),
    })
}

struct Search<'a> {
    lines: &'a [Line<'a>],
    width: usize,
    /// The columns that hold numbers.
    numeric: Vec<usize>,
    expected: HashSet<String>,
}

impl Search<'_> {
    fn is_mostly(&self, line: &Line, content: Content) -> bool {
        2 * line.count(content, &self.numeric) > self.numeric.len()
    }

    fn is_units(&self, line: &Line) -> bool {
        !line.has_number() && line.count(Content::Text, &self.numeric) > 0
    }

    fn expected_names(&self, line: &Line) -> usize {
        line.keys().intersection(&self.expected).count()
    }

    fn first_full_row(&self) -> usize {
        let is_full = |line| self.is_mostly(line, Content::Number);
        let is_row = |line: &Line| line.cells.len() == self.width && line.has_number();
        let full = self.lines.iter().position(is_full);
        full.or_else(|| self.lines.iter().position(is_row))
            .unwrap_or(0)
    }

    /// Without a header, rows with many gaps or too few cells may come before the first full one.
    fn first_data_row(&self) -> usize {
        let above = &self.lines[..self.first_full_row()];
        let is_title = |line: &Line| {
            line.count(Content::Text, &self.numeric) > 0
                || line.count(Content::Number, &self.numeric)
                    + line.count(Content::Missing, &self.numeric)
                    == 0
        };
        above.iter().rposition(is_title).map_or(0, |at| at + 1)
    }

    fn header(&self) -> Result<Option<usize>> {
        if self.numeric.is_empty() {
            return Ok(self
                .lines
                .iter()
                .position(|line| line.cells.len() == self.width));
        }
        if let Some(at) = self.header_of_words()? {
            return Ok(Some(at));
        }
        let at = self.first_full_row();
        Ok(self.is_header_of_numbers(at)?.then_some(at))
    }

    /// Of the lines of words above the data, the one with the most names.
    fn header_of_words(&self) -> Result<Option<usize>> {
        // One or two lines such as `Samples,25` can look like data.
        let is_full = |line| self.is_mostly(line, Content::Number);
        let data = self
            .lines
            .windows(3)
            .position(|run| run.iter().all(is_full));
        let data = data.or_else(|| self.lines.iter().rposition(is_full));
        let mut best: Option<(usize, _)> = None;
        let mut rival = None;
        for (at, line) in self.lines[..data.unwrap_or(self.lines.len())]
            .iter()
            .enumerate()
        {
            let is_remark = line.cells.len() > self.width + 1 && line.cells[0].starts_with('#');
            let spans_table = line.cells.len() + 1 >= self.width && !is_remark;
            if !spans_table || !self.is_mostly(line, Content::Text) && !self.is_short_header(line) {
                continue;
            }
            let in_brackets = line.cells.iter().any(|cell| cell.starts_with(['(', '[']));
            let score = (
                self.expected_names(line),
                line.cells.len() == self.width,
                line.keys().len(),
                !in_brackets,
            );
            match best {
                Some((_, most)) if score < most => {}
                Some((first, most)) if score == most && self.lines[first].cells == line.cells => {}
                Some((first, most)) => {
                    let above = &self.lines[first];
                    let adjoins =
                        above.number + 1 == line.number && !above.cells[0].starts_with('#');
                    rival = (score == most && adjoins && self.width > 1).then_some(above.number);
                    best = Some((at, score));
                }
                None => best = Some((at, score)),
            }
        }
        match rival {
            Some(line) => Err(Error::ambiguous(format!(
                "this line and the next could both be the column names: give --header {line} or --header {}",
                line + 1
            )).on_line(line)),
            None => Ok(best.map(|(at, _)| at)),
        }
    }

    /// A header with no cell above the row names.
    fn is_short_header(&self, line: &Line) -> bool {
        self.width > 2
            && line.cells.len() + 1 == self.width
            && line.contents.iter().all(|&c| c == Content::Text)
    }

    /// Bands are often named by their wavelengths, so a header can look like data.
    fn is_header_of_numbers(&self, at: usize) -> Result<bool> {
        let (line, below) = (&self.lines[at], &self.lines[at + 1..]);
        let is_text = |column| line.content(column) == Content::Text;
        let names_numbers = self.numeric.first().is_some_and(|&first| is_text(first));
        let corner_is_empty = line.content(0) == Content::Empty
            && !below.is_empty()
            && below.iter().all(|line| line.content(0) != Content::Empty);
        let is_pandas_series = corner_is_empty && line.cells == ["", "0"];
        if names_numbers
            || is_pandas_series
            || 2 * self.expected_names(line) > self.expected.len().max(2)
        {
            return Ok(true);
        }
        let mut columns = self.numeric.clone();
        columns.retain(|&column| line.content(column) == Content::Number);
        let names = line.numbers(&columns).unwrap_or_default();
        if names.len() < 2 || !is_monotonic(&names) {
            return Ok(false);
        }
        let rows: Vec<_> = below
            .iter()
            .filter_map(|line| line.numbers(&columns))
            .collect();
        let counts_columns = (0..)
            .zip(&line.cells[columns[0]..])
            .all(|(at, cell)| cell.parse() == Ok::<usize, _>(at));
        let has_fractions = rows.iter().flatten().any(|value| value.fract() != 0.0);
        let has_label_name = is_text(0) && is_label_name(&line.cells[0]);
        if corner_is_empty || has_label_name || counts_columns && has_fractions {
            return Ok(true);
        }
        let is_far = |(column, &name): (usize, &f64)| {
            let (low, high) = range(&rows, column);
            (name - high).max(low - name) > 10.0 * (high - low).max(0.5 * high.abs())
        };
        let all_far = !rows.is_empty() && names.iter().enumerate().all(is_far);
        if all_far && names.len() >= 3 && names.iter().all(|&name| name >= 100.0) {
            return Ok(true);
        }
        let only_sorted_row =
            names.len() >= 5 && !rows.is_empty() && !rows.iter().any(|row| is_monotonic(row));
        // Wavelengths in micrometres are of the same size as reflectances.
        let stands_apart = |(column, &name): (usize, &f64)| {
            let (low, high) = range(&rows, column);
            rows.len() >= 3 && (name - high).max(low - name) > 1.5 * (high - low)
        };
        let longest = line.longest(&columns);
        let is_rounder =
            !rows.is_empty() && below.iter().all(|row| row.longest(&columns) >= longest + 2);
        let could_be_wavelengths = names.len() >= 3
            && names.iter().all(|&name| name > 0.0)
            && (is_rounder || names.iter().enumerate().any(stands_apart));
        if all_far || only_sorted_row || could_be_wavelengths {
            return Err(Error::ambiguous(format!(
                "these numbers could be column names or data: give --header {} or --header none",
                line.number
            ))
            .on_line(line.number)
            .in_column(columns[0]));
        }
        Ok(false)
    }
}

fn range(rows: &[Vec<f64>], column: usize) -> (f64, f64) {
    rows.iter().fold((f64::MAX, f64::MIN), |(low, high), row| {
        (low.min(row[column]), high.max(row[column]))
    })
}

fn is_monotonic(values: &[f64]) -> bool {
    values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b)
}
