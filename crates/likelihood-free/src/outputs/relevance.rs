//! Which outputs say something about the parameters.
//!
//! An output that is pure noise, or that others determine, only adds errors to a learnt likelihood.

use faer::{Mat, MatRef};
use inverse_problem::Error;
use vecmath::order::sorted;

use super::column::ColumnMap;
use super::varying_columns;
use crate::algebra::{
    Standardiser, independent_columns, linear_features, mean_products, quadratic_features,
    residuals, select_columns, select_rows, whitened,
};

/// So few outputs cost too little to risk dropping one.
const ALWAYS_KEPT: usize = 8;
/// A test passes by chance with a probability under exp(−this).
const NATS: f64 = 6.0;
/// The same for one of the many tests on pairs of outputs, in standard deviations.
const PAIR_THRESHOLD: f64 = 5.0;
/// The multiplications that the tests on pairs may take.
const PAIR_WORK: usize = 1 << 30;
const BINS: usize = 16;

/// The outputs that matter, by their column.
#[derive(Debug, Default)]
pub(crate) struct Relevance {
    pub columns: Vec<usize>,
    /// The pairs whose covariance depends on the parameters, the plainest first. A column paired
    /// with itself stands for its variance.
    pub pairs: Vec<[usize; 2]>,
}

impl Relevance {
    pub fn find(inputs: MatRef<f64>, outputs: MatRef<f64>) -> Result<Self, Error> {
        let mut columns = varying_columns(outputs);
        let mut values = select_columns(outputs, &columns);
        let mut mapped = values.clone();
        for j in 0..columns.len() {
            let map = ColumnMap::plain(values.col_as_slice(j));
            mapped
                .col_as_slice_mut(j)
                .iter_mut()
                .for_each(|value| *value = map.apply(*value));
        }
        // One enormous simulation would make all its outputs seem dependent.
        let is_moderate = |row: &usize| mapped.row(*row).norm_max() < 10.0;
        let moderate: Vec<usize> = (0..values.nrows()).filter(is_moderate).collect();
        if moderate.len() > 2 * columns.len() + 20 {
            values = select_rows(values.as_ref(), &moderate);
            let varying = varying_columns(values.as_ref());
            let mut kept = independent_columns(values.as_ref(), 1e-11);
            kept.extend((0..columns.len()).filter(|j| varying.binary_search(j).is_err()));
            kept.sort_unstable();
            kept.dedup();
            mapped = select_columns(mapped.as_ref(), &kept);
            columns = kept.into_iter().map(|j| columns[j]).collect();
        }
        if columns.len() <= ALWAYS_KEPT {
            return Ok(Self {
                columns,
                pairs: Vec::new(),
            });
        }

        let inputs = whitened(inputs)?;
        let mut matters = depend_on(inputs.as_ref(), mapped.as_ref())?;
        let noise = residuals(quadratic_features(inputs.as_ref()).as_ref(), mapped)?;
        let noise = Standardiser::of_columns(noise.as_ref()).apply(noise.as_ref());
        let sizes = Mat::from_fn(noise.nrows(), noise.ncols(), |i, j| {
            noise[(i, j)].abs().min(4.0)
        });
        let spreads = depend_on(inputs.as_ref(), sizes.as_ref())?;
        let mut pairs: Vec<_> = (0..columns.len())
            .filter(|&j| spreads[j])
            .map(|j| [j, j])
            .collect();
        pairs.extend(varying_covariances(inputs.as_ref(), noise.as_ref()));
        pairs.iter().flatten().for_each(|&j| matters[j] = true);

        // An output that shares its noise with one that matters helps to remove that noise.
        let correlations = mean_products(noise.as_ref(), noise.as_ref());
        let least = PAIR_THRESHOLD / (noise.nrows() as f64).sqrt();
        let helps = |j: &usize| {
            (0..columns.len())
                .any(|i| matters[i] && (i == *j || correlations[(i, *j)].abs() > least))
        };
        let kept: Vec<usize> = (0..columns.len())
            .filter(helps)
            .map(|j| columns[j])
            .collect();
        Ok(Self {
            pairs: pairs
                .into_iter()
                .map(|pair| pair.map(|j| columns[j]))
                .collect(),
            // With no sign of any dependence, the models may yet find one that these tests miss.
            columns: if kept.is_empty() { columns } else { kept },
        })
    }
}

/// Whether each column's mean varies with the `inputs`: linearly, quadratically, or along any one.
pub(super) fn depend_on(inputs: MatRef<f64>, samples: MatRef<f64>) -> Result<Vec<bool>, Error> {
    let (count, samples) = (
        inputs.nrows(),
        Standardiser::of_columns(samples).apply(samples),
    );
    // χ² exceeds n + 2 √(n t) + 2 t with probability under exp(−t) (Laurent and Massart 2000).
    let bound = |freedom: usize| freedom as f64 + 2.0 * (freedom as f64 * NATS).sqrt() + 2.0 * NATS;
    let mut depends = vec![false; samples.ncols()];
    for features in [linear_features(inputs), quadratic_features(inputs)] {
        let left = residuals(features.as_ref(), samples.clone())?;
        for (j, depends) in depends.iter_mut().enumerate() {
            *depends |= count as f64 - left.col(j).squared_norm_l2() > bound(features.ncols() - 1);
        }
    }
    for input in inputs.col_iter() {
        let values: Vec<f64> = input.iter().copied().collect();
        let order = sorted(values.clone());
        let bin_of = |value: &f64| order.partition_point(|other| other < value) * BINS / count;
        let bins: Vec<usize> = values.iter().map(bin_of).collect();
        for (j, depends) in depends
            .iter_mut()
            .enumerate()
            .filter(|(_, depends)| !**depends)
        {
            let mut sums = [0.0; BINS];
            bins.iter()
                .zip(samples.col_as_slice(j))
                .for_each(|(bin, value)| sums[*bin] += value);
            *depends = vecmath::dot(&sums, &sums) * BINS as f64 / count as f64 > bound(BINS - 1);
        }
    }
    Ok(depends)
}

/// The pairs of columns whose product varies linearly with some input, the plainest first. There
/// are no more of them than of columns.
fn varying_covariances(inputs: MatRef<f64>, noise: MatRef<f64>) -> Vec<[usize; 2]> {
    let width = noise.ncols();
    let count = (PAIR_WORK / (width * width * inputs.ncols()))
        .max(500)
        .min(noise.nrows());
    let inputs = inputs.subrows(0, count);
    let inputs = Standardiser::of_columns(inputs).apply(inputs);
    // Signs keep the test valid under heavy tails.
    let signs = Mat::from_fn(count, width, |i, j| noise[(i, j)].signum());
    let mut strengths = Mat::<f64>::zeros(width, width);
    for input in inputs.col_iter() {
        let weighted = Mat::from_fn(count, width, |i, j| signs[(i, j)] * input[i]);
        let products = mean_products(weighted.as_ref(), signs.as_ref());
        strengths = Mat::from_fn(width, width, |i, j| {
            strengths[(i, j)].max(products[(i, j)].abs())
        });
    }
    let least = PAIR_THRESHOLD / (count as f64).sqrt();
    let pairs = (0..width).flat_map(|j| (0..j).map(move |i| [i, j]));
    let mut pairs: Vec<_> = pairs.filter(|&[i, j]| strengths[(i, j)] > least).collect();
    vecmath::order::sort_by_key(&mut pairs, |pair| -strengths[(pair[0], pair[1])]);
    pairs.truncate(width);
    pairs
}
