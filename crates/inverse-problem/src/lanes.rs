//! Runs a model that is written on vectors of points over views of any strides.

use faer::{MatMut, MatRef};
use vecmath::{LANES, Simd, Vector, with_simd};

/// The most parameters that a [`LaneKernel`] may have.
pub const MAX_PARAMETERS: usize = 6;

/// A model's formula, with one point in each lane.
pub trait LaneKernel {
    /// Vectors of working space that [`Self::compute`] needs.
    fn scratch_len(&self) -> usize {
        0
    }

    /// Fills `y`, one vector for each band, from points of the unit cube.
    fn compute<S: Simd>(
        &self,
        simd: S,
        x: &[S::F64; MAX_PARAMETERS],
        y: &mut [S::F64],
        scratch: &mut [S::F64],
    );
}

/// Fills `y` (D, n) from `x` (L, n). [`check_call`](crate::check_call) checks their shapes.
pub fn evaluate_by_lanes(kernel: &impl LaneKernel, x: MatRef<f64>, y: MatMut<f64>) {
    with_simd!(|simd| run(simd, kernel, x, y));
}

#[inline(always)]
fn run<S: Simd>(simd: S, kernel: &impl LaneKernel, x: MatRef<f64>, mut y: MatMut<f64>) {
    let mut space = vec![simd.zero(); y.nrows() + kernel.scratch_len()];
    let (values, scratch) = space.split_at_mut(y.nrows());
    let mut point = [simd.zero(); MAX_PARAMETERS];
    for start in (0..x.ncols()).step_by(LANES) {
        let count = LANES.min(x.ncols() - start);
        load(simd, x.subcols(start, count), &mut point);
        kernel.compute(simd, &point, values, scratch);
        store::<S>(values, y.as_mut().subcols_mut(start, count));
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, x: MatRef<f64>, point: &mut [S::F64]) {
    for (i, coordinate) in point.iter_mut().enumerate().take(x.nrows()) {
        if let Some(row) = x.row(i).try_as_row_major() {
            *coordinate = simd.load_partial(row.as_slice(), 0.5);
            continue;
        }
        let mut lanes = [0.5; LANES];
        for (lane, value) in lanes.iter_mut().zip(x.row(i).iter()) {
            *lane = *value;
        }
        *coordinate = simd.vector(lanes);
    }
}

#[inline(always)]
fn store<S: Simd>(values: &[S::F64], mut y: MatMut<f64>) {
    if let Some(mut y) = y.as_mut().try_as_row_major_mut() {
        for (band, value) in values.iter().enumerate() {
            value.store_partial(y.as_mut().row_mut(band).as_slice_mut());
        }
        return;
    }
    for (lane, column) in y.col_iter_mut().enumerate().take(LANES) {
        for (out, value) in column.iter_mut().zip(values) {
            *out = value.to_array()[lane];
        }
    }
}

/// Replaces each of a slice's values `$x`, a vector at a time.
macro_rules! map_lanes {
    ($values:expr, |$simd:ident, $x:ident| $body:expr) => {
        vecmath::with_simd!(|$simd| for chunk in $values.chunks_mut(vecmath::LANES) {
            let $x = vecmath::Simd::load_partial($simd, chunk, 0.5);
            vecmath::Vector::store_partial($body, chunk);
        })
    };
}
pub(crate) use map_lanes;

/// Fills `y` (D, n) from points that lie end to end.
pub fn unpack_points(points: &[f64], mut y: MatMut<f64>) {
    let (bands, count) = y.shape();
    let mut done = 0;
    if bands >= LANES
        && let Some(mut y) = y.as_mut().try_as_row_major_mut()
    {
        done = count - count % LANES;
        with_simd!(|simd| for band in (0..bands).step_by(LANES) {
            // The last square overlaps the one before it.
            let band = band.min(bands - LANES);
            for point in (0..done).step_by(LANES) {
                let mut square = [[0.0; LANES]; LANES];
                for (i, row) in square.iter_mut().enumerate() {
                    row.copy_from_slice(&points[(point + i) * bands + band..][..LANES]);
                }
                for (i, row) in simd.transpose(square).iter().enumerate() {
                    y.as_mut().row_mut(band + i).as_slice_mut()[point..][..LANES]
                        .copy_from_slice(row);
                }
            }
        });
    }
    let rest = MatRef::from_column_major_slice(&points[done * bands..], bands, count - done);
    y.subcols_mut(done, count - done).copy_from(rest);
}
