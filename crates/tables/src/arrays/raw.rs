//! Rows from a flat binary array, however it is interleaved.

use std::fs::File;
use std::io;
use std::ops::RangeInclusive;

use run_control::for_each_chunk;
use vecmath::{LANES, Simd, first_non_finite, with_simd};

use super::element::Element;
use crate::error::{Error, Result};
use crate::rows::{Rows, Selection, grow};

const TILE_VALUES: usize = 1 << 13;
const TASK_VALUES: usize = 1 << 16;
/// Where columns lie apart, each is one read for a task, which is slow if it is short.
const LEAST_RUN: usize = 256;

pub(crate) enum Storage {
    File(File),
    Memory(Vec<u8>),
}

impl Storage {
    /// Any number of threads may read at once.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File(file) => read_file_at(file, offset, out),
            Self::Memory(bytes) => {
                io::Read::read_exact(&mut bytes.get(offset as usize..).unwrap_or_default(), out)
            }
        }
    }
}

#[cfg(unix)]
fn read_file_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn read_file_at(file: &File, offset: u64, out: &mut [u8]) -> io::Result<()> {
    let mut done = 0;
    while done < out.len() {
        match std::os::windows::fs::FileExt::seek_read(
            file,
            &mut out[done..],
            offset + done as u64,
        )? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            len => done += len,
        }
    }
    Ok(())
}

/// A matrix whose size has been checked against its storage.
pub(crate) struct RawArray {
    pub storage: Storage,
    pub offset: u64,
    pub element: Element,
    pub rows: usize,
    pub width: usize,
    /// Each group of this many rows is stored column by column: 1 for C order and BIP, all of them
    /// for Fortran order and BSQ, an image line for BIL.
    pub run: usize,
}

impl RawArray {
    pub fn from_values(values: &[f64], width: usize) -> Self {
        Self {
            storage: Storage::Memory(bytemuck::cast_slice(values).to_vec()),
            offset: 0,
            element: Element::NATIVE,
            rows: values.len() / width.max(1),
            width,
            run: 1,
        }
    }

    /// Fills `out` with whole rows, from row `first` on.
    pub fn read_rows(&self, mut first: usize, mut out: &mut [f64]) -> Result<()> {
        let mut bytes = Vec::new();
        if self.run <= 1 || self.width <= 1 {
            return self.read_values(first * self.width, out, &mut bytes);
        }
        let mut tile = Vec::new();
        while !out.is_empty() {
            let skipped = first % self.run;
            let len = (self.run - skipped).min(out.len() / self.width);
            let start = (first - skipped) * self.width + skipped;
            let (rows, rest) = out.split_at_mut(len * self.width);
            // A tile is some columns of these rows. Whole runs adjoin, and take one read.
            let step = (TILE_VALUES / len).next_multiple_of(LANES).max(LANES);
            for left in (0..self.width).step_by(step) {
                tile.resize(len * step.min(self.width - left), 0.0);
                let piece = if len == self.run { tile.len() } else { len };
                for (at, columns) in (left..).zip(tile.chunks_mut(piece)) {
                    self.read_values(start + at * self.run, columns, &mut bytes)?;
                }
                transpose(&tile, len, &mut rows[left..], self.width);
            }
            (first, out) = (first + len, rest);
        }
        Ok(())
    }

    fn read_values(&self, index: usize, out: &mut [f64], bytes: &mut Vec<u8>) -> Result<()> {
        let size = self.element.size();
        let offset = self.offset + index as u64 * size as u64;
        if self.element == Element::NATIVE {
            return Ok(self
                .storage
                .read_at(offset, bytemuck::cast_slice_mut(out))?);
        }
        bytes.resize(out.len() * size, 0);
        self.storage.read_at(offset, bytes)?;
        self.element.decode(bytes, out);
        Ok(())
    }
}

/// Writes `columns`, of `len` values each, at the start of rows that lie `stride` apart in `out`.
pub(crate) fn transpose(columns: &[f64], len: usize, out: &mut [f64], stride: usize) {
    let width = columns.len() / len.max(1);
    let (whole_len, whole_width) = (len / LANES * LANES, width / LANES * LANES);
    with_simd!(|simd| for top in (0..whole_len).step_by(LANES) {
        for left in (0..whole_width).step_by(LANES) {
            let mut square = [[0.0; LANES]; LANES];
            for (at, column) in square.iter_mut().enumerate() {
                column.copy_from_slice(&columns[(left + at) * len + top..][..LANES]);
            }
            for (at, row) in simd.transpose(square).into_iter().enumerate() {
                out[(top + at) * stride + left..][..LANES].copy_from_slice(&row);
            }
        }
    });
    for (at, column) in columns.chunks(len.max(1)).enumerate() {
        let first = if at < whole_width { whole_len } else { 0 };
        for (row, &value) in column.iter().enumerate().skip(first) {
            out[row * stride + at] = value;
        }
    }
}

