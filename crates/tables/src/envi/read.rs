//! A cube as a table with one row per pixel.

use std::fs::File;
use std::path::Path;

use super::files::files_read;
use super::header::Header;
use crate::arrays::{ArrayReader, Calibration, Element, RawArray, Scalar, Storage};
use crate::error::{Error, Result, about, check_limit};
use crate::limits;
use crate::names::name_key;
use crate::rows::Grid;
use crate::table::Table;

const MAP_KEYS: [&str; 8] = [
    "map info",
    "coordinate system string",
    "projection info",
    "geo points",
    "rpc info",
    "pixel size",
    "x start",
    "y start",
];

pub(crate) fn open(path: &Path, expected: &[String]) -> Result<Table> {
    let [header_path, data_path] = files_read(path)?;
    let data = about(&data_path, || Ok(File::open(&data_path)?))?;
    about(&header_path, || {
        let header = Header::read(&header_path)?;
        let entry = |key: &str| Some((key.to_owned(), header.text(key)?.to_owned()));
        let grid = Grid {
            samples: header.size("samples")?,
            lines: header.size("lines")?,
            map_entries: MAP_KEYS.into_iter().filter_map(entry).collect(),
        };
        let mut reader = ArrayReader::new(array(&header, &grid, data)?);
        reader.calibration =
            Some(calibration(&header, &reader.values)?).filter(Calibration::changes_values);
        let names = band_names(&header, reader.values.width, expected);
        let mut table = Table::of_array(path, Vec::new(), names, reader);
        table.grid = Some(grid);
        Ok(table)
    })
}

fn array(header: &Header, grid: &Grid, data: File) -> Result<RawArray> {
    let bands = header.size("bands")?;
    check_limit(bands as u64, limits::COLUMNS, "the number of bands")?;
    let scalar = match header.size("data type")? {
        1 => Scalar::U8,
        2 => Scalar::I16,
        3 => Scalar::I32,
        4 => Scalar::F32,
        5 => Scalar::F64,
        12 => Scalar::U16,
        13 => Scalar::U32,
        14 => Scalar::I64,
        15 => Scalar::U64,
        _ => return Err(header.invalid("data type", "a real type: 1 to 5, or 12 to 15")),
    };
    let big_endian = match header.text("byte order") {
        Some("0") => false,
        Some("1") => true,
        None if scalar == Scalar::U8 => false,
        _ => return Err(header.invalid("byte order", "0 or 1")),
    };
    if header
        .text("file compression")
        .is_some_and(|kind| kind != "0")
    {
        return Err(header.invalid("file compression", "0: unpack the image first"));
    }
    let rows = grid.samples.saturating_mul(grid.lines);
    let run = match header.text("interleave").map(str::to_lowercase).as_deref() {
        Some("bip") => 1,
        Some("bil") => grid.samples,
        Some("bsq") => rows,
        _ => return Err(header.invalid("interleave", "bsq, bil or bip")),
    };
    let element = Element { scalar, big_endian };
    let offset = header.number("header offset")?.unwrap_or(0);
    let needed = (rows as u64).saturating_mul((bands * element.size()) as u64);
    let found = data.metadata()?.len().saturating_sub(offset);
    // Archives pad their images a little. A whole line or band to spare means a wrong header.
    let thinnest_slice = needed / grid.samples.max(grid.lines).max(bands) as u64;
    if found < needed || found - needed >= thinnest_slice {
        return Err(Error::malformed(format!(
            "{} samples, {} lines and {bands} bands take {needed} bytes, but the image has {found}",
            grid.samples, grid.lines
        )));
    }
    Ok(RawArray {
        storage: Storage::File(data),
        offset,
        element,
        rows,
        width: bands,
        run,
    })
}

fn calibration(header: &Header, array: &RawArray) -> Result<Calibration> {
    let by_band = |key, default| -> Result<Vec<f64>> {
        Ok(header
            .list(key, array.width)?
            .unwrap_or_else(|| vec![default; array.width]))
    };
    let mut gains = by_band("data gain values", 1.0)?;
    for (gain, good) in gains.iter_mut().zip(by_band("bbl", 1.0)?) {
        if good == 0.0 {
            *gain = f64::NAN;
        }
    }
    let divisor: f64 = header.number("reflectance scale factor")?.unwrap_or(1.0);
    if !(divisor.is_finite() && divisor > 0.0) {
        return Err(header.invalid("reflectance scale factor", "above 0"));
    }
    // The header gives in decimal what the image holds in single precision.
    let as_stored = |value: f64| match array.element.scalar {
        Scalar::F32 => f64::from(value as f32),
        _ => value,
    };
    Ok(Calibration {
        ignored: header.number("data ignore value")?.map(as_stored),
        gains,
        offsets: by_band("data offset values", 0.0)?,
        divisor,
    })
}

/// The band names or the wavelengths, whichever speak of the `expected` names.
fn band_names(header: &Header, bands: usize, expected: &[String]) -> Option<Vec<String>> {
    let keys: std::collections::HashSet<_> = expected.iter().map(|name| name_key(name)).collect();
    let list = |key| header.list::<String>(key, bands).ok().flatten();
    let is_expected = |names: &Vec<String>| names.iter().any(|name| keys.contains(&name_key(name)));
    let expects_wavelengths =
        !expected.is_empty() && expected.iter().all(|name| name.parse::<f64>().is_ok());
    let wavelengths = list("wavelength").filter(|_| expects_wavelengths);
    let is_placeholder =
        |name: &String| name_key(name).trim_end_matches(char::is_numeric).trim() == "band";
    let names = list("band names").filter(|names| {
        is_expected(names) || wavelengths.is_none() && !names.iter().all(is_placeholder)
    });
    names.or(wavelengths)
}
