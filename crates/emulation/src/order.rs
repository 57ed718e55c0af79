//! Order statistics.

/// The value with this share of the others under it; 0 if there are none.
pub(crate) fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    let at = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable_by(at, f64::total_cmp).1
}

/// The `most` items with the largest scores, largest first, and the earliest first among equals.
pub(crate) fn largest<T: Copy>(items: &[T], score: &dyn Fn(T) -> f64, most: usize) -> Vec<T> {
    let order = falling_order(&Vec::from_iter(items.iter().map(|&item| score(item))));
    order.into_iter().take(most).map(|at| items[at]).collect()
}

/// Not generic, since each sort is much code.
fn falling_order(scores: &[f64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..scores.len());
    order.sort_unstable_by(|&a, &b| scores[b].total_cmp(&scores[a]).then(a.cmp(&b)));
    order
}
