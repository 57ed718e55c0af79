//! The least error that a row's own values allow.

use inverse_problem::Row;

/// An estimated error is at least this share of the data's size, even when the fit is exact.
pub(super) const LEAST_RELATIVE_ERROR: f64 = 1e-7;

/// The largest value, or 1.
pub(super) fn size(row: &Row) -> f64 {
    let size = (row.bands.iter()).fold(0.0, |size, band| band.value.abs().max(size));
    if size > 0.0 { size } else { 1.0 }
}

/// The sd of the error from rounding, for values that have no noise given and show their step.
///
/// Whole numbers do. So do zeros that leave nothing else to measure the errors by: the step is then
/// at most the least of the other values.
pub(super) fn rounding_error(row: &Row, n_free: usize) -> f64 {
    let sizes = (row.bands.iter().map(|band| band.value.abs())).filter(|&size| size > 0.0);
    let step = if row.bands.iter().any(|band| band.level > 0.0) {
        0.0
    } else if sizes.clone().all(|size| size.fract() == 0.0) {
        1.0
    } else if sizes.clone().count() <= n_free {
        sizes.fold(f64::INFINITY, f64::min)
    } else {
        0.0
    };
    step / 12f64.sqrt()
}

/// The χ² of values that are exact but for floating point, under this model error.
pub(super) fn exact_chi2(row: &Row, model_error: f64) -> f64 {
    let error = LEAST_RELATIVE_ERROR * size(row);
    row.bands.len() as f64 * (error / model_error).min(1.0).powi(2)
}
