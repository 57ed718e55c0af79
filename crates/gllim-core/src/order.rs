//! Order statistics.

/// The values, rising.
pub(crate) fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    vecmath::order::sort(&mut values);
    values
}

/// The least value that this `share` of them does not exceed. Panics if there is none.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    let rank = ((share * values.len() as f64).ceil() as usize).clamp(1, values.len());
    vecmath::order::select(&mut values, rank - 1)
}
