//! A cube as a table with one row per pixel, or a spectral library with one per spectrum.

use std::collections::HashSet;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;

use super::files::files_read;
use super::header::Header;
use crate::arrays::{ArrayReader, Calibration, Element, RawArray, Scalar, Storage};
use crate::error::{Error, Result, about, check_limit};
use crate::limits;
use crate::names::{name_key, number_in};
use crate::rows::{Column, Grid, Role};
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
        let mut values = array(&header, &grid, data)?;
        let kind = header.text("file type").unwrap_or_default().to_lowercase();
        let is_library = kind.contains("spectral library") && values.width == 1;
        if is_library {
            check_limit(grid.samples as u64, limits::COLUMNS, "the number of bands")?;
            (values.rows, values.width, values.run) = (grid.lines, grid.samples, 1);
        }
        let names = band_names(&header, values.width, expected, is_library);
        let calibration = calibration(&header, &values)?;
        let mut reader = ArrayReader::new(values);
        reader.calibration = Some(calibration).filter(Calibration::changes_values);
        let mut labels = Vec::new();
        if is_library && let Some(spectra) = header.list("spectra names", grid.lines)? {
            labels.push(Column::new("name", Role::Label { numeric: false }));
            reader.labels.push(spectra);
        }
        let mut table = Table::of_array(path, labels, names, reader);
        table.grid = (!is_library).then_some(grid);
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
        Some("0") | None => false,
        Some("1") => true,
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
        None if bands == 1 => 1,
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
    let scaling = |keys: [_; 2]| Result::<_>::Ok((by_band(keys[0], 1.0)?, by_band(keys[1], 0.0)?));
    let plain = (vec![1.0; array.width], vec![0.0; array.width]);
    let radiance = scaling(["data gain values", "data offset values"])?;
    let reflectance = scaling([
        "data reflectance gain values",
        "data reflectance offset values",
    ])?;
    let (mut gains, offsets) = match (radiance, reflectance) {
        (one, other) if other == plain || one == other => one,
        (one, other) if one == plain => other,
        _ => {
            return Err(Error::ambiguous(
                "the header has both data gain values and data reflectance gain values: remove the gains and offsets that the model does not use",
            ));
        }
    };
    for (gain, good) in gains.iter_mut().zip(by_band("bbl", 1.0)?) {
        if good == 0.0 {
            *gain = f64::NAN;
        }
    }
    let divisor: f64 = header.number("reflectance scale factor")?.unwrap_or(1.0);
    if !(divisor.is_finite() && divisor > 0.0) {
        return Err(header.invalid("reflectance scale factor", "above 0"));
    }
    Ok(Calibration {
        ignored: (header.number("data ignore value")?)
            .map(|it| stored_as(it, array.element.scalar)),
        gains,
        offsets,
        divisor,
    })
}

/// The stored values that the header's decimal `value` stands for.
fn stored_as(value: f64, scalar: Scalar) -> RangeInclusive<f64> {
    // The largest and the least floats are written with too few digits, and no data are near them.
    if value.abs() > 1e30 || value.abs() < 1e-30 {
        let (a, b) = (0.99 * value, 1.01 * value);
        return a.min(b)..=a.max(b);
    }
    let stored = if scalar == Scalar::F32 {
        f64::from(value as f32)
    } else {
        value
    };
    stored..=stored
}

/// The band names or the wavelengths, whichever speak of the `expected` names.
fn band_names(
    header: &Header,
    bands: usize,
    expected: &[String],
    is_library: bool,
) -> Option<Vec<String>> {
    let keys: HashSet<_> = expected.iter().map(|name| name_key(name)).collect();
    let list = |key| header.list::<String>(key, bands).ok().flatten();
    let is_expected = |names: &Vec<String>| names.iter().any(|name| keys.contains(&name_key(name)));
    let expects_wavelengths = (is_library || !expected.is_empty())
        && expected.iter().all(|name| number_in(name).is_some());
    let is_placeholder =
        |name: &String| name_key(name).trim_end_matches(char::is_numeric).trim() == "band";
    let names = list("band names");
    // As in `Wavelength 400 nm`.
    let number = |name: &String| {
        let digits = name.trim_matches(|c: char| !c.is_ascii_digit());
        (number_in(digits).is_some() && !is_placeholder(name)).then(|| digits.to_owned())
    };
    let in_names = || Option::from_iter(names.as_ref()?.iter().map(number)).filter(is_expected);
    let wavelengths = list("wavelength")
        .or_else(in_names)
        .filter(|_| expects_wavelengths);
    let names = names.filter(|names| {
        is_expected(names) || wavelengths.is_none() && !names.iter().all(is_placeholder)
    });
    names.or(wavelengths)
}
