//! Pivots from a list of proposals, whose covariances given the earlier pivots are found at once.

use faer::{Accum, Mat, MatMut, MatRef};
use run_control::{Cancelled, for_each_chunk};
use vecmath::dense::multiply;

use super::basis::{TILE, is_among};
use super::residuals::{NEGLIGIBLE, Residuals, TASK};
use crate::Error;

/// Only a point with less than this share of its variance left can be a repeat of a pivot.
const SUSPECT: f64 = 1e-4;

/// A point that may become a pivot.
#[derive(Clone, Copy)]
pub(crate) struct Proposal {
    pub index: usize,
    /// The residual that it must exceed.
    pub needed: f64,
}

/// Makes a pivot of each proposal that has the residual it needs when its turn comes, up to `most`.
pub(crate) fn accept_in_turn(
    residuals: &mut Residuals,
    proposals: &[Proposal],
    most: usize,
) -> Result<(), Error> {
    let (count, before) = (proposals.len(), residuals.pivots.len());
    let indices = Vec::from_iter(proposals.iter().map(|proposal| proposal.index));
    let (coordinates, dimension) = (
        residuals.coordinates(&indices),
        residuals.basis.points().nrows(),
    );
    let points = MatRef::from_column_major_slice(&coordinates, dimension, count);
    let mut features = features_of(residuals, points)?;
    let mut factor = covariances_left(residuals, points, features.as_ref())?;

    // Cholesky factorisation that skips the refused. Its columns overwrite those already passed.
    let mut left = Vec::from_iter(factor.diagonal().column_vector().iter().copied());
    let (mut places, mut accepted) = (Vec::new(), Vec::new());
    for (place, point) in coordinates.chunks(dimension).enumerate() {
        let (Proposal { index, needed }, taken) = (proposals[place], places.len());
        let (residual, variance) = (left[place], residuals.variance(index));
        if taken == most {
            break;
        }
        residuals.record(index, residual, before + taken)?;
        let is_spent = residual <= NEGLIGIBLE * variance
            || residual < SUSPECT * variance
                && (is_among(point, &accepted) || residuals.basis.contains(point));
        if !is_spent && residual <= needed {
            continue;
        }
        residuals.record(index, 0.0, before + taken)?;
        if !is_spent {
            eliminate(&mut factor, place, taken, &mut left[place..]);
            places.push(place);
            accepted.extend_from_slice(point);
        }
    }

    let taken = places.len();
    if taken > 0 {
        keep_rows(&mut factor, &places);
        keep_rows(&mut features, &places);
        let corner = factor.subcols(0, taken);
        let points = MatRef::from_column_major_slice(&accepted, dimension, taken);
        let Residuals {
            basis,
            observer,
            pivots,
            ..
        } = residuals;
        basis.extend(points, features.as_ref(), corner, *observer)?;
        pivots.extend(places.iter().map(|&place| indices[place]));
    }
    Ok(())
}

/// Makes column `taken` of the factor from column `place`, from row `place` down.
fn eliminate(factor: &mut Mat<f64>, place: usize, taken: usize, left: &mut [f64]) {
    let mut column = factor.col_as_slice(place)[place..].to_vec();
    let known = factor.get(place.., ..taken);
    let out = MatMut::from_column_major_slice_mut(&mut column, left.len(), 1);
    multiply(
        out,
        Accum::Add,
        known,
        known.subrows(0, 1).transpose(),
        -1.0,
    );
    column[0] = left[0];
    let (scale, features) = (
        left[0].sqrt().recip(),
        &mut factor.col_as_slice_mut(taken)[place..],
    );
    for ((feature, covariance), left) in features.iter_mut().zip(column).zip(left) {
        *feature = covariance * scale;
        *left -= *feature * *feature;
    }
}

/// Leaves only the rows in these rising places.
fn keep_rows(matrix: &mut Mat<f64>, places: &[usize]) {
    for j in 0..matrix.ncols() {
        let column = matrix.col_as_slice_mut(j);
        for (i, &place) in places.iter().enumerate() {
            column[i] = column[place];
        }
    }
    matrix.truncate(places.len(), matrix.ncols());
}

/// The points' features, as rows.
fn features_of(residuals: &Residuals, points: MatRef<f64>) -> Result<Mat<f64>, Cancelled> {
    let (basis, size) = (&residuals.basis, residuals.pivots.len());
    let (prepared, mut all) = (
        basis.kernel.prepare(points),
        Mat::zeros(points.ncols(), size),
    );
    for_each_band(all.as_mut(), |first, mut out| {
        let (mut room, count) = (basis.room(0..size), out.nrows());
        let features = basis.features(&*prepared, first, count, 0..size, &mut room);
        out.copy_from(MatRef::from_column_major_slice(features, TILE, size).subrows(0, count));
        residuals.observer.check()
    })?;
    Ok(all)
}

/// The lower triangle of the points' covariances, given the pivots.
fn covariances_left(
    residuals: &Residuals,
    points: MatRef<f64>,
    features: MatRef<f64>,
) -> Result<Mat<f64>, Cancelled> {
    let prepared = residuals.basis.kernel.prepare(points);
    let mut all = Mat::zeros(points.ncols(), points.ncols());
    for_each_band(all.as_mut(), |first, out| {
        let end = first + out.nrows();
        let mut out = out.subcols_mut(0, end);
        prepared.block(first, points.subcols(0, end), out.as_mut());
        let (own, earlier) = (features.get(first..end, ..), features.subrows(0, end));
        multiply(out, Accum::Add, own, earlier.transpose(), -1.0);
        residuals.observer.check()
    })?;
    Ok(all)
}

/// Calls `fill` with the number of the first row of each band of rows, and the band.
fn for_each_band(
    mut rest: MatMut<f64>,
    fill: impl Fn(usize, MatMut<f64>) -> Result<(), Cancelled> + Sync,
) -> Result<(), Cancelled> {
    let mut bands = Vec::new();
    while rest.nrows() > 0 {
        let (rows, band);
        rows = TASK.min(rest.nrows());
        (band, rest) = rest.split_at_row_mut(rows);
        bands.push(band);
    }
    for_each_chunk(&mut bands, 1, |at, band| fill(at * TASK, band[0].as_mut()))
}
