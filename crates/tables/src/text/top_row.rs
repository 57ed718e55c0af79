//! What sets a row of numbers apart from the rows below it.

use std::collections::HashSet;

use super::content::Content;
use super::line::Line;

/// A row of numbers that may be names, beside the rows below it.
pub struct TopRow<'a> {
    line: &'a Line<'a>,
    below: &'a [Line<'a>],
    /// Where it has numbers.
    pub columns: Vec<usize>,
    pub names: Vec<f64>,
    pub rows: Vec<Vec<f64>>,
}

impl<'a> TopRow<'a> {
    pub fn new(line: &'a Line, below: &'a [Line], numeric: &[usize]) -> Self {
        let mut columns = numeric.to_vec();
        columns.retain(|&column| line.content(column) == Content::Number);
        let row = |line: &Line| {
            let cells = columns.iter().map(|&at| line.value(at).unwrap_or(f64::NAN));
            Some(Vec::from_iter(cells)).filter(|row| row.iter().any(|value| !value.is_nan()))
        };
        Self {
            line,
            below,
            names: Option::from_iter(columns.iter().map(|&at| line.value(at))).unwrap_or_default(),
            rows: below.iter().filter_map(row).collect(),
            columns,
        }
    }

    /// Whether it is 0, 1, 2…, as pandas names columns that have no names.
    pub fn counts_columns(&self) -> bool {
        self.columns.first().is_some_and(|&first| {
            let mut cells = (0..).zip(&self.line.cells[first..self.line.filled_len()]);
            cells.all(|(at, cell)| cell.parse() == Ok::<usize, _>(at))
        })
    }

    /// Whether the first column goes up from it in even steps, as a grid does.
    pub fn starts_even_steps(&self) -> bool {
        matches!(&self.rows[..], [a, b, ..] if (b[0] - 2.0 * a[0]).abs() <= 1e-5 * a[0].abs())
    }

    pub fn is_whole(&self) -> bool {
        let mut cells = self.columns.iter().map(|&at| &self.line.cells[at]);
        cells.all(|cell| cell.parse::<u64>().is_ok())
    }

    pub fn are_distinct(&self) -> bool {
        HashSet::<u64>::from_iter(self.names.iter().map(|name| name.to_bits())).len()
            == self.names.len()
    }

    pub fn is_above_fractions(&self) -> bool {
        self.rows
            .iter()
            .flatten()
            .any(|value| value.fract().abs() > 0.0)
    }

    /// Whether it is like `400,500`, in order, above rows that all have decimals or smaller values.
    pub fn are_round(&self) -> bool {
        let has_decimals = |row: &Line| {
            let mut cells = self.columns.iter().filter_map(|&at| row.cells.get(at));
            cells.any(|cell| cell.contains(['.', ',']))
        };
        !self.rows.is_empty()
            && self.is_whole()
            && self.names.first().is_some_and(|&name| name >= 100.0)
            && self.names.is_sorted_by(|a, b| a < b)
            && (self.below.iter().all(has_decimals)
                || self.rows.len() >= 3 && self.gaps().all(|[gap, range, _]| gap > 3.0 * range))
    }

    /// Whether it is like `0,0,500,500,1000`.
    pub fn rises_with_repeats(&self) -> bool {
        self.names.len() >= 5 && self.names.is_sorted() && self.names.first() < self.names.last()
    }

    /// Whether every row below has more digits.
    pub fn is_rounder(&self) -> bool {
        let longest = self.line.longest(&self.columns);
        !self.rows.is_empty()
            && self
                .below
                .iter()
                .all(|row| row.longest(&self.columns) >= longest + 2)
    }

    /// For each column, how far the name lies outside the values below, their range and their top.
    fn gaps(&self) -> impl Iterator<Item = [f64; 3]> {
        self.names.iter().enumerate().map(|(column, name)| {
            let values = || self.rows.iter().map(|row| row[column]);
            let (low, high) = (
                values().fold(f64::NAN, f64::min),
                values().fold(f64::NAN, f64::max),
            );
            [(name - high).max(low - name), high - low, high]
        })
    }

    pub fn is_far(&self) -> bool {
        let mut gaps = self.gaps().filter(|[gap, ..]| !gap.is_nan()).peekable();
        gaps.peek().is_some()
            && gaps.all(|[gap, range, high]| gap > 10.0 * range.max(0.5 * high.abs()))
    }

    pub fn stands_apart(&self) -> bool {
        self.rows.len() >= 3 && self.gaps().any(|[gap, range, _]| gap > 1.5 * range)
    }
}
