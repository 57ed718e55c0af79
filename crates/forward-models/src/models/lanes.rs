//! Runs a model that is written on vectors of points over views of any strides.

use faer::{MatMut, MatRef};
use vecmath::{LANES, Simd, Vector, with_simd};

use crate::error::{ModelError, require_count};

/// No built-in model has more.
pub(super) const MAX_PARAMETERS: usize = 6;

/// A model's formula, with one point in each lane.
pub(super) trait LaneKernel {
    /// Vectors of working space that [`Self::compute`] needs.
    fn scratch_len(&self) -> usize {
        0
    }

    fn compute<S: Simd>(
        &self,
        simd: S,
        x: &[S::F64; MAX_PARAMETERS],
        y: &mut [S::F64],
        scratch: &mut [S::F64],
    );
}

pub(super) fn evaluate_by_lanes(
    kernel: &impl LaneKernel,
    (parameters, bands): (usize, usize),
    x: MatRef<f64>,
    y: MatMut<f64>,
) -> Result<(), ModelError> {
    require_count("parameters in each point", parameters, x.nrows())?;
    require_count("bands in each value", bands, y.nrows())?;
    require_count("values", x.ncols(), y.ncols())?;
    with_simd!(|simd| run(simd, kernel, x, y));
    Ok(())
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
