//! The mean and spread of every column.

use faer::MatRef;
use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, with_simd};

use super::{check_finite, check_paired};
use crate::Error;
use crate::error::expect_len;

const BLOCK_SAMPLES: usize = 1024;
/// A column that varies by less than this share of its mean differs only by rounding.
const CONSTANT_SPREAD: f64 = 8.0 * f64::EPSILON;

/// The number of samples, and the mean and spread of each column of x and y.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    samples: usize,
    x: Vec<Column>,
    y: Vec<Column>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Column {
    mean: f64,
    /// The sum of squared deviations from the mean.
    squares: f64,
    /// At most the range, and zero only for a constant. Unlike `squares` it cannot underflow.
    reach: f64,
}

impl Summary {
    /// Summarises a chunk. `first_sample` is the number of its first sample, for error messages.
    pub fn of(x: MatRef<'_, f64>, y: MatRef<'_, f64>, first_sample: usize) -> Result<Self, Error> {
        check_paired(x, y)?;
        let of_block = |block: std::ops::Range<usize>| {
            let [x, y] = [x, y].map(|values| values.subcols(block.start, block.len()));
            let summary = Self {
                samples: block.len(),
                x: summarise(x),
                y: summarise(y),
            };
            if !summary
                .x
                .iter()
                .chain(&summary.y)
                .all(|c| c.mean.is_finite())
            {
                check_finite(x, y, first_sample + block.start)?;
            }
            Ok(summary)
        };
        run_control::reduce_blocks(x.ncols(), BLOCK_SAMPLES, of_block, |mut left, right| {
            left.absorb(&right);
            left
        })
    }

    /// The summary of samples whose columns have these means and variances.
    pub(crate) fn from_moments(
        samples: usize,
        x: impl Iterator<Item = (f64, f64)>,
        y: impl Iterator<Item = (f64, f64)>,
    ) -> Self {
        let column = |(mean, variance): (f64, f64)| Column {
            mean,
            squares: variance * samples as f64,
            reach: variance.sqrt(),
        };
        Self {
            samples,
            x: x.map(column).collect(),
            y: y.map(column).collect(),
        }
    }

    /// Adds another chunk's summary.
    pub fn add(&mut self, other: &Self) -> Result<(), Error> {
        other.check_widths(self.x.len(), self.y.len())?;
        self.absorb(other);
        Ok(())
    }

    /// Adds the next chunk to a running `total`.
    pub(crate) fn extend(
        total: &mut Option<Self>,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<(), Error> {
        match total {
            Some(total) => total.add(&Self::of(x, y, total.samples)?)?,
            None => *total = Some(Self::of(x, y, 0)?),
        }
        Ok(())
    }

    /// The number of values in a sample.
    pub(crate) fn width(&self) -> usize {
        self.x.len() + self.y.len()
    }

    /// N.
    pub fn n_samples(&self) -> usize {
        self.samples
    }

    /// The number of values in a sample of x.
    pub fn n_observed(&self) -> usize {
        self.x.len()
    }

    /// The number of values in a sample of y.
    pub fn n_bands(&self) -> usize {
        self.y.len()
    }

    pub(crate) fn check_widths(&self, observed: usize, bands: usize) -> Result<(), Error> {
        expect_len("values in each sample of x", observed, self.x.len())?;
        expect_len("values in each sample of y", bands, self.y.len())
    }

    /// The variances of x and of y, with exactly 0 for a constant column.
    pub(crate) fn variances(&self) -> Result<[Vec<f64>; 2], Error> {
        if self.samples == 0 {
            return Err(Error::Empty("samples"));
        }
        let of = |array, none, columns: &[Column]| {
            if columns.is_empty() {
                return Err(Error::Empty(none));
            }
            let variance = |(column, values): (usize, &Column)| {
                let variance = values.squares / self.samples as f64;
                if values.reach <= CONSTANT_SPREAD * values.mean.abs() && values.mean.is_finite() {
                    Ok(0.0)
                } else if (1e-280..1e280).contains(&variance) {
                    Ok(variance)
                } else {
                    Err(Error::Scale { array, column })
                }
            };
            columns.iter().enumerate().map(variance).collect()
        };
        Ok([
            of("x", "columns in x", &self.x)?,
            of("y", "columns in y", &self.y)?,
        ])
    }

    /// The means of x and of y.
    pub(crate) fn means(&self) -> [Vec<f64>; 2] {
        [&self.x, &self.y].map(|columns| columns.iter().map(|column| column.mean).collect())
    }

    /// Whether both could be of the same samples, read in other chunks.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        let close = |(one, other): (&Column, &Column)| {
            (one.mean - other.mean).abs() <= 1e-12 * (one.mean.abs() + one.reach)
        };
        (self.samples, self.x.len(), self.y.len()) == (other.samples, other.x.len(), other.y.len())
            && self.x.iter().zip(&other.x).all(close)
            && self.y.iter().zip(&other.y).all(close)
    }

    fn absorb(&mut self, other: &Self) {
        if self.samples == 0 {
            return self.clone_from(other);
        }
        if other.samples == 0 {
            return;
        }
        let share = other.samples as f64 / (self.samples as f64 + other.samples as f64);
        let columns = self.x.iter_mut().chain(&mut self.y);
        for (column, other) in columns.zip(other.x.iter().chain(&other.y)) {
            let gap = other.mean - column.mean;
            column.mean += share * gap;
            column.squares += other.squares + gap * gap * share * self.samples as f64;
            column.reach = column.reach.max(other.reach).max(gap.abs());
        }
        self.samples = self.samples.saturating_add(other.samples);
    }
}

/// Sums deviations from the first sample, so that an offset costs no digits.
fn summarise(values: MatRef<'_, f64>) -> Vec<Column> {
    let (width, count) = values.shape();
    if width == 0 || count == 0 {
        return vec![Column::default(); width];
    }
    let values = vecmath::packed_columns(values);
    let mut totals = vec![[[0.0; LANES]; 3]; width.div_ceil(LANES)];
    with_simd!(|simd| add_deviations(simd, &values, width, &mut totals));
    let column = |j: usize| {
        let [sum, squares, reach] = totals[j / LANES].map(|lanes| lanes[j % LANES]);
        let shift = sum / count as f64;
        Column {
            mean: values[j] + shift,
            squares: squares - sum * shift,
            reach,
        }
    };
    (0..width).map(column).collect()
}

#[inline(always)]
fn add_deviations<S: Simd>(
    simd: S,
    values: &[f64],
    width: usize,
    totals: &mut [[[f64; LANES]; 3]],
) {
    // Lanes past a sample's end read into the next one; their totals are never used.
    for start in (0..values.len()).step_by(width) {
        for (chunk, [sum, squares, reach]) in totals.iter_mut().enumerate() {
            let gap = simd.load_partial(&values[start + chunk * LANES..], 0.0)
                - simd.load_partial(&values[chunk * LANES..], 0.0);
            *sum = (simd.vector(*sum) + gap).to_array();
            *squares = gap.mul_add(gap, simd.vector(*squares)).to_array();
            *reach = simd.vector(*reach).max(gap.abs()).to_array();
        }
    }
}
