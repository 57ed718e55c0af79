//! Tells what sets the cells apart.

use super::cells::SPACES;
use super::comments::uncommented;
use super::content::{Content, is_number};
use super::line::{Line, head_records, split, usual_width};
use super::records::{Cursor, Record, Window};
use crate::error::{Error, Result};
use crate::options::Decimal;

const SEPARATORS: [u8; 4] = *b",;\t|";

/// The separator that makes the most of the text into numbers.
pub fn find_separator(window: &Window, start: Cursor, decimal: Option<Decimal>) -> Result<u8> {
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
        let is_decimal_mark = separator == b',' && are_commas_decimal(window, start, decimal)?;
        return Ok(if is_decimal_mark { SPACES } else { separator });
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
    let is_name =
        |name: &str| !name.contains(',') && !is_number(name) && uncommented(name).is_none();
    rows.next().is_some_and(is_name)
        && records
            .get(1)
            .is_none_or(|row| row.line == records[0].line + 1)
        && rows.all(|row| is_number(row) || Content::of(row) == Content::Missing)
}

/// Whether the rows are like `0,5 -1,25`: spaces between the cells, and commas only in numbers.
fn are_commas_decimal(window: &Window, start: Cursor, decimal: Option<Decimal>) -> Result<bool> {
    let Ok((records, _)) = head_records(window, start, SPACES) else {
        return Ok(false);
    };
    let mut lines = split(window, &records, SPACES).unwrap_or_default();
    lines.retain(|line| uncommented(line.text).is_none());
    let is_decimal = |cell: &str| is_number(cell) && !cell.starts_with(',') && !cell.ends_with(',');
    let decimals = |line: &Line| {
        let mut with_comma = line.cells.iter().filter(|cell| cell.contains(','));
        with_comma.try_fold(0, |count, cell| is_decimal(cell).then_some(count + 1))
    };
    let is_row = |line: &Line| decimals(line).is_some_and(|count| count > 0);
    let Some(first) = lines.iter().position(is_row) else {
        return Ok(false);
    };
    let counts: Option<Vec<_>> = lines[first..].iter().map(decimals).collect();
    let Some(counts) = counts else {
        return Ok(false);
    };
    // With one comma to a row, `plot 7,5` could be cut at either place. Alone, `7,5` is two
    // numbers unless they are spelt like the halves of one.
    let is_alone = usual_width(&lines).0 == 1;
    let rows = || {
        lines[first..]
            .iter()
            .filter_map(|line| line.text.split_once(','))
    };
    let are_halves = rows().all(|(whole, _)| whole == "0")
        || rows().any(|(whole, part)| whole == "-0" || part.len() > 1 && part.starts_with('0'));
    Ok(match (decimal, first.checked_sub(1)) {
        _ if counts.iter().any(|&count| count > 1) => true,
        (_, Some(above)) if !is_alone || lines[above].text.contains(',') => {
            !lines[above].text.contains(',')
        }
        (Some(decimal), _) => decimal == Decimal::Comma,
        _ if is_alone && !are_halves => false,
        _ if !is_alone && lines[first].content(0) == Content::Number => true,
        _ => {
            let message = "the commas may set cells apart or mark decimals: give --decimal point or --decimal comma";
            return Err(Error::ambiguous(message).on_line(lines[first].number));
        }
    })
}
