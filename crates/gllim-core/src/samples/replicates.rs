//! Samples whose x are the same, or nearly so.

use std::collections::HashMap;

use faer::{Mat, MatRef};
use kmeans::RadiusIndex;
use vecmath::order::sorted;

/// The neighbours of this many points show the distances at which points repeat.
const PROBES: usize = 128;
/// Distances are counted by powers of two, from this many sds down.
const WIDEST: f64 = 1.0;
const OCTAVES: usize = 24;
/// Repeats shrink the number of distinct points to this share or less…
const MOST_DISTINCT: f64 = 0.8;
/// …and doubling their radius leaves this share of them apart. Evenly spread points halve, at least.
const STILL_APART: f64 = 0.85;
/// Fewer clumps than this are classes, not replicates.
const LEAST_CLUMPS: f64 = 16.0;
/// Two values have nothing between them, and more than this are as good as continuous.
const LEVELS: std::ops::RangeInclusive<usize> = 3..=64;
/// The values at a level are this share of the column's range apart, at most.
const JITTER: f64 = 2e-3;
const LEAST_REPEATS: usize = 3;
/// Samples at one level are specimens of a class if this share of y's variance lies among them.
const UNLIKE: f64 = 0.25;

/// The rising levels of parameter `l`, if it has a few that recur.
pub(crate) fn levels_of(x: MatRef<'_, f64>, l: usize) -> Option<Vec<f64>> {
    let values = sorted(x.row(l).iter().copied());
    let jitter = JITTER * (values.last()? - values[0]);
    let level = |group: &[f64]| {
        (group[group.len() - 1] - group[0] <= 4.0 * jitter).then_some(group[group.len() / 2])
    };
    let groups = values.chunk_by(|low, high| high - low <= jitter);
    let levels: Vec<f64> = groups.map(level).collect::<Option<_>>()?;
    let recur = values.len() >= LEAST_REPEATS * levels.len();
    (recur && LEVELS.contains(&levels.len())).then_some(levels)
}

/// Whether these `sets` of equal x are classes, as with grades or labels, rather than replicates.
pub(super) fn are_classes(x: MatRef<'_, f64>, y: MatRef<'_, f64>, sets: &[Vec<usize>]) -> bool {
    let is_discrete = |l: usize| levels_of(x, l).is_some();
    if LEAST_REPEATS * sets.len() > x.ncols() || !(0..x.nrows()).all(is_discrete) {
        return false;
    }
    let y = standardised(y);
    let pairs = || sets.iter().flat_map(|set| set.windows(2));
    let gap = |pair: &[usize]| {
        vecmath::squared_distance(y.col_as_slice(pair[0]), y.col_as_slice(pair[1]))
    };
    let within = 0.5 * pairs().map(gap).sum::<f64>() / pairs().count() as f64;
    let square = |n: usize| vecmath::dot(y.col_as_slice(n), y.col_as_slice(n));
    within > UNLIKE * (0..y.ncols()).map(square).sum::<f64>() / y.ncols() as f64
}

/// The numbers of the columns of `x`, in sets that are equal or far closer than the sets are.
pub(super) fn sets_of_repeats(x: MatRef<'_, f64>) -> Vec<Vec<usize>> {
    let points = standardised(x);
    let mut sets = Vec::<Vec<usize>>::new();
    let mut add = |set: usize, number: usize| {
        sets.resize(sets.len().max(set + 1), Vec::new());
        sets[set].push(number);
    };
    if let Some(radius) = radius_of_repeats(&points) {
        let mut leaders = RadiusIndex::new(x.nrows(), radius);
        for number in 0..x.ncols() {
            let point = points.col_as_slice(number);
            let set = leaders.covering(point).unwrap_or_else(|| {
                leaders.insert(point);
                leaders.len() - 1
            });
            add(set, number);
        }
    } else {
        let values = vecmath::packed_columns(x);
        let bits: Vec<u64> = values.iter().map(|value| (value + 0.0).to_bits()).collect();
        let mut seen = HashMap::with_capacity(x.ncols());
        for number in 0..x.ncols() {
            let (key, next) = (&bits[number * x.nrows()..][..x.nrows()], seen.len());
            add(*seen.entry(key).or_insert(next), number);
        }
    }
    sets
}

/// In units of each column's sd. What cannot be scaled counts as 0.
fn standardised(x: MatRef<'_, f64>) -> Mat<f64> {
    let count = x.ncols() as f64;
    let location = |l: usize| {
        let mean = x.row(l).iter().sum::<f64>() / count;
        let squares: f64 = x.row(l).iter().map(|value| (value - mean).powi(2)).sum();
        (mean, (count / squares).sqrt())
    };
    let locations: Vec<_> = (0..x.nrows()).map(location).collect();
    Mat::from_fn(x.nrows(), x.ncols(), |l, n| {
        let score = (x[(l, n)] - locations[l].0) * locations[l].1;
        if score.is_finite() { score } else { 0.0 }
    })
}

/// The widest radius at which the number of distinct points has a plateau.
fn radius_of_repeats(points: &Mat<f64>) -> Option<f64> {
    let (count, probes) = (points.ncols(), PROBES.min(points.ncols()));
    // A point with m neighbours, itself included, is 1/m of a distinct point.
    let mut distinct = [0.0; OCTAVES];
    for probe in 0..probes {
        let centre = points.col_as_slice(probe * count / probes);
        let mut neighbours = [0usize; OCTAVES];
        for other in 0..count {
            let gaps = centre.iter().zip(points.col_as_slice(other));
            let square: f64 = gaps.map(|(a, b)| (a - b) * (a - b)).sum();
            if square <= WIDEST * WIDEST {
                let octave = 0.5 * (WIDEST * WIDEST / square).log2();
                neighbours[(octave as usize).min(OCTAVES - 1)] += 1;
            }
        }
        let mut within = 0;
        for octave in (0..OCTAVES).rev() {
            within += neighbours[octave];
            distinct[octave] += count as f64 / (probes * within) as f64;
        }
    }
    let is_plateau = |&octave: &usize| {
        (LEAST_CLUMPS..=MOST_DISTINCT * count as f64).contains(&distinct[octave])
            && distinct[octave - 1] >= STILL_APART * distinct[octave]
    };
    let mut octave = (1..OCTAVES).find(is_plateau)?;
    // The narrowest radius on that plateau joins the fewest strangers.
    let level = distinct[octave];
    while octave + 2 < OCTAVES && distinct[octave + 2] <= level / STILL_APART {
        octave += 1;
    }
    Some(WIDEST * 0.5f64.powi(octave as i32))
}
