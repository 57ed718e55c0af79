//! An order of points in which those close in the list are close in space.

use faer::MatRef;

/// In more dimensions, a few dozen neighbours span most of the space anyway.
const MOST_DIMENSIONS: usize = 3;
/// About how many points share a cell of the grid.
const CELL_POINTS: usize = 32;

/// The indices of the points, cell by cell of a regular grid.
pub(super) fn nearby_order(points: MatRef<f64>) -> Vec<usize> {
    let (dimension, count) = points.shape();
    let mut order = Vec::from_iter(0..count);
    if dimension > MOST_DIMENSIONS {
        return order;
    }
    let side = ((count / CELL_POINTS) as f64).powf(1.0 / dimension as f64) as usize + 1;
    let mut cells = vec![0; count];
    for values in points.row_iter() {
        let sample = || values.iter().step_by(count.div_ceil(256));
        let low = sample().fold(f64::INFINITY, |low, &value| low.min(value));
        let high = sample().fold(low, |high, &value| high.max(value));
        let density = side as f64 / (high - low);
        for (cell, value) in cells.iter_mut().zip(values.iter()) {
            *cell = *cell * side + (((value - low) * density) as u32 as usize).min(side - 1);
        }
    }
    let mut next = vec![0; side.pow(dimension as u32)];
    cells.iter().for_each(|&cell| next[cell] += 1);
    let mut total = 0;
    for slot in &mut next {
        total += std::mem::replace(slot, total);
    }
    for (index, cell) in cells.into_iter().enumerate() {
        order[next[cell]] = index;
        next[cell] += 1;
    }
    order
}
