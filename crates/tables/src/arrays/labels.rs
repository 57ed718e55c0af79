//! The entries of NumPy's vectors as text, with nothing lost.

use chrono::DateTime;
use npyz::TimeUnits;

use super::element::{Element, Scalar};

/// The bits of an entry of 8 bytes.
fn bits(element: Element, item: &[u8]) -> u64 {
    let bytes = item.as_chunks().0[0];
    match element.big_endian {
        true => u64::from_be_bytes(bytes),
        false => u64::from_le_bytes(bytes),
    }
}

pub fn number_label(element: Element, item: &[u8]) -> String {
    let mut value = [0.0];
    element.decode(item, &mut value);
    match element.scalar {
        Scalar::U64 => bits(element, item).to_string(),
        Scalar::I64 => bits(element, item).cast_signed().to_string(),
        Scalar::F32 => (value[0] as f32).to_string(),
        _ => value[0].to_string(),
    }
}

pub fn text_label(unit: Element, item: &[u8]) -> String {
    let mut units = vec![0.0; item.len() / unit.size()];
    unit.decode(item, &mut units);
    let text: String = match unit.scalar {
        Scalar::U8 => String::from_utf8_lossy(item).into_owned(),
        _ => (units.iter().filter_map(|&unit| char::from_u32(unit as u32))).collect(),
    };
    text.trim_end_matches('\0').to_owned()
}

/// A date in ISO 8601. A span, or a date out of range, is a count and its unit, as in `90 s`.
pub fn time_label(element: Element, item: &[u8], unit: TimeUnits, is_span: bool) -> String {
    let count = bits(element, item).cast_signed();
    match date(count, unit).filter(|_| !is_span) {
        _ if count == i64::MIN => "NaT".to_owned(),
        Some(date) => date,
        None => format!("{count} {}", unit.to_str()),
    }
}

fn date(count: i64, unit: TimeUnits) -> Option<String> {
    let after = |seconds| DateTime::from_timestamp(count.checked_mul(seconds)?, 0);
    let time = match unit {
        TimeUnits::Year => return Some(count.checked_add(1970)?.to_string()),
        TimeUnits::Month => {
            let (year, month) = (1970 + count.div_euclid(12), 1 + count.rem_euclid(12));
            return Some(format!("{year:04}-{month:02}"));
        }
        TimeUnits::Week => return Some(after(604_800)?.date_naive().to_string()),
        TimeUnits::Day => return Some(after(86_400)?.date_naive().to_string()),
        TimeUnits::Hour => after(3600)?,
        TimeUnits::Minute => after(60)?,
        TimeUnits::Second => after(1)?,
        TimeUnits::Millisecond => DateTime::from_timestamp_millis(count)?,
        TimeUnits::Microsecond => DateTime::from_timestamp_micros(count)?,
        TimeUnits::Nanosecond => DateTime::from_timestamp_nanos(count),
        _ => return None,
    };
    Some(format!("{}T{}", time.date_naive(), time.time()))
}
