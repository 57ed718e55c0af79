//! The pivots, and the features that they give any point.

use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};
use kernels::{Kernel, Prepared};
use run_control::{Cancelled, Observer, map_blocks};
use vecmath::{Aligned, LANES, Simd, Vector, dense, packed_columns, padded, with_simd};

/// The most points whose features are computed at once.
pub(crate) const TILE: usize = 64;
/// The rows of L⁻¹ that are applied at once.
const PANEL: usize = 6;
/// The columns of L⁻¹ in one thread's task.
const STRIP: usize = 48;

/// Pivots Z, with the rows of L⁻¹. Any of a point's features then follows without the earlier ones.
pub(crate) struct Basis<'a> {
    pub kernel: &'a dyn Kernel,
    dimension: usize,
    points: Vec<f64>,
    /// Padded with zeros to the end of their panel's diagonal block, and to whole vectors.
    rows: Vec<Aligned>,
}

/// Room for the features of a tile of points.
pub(crate) struct Features {
    covariances: Aligned,
    values: Aligned,
}

impl<'a> Basis<'a> {
    pub fn new(kernel: &'a dyn Kernel, dimension: usize) -> Self {
        Self {
            kernel,
            dimension,
            points: Vec::new(),
            rows: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn points(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.points, self.dimension, self.len())
    }

    /// Adds a pivot, given k(Z, point) and k(point, point), and returns its row of L⁻¹.
    ///
    /// It is refused if it is a pivot already, or if its residual is not above `floor`.
    pub fn push(
        &mut self,
        point: &[f64],
        mut covariances: Vec<f64>,
        variance: f64,
        floor: f64,
    ) -> Option<&[f64]> {
        if is_among(point, &self.points) {
            return None;
        }
        let size = self.len();
        let mut new = zero_row(size);
        covariances.resize(new.len(), 0.0);
        let residual = variance - with_simd!(|simd| self.solve(simd, &covariances, &mut new));
        if residual.is_nan() || residual <= floor {
            return None;
        }
        new[size] = 1.0;
        let scale = residual.sqrt().recip();
        new.iter_mut().for_each(|value| *value *= scale);
        self.points.extend_from_slice(point);
        self.rows.push(new);
        Some(&self.rows[size][..=size])
    }

    /// L⁻ᵀ.
    pub fn whitening(&self) -> Mat<f64> {
        self.strip(&(0..self.len()))
    }

    /// Whether a point is a pivot.
    pub fn contains(&self, point: &[f64]) -> bool {
        is_among(point, &self.points)
    }

    /// Adds pivots, given the rows that they add to L: their `features`, and the lower
    /// triangle of `corner`.
    pub fn extend(
        &mut self,
        points: MatRef<f64>,
        features: MatRef<f64>,
        corner: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<(), Cancelled> {
        // The new rows of L⁻¹ are corner⁻¹ (−features L⁻¹, I). Each strip holds some columns, transposed.
        let (old, added) = (self.len(), points.ncols());
        let strips = map_blocks(old + added, STRIP, |columns| {
            let mut strip = Mat::zeros(columns.len(), added);
            if columns.start < old {
                let (known, features) = (self.strip(&columns), features.get(.., columns.start..));
                let (known, features) = (known.as_ref(), features.transpose());
                dense::multiply(strip.as_mut(), Accum::Replace, known, features, -1.0);
            }
            for column in columns.start.max(old)..columns.end {
                strip[(column - columns.start, column - old)] = 1.0;
            }
            dense::solve_lower(corner, strip.as_mut().transpose_mut());
            observer.check().map(|()| strip)
        })?;
        let rows = map_blocks(added, 1, |new| {
            let mut row = zero_row(old + new.start);
            for (part, strip) in row[..=old + new.start].chunks_mut(STRIP).zip(&strips) {
                part.copy_from_slice(&strip.col_as_slice(new.start)[..part.len()]);
            }
            Ok(row)
        })?;
        self.rows.extend(rows);
        self.points.extend_from_slice(&packed_columns(points));
        Ok(())
    }

    /// These columns of L⁻¹ from the diagonal down, transposed.
    fn strip(&self, columns: &Range<usize>) -> Mat<f64> {
        let mut strip = Mat::zeros(columns.len(), self.len() - columns.start);
        for (j, row) in self.rows[columns.start..].iter().enumerate() {
            let part = &row[columns.start..columns.end.min(row.len())];
            strip.col_as_slice_mut(j)[..part.len()].copy_from_slice(part);
        }
        strip
    }

    /// Subtracts L⁻ᵀφ from `out` and returns ‖φ‖², where φ = L⁻¹ `covariances`, reading L⁻¹ once.
    #[inline(always)]
    fn solve<S: Simd>(&self, simd: S, covariances: &[f64], out: &mut [f64]) -> f64 {
        let mut explained = 0.0;
        let panels = self.len().div_ceil(PANEL);
        for step in 0..panels {
            // Going back and forth starts each pass with the rows that are still in cache.
            let top = PANEL
                * if self.len().is_multiple_of(2) {
                    step
                } else {
                    panels - 1 - step
                };
            let vectors = self.rows[top].len() / LANES;
            let mut rows = [&[][..]; PANEL];
            for (row, values) in rows.iter_mut().zip(self.panel(top)) {
                *row = &values.as_chunks::<LANES>().0[..vectors];
            }
            let mut sums = [simd.zero(); PANEL];
            for (v, covariances) in covariances.as_chunks().0[..vectors].iter().enumerate() {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = simd.vector(row[v]).mul_add(simd.vector(*covariances), *sum);
                }
            }
            for (i, sum) in sums.iter_mut().enumerate() {
                let feature = if top + i < self.len() { sum.sum() } else { 0.0 };
                explained += feature * feature;
                *sum = simd.splat(-feature);
            }
            for (v, out) in out.as_chunks_mut().0[..vectors].iter_mut().enumerate() {
                let mut value = simd.vector(*out);
                for (factor, row) in sums.iter().zip(rows) {
                    value = simd.vector(row[v]).mul_add(*factor, value);
                }
                *out = value.to_array();
            }
        }
        explained
    }

    /// The rows from `top` on. The last panel repeats a row in place of those that it lacks.
    #[inline(always)]
    fn panel(&self, top: usize) -> [&[f64]; PANEL] {
        let mut rows = [&[][..]; PANEL];
        for (i, row) in rows.iter_mut().enumerate() {
            *row = &self.rows[(top + i).min(self.len() - 1)];
        }
        rows
    }

    /// Room for the features with these numbers.
    pub fn room(&self, numbers: Range<usize>) -> Features {
        let end = numbers.end.next_multiple_of(PANEL);
        Features {
            covariances: Aligned::zeros(end * TILE),
            values: Aligned::zeros((end - numbers.start / PANEL * PANEL) * TILE),
        }
    }

    /// The features with these numbers, of `count` prepared points from `start` on. Each feature
    /// takes [`TILE`] values, of which those past `count` mean nothing.
    pub fn features<'r>(
        &self,
        prepared: &dyn Prepared,
        start: usize,
        count: usize,
        numbers: Range<usize>,
        room: &'r mut Features,
    ) -> &'r [f64] {
        let Range { start: first, end } = numbers;
        let covariances =
            MatMut::from_column_major_slice_mut(&mut room.covariances[..end * TILE], TILE, end);
        let pivots = self.points().subcols(0, end);
        prepared.block(start, pivots, covariances.subrows_mut(0, count));
        with_simd!(|simd| self.multiply(simd, count, first / PANEL * PANEL..end, room));
        &room.values[first % PANEL * TILE..][..(end - first) * TILE]
    }

    #[inline(always)]
    fn multiply<S: Simd>(&self, simd: S, count: usize, numbers: Range<usize>, room: &mut Features) {
        let covariances = room.covariances.as_chunks::<TILE>().0;
        let outs = room.values.as_chunks_mut::<TILE>().0.chunks_mut(PANEL);
        for (top, out) in numbers.step_by(PANEL).zip(outs) {
            let covariances = &covariances[..top + PANEL];
            let rows = self.panel(top);
            if S::REGISTERS >= 32 {
                multiply_panel::<S, 4>(simd, rows, covariances, count, out);
            } else {
                multiply_panel::<S, 1>(simd, rows, covariances, count, out);
            }
        }
    }
}

