//! Order statistics.

/// The value with this share of the others under it; 0 if there are none.
pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    let at = ((values.len() - 1) as f64 * share).round() as usize;
    vecmath::order::select(&mut values, at)
}

/// The `most` items with the largest scores, largest first, and the earliest first among equals.
pub(crate) fn largest<T: Copy>(items: &[T], score: &dyn Fn(T) -> f64, most: usize) -> Vec<T> {
    let mut items = items.to_vec();
    vecmath::order::sort_by_key(&mut items, |&item| -score(item));
    items.truncate(most);
    items
}
