//! First guesses at lengthscales: the median distance between points, and each axis's spread.

use faer::{Mat, MatRef};

use crate::distances::Panels;
use crate::{KernelError, Lengthscale, check_points};

const SAMPLE: usize = 1000;
const GOLDEN_RATIO: f64 = 0.618_033_988_749_894_9;

/// The median distance between pairs of different points.
///
/// Of more than 1,000 points, a fixed sample of 1,000 is used, spread over all the columns.
pub fn median_distance(points: MatRef<'_, f64>) -> Result<f64, KernelError> {
    median_distance_in(points, &vec![1.0; points.nrows()])
}

/// [`median_distance`], with each coordinate divided by its unit. Panics if one has none.
pub fn median_distance_in(points: MatRef<'_, f64>, units: &[f64]) -> Result<f64, KernelError> {
    check_points(points)?;
    let units = Lengthscale::PerDimension(units.to_vec());
    let squared_distances = |a: MatRef<'_, f64>, b: MatRef<'_, f64>| {
        let mut out = Mat::zeros(a.ncols(), b.ncols());
        Panels::new(a, &units).map_distances(0, b, &|_| {}, out.as_mut());
        out
    };
    let (dimension, count) = points.shape();
    let size = count.min(SAMPLE);
    // One point from each stretch, at an offset that keeps clear of any period in the data.
    let index = |j: usize| {
        let (start, end) = (j * count / size, (j + 1) * count / size);
        start + ((j as f64 * GOLDEN_RATIO).fract() * (end - start) as f64) as usize
    };
    let sample = Mat::from_fn(dimension, size, |axis, j| points[(axis, index(j))]);
    let all = squared_distances(sample.as_ref(), sample.as_ref());
    let pairs = (0..size).flat_map(|j| &all.col_as_slice(j)[..j]);
    median_of_positive(pairs)
        .or_else(|| {
            // The sample is one point repeated, but the rest may not be.
            let from_it = squared_distances(points, sample.subcols(0, size.min(1)));
            median_of_positive(from_it.col_iter().flat_map(|column| column.iter()))
        })
        .ok_or(KernelError::NoDistances)
}

/// The standard deviation of the points along each axis, or 1 where they do not vary.
///
/// Differences in the last few digits are rounding, and do not count as varying.
pub fn spreads(points: MatRef<'_, f64>) -> Vec<f64> {
    let (dimension, count) = points.shape();
    let mut moments = vec![[0.0; 2]; dimension];
    for point in points.col_iter() {
        for (axis, [sum, squares]) in moments.iter_mut().enumerate() {
            // About a point of the data, so that a large offset costs no digits.
            let gap = point[axis] - points[(axis, 0)];
            *sum += gap;
            *squares += gap * gap;
        }
    }
    let of_axis = |(axis, [sum, squares]): (usize, [f64; 2])| {
        let sd = ((squares - sum * sum / count as f64) / count as f64).sqrt();
        let varies =
            (1e-120..1e120).contains(&sd) && sd > 4.0 * f64::EPSILON * points[(axis, 0)].abs();
        if varies { sd } else { 1.0 }
    };
    moments.into_iter().enumerate().map(of_axis).collect()
}

fn median_of_positive<'a>(squares: impl Iterator<Item = &'a f64>) -> Option<f64> {
    // Positive doubles are ordered like their bits, which compare faster.
    let mut bits: Vec<u64> = squares.filter(|&&s| s > 0.0).map(|s| s.to_bits()).collect();
    let count = bits.len();
    if count == 0 {
        return None;
    }
    let (below, &mut upper, _) = bits.select_nth_unstable(count / 2);
    let lower = match below.iter().max() {
        Some(&lower) if count.is_multiple_of(2) => lower,
        _ => upper,
    };
    Some((f64::from_bits(lower).sqrt()).midpoint(f64::from_bits(upper).sqrt()))
}
