//! What a cell holds.

use crate::options::Decimal;

pub(crate) fn is_missing(cell: &str) -> bool {
    const MARKS: [&str; 9] = [
        "", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>",
    ];
    MARKS.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// A comma as a point, and a point as a comma.
#[inline]
pub fn swap_mark(byte: u8) -> u8 {
    match byte {
        b',' => b'.',
        b'.' => b',',
        other => other,
    }
}

/// The number in `cell`, which may have a typographic minus, spaces between its thousands, or
/// Fortran's exponent, as in `1.0D-03`.
pub fn parse_number(cell: &str, decimal: Decimal) -> Option<f64> {
    let parse = |text: &str| match decimal {
        Decimal::Point => fast_float2::parse(text).ok(),
        Decimal::Comma => fast_float2::parse(Vec::from_iter(text.bytes().map(swap_mark))).ok(),
    };
    match cell.is_ascii() {
        true => parse(cell).or_else(|| {
            // `3D5` is rather a label.
            let (digits, power) = cell.split_once(['D', 'd'])?;
            let is_fortran = digits.contains(['.', ',']) || power.starts_with(['+', '-']);
            is_fortran.then(|| parse(&format!("{digits}e{power}")))?
        }),
        false => parse(&cell.replace('−', "-").replace(['\u{a0}', '\u{202f}'], "")),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Empty,
    Missing,
    /// A number in any spelling, even one that is then refused: its column must not become a label.
    Number,
    Text,
}

impl Content {
    pub fn of(cell: &str) -> Self {
        Self::knowing(cell, is_number(cell))
    }

    /// As [`of`](Self::of), given whether [`is_number`] holds.
    pub fn knowing(cell: &str, is_number: bool) -> Self {
        if cell.is_empty() {
            Self::Empty
        } else if is_missing(cell) {
            Self::Missing
        } else if is_number || is_decorated_number(cell) {
            Self::Number
        } else {
            Self::Text
        }
    }
}

pub fn is_number(cell: &str) -> bool {
    parse_number(cell, Decimal::Point).is_some()
        || cell.contains(',') && parse_number(cell, Decimal::Comma).is_some()
}

/// Such as `1,234.5`, `(0.5)`, `0.5-`, `<0.01` or `12%`.
fn is_decorated_number(cell: &str) -> bool {
    let digits = cell.trim_matches(['(', ')', '-', '+', '−', '%', '<', '>']);
    let is_date = digits.len() == 10 && digits.split('.').map(str::len).eq([2, 2, 4]);
    !is_date
        && digits.starts_with(char::is_numeric)
        && digits
            .chars()
            .all(|c| c.is_numeric() || ".,．' \u{a0}".contains(c))
}

/// Whether the comma in `number` could as well set thousands apart, as in `1,234`.
pub fn could_be_thousands(number: &str) -> bool {
    let digits = number.trim_start_matches(['-', '+']);
    digits.split_once(',').is_some_and(|(whole, part)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && part.len() == 3
            && part.bytes().all(|byte| byte.is_ascii_digit())
    })
}
