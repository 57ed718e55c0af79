//! A small matrix times many panels.

use crate::with_simd;
use faer::MatRef;

use super::Lanes;
use super::tiles::{
    CentredProducts, GROUP, Group, Input, LogDensities, Pass, Products, TALL_GROUP, is_roomy,
};

/// Panel rows that stay in the first-level cache through the stages of an evaluation.
const CACHED_ROWS: usize = 160;

/// How many panels of `rows` rows to take through all the stages of a kernel at once.
#[inline]
pub fn panels_per_step(rows: usize) -> usize {
    (CACHED_ROWS / rows).max(1).next_multiple_of(2)
}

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
        Self::copy_of(matrix, None)
    }

    /// The matrix with `entry(row, column)`.
    pub fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut table = Self::default();
        table.refill(rows, columns, entry);
        table
    }

    /// [`from_fn`](Self::from_fn) in the memory that this table has.
    pub fn refill(&mut self, rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) {
        self.lay_out(rows, columns, None);
        self.fill(entry);
    }

    /// A matrix, no taller than wide, with zeros above its diagonal, which are then not multiplied.
    pub fn lower_triangular(matrix: MatRef<'_, f64>) -> Self {
        Self::copy_of(matrix, Some(&|_| 0))
    }

    fn copy_of(matrix: MatRef<'_, f64>, triangle: Option<&dyn Fn(usize) -> usize>) -> Self {
        let mut table = Self::default();
        table.lay_out(matrix.nrows(), matrix.ncols(), triangle);
        table.fill(|i, j| matrix[(i, j)]);
        table
    }

    /// Square, lower triangular matrices along a diagonal. Most of the zeros are not multiplied.
    pub fn block_triangular(blocks: &[MatRef<'_, f64>]) -> Self {
        // For each row, its block and the row at which that starts.
        let mut owners = Vec::new();
        for block in blocks {
            owners.extend(std::iter::repeat_n((*block, owners.len()), block.nrows()));
        }
        let mut table = Self::default();
        table.lay_out(owners.len(), owners.len(), Some(&|row| owners[row].1));
        table.fill(|i, j| match owners[i] {
            (block, start) if (start..=i).contains(&j) => block[(i - start, j - start)],
            _ => 0.0,
        });
        table
    }

    /// Heights are as even as can be. A triangle comes with the first column of each row.
    fn lay_out(&mut self, rows: usize, columns: usize, triangle: Option<&dyn Fn(usize) -> usize>) {
        let tall = triangle.is_none() && with_simd!(|simd| is_roomy(simd));
        let count = rows.div_ceil(if tall { TALL_GROUP } else { GROUP });
        (self.rows, self.columns) = (rows, columns);
        self.groups.clear();
        self.groups.extend((0..count).map(|group| {
            let (first, end) = (group * rows / count, (group + 1) * rows / count);
            let skipped = triangle.map_or(0, |first_column| first_column(first));
            Group {
                first,
                height: end - first,
                skipped,
                depth: if triangle.is_some() {
                    end - skipped
                } else {
                    columns
                },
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
                    *value = entry(group.first + i, group.skipped + j);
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
