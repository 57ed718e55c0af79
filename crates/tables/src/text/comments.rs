//! Lines that start with `#` or `%`: remarks, rows that are commented out, or the column names.

use super::cells::{Cells, SPACES};
use super::content::{Content, is_number};
use super::line::{Line, usual_width};
use crate::error::{Error, Result};
use crate::names::name_key;
use crate::options::Header;
use crate::rows::{Column, Role};

/// What follows the mark, if the line has one. A spreadsheet's `#N/A` is a cell.
pub fn uncommented(line: &str) -> Option<&str> {
    const ERRORS: [&str; 7] = ["N/A", "DIV/0!", "VALUE!", "NUM!", "REF!", "NAME?", "NULL!"];
    let rest = line.trim_start_matches(' ').strip_prefix(['#', '%'])?;
    let starts_with = |error: &&str| {
        rest.get(..error.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(error))
    };
    (!ERRORS.iter().any(starts_with)).then(|| rest.trim_start_matches(['#', '%', ' ']))
}

/// Whether the rows have labels such as `#a7`, and so are no comments.
pub fn marks_start_labels(lines: &[Line]) -> bool {
    let is_marked = |line: &&Line| uncommented(line.text).is_some();
    let top = lines.iter().position(|line| !is_marked(&line)).unwrap_or(0);
    let width = usual_width(lines).0;
    let rows = lines[top..]
        .iter()
        .filter(|line| line.cells.len() == width && line.has_number());
    let (marked, plain): (Vec<_>, Vec<_>) = rows.partition(is_marked);
    marked.len() >= plain.len().max(1)
        && plain.iter().all(|line| line.content(0) != Content::Number)
}

/// `lines` without their comments, but for those that could be the column names, as NumPy writes
/// them. Those have a cell for each column, and come after any lines like `rows: 5`.
pub fn without_comments<'a>(
    lines: Vec<Line<'a>>,
    separator: u8,
    header: Header,
    expected: &[String],
) -> Result<Vec<Line<'a>>> {
    let (marked, mut lines): (Vec<_>, Vec<_>) =
        (lines.into_iter()).partition(|line| uncommented(line.text).is_some());
    let width = usual_width(&lines).0;
    let rows = || {
        lines
            .iter()
            .filter(|line| line.cells.len() == width && line.has_number())
    };
    let widths = [width, rows().map(Line::filled_len).max().unwrap_or(width)];
    let first_row = rows().next().map_or(u64::MAX, |line| line.number);
    let is_expected = |cell: &str| expected.iter().any(|name| name_key(name) == name_key(cell));
    let mut names: Vec<(Line, bool)> = Vec::new();
    for line in marked {
        let is_chosen = header == Header::Line(line.number);
        if line.number > first_row && !is_chosen {
            continue;
        }
        let mut bare = Line::new(
            line.number,
            uncommented(line.text).unwrap_or_default(),
            separator,
        )?;
        bare.is_comment = true;
        let is_known = is_chosen || is_expected(&bare.cells[0]) || is_expected(&line.cells[0]);
        let is_entry = |cell: &str| cell.ends_with(':') || cell.contains(": ") || cell == "=";
        if !is_known && bare.cells.iter().any(|cell| is_entry(cell)) {
            names.retain(|&(_, is_known)| is_known);
            continue;
        }
        // `%N` and `% cover` are names.
        let is_mark = !line.cells[0].starts_with('%')
            || separator == SPACES && line.cells[0] == "%"
            || is_number(&bare.cells[0])
            || is_expected(&bare.cells[0]);
        let line = if is_mark { bare } else { line };
        if is_chosen || lines.is_empty() || widths.contains(&line.cells.len()) {
            names.push((line, is_known));
        }
    }
    lines.extend(names.into_iter().map(|(line, _)| line));
    vecmath::order::sort_by_key(&mut lines, |line| line.number as f64);
    Ok(lines)
}

/// Whether `row`, which has a comment's mark, is data all the same: its label may be `#1`.
pub fn is_data(
    row: &str,
    separator: u8,
    columns: &[Column],
    marks_start_labels: bool,
) -> Result<bool> {
    let contents = Vec::from_iter(Cells::new(row, separator).map(|cell| Content::of(&cell)));
    let fits =
        |(&content, column): (&Content, &Column)| content != Content::Text || !column.is_numeric();
    let looks_like_data = columns[0].role == Role::Label { numeric: false }
        && contents.len() == columns.len()
        && contents.contains(&Content::Number)
        && contents.iter().zip(columns).all(fits);
    let is_numbered = uncommented(row).is_some_and(|rest| rest.starts_with(char::is_numeric));
    match looks_like_data {
        true if !marks_start_labels && !is_numbered => Err(Error::ambiguous(
            "this row may be commented out, or its label may start so: remove it, or put the label in quotes",
        )),
        _ => Ok(looks_like_data),
    }
}
