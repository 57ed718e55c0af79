//! Tells the column names from titles, units and data.

use std::collections::HashSet;

use super::content::Content;
use super::line::{Line, counts_rows, has_whole_numbers, numeric_columns};
use super::top_row::TopRow;
use super::units::{is_bracketed, is_unit};
use crate::error::{Error, Result};
use crate::names::{is_label_name, name_key};
use crate::options::{Header, Wanted};

/// The indices in `lines` of the header, if there is one, and of the first row of data.
///
/// `width` is the number of cells in a row of data.
pub fn find_header(
    lines: &[Line],
    width: usize,
    choice: Header,
    wanted: &Wanted,
) -> Result<(Option<usize>, usize)> {
    let is_row = |line: &&Line| line.cells.len() == width && line.has_number();
    let rows: Vec<_> = lines.iter().filter(is_row).collect();
    let mut numeric = numeric_columns(rows.iter().copied(), width);
    numeric.retain(|&at| rows.iter().any(|line| line.content(at) == Content::Number));
    let search = Search {
        lines,
        width,
        numeric,
        expected: wanted.names.iter().map(|name| name_key(name)).collect(),
        wanted_width: wanted.width,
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
            let words = lines.get(at + 1).filter(|line| search.has_only_words(line));
            if let Some(line) = words.filter(|line| !search.is_units(line)) {
                return Err(Error::ambiguous(
                    "this row has words in place of numbers, and could be units or data: leave a missing value empty, put each unit in brackets as in (V), or remove the row",
                )
                .on_line(line.number));
            }
            let first_data = at + 1 + usize::from(words.is_some());
            if choice == Header::Detect {
                search.refuse_second_header(at, first_data)?;
                search.refuse_skipped_data(at)?;
            }
            (header, first_data)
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
    wanted_width: Option<usize>,
}

impl Search<'_> {
    fn is_mostly(&self, line: &Line, content: Content) -> bool {
        2 * line.count(content, &self.numeric) > self.numeric.len()
    }

    fn has_only_words(&self, line: &Line) -> bool {
        !line.has_number() && line.count(Content::Text, &self.numeric) > 0
    }

    /// A dash stands for no unit, but only beside a unit. A row with a label of its own is data.
    fn is_units(&self, line: &Line) -> bool {
        let has_unit = |at: usize| match (line.cells.get(at), self.numeric.binary_search(&at)) {
            (Some(cell), Ok(_)) => is_unit(cell),
            (Some(cell), Err(_)) => {
                is_bracketed(cell) || ["unit", "units"].contains(&&*name_key(cell))
            }
            (None, _) => false,
        };
        let fits = |at| line.content(at) != Content::Text || line.cells[at] == "-" || has_unit(at);
        self.numeric.iter().copied().any(has_unit) && (0..line.cells.len()).all(fits)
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
        if let Some(at) = self.header_of_r()? {
            return Ok(Some(at));
        }
        if let Some(at) = self.header_of_words()? {
            return Ok(Some(at));
        }
        // Above one column of values, as in `,0`, a header is half empty.
        let has_corner = |line: &&Line| line.content(0) == Content::Empty && line.has_number();
        let full = self.first_full_row();
        let at = full
            - self.lines[..full]
                .iter()
                .rev()
                .take_while(has_corner)
                .count();
        Ok(self.is_header_of_numbers(at)?.then_some(at))
    }

    /// R's `write.table` quotes the names of rows and columns, and has no cell above the former.
    fn header_of_r(&self) -> Result<Option<usize>> {
        let (line, below) = (&self.lines[0], &self.lines[1..]);
        if line.cells.len() + 1 != self.width || below.iter().any(|it| it.cells.len() != self.width)
        {
            return Ok(None);
        }
        // It quotes no number but these.
        let has_row_name =
            |row: &Line| row.starts_with_quote() && row.text.matches('"').count() < 2 * self.width;
        if line.starts_with_quote() && below.iter().all(has_row_name) {
            return Ok(Some(0));
        }
        // Without quotes, one word above two columns could as well be a title.
        match self.width == 2 && line.is_all_text() && below.len() > 1 && counts_rows(below) {
            true if line.cells[0] == "x" || self.expected_names(line) == 1 => Ok(Some(0)),
            true if self.wanted_width != Some(2) => Err(names_or_not(
                line,
                "this could be a title, or a name beside row numbers",
            )),
            _ => Ok(None),
        }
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
            let spans_table = line.cells.len() + 1 >= self.width;
            if !spans_table || !self.is_of_words(line) && !self.is_short_header(line) {
                continue;
            }
            let in_brackets = line.cells.iter().any(|cell| cell.starts_with(['(', '[']));
            // The empty cell above row names is as good as a name.
            let has_corner = line.content(0) == Content::Empty
                && line.filled_len() == self.width
                && !self.is_units(line);
            let score = (
                self.expected_names(line),
                !line.is_comment,
                line.cells.len() == self.width,
                line.keys().len() + usize::from(has_corner),
                !in_brackets,
            );
            match best {
                Some((_, most)) if score < most => {}
                Some((first, most)) if score == most && self.lines[first].cells == line.cells => {}
                Some((first, most)) => {
                    let above = &self.lines[first];
                    let adjoins = above.number + 1 == line.number
                        && !above.cells[0].starts_with('%')
                        && !above.is_comment;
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

    /// Whether words are above most columns of numbers. Row names need nothing above them.
    fn is_of_words(&self, line: &Line) -> bool {
        let has_corner = self.numeric[0] == 0 && line.content(0) == Content::Empty;
        2 * line.count(Content::Text, &self.numeric) > self.numeric.len() - usize::from(has_corner)
    }

    /// A header with no cell above the row names.
    fn is_short_header(&self, line: &Line) -> bool {
        self.width > 2 && line.cells.len() + 1 == self.width && line.is_all_text()
    }

    /// Bands are often named by their wavelengths, so a header can look like data.
    fn is_header_of_numbers(&self, at: usize) -> Result<bool> {
        let (line, below) = (&self.lines[at], &self.lines[at + 1..]);
        let is_text = |column| line.content(column) == Content::Text;
        let names_numbers = self.numeric.first().is_some_and(|&first| is_text(first));
        // Without a wanted width, the expected names may be the numbers of columns.
        let is_expected = 2 * self.expected_names(line) > self.expected.len().max(2)
            && (self.wanted_width.is_some() || !self.expected.contains(&name_key("1")));
        // pandas leaves the corner above its row names empty, in each row of the header.
        let corners = self.lines[at..]
            .iter()
            .take_while(|it| it.content(0) == Content::Empty);
        let body = &self.lines[at + corners.count()..];
        let has_corner = line.content(0) == Content::Empty
            && !body.is_empty()
            && body.iter().all(|line| line.content(0) != Content::Empty);
        if is_expected || has_corner && counts_rows(body) {
            return Ok(true);
        }
        let top = TopRow::new(line, below, &self.numeric);
        let doubt = || {
            Err(names_or_not(
                line,
                "these numbers could be column names or data",
            ))
        };
        let has_row_names =
            has_corner && (!self.numeric.contains(&0) || has_whole_numbers(body, 0));
        // A word beside numbers is a corner's name, or a stray cell in the first row of data.
        if names_numbers {
            let are_names = is_label_name(&line.cells[self.numeric[0]])
                || top.is_whole()
                || top.is_far()
                || top.names.len() >= 4 && is_monotonic(&top.names);
            return if are_names { Ok(true) } else { doubt() };
        }
        if top.names.iter().any(|name| name.is_infinite()) {
            return Ok(false);
        }
        if top.counts_columns() {
            return match top.names.len() {
                _ if has_corner => Ok(true),
                // One column beside several bands is their noise, whose length will tell.
                1 if self.wanted_width.is_some_and(|width| width > 1) => Ok(false),
                2.. if top.is_above_fractions() && !top.starts_even_steps() => Ok(true),
                _ if below.is_empty() => Ok(false),
                _ => doubt(),
            };
        }
        if top.names.len() < 2 || !is_monotonic(&top.names) {
            let is_odd =
                top.is_far() && top.is_whole() && top.are_distinct() && top.rows.len() >= 3;
            return match has_row_names
                || is_odd && top.is_above_fractions()
                || top.are_round()
                || top.rises_with_repeats() && top.is_rounder()
            {
                true => doubt(),
                false => Ok(false),
            };
        }
        let has_label_name = is_text(0) && is_label_name(&line.cells[0]);
        let are_nanometres = top.names.len() >= 3 && top.names.iter().all(|&name| name >= 100.0);
        if has_row_names
            || has_corner && top.is_whole()
            || has_label_name
            || are_nanometres && top.is_far()
        {
            return Ok(true);
        }
        let rises = |row: &[f64]| row[0] < row[1];
        let is_sorted_alike = |row: &[f64]| is_monotonic(row) && rises(row) == rises(&top.names);
        let is_long = top.names.len() >= 5;
        let has_own_pattern = is_long
            && !top.rows.is_empty()
            && (!top.rows.iter().any(|row| is_sorted_alike(row))
                || is_evenly_spaced(&top.names)
                    && !top.rows.iter().any(|row| is_evenly_spaced(row)));
        // Times, and wavelengths in micrometres, may be of the same size as the values.
        let could_be_axis = top.names.len() >= 3
            && (is_long || top.names.iter().all(|&name| name >= 0.0))
            && (top.is_rounder() || top.stands_apart());
        let is_unexplained = has_corner && self.wanted_width != Some(self.width);
        match is_unexplained || top.is_far() || top.are_round() || has_own_pattern || could_be_axis
        {
            true => doubt(),
            false => Ok(false),
        }
    }

    /// Refuses a `header` that may itself be a row of data, or that has such rows above it.
    fn refuse_skipped_data(&self, header: usize) -> Result<()> {
        let (above, header) = (&self.lines[..header], &self.lines[header]);
        let names = HashSet::<_>::from_iter(self.numeric.iter().map(|&at| header.cells.get(at)));
        if self.numeric.len() > 1 && names.len() == 1 && !self.is_units(header) {
            return Err(Error::ambiguous(format!(
                "this row has one word in place of every number: leave missing values empty, or give --header {} if these are the column names",
                header.number
            ))
            .on_line(header.number));
        }
        let (mut is_under_words, is_known) = (false, self.expected_names(header) > 0);
        let could_be_row = |line: &&Line| line.cells.len() == self.width && !line.is_comment;
        for line in above.iter().filter(could_be_row) {
            // One number beside a word, as in `Samples,25`, is a note unless it has its own header.
            let is_note = self.numeric.len() == 1
                && line.content(0) == Content::Text
                && (is_known || !is_under_words);
            if self.is_mostly(line, Content::Number) && !is_note {
                return Err(Error::ambiguous(format!(
                    "this looks like data, but line {0} below it looks like the column names: correct that line, or give --header {0} to skip all above it",
                    header.number
                ))
                .on_line(line.number));
            }
            is_under_words |= line.is_all_text();
        }
        Ok(())
    }

    /// Refuses numbers at `next` that look like more names for the columns of `header`.
    fn refuse_second_header(&self, header: usize, next: usize) -> Result<()> {
        let (header, [line, below @ ..]) = (&self.lines[header], &self.lines[next..]) else {
            return Ok(());
        };
        let top = TopRow::new(line, below, &self.numeric);
        if top.names.is_empty() || top.rows.is_empty() || header.cells.len() != line.cells.len() {
            return Ok(());
        }
        let upper: HashSet<_> = top.columns.iter().map(|&at| &header.cells[at]).collect();
        let has_levels = upper.len() < top.columns.len() && (top.is_whole() || top.is_rounder());
        let has_corner = line.content(0) == Content::Empty && counts_rows(below);
        let are_wavelengths = top.names.len() >= 2
            && top.is_far()
            && top.are_distinct()
            && top.is_above_fractions()
            && top.names.iter().all(|&name| name > 0.0)
            && (top.is_whole() || top.is_rounder())
            && (top.rows.len() >= 3 || top.names.iter().all(|&name| name >= 100.0));
        let is_under_title = header.number + 1 < line.number && self.width == 1 && top.are_round();
        match has_levels || has_corner || are_wavelengths || is_under_title {
            true => Err(Error::ambiguous(format!(
                "these numbers could be a second row of names: remove them, or give --header {} to use them as the names, or --header {} if they are data",
                line.number, header.number
            ))
            .on_line(line.number)),
            false => Ok(()),
        }
    }
}

fn names_or_not(line: &Line, doubt: &str) -> Error {
    let message = format!("{doubt}: give --header {} or --header none", line.number);
    Error::ambiguous(message).on_line(line.number)
}

fn is_monotonic(values: &[f64]) -> bool {
    values.is_sorted_by(|a, b| a < b) || values.is_sorted_by(|a, b| a > b)
}

/// To within the rounding of a header such as `0,0.33,0.67,1`.
fn is_evenly_spaced(values: &[f64]) -> bool {
    let step = (values[values.len() - 1] - values[0]) / (values.len() - 1) as f64;
    (values.windows(2)).all(|pair| (pair[1] - pair[0] - step).abs() <= 0.03 * step.abs())
}