/// Room for the row of L⁻¹ with this number.
fn zero_row(number: usize) -> Aligned {
    Aligned::zeros(padded((number + 1).next_multiple_of(PANEL)))
}

/// `out = rows · covariances`, for `V` vectors of points at a time.
#[inline(always)]
fn multiply_panel<S: Simd, const V: usize>(
    simd: S,
    mut rows: [&[f64]; PANEL],
    covariances: &[[f64; TILE]],
    count: usize,
    out: &mut [[f64; TILE]],
) {
    for row in &mut rows {
        *row = &row[..covariances.len()];
    }
    let out = &mut out[..PANEL];
    for strip in 0..count.min(TILE).div_ceil(V * LANES) {
        let lane = strip * V * LANES % TILE;
        let mut sums = [[simd.zero(); V]; PANEL];
        for (pivot, column) in covariances.iter().enumerate() {
            for (sums, row) in sums.iter_mut().zip(rows) {
                let factor = simd.splat(row[pivot]);
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = simd.load(&column[lane + v * LANES..]).mul_add(factor, *sum);
                }
            }
        }
        // With every index known to be in range, the sums go straight from the registers.
        for i in 0..PANEL {
            let vectors = out[i].as_chunks_mut::<LANES>().0;
            for v in 0..V {
                vectors[(strip * V + v) % (TILE / LANES)] = sums[i][v].to_array();
            }
        }
    }
}

/// Whether `point` is one of `points`, which lie end to end.
pub(super) fn is_among(point: &[f64], points: &[f64]) -> bool {
    let mut all = points.chunks_exact(point.len());
    all.any(|other| other[0] == point[0] && other == point)
}
