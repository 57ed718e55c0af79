//! A small matrix times many panels.

use faer::MatRef;
use vecmath::with_simd;

use super::tiles::{
    CentredProducts, GROUP, Group, Input, LogDensities, Pass, Products, TALL_GROUP, is_roomy,
};
use super::{Lanes, panels_per_step};

/// A matrix laid out to multiply panels.
#[derive(Clone, Debug, Default)]
pub struct Table {
    rows: usize,
    columns: usize,
    groups: Vec<Group>,
    /// Each group in turn, column by column.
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
        self.lay_out(rows, columns, false);
        self.fill(entry);
    }

    /// A matrix, no taller than wide, with zeros above its diagonal, which are then not multiplied.
    pub fn lower_triangular(matrix: MatRef<'_, f64>) -> Self {
        Self::copy_of(matrix, true)
    }

    fn copy_of(matrix: MatRef<'_, f64>, lower_triangular: bool) -> Self {
        let mut table = Self::default();
        table.lay_out(matrix.nrows(), matrix.ncols(), lower_triangular);
        table.fill(|i, j| matrix[(i, j)]);
        table
    }

    /// Heights are as even as can be.
    fn lay_out(&mut self, rows: usize, columns: usize, lower_triangular: bool) {
        let tall = !lower_triangular && with_simd!(|simd| is_roomy(simd));
        let count = rows.div_ceil(if tall { TALL_GROUP } else { GROUP });
        (self.rows, self.columns) = (rows, columns);
        self.groups.clear();
        self.groups.extend((0..count).map(|group| {
            let (first, end) = (group * rows / count, (group + 1) * rows / count);
            Group {
                first,
                height: end - first,
                depth: if lower_triangular { end } else { columns },
            }
        }));
        let lens = self.groups.iter().map(|group| group.height * group.depth);
        self.values.resize(lens.sum(), 0.0);
    }

    fn fill(&mut self, entry: impl Fn(usize, usize) -> f64) {
        let mut rest = &mut self.values[..];
        for group in &self.groups {
            let values = rest.split_off_mut(..group.height * group.depth);
            let columns = values.expect("laid out").chunks_exact_mut(group.height);
            for (j, column) in columns.enumerate() {
                for (i, value) in column.iter_mut().enumerate() {
                    *value = entry(group.first + i, j);
                }
            }
        }
    }

    /// Multiplies each panel, which has a row for each of the table's columns, into `out`.
    pub fn multiply(&self, panels: &[Lanes], out: &mut [Lanes]) {
        let count = panels.len().checked_div(self.columns).unwrap_or(0);
        let input = Input::new(panels, self.columns, &[]);
        self.run(count, Products::new(input, self.rows, out));
    }

    /// Multiplies each x − `mean` into `out`, and writes Σ `weights` (x − `mean`)² to `norms`.
    pub(super) fn multiply_centred(
        &self,
        [mean, weights]: [&[f64]; 2],
        panels: &[Lanes],
        out: &mut [Lanes],
        norms: &mut [Lanes],
    ) {
        let count = norms.len();
        let products = Products::new(Input::new(panels, self.columns, mean), self.rows, out);
        let pass = CentredProducts {
            products,
            weights,
            norms,
        };
        self.run(count, pass);
    }

    /// Writes `peak` − ½ ‖T (x − `mean`)‖² to `out`, for a triangle T and panels of `dim` rows.
    pub(super) fn log_densities(
        &self,
        peak: f64,
        mean: &[f64],
        panels: &[Lanes],
        dim: usize,
        out: &mut [Lanes],
    ) {
        let input = Input::new(panels, dim, mean);
        self.run(out.len(), LogDensities { input, peak, out });
    }

    /// Takes a few panels at a time through every group.
    fn run(&self, panels: usize, mut pass: impl Pass) {
        let step = panels_per_step(self.columns.max(1));
        with_simd!(|simd| for start in (0..panels).step_by(step) {
            let mut values = &self.values[..];
            for group in &self.groups {
                let entries;
                (entries, values) = values.split_at(group.height * group.depth);
                let end = panels.min(start + step);
                pass.group(simd, *group, entries, start..end);
            }
        });
    }
}
