//! Rows from a flat binary array, however it is interleaved.

use std::fs::File;
use std::io;

use gllim::vecmath::first_non_finite;

use super::element::Element;
use crate::error::{Error, Result};
use crate::table::{Rows, Selection};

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
        let mut columns = Vec::new();
        while !out.is_empty() {
            let skipped = first % self.run;
            let len = (self.run - skipped).min(out.len() / self.width).min(4096);
            let start = (first - skipped) * self.width + skipped;
            columns.resize(len * self.width, 0.0);
            if len == self.run {
                self.read_values(start, &mut columns, &mut bytes)?;
            } else {
                for (at, column) in columns.chunks_mut(len).enumerate() {
                    self.read_values(start + at * self.run, column, &mut bytes)?;
                }
            }
            let (rows, rest) = out.split_at_mut(columns.len());
            for (at, row) in rows.chunks_mut(self.width).enumerate() {
                for (value, column) in row.iter_mut().zip(columns.chunks_exact(len)) {
                    *value = column[at];
                }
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

/// How an image's stored values become measurements.
pub(crate) struct Calibration {
    pub ignored: Option<f64>,
    /// By band; NaN for a band that is marked bad.
    pub gains: Vec<f64>,
    pub offsets: Vec<f64>,
    pub divisor: f64,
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

    pub fn read(&mut self, selection: &Selection, most: usize) -> Result<Rows> {
        let first = self.rows_read;
        let len = most.min(self.values.rows - first);
        let read = |array, columns: &[usize]| -> Result<Vec<f64>> {
            let mut values = vec![0.0; len * columns.len()];
            self.fill(array, columns, first, &mut values)?;
            Ok(values)
        };
        let values = read(&self.values, &selection.values)?;
        if !selection.allows_missing
            && let Some(at) = first_non_finite(&values)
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
        let mut numbers = read(&self.values, &from_values)?.into_iter();
        let mut labels = Vec::new();
        for row in first..first + len {
            labels.extend(
                selection
                    .labels
                    .iter()
                    .map(|&at| match self.labels.get(at) {
                        Some(column) => column[row].clone(),
                        None => numbers.next().unwrap_or_default().to_string(),
                    }),
            );
        }
        let sd = self
            .sd
            .as_ref()
            .map(|sd| read(sd, &selection.values))
            .transpose()?;
        self.rows_read += len;
        Ok(Rows {
            len,
            values,
            sd,
            labels,
        })
    }

    /// Fills `out` with the table's `columns` of `array`, from row `first` on.
    pub fn fill(
        &self,
        array: &RawArray,
        columns: &[usize],
        first: usize,
        out: &mut [f64],
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let wanted = columns.iter().map(|at| at - self.labels.len());
        if wanted.clone().eq(0..array.width) {
            array.read_rows(first, out)?;
            self.calibrate(out);
            return Ok(());
        }
        let mut all = vec![0.0; out.len() / columns.len() * array.width];
        array.read_rows(first, &mut all)?;
        self.calibrate(&mut all);
        for (out, row) in out.chunks_mut(columns.len()).zip(all.chunks(array.width)) {
            out.iter_mut()
                .zip(wanted.clone())
                .for_each(|(out, at)| *out = row[at]);
        }
        Ok(())
    }

    fn calibrate(&self, rows: &mut [f64]) {
        let Some(Calibration {
            ignored,
            gains,
            offsets,
            divisor,
        }) = &self.calibration
        else {
            return;
        };
        for row in rows.chunks_mut(self.values.width) {
            for ((value, gain), offset) in row.iter_mut().zip(gains).zip(offsets) {
                *value = match Some(*value) == *ignored {
                    true => f64::NAN,
                    false => (*value * gain + offset) / divisor,
                };
            }
        }
    }
}
