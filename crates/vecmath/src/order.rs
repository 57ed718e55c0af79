//! Sorting by `f64` keys, in their total order. A sort is slow to compile, so these serve all crates.

/// Puts the values in rising order.
pub fn sort(values: &mut [f64]) {
    values.sort_unstable_by(f64::total_cmp);
}

/// The values, in rising order.
pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    sort(&mut values);
    values
}

/// The least value that this `share` of them does not exceed; 0 if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    let rank = ((share * values.len() as f64).ceil() as usize).max(1);
    match rank.min(values.len()) {
        0 => 0.0,
        rank => select(&mut values, rank - 1),
    }
}

/// The value that `rank` others precede. It is left at that place, with no smaller one after it
/// and no larger one before it. Panics if there are not that many.
pub fn select(values: &mut [f64], rank: usize) -> f64 {
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// Puts the items in rising order of their keys. Those with equal keys keep their order.
pub fn sort_by_key<T>(items: &mut [T], key: impl Fn(&T) -> f64) {
    let mut keys = Vec::with_capacity(items.len());
    for (place, item) in items.iter().enumerate() {
        keys.push((key(item), place));
    }
    sort_with_places(&mut keys);
    for place in 0..items.len() {
        // An item that stood before this place has been swapped to where its successor came from.
        let mut from = keys[place].1;
        while from < place {
            from = keys[from].1;
        }
        keys[place].1 = from;
        items.swap(place, from);
    }
}

fn sort_with_places(keys: &mut [(f64, usize)]) {
    keys.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
}
