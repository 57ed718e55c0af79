//! Failed samples that fill a thin slab of x, flat or curved, as beyond a threshold or at a resonance.
//!
//! Most of such a sample's nearest neighbours lie outside the slab, so they cannot vouch for it.

use faer::{Mat, MatRef};
use vecmath::dense;
use vecmath::order::{quantile, sorted};

/// Two samples stray alike if the cosine between their residuals is this large.
const ALIKE: f64 = 0.8;
/// A slab may hold this many samples for each one that failed, since others vouch for most of a thick one.
const MOST_CROWDED: f64 = 8.0;
/// Errors at random places must be less likely than this to fit in so thin a slab.
const CHANCE: f64 = 1e-4;
/// The highest degree of a polynomial that bends a slab, and the most terms that it may have.
const MOST_DEGREE: usize = 8;
const MOST_TERMS: usize = 44;
/// Among at most this many columns, a slab may bend in each pair alone.
const MOST_PAIRED: usize = 12;
/// In sds of a polynomial over the known samples, the differences that count as rounding.
const ROUNDING: f64 = 1e-6;

/// The rising numbers of those failed samples, at `x` and with residuals in these unit
/// `directions`, that fill a slab. `known` is the x of a fair share of the `total` samples.
pub(super) fn thin_regions(
    x: MatRef<'_, f64>,
    directions: &Mat<f64>,
    known: MatRef<'_, f64>,
    total: usize,
) -> Vec<usize> {
    let cosines = dense::product(directions.transpose(), directions.as_ref());
    let [mut is_grouped, mut is_found] = [(); 2].map(|()| vec![false; x.ncols()]);
    for first in 0..x.ncols() {
        if std::mem::replace(&mut is_grouped[first], true) {
            continue;
        }
        // Single linkage, since residuals turn slowly along a region.
        let (mut group, mut next) = (vec![first], 0);
        while let Some(&member) = group.get(next) {
            for (other, is_grouped) in is_grouped.iter_mut().enumerate() {
                if !*is_grouped && cosines[(other, member)] > ALIKE {
                    *is_grouped = true;
                    group.push(other);
                }
            }
            next += 1;
        }
        let own = Mat::from_fn(x.nrows(), group.len(), |l, i| x[(l, group[i])]);
        if group.len() > 2 && fills_a_slab(&own, known, total) {
            group.iter().for_each(|&member| is_found[member] = true);
        }
    }
    (0..x.ncols()).filter(|&n| is_found[n]).collect()
}

/// A slab lies between two levels of a polynomial of one column, of two, or of them all.
fn fills_a_slab(group: &Mat<f64>, known: MatRef<'_, f64>, total: usize) -> bool {
    let (dim, count) = group.shape();
    // One value that recurs in an otherwise continuous column is a fill value.
    let is_fill = |l: usize| {
        let mut values = sorted(known.row(l).iter().copied());
        values.dedup();
        2 * values.len() > known.ncols() && group.row(l).iter().all(|it| *it == group[(l, 0)])
    };
    if (0..dim).any(is_fill) {
        return false;
    }
    let mut sets = Vec::from_iter((0..dim).map(|l| vec![l]));
    if (3..=MOST_PAIRED).contains(&dim) {
        sets.extend((0..dim).flat_map(|l| (0..l).map(move |other| vec![other, l])));
    }
    sets.extend((dim > 1).then(|| Vec::from_iter(0..dim)));

    let both = standardised_after(group, known);
    let is_filled = |columns: &[usize], degree: usize| {
        let terms = monomials(&both, columns, degree);
        let Some(levels) = thinnest_combination(&terms, count) else {
            return false;
        };
        let (own, all) = levels.split_at(count);
        let ends = quantile(own.iter().copied(), 0.0) - ROUNDING
            ..=quantile(own.iter().copied(), 1.0) + ROUNDING;
        let within = all.iter().filter(|level| ends.contains(level)).count() as f64;
        let expected = MOST_CROWDED * (count * all.len()) as f64 / total as f64;
        let share = (within + 1.0) / all.len() as f64;
        // A slab can be laid through any points that are as many as its terms.
        let free = terms.ncols();
        let log_chance =
            (sets.len() as f64 * choose(count, free)).ln() + (count - free) as f64 * share.ln();
        within <= expected + 2.0 * expected.sqrt() && log_chance < CHANCE.ln()
    };
    sets.iter().any(|columns| {
        let is_determined = |&degree: &usize| {
            let terms = choose(columns.len() + degree, degree).round() as usize - 1;
            terms + 2 * degree <= count && (degree == 1 || terms <= MOST_TERMS)
        };
        let mut degrees = (1..=MOST_DEGREE).take_while(is_determined);
        degrees.any(|degree| is_filled(columns, degree))
    })
}

