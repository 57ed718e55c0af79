//! A small matrix times many panels.

use faer::MatRef;
use vecmath::{Simd, Vector, with_simd};

use super::Lanes;

/// The most rows that are multiplied at once.
const GROUP: usize = 6;

/// A matrix laid out to multiply panels.
#[derive(Clone, Debug, Default)]
pub struct Table {
    rows: usize,
    columns: usize,
    lower_triangular: bool,
    /// Groups of rows, each column by column. A triangular group ends at its last diagonal entry.
    values: Vec<f64>,
}

impl Table {
    /// A copy of `matrix`.
    pub fn new(matrix: MatRef<'_, f64>) -> Self {
        Self::copy_of(matrix, false)
    }

    /// The matrix with `entry(row, column)`.
    pub fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut table = Self::default();
        table.refill(rows, columns, entry);
        table
    }

    /// [`from_fn`](Self::from_fn) in the memory that this table has.
    pub fn refill(&mut self, rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) {
        (self.rows, self.columns, self.lower_triangular) = (rows, columns, false);
        self.fill(entry);
    }

    /// A matrix, no taller than wide, with zeros above its diagonal, which are then not multiplied.
    pub fn lower_triangular(matrix: MatRef<'_, f64>) -> Self {
        Self::copy_of(matrix, true)
    }

    fn copy_of(matrix: MatRef<'_, f64>, lower_triangular: bool) -> Self {
        let (rows, columns) = matrix.shape();
        let mut table = Self {
            rows,
            columns,
            lower_triangular,
            values: Vec::new(),
        };
        table.fill(|i, j| matrix[(i, j)]);
        table
    }

    fn fill(&mut self, entry: impl Fn(usize, usize) -> f64) {
        let mut values = std::mem::take(&mut self.values);
        values.resize(
            self.groups().map(|(_, height, depth)| height * depth).sum(),
            0.0,
        );
        let mut rest = &mut values[..];
        for (first, height, depth) in self.groups() {
            let group = rest.split_off_mut(..height * depth).expect("sized above");
            for (j, column) in group.chunks_exact_mut(height).enumerate() {
                for (i, value) in column.iter_mut().enumerate() {
                    *value = entry(first + i, j);
                }
            }
        }
        self.values = values;
    }

    /// Each group's first row, height and number of columns. Heights are as even as can be.
    #[inline(always)]
    fn groups(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let mut first = 0;
        std::iter::from_fn(move || {
            let height = match self.rows - first {
                0 => return None,
                left @ 1..=GROUP => left,
                left @ 7..=10 => left / 2,
                _ => GROUP,
            };
            first += height;
            let depth = if self.lower_triangular {
                first
            } else {
                self.columns
            };
            Some((first - height, height, depth))
        })
    }

    /// Multiplies each panel, which has a row for each of the table's columns, into `out`.
    pub fn multiply(&self, panels: &[Lanes], out: &mut [Lanes]) {
        with_simd!(|simd| self.multiply_with(simd, panels, out));
    }

    #[inline(always)]
    fn multiply_with<S: Simd>(&self, simd: S, mut panels: &[Lanes], mut out: &mut [Lanes]) {
        let (rows, columns) = (self.rows, self.columns);
        if S::REGISTERS >= 4 * GROUP {
            while panels.len() >= 2 * columns {
                self.multiply_panels::<S, 2>(simd, panels, out);
                (panels, out) = (&panels[2 * columns..], &mut out[2 * rows..]);
            }
        }
        while !panels.is_empty() {
            self.multiply_panels::<S, 1>(simd, panels, out);
            (panels, out) = (&panels[columns..], &mut out[rows..]);
        }
    }

    #[inline(always)]
    fn multiply_panels<S: Simd, const P: usize>(
        &self,
        simd: S,
        panels: &[Lanes],
        out: &mut [Lanes],
    ) {
        let mut values = &self.values[..];
        for (first, height, depth) in self.groups() {
            let (group, rest) = values.split_at(height * depth);
            let out = &mut out[first..];
            match height {
                1 => self.tile::<S, 1, P>(simd, group, panels, out),
                2 => self.tile::<S, 2, P>(simd, group, panels, out),
                3 => self.tile::<S, 3, P>(simd, group, panels, out),
                4 => self.tile::<S, 4, P>(simd, group, panels, out),
                5 => self.tile::<S, 5, P>(simd, group, panels, out),
                _ => self.tile::<S, GROUP, P>(simd, group, panels, out),
            }
            values = rest;
        }
    }

    /// `H` rows times `P` panels, summed in registers.
    #[inline(always)]
    fn tile<S: Simd, const H: usize, const P: usize>(
        &self,
        simd: S,
        group: &[f64],
        panels: &[Lanes],
        out: &mut [Lanes],
    ) {
        let columns = group.as_chunks::<H>().0;
        let last_panel = &panels[(P - 1) * self.columns..];
        let mut totals = [[simd.zero(); P]; H];
        for ((column, first), last) in columns.iter().zip(panels).zip(last_panel) {
            let inputs = [simd.vector(*first), simd.vector(*last)];
            for i in 0..H {
                let entry = simd.splat(column[i]);
                for p in 0..P {
                    totals[i][p] = entry.mul_add(inputs[p], totals[i][p]);
                }
            }
        }
        for p in 0..P {
            let out = &mut out[p * self.rows..][..H];
            for i in 0..H {
                out[i] = totals[i][p].to_array();
            }
        }
    }
}
