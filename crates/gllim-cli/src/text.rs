//! Numbers and lists, as people read them.

use std::path::Path;

/// `value` to three significant digits.
pub fn short(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.to_string();
    }
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    match rounded.abs() {
        100.0..1e6 => format!("{value:.0}"),
        1e-3..100.0 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// `12,345 rows`, or `1 row`.
pub fn count(number: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(number),
        if number == 1 { "" } else { "s" }
    )
}

pub fn grouped(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A long list with its middle left out.
pub fn abridged(names: &[String]) -> String {
    match names {
        [first, second, .., last] if names.len() > 12 => format!("{first}, {second}, … {last}"),
        _ => names.join(", "),
    }
}

/// Lines whose cells are set in columns.
pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(row.get(column)?.chars().count()))
            .max()
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(at, cell)| format!("  {cell:<0$}", width(at).unwrap_or(0)));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Where a table went.
pub fn destination(path: &Path) -> String {
    match gllim_io::is_standard_stream(path) {
        true => "standard output".to_owned(),
        false => path.display().to_string(),
    }
}
