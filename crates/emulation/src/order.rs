//! Order statistics.

/// The `most` items with the largest scores, largest first, and the earliest first among equals.
pub(crate) fn largest<T: Copy>(items: &[T], score: &dyn Fn(T) -> f64, most: usize) -> Vec<T> {
    let mut items = items.to_vec();
    vecmath::order::sort_by_key(&mut items, |&item| -score(item));
    items.truncate(most);
    items
}
