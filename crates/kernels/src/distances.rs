//! Blocks of squared distances.
//!
//! They are sums of squared differences. Unlike ‖a‖² + ‖b‖² − 2a·b, those keep their digits for
//! close points, are exactly zero for equal ones, and do not depend on the shape of the block.

use faer::{MatMut, MatRef};
use vecmath::{Aligned, LANES, Simd, Vector, packed_columns, with_simd};

use crate::Lengthscale;

/// Distances are made, mapped and written out in tiles of this many, which stay in cache.
const TILE_VALUES: usize = 1024;
/// A tile's rows are whole strips of this many, and have about this many coordinates or one strip's.
const STRIP: usize = 4 * LANES;
const TILE_COORDINATES: usize = 2048;

#[repr(align(64))]
struct Tile<const VALUES: usize>([f64; VALUES]);

/// Centred and scaled points in panels of [`LANES`], each holding one vector per dimension.
pub(crate) struct Panels {
    values: Aligned,
    count: usize,
    origin: Vec<f64>,
    scale: Vec<f64>,
}

impl Panels {
    pub(crate) fn new(points: MatRef<'_, f64>, lengthscale: &Lengthscale) -> Self {
        let (dimension, count) = points.shape();
        let origin: Vec<f64> = (0..dimension).map(|axis| middle(points, axis)).collect();
        let scale: Vec<f64> = (0..dimension)
            .map(|axis| lengthscale.along(axis).recip())
            .collect();
        let mut values = Aligned::zeros(vecmath::padded(count) * dimension);
        let packed = packed_columns(points);
        let panels = values.as_chunks_mut::<LANES>().0;
        with_simd!(|simd| fill_panels(simd, &packed, &origin, &scale, panels));
        Self {
            values,
            count,
            origin,
            scale,
        }
    }

    /// Writes `map` of the squared distances from the points that start at `first` to `others`.
    pub(crate) fn map_distances(
        &self,
        first: usize,
        others: MatRef<'_, f64>,
        map: &dyn Fn(&mut [f64]),
        mut out: MatMut<'_, f64>,
    ) {
        let (dimension, end) = (self.origin.len(), first + out.nrows());
        assert!(end <= self.count, "more rows than prepared points");
        assert_eq!(others.shape(), (dimension, out.ncols()));
        let others = self.scaled(others);
        // Clearing a whole tile would be much of the time of a small block.
        const SMALL: usize = TILE_VALUES / 4;
        let tile: &mut [f64] = match vecmath::padded(first % LANES + out.nrows()) * out.ncols() {
            ..=SMALL => &mut Tile([0.0; SMALL]).0,
            _ => &mut Tile([0.0; TILE_VALUES]).0,
        };
        let tile_rows = STRIP * (TILE_COORDINATES / STRIP / dimension).clamp(1, 8);
        for top in (first - first % LANES..end).step_by(tile_rows) {
            let height = vecmath::padded(tile_rows.min(end - top));
            let panels = &self.values[top * dimension..][..height * dimension];
            let wanted = first.max(top)..end.min(top + height);
            let width = TILE_VALUES / height / 4 * 4;
            for (group, others) in others.chunks(width * dimension).enumerate() {
                let columns = others.len() / dimension;
                let values = &mut tile[..height * columns];
                with_simd!(|simd| fill_tile(simd, dimension, panels, others, values));
                map(values);
                let target = out.as_mut().submatrix_mut(
                    wanted.start - first,
                    group * width,
                    wanted.len(),
                    columns,
                );
                write_tile(&values[wanted.start - top..], height, target);
            }
        }
    }

    fn scaled(&self, points: MatRef<'_, f64>) -> Vec<f64> {
        let mut scaled = packed_columns(points).into_owned();
        with_simd!(
            |simd| for point in scaled.chunks_exact_mut(self.origin.len()) {
                let units = self.origin.chunks(LANES).zip(self.scale.chunks(LANES));
                for (chunk, (origin, scale)) in point.chunks_mut(LANES).zip(units) {
                    let centred = simd.load_partial(chunk, 0.0) - simd.load_partial(origin, 0.0);
                    (centred * simd.load_partial(scale, 0.0)).store_partial(chunk);
                }
            }
        );
        scaled
    }
}

