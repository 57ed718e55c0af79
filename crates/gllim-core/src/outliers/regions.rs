//! Failed samples that fill a thin slab of x, as beyond a threshold or at a resonance.
//!
//! Most of such a sample's nearest neighbours lie outside the slab, so they cannot vouch for it.

use faer::{Mat, MatRef};
use vecmath::dense;

use crate::order::sorted;

/// Two samples stray alike if the cosine between their residuals is this large.
const ALIKE: f64 = 0.8;
/// A slab may hold this many samples for each one that failed.
const MOST_CROWDED: f64 = 3.0;
/// Errors at random places must be less likely than this to fit in so thin a slab.
const CHANCE: f64 = 1e-4;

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

/// Tries slabs across each axis, and across the direction in which the `group` is thinnest.
fn fills_a_slab(group: &Mat<f64>, known: MatRef<'_, f64>, total: usize) -> bool {
    let (dim, count) = group.shape();
    // A slab with so many free numbers can be laid through as many points, whatever they are.
    let is_filled = |normal: MatRef<'_, f64>, free: usize| {
        let [own, all] = [group.as_ref(), known].map(|x| dense::product(normal.transpose(), x));
        let ends = [f64::min, f64::max].map(|end| own.row(0).iter().copied().reduce(end));
        let is_within = |value: &&f64| (ends[0]..=ends[1]).contains(&Some(**value));
        let (within, len) = (
            all.row(0).iter().filter(is_within).count() as f64,
            all.ncols() as f64,
        );
        let expected = MOST_CROWDED * count as f64 * len / total as f64;
        let share = (within + 1.0) / len;
        within <= expected + 2.0 * expected.sqrt()
            && (dim * count) as f64 * share.powf(count as f64 - free as f64) < CHANCE
    };
    // One value that recurs in an otherwise continuous column is a fill value.
    let is_fill = |l: usize| {
        let mut values = sorted(known.row(l).iter().copied().collect());
        values.dedup();
        2 * values.len() > known.ncols() && group.row(l).iter().all(|it| *it == group[(l, 0)])
    };
    if (0..dim).any(is_fill) {
        return false;
    }
    let axes = Mat::identity(dim, dim);
    (0..dim).any(|l| is_filled(axes.subcols(l, 1), 1))
        || count > dim + 1
            && thinnest(group, known).is_some_and(|it| is_filled(it.as_ref(), dim + 1))
}

/// The normal along which the `group` varies least, with each column in units of its `known` range.
fn thinnest(group: &Mat<f64>, known: MatRef<'_, f64>) -> Option<Mat<f64>> {
    let (dim, count) = group.shape();
    let unit = |l: usize| {
        let [low, high] = [f64::min, f64::max].map(|end| known.row(l).iter().copied().reduce(end));
        let mean = group.row(l).iter().sum::<f64>() / count as f64;
        Some((mean, (high? - low?).recip())).filter(|(_, scale)| scale.is_finite())
    };
    let (varying, units): (Vec<usize>, Vec<_>) =
        (0..dim).filter_map(|l| Some((l, unit(l)?))).unzip();
    if varying.len() < 2 {
        return None;
    }
    let scaled = Mat::from_fn(varying.len(), count, |i, n| {
        (group[(varying[i], n)] - units[i].0) * units[i].1
    });
    let scatter = dense::product(scaled.as_ref(), scaled.transpose());
    let (_, vectors) = dense::symmetric_eigen(scatter.as_ref())?;
    let mut normal = Mat::zeros(dim, 1);
    for (i, &l) in varying.iter().enumerate() {
        normal[(l, 0)] = vectors[(i, 0)] * units[i].1;
    }
    Some(normal)
}