/// The binomial coefficient.
fn choose(n: usize, k: usize) -> f64 {
    (0..k).map(|i| (n - i) as f64 / (k - i) as f64).product()
}

/// The `group` and then the `known` samples, one in each row, scaled to the known range.
fn standardised_after(group: &Mat<f64>, known: MatRef<'_, f64>) -> Mat<f64> {
    let (dim, count) = group.shape();
    let range = |l: usize| [0.0, 1.0].map(|end| quantile(known.row(l).iter().copied(), end));
    let ranges = Vec::from_iter((0..dim).map(range));
    Mat::from_fn(count + known.ncols(), dim, |n, l| {
        let [low, high] = ranges[l];
        let value = (n.checked_sub(count)).map_or_else(|| group[(l, n)], |n| known[(l, n)]);
        let scaled = (2.0 * value - low - high) / (high - low);
        if scaled.is_finite() { scaled } else { 0.0 }
    })
}

/// For each row of `x`, every product of 1 to `degree` of its values in these `columns`.
fn monomials(x: &Mat<f64>, columns: &[usize], degree: usize) -> Mat<f64> {
    // A term's degree, the place of its last factor among the columns, and its values.
    let (mut terms, mut next) = (vec![(0, 0, vec![1.0; x.nrows()])], 0);
    while let Some((power, last, values)) = terms.get(next).filter(|it| it.0 < degree).cloned() {
        for (place, &l) in columns.iter().enumerate().skip(last) {
            let products = values.iter().zip(x.col_as_slice(l)).map(|(a, b)| a * b);
            terms.push((power + 1, place, products.collect()));
        }
        next += 1;
    }
    Mat::from_fn(x.nrows(), terms.len() - 1, |n, j| terms[j + 1].2[n])
}

/// Each row's value of the combination of `terms` that varies least over the first `count` rows,
/// among those with variance 1 over the others.
fn thinnest_combination(terms: &Mat<f64>, count: usize) -> Option<Vec<f64>> {
    let covariance = |rows: MatRef<'_, f64>| {
        let len = rows.nrows() as f64;
        let means = Vec::from_iter(rows.col_iter().map(|all| all.iter().sum::<f64>() / len));
        let scale = len.sqrt().recip();
        let centred = Mat::from_fn(rows.nrows(), rows.ncols(), |n, j| {
            (rows[(n, j)] - means[j]) * scale
        });
        dense::product(centred.transpose(), centred.as_ref())
    };
    let (own, known) = terms.split_at_row(count);
    let (variances, axes) = dense::symmetric_eigen(covariance(known).as_ref())?;
    // Constant or discrete columns make some terms redundant.
    let first = variances.partition_point(|it| *it <= 1e-12 * variances[variances.len() - 1]);
    if first == variances.len() {
        return None;
    }
    let whitener = Mat::from_fn(variances.len(), variances.len() - first, |i, j| {
        axes[(i, first + j)] / variances[first + j].sqrt()
    });
    let white = dense::product(own, whitener.as_ref());
    let (_, directions) = dense::symmetric_eigen(covariance(white.as_ref()).as_ref())?;
    let weights = dense::product(whitener.as_ref(), directions.subcols(0, 1));
    let levels = dense::product(terms.as_ref(), weights.as_ref());
    Some(levels.col_as_slice(0).to_vec())
}