/// How an image's stored values become measurements.
pub(crate) struct Calibration {
    pub ignored: Option<RangeInclusive<f64>>,
    /// By band; NaN for a band that is marked bad.
    pub gains: Vec<f64>,
    pub offsets: Vec<f64>,
    pub divisor: f64,
}

impl Calibration {
    pub fn changes_values(&self) -> bool {
        self.ignored.is_some()
            || self.divisor != 1.0
            || self.gains.iter().any(|&gain| gain != 1.0)
            || self.offsets.iter().any(|&offset| offset != 0.0)
    }

    fn apply(&self, rows: &mut [f64]) {
        let ignored = self.ignored.clone().unwrap_or(f64::NAN..=f64::NAN);
        with_simd!(|_simd| for row in rows.chunks_mut(self.gains.len()) {
            for ((value, gain), offset) in row.iter_mut().zip(&self.gains).zip(&self.offsets) {
                let stored = if ignored.contains(value) {
                    f64::NAN
                } else {
                    *value
                };
                *value = (stored * gain + offset) / self.divisor;
            }
        });
    }
}

/// Streams an array as a table: its labels are the first columns, its values the rest.
pub(crate) struct ArrayReader {
    pub values: RawArray,
    pub sd: Option<RawArray>,
    /// By column, then by row.
    pub labels: Vec<Vec<String>>,
    pub calibration: Option<Calibration>,
    pub rows_read: usize,
}

impl ArrayReader {
    pub fn new(values: RawArray) -> Self {
        Self {
            values,
            sd: None,
            labels: Vec::new(),
            calibration: None,
            rows_read: 0,
        }
    }

    /// Appends `most` rows to `rows`, or all that are left.
    pub fn read(&mut self, selection: &Selection, most: usize, rows: &mut Rows) -> Result<()> {
        let first = self.rows_read;
        let len = most.min(self.values.rows - first);
        let (values, labels) = rows.grow(len, selection.values.len(), selection.labels.len())?;
        self.fill(&self.values, &selection.values, first, values)?;
        if !selection.allows_missing
            && let Some(at) = first_non_finite(values)
        {
            let (row, column) = (
                first + at / selection.values.len(),
                selection.values[at % selection.values.len()],
            );
            let message = format!(
                "row {} holds {}, and every value must be finite",
                row + 1,
                values[at]
            );
            return Err(Error::malformed(message).in_column(column - self.labels.len()));
        }
        let mut from_values = selection.labels.clone();
        from_values.retain(|&at| at >= self.labels.len());
        let mut numbers = vec![0.0; len * from_values.len()];
        self.fill(&self.values, &from_values, first, &mut numbers)?;
        let mut numbers = numbers.into_iter();
        for (row, labels) in (first..).zip(labels.chunks_mut(selection.labels.len().max(1))) {
            for (label, &at) in labels.iter_mut().zip(&selection.labels) {
                *label = match self.labels.get(at) {
                    Some(column) => column[row].clone(),
                    None => numbers.next().unwrap_or_default().to_string(),
                };
            }
        }
        if let Some(sd) = &self.sd {
            let out = grow(
                rows.sd.get_or_insert_default(),
                len * selection.values.len(),
            )?;
            self.fill(sd, &selection.values, first, out)?;
        }
        self.rows_read += len;
        Ok(())
    }

    /// Fills `out` with the table's `columns` of `array`, from row `first` on, in parallel.
    pub fn fill(
        &self,
        array: &RawArray,
        columns: &[usize],
        first: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let wanted = columns.iter().map(|at| at - self.labels.len());
        let wants_all = wanted.clone().eq(0..array.width);
        let read = |first, rows: &mut [f64]| {
            array.read_rows(first, rows)?;
            self.calibration.iter().for_each(|it| it.apply(rows));
            Ok(())
        };
        let task_rows = TASK_VALUES
            .div_ceil(array.width)
            .max(array.run.min(LEAST_RUN));
        for_each_chunk(out, task_rows * columns.len(), |task, out| {
            let first = first + task * task_rows;
            if wants_all {
                return read(first, out);
            }
            let mut all = vec![0.0; out.len() / columns.len() * array.width];
            read(first, &mut all)?;
            for (out, row) in out.chunks_mut(columns.len()).zip(all.chunks(array.width)) {
                for (out, at) in out.iter_mut().zip(wanted.clone()) {
                    *out = row[at];
                }
            }
            Ok(())
        })
    }
}
