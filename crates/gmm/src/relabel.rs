//! Following solutions along a series.

use faer::MatRef;

use crate::GmmError;
use crate::error::expect_len;

/// Labels the points of each step of a series, so that each label traces a continuous curve.
///
/// Each matrix holds one step's points as columns; their number may vary, and be 0. The result
/// gives each column's label, below the largest number of columns. The first step keeps its order.
/// Every later one takes the assignment with the least total distance from where the labels were
/// last seen. A point that is not finite takes a label that is left over.
pub fn relabel(series: &[MatRef<'_, f64>]) -> Result<Vec<Vec<usize>>, GmmError> {
    let mut last_seen: Vec<Option<faer::ColRef<'_, f64>>> = Vec::new();
    let mut labelled = Vec::with_capacity(series.len());
    for step in series {
        expect_len("coordinates in a point", series[0].nrows(), step.nrows())?;
        last_seen.resize(last_seen.len().max(step.ncols()), None);
        let mut distances = Vec::with_capacity(step.ncols() * last_seen.len());
        for point in step.col_iter() {
            distances.extend(last_seen.iter().map(|seen| {
                let squares = |seen: faer::ColRef<'_, f64>| {
                    point
                        .iter()
                        .zip(seen.iter())
                        .map(|(a, b)| (a - b).powi(2))
                        .sum::<f64>()
                };
                seen.map_or(f64::NAN, squares).sqrt()
            }));
        }
        // Dearer than any real pair, so that as many real pairs as possible are made.
        let longest = distances
            .iter()
            .copied()
            .filter(|d| d.is_finite())
            .fold(0.0, f64::max);
        for distance in distances.iter_mut().filter(|d| !d.is_finite()) {
            *distance = 2.0 * longest;
        }
        let labels = assign(&distances, step.ncols(), last_seen.len());
        for (point, &label) in step.col_iter().zip(&labels) {
            if point.iter().all(|value| value.is_finite()) {
                last_seen[label] = Some(point);
            }
        }
        labelled.push(labels);
    }
    Ok(labelled)
}

/// The distinct column for each row with the least total cost, by shortest augmenting paths.
fn assign(costs: &[f64], rows: usize, columns: usize) -> Vec<usize> {
    let (mut column_of, mut row_of) = (vec![0; rows], vec![None; columns]);
    let (mut row_prices, mut column_prices) = (vec![0.0; rows], vec![0.0; columns]);
    for new_row in 0..rows {
        // For each column: the length of the best path to it, and that path's last row.
        let mut paths = vec![(f64::INFINITY, new_row); columns];
        let mut settled = vec![false; columns];
        let (mut row, mut length) = (new_row, 0.0);
        let free = loop {
            let mut nearest = None;
            for j in (0..columns).filter(|&j| !settled[j]) {
                let through =
                    length + costs[row * columns + j] - row_prices[row] - column_prices[j];
                if through < paths[j].0 {
                    paths[j] = (through, row);
                }
                if nearest.is_none_or(|best: usize| paths[j].0 < paths[best].0) {
                    nearest = Some(j);
                }
            }
            let nearest = nearest.expect("there are at least as many columns as rows");
            (settled[nearest], length) = (true, paths[nearest].0);
            match row_of[nearest] {
                Some(owner) => row = owner,
                None => break nearest,
            }
        };
        row_prices[new_row] += length;
        for j in (0..columns).filter(|&j| settled[j]) {
            column_prices[j] -= length - paths[j].0;
            if let Some(owner) = row_of[j] {
                row_prices[owner] += length - paths[j].0;
            }
        }
        let mut column = free;
        loop {
            let row = paths[column].1;
            row_of[column] = Some(row);
            std::mem::swap(&mut column_of[row], &mut column);
            if row == new_row {
                break;
            }
        }
    }
    column_of
}
