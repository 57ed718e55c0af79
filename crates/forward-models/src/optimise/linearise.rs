//! Quadratic models about many points at once, with one point in each lane.

use faer::MatRef;
use vecmath::{LANES, Simd, Vector, with_simd};

use super::local::Local;
use crate::cloud::Points;
use crate::error::Error;
use crate::sampling::Target;

/// Long enough for a model that computes in single precision.
const DIFFERENCE_STEP: f64 = 1e-5;
const BATCH_POINTS: usize = 4 * LANES;

/// The model about each point; `None` where the forward model has no value.
pub(super) fn linearise(
    target: &mut Target,
    points: &[Vec<f64>],
) -> Result<Vec<Option<Local>>, Error> {
    let mut models = Vec::with_capacity(points.len());
    for points in points.chunks(BATCH_POINTS) {
        let columns = residuals_and_slopes(target, points)?;
        for (group, points) in points.chunks(LANES).enumerate() {
            let lanes = group * LANES..group * LANES + points.len();
            let count = points[0].len() + 1;
            let products = with_simd!(|simd| inner_products(simd, &columns, count, lanes));
            let model = |(lane, x): (usize, &Vec<f64>)| assemble(x, &products, lane);
            models.extend(points.iter().enumerate().map(model));
        }
    }
    Ok(models)
}

/// One axis for each band: the residual at each point, then its slopes in each parameter in turn.
fn residuals_and_slopes(target: &mut Target, points: &[Vec<f64>]) -> Result<Points, Error> {
    let (dim, count) = (target.n_parameters(), points.len());
    let mut columns = Points::zeros(target.n_bands(), count * (dim + 1));
    if target.has_jacobian()? {
        let values = points.concat();
        target.residuals(
            MatRef::from_column_major_slice(&values, dim, count),
            &mut columns,
        )?;
        for (index, x) in points.iter().enumerate() {
            target.jacobian(x, |band, j, slope| {
                columns.axis_mut(band)[(j + 1) * count + index] = slope
            })?;
        }
        return Ok(columns);
    }
    let mut probes = Points::zeros(dim, count * (dim + 1));
    let mut inverse_steps = Vec::with_capacity(count * dim);
    for j in 0..dim {
        let values = probes.axis_mut(j);
        for (value, x) in values.iter_mut().zip(points.iter().cycle()) {
            *value = x[j];
        }
        for value in &mut values[(j + 1) * count..][..count] {
            let step = DIFFERENCE_STEP.copysign(0.5 - *value);
            inverse_steps.push(1.0 / step);
            *value += step;
        }
    }
    target.residuals(probes.columns(), &mut columns)?;
    with_simd!(|simd| differentiate(simd, &mut columns, count, &inverse_steps));
    Ok(columns)
}

#[inline(always)]
fn differentiate<S: Simd>(simd: S, columns: &mut Points, count: usize, inverse_steps: &[f64]) {
    for start in (0..inverse_steps.len()).step_by(count) {
        for first in (0..count).step_by(LANES) {
            let (from, to) = (start + first, start + count.min(first + LANES));
            let scale = simd.load_partial(&inverse_steps[from..to], 0.0);
            for band in 0..columns.dim() {
                let (centres, moved) = columns.axis_mut(band).split_at_mut(count);
                let centre = simd.load_partial(&centres[first..], 0.0);
                let moved = &mut moved[from..to];
                ((simd.load_partial(moved, 0.0) - centre) * scale).store_partial(moved);
            }
        }
    }
}

/// The lower triangle, row after row, of the products over bands of `count` runs of `columns`.
#[inline(always)]
fn inner_products<S: Simd>(
    simd: S,
    columns: &Points,
    count: usize,
    lanes: std::ops::Range<usize>,
) -> Vec<[f64; LANES]> {
    let (bands, run) = (columns.dim(), columns.len() / count);
    let stride = bands.next_multiple_of(4);
    let mut vectors = vec![simd.zero(); count * stride];
    for band in 0..bands {
        for (i, values) in columns.axis(band).chunks_exact(run).enumerate() {
            vectors[i * stride + band] = simd.load_partial(&values[lanes.clone()], 0.0);
        }
    }
    let mut products = Vec::with_capacity(count * (count + 1) / 2);
    for (i, left) in vectors.chunks_exact(stride).enumerate() {
        for right in vectors.chunks_exact(stride).take(i + 1) {
            let mut sums = [simd.zero(); 4];
            for (a, b) in left.as_chunks::<4>().0.iter().zip(right.as_chunks::<4>().0) {
                for k in 0..4 {
                    sums[k] = a[k].mul_add(b[k], sums[k]);
                }
            }
            products.push(((sums[0] + sums[1]) + (sums[2] + sums[3])).to_array());
        }
    }
    products
}

fn assemble(x: &[f64], products: &[[f64; LANES]], lane: usize) -> Option<Local> {
    let dim = x.len();
    let product = |i: usize, j: usize| products[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)][lane];
    // A parameter whose slope is undefined counts as having no effect.
    let known = |i, j| Some(product(i, j)).filter(|p| p.is_finite()).unwrap_or(0.0);
    let mut hessian = Vec::with_capacity(dim * dim);
    (1..=dim).for_each(|i| hessian.extend((1..=dim).map(|j| known(i, j))));
    product(0, 0).is_finite().then(|| Local {
        x: x.to_vec(),
        cost: 0.5 * product(0, 0),
        gradient: (1..=dim).map(|j| known(j, 0)).collect(),
        hessian,
    })
}