#[inline(always)]
fn fill_panels<S: Simd>(
    simd: S,
    points: &[f64],
    origin: &[f64],
    scale: &[f64],
    panels: &mut [[f64; LANES]],
) {
    let dimension = origin.len();
    for (panel, group) in panels
        .chunks_exact_mut(dimension)
        .zip(points.chunks(LANES * dimension))
    {
        // Lanes past the last point hold the origin.
        let mut lanes = [origin; LANES];
        for (lane, start) in lanes.iter_mut().zip((0..).step_by(dimension)) {
            *lane = group.get(start..start + dimension).unwrap_or(origin);
        }
        for axis in 0..dimension {
            let mut row = [0.0; LANES];
            for (value, lane) in row.iter_mut().zip(&lanes) {
                *value = lane[axis];
            }
            panel[axis] = ((simd.vector(row) - origin[axis]) * scale[axis]).to_array();
        }
    }
}

/// The median of three of the points' values: an origin that no single outlier can move.
fn middle(points: MatRef<'_, f64>, axis: usize) -> f64 {
    let Some(last) = points.ncols().checked_sub(1) else {
        return 0.0;
    };
    let [a, b, c] = [0, last / 2, last].map(|j| points[(axis, j)]);
    a.min(b).max(a.max(b).min(c))
}

fn write_tile(values: &[f64], stride: usize, mut target: MatMut<'_, f64>) {
    for (j, column) in values.chunks(stride).enumerate() {
        let column = &column[..target.nrows()];
        if let Some(target) = target.as_mut().col_mut(j).try_as_col_major_mut() {
            target.as_slice_mut().copy_from_slice(column);
        } else {
            for (target, value) in target.as_mut().col_mut(j).iter_mut().zip(column) {
                *target = *value;
            }
        }
    }
}

#[inline(always)]
fn fill_tile<S: Simd>(simd: S, dimension: usize, panels: &[f64], others: &[f64], out: &mut [f64]) {
    let (panels, out) = (panels.as_chunks().0, out.as_chunks_mut().0);
    let height = panels.len() / dimension;
    let columns = others.len() / dimension;
    let mut j = 0;
    while j < columns {
        let (others, out) = (&others[j * dimension..], &mut out[j * height..]);
        j += if columns - j < 4 {
            fill_columns::<S, 4, 1>(simd, dimension, panels, others, out)
        } else if S::REGISTERS >= 32 {
            fill_columns::<S, 4, 4>(simd, dimension, panels, others, out)
        } else {
            fill_columns::<S, 1, 4>(simd, dimension, panels, others, out)
        };
    }
}

/// Fills `COLUMNS` columns, `PANELS` vectors at a time, and returns `COLUMNS`.
#[inline(always)]
fn fill_columns<S: Simd, const PANELS: usize, const COLUMNS: usize>(
    simd: S,
    dimension: usize,
    panels: &[[f64; LANES]],
    others: &[f64],
    out: &mut [[f64; LANES]],
) -> usize {
    let height = panels.len() / dimension;
    let mut i = 0;
    while i < height {
        let (panels, out) = (&panels[i * dimension..], &mut out[i..]);
        if height - i >= PANELS {
            sum_squares::<S, PANELS, COLUMNS>(simd, dimension, panels, others, out, height);
            i += PANELS;
        } else {
            sum_squares::<S, 1, COLUMNS>(simd, dimension, panels, others, out, height);
            i += 1;
        }
    }
    COLUMNS
}

#[inline(always)]
fn sum_squares<S: Simd, const PANELS: usize, const COLUMNS: usize>(
    simd: S,
    dimension: usize,
    panels: &[[f64; LANES]],
    others: &[f64],
    out: &mut [[f64; LANES]],
    out_stride: usize,
) {
    // Slices of one known length leave no bounds checks in the loop.
    let mut rows = [&panels[..dimension]; PANELS];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &panels[i * dimension..][..dimension];
    }
    let mut columns = [&others[..dimension]; COLUMNS];
    for (j, column) in columns.iter_mut().enumerate() {
        *column = &others[j * dimension..][..dimension];
    }
    let mut sums = [[simd.zero(); PANELS]; COLUMNS];
    for axis in 0..dimension {
        for (sums, column) in sums.iter_mut().zip(&columns) {
            for (sum, row) in sums.iter_mut().zip(&rows) {
                let difference = simd.vector(row[axis]) - column[axis];
                *sum = difference.mul_add(difference, *sum);
            }
        }
    }
    for (j, sums) in sums.iter().enumerate() {
        for (out, sum) in out[j * out_stride..][..PANELS].iter_mut().zip(sums) {
            *out = sum.to_array();
        }
    }
}
