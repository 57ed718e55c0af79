//! Tells values from labels and row numbers.

use super::content::Content;
use super::line::{Line, counts_rows, has_whole_numbers, numeric_columns, usual_width};
use crate::error::{Error, Result};
use crate::names::{is_identifier_name, is_index_name, is_label_name, name_key};
use crate::options::{Header, ReadOptions, Wanted};
use crate::rows::{Column, Role};

/// The columns under `header`, going by the first rows of data.
pub fn columns(header: Option<&Line>, body: &[Line], separator: u8) -> Vec<Column> {
    let data_width = usual_width(body).0;
    let mut names: Vec<&str> = header.map_or(Vec::new(), |header| {
        header.cells.iter().map(|cell| cell.as_ref()).collect()
    });
    // R gives its row names no cell in the header. Between commas, `7,0,5` may be 7 and 0,5.
    if names.len() + 1 == data_width
        && header.is_some()
        && !is_blank(body, names.len())
        && (counts_rows(body)
            || body.iter().all(Line::starts_with_quote)
            || separator != b',' && has_whole_numbers(body, 0)
            || !numeric_columns(body, data_width).contains(&0))
    {
        names.insert(0, "");
    }
    let width = header.map_or(data_width, |_| names.len());
    let mut is_numeric = vec![false; width];
    numeric_columns(body, width)
        .into_iter()
        .for_each(|at| is_numeric[at] = true);
    let column = |at: usize| {
        let name = names.get(at).copied().unwrap_or_default();
        let is_index = at == 0 && is_index_name(name) && header.is_some();
        let numeric = is_numeric[at];
        let (name, role) = match name {
            "" if is_blank(body, at) && (header.is_some() || at + 1 == width) => {
                ("", Role::Ignored)
            }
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

fn is_blank(body: &[Line], at: usize) -> bool {
    body.iter().all(|line| line.content(at) == Content::Empty)
}

/// Whether column `at` only tells rows apart: whole numbers under a name such as `Sample ID`.
fn is_identifier(name: &str, at: usize, body: &[Line]) -> bool {
    is_identifier_name(name) && has_whole_numbers(body, at)
}

fn value_count(columns: &[Column]) -> usize {
    columns.iter().filter(|it| it.role == Role::Value).count()
}

/// Makes labels of the empty columns that cannot be missing bands. `body` may be the whole file.
pub fn settle_blank_columns(
    columns: &mut [Column],
    body: &[Line],
    is_whole: bool,
    wanted: &Wanted,
) {
    let is_band = |name: &str| {
        name.ends_with(char::is_numeric)
            || name.to_lowercase().ends_with("_sd")
            || wanted
                .names
                .iter()
                .any(|own| name_key(own) == name_key(name))
    };
    let blank = Vec::from_iter((0..columns.len()).filter(|&at| {
        columns[at].role == Role::Value && is_blank(body, at) && !is_band(&columns[at].name)
    }));
    let values = value_count(columns);
    if body.is_empty() || wanted.width == Some(values) {
        return;
    }
    let are_spare = wanted.width == Some(values - blank.len());
    for at in blank {
        let name = &columns[at].name;
        if are_spare || is_label_name(name) || is_whole && !name.is_empty() {
            columns[at].role = Role::Label { numeric: false };
        }
    }
}

/// With no header, a first column of 0, 1, 2… may be row numbers. The wanted width tells.
pub fn settle_row_numbers(
    columns: &mut [Column],
    body: &[Line],
    options: &ReadOptions,
    wanted: &Wanted,
) -> Result<()> {
    if columns.len() < 2 || body.len() < 2 || !counts_rows(body) || !options.labels.is_empty() {
        return Ok(());
    }
    let values = value_count(columns);
    let is_asked_for = options.header == Header::Absent || wanted.names.iter().any(|it| it == "1");
    let could_be_chance = body.len() == 2 && body[0].cells[0] == "1";
    match wanted.width {
        Some(width) if width + 1 == values => columns[0].role = Role::Ignored,
        None if values > 1 && !is_asked_for && !could_be_chance => {
            let message = "this column may be row numbers or data: give --labels 1 to set it aside, or --header none to use it";
            return Err(Error::ambiguous(message)
                .on_line(body[0].number)
                .in_column(0));
        }
        _ => {}
    }
    Ok(())
}
