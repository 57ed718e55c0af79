//! Drawing from a mixture.

use covariance::{Covariance, Form};
use rand::{Rng, RngExt};
use vecmath::{LANES, Simd, Vector, with_simd};

use crate::variates::fill_normal;

/// Normal variates are made about this many at a time.
const BATCH_VALUES: usize = 1024;

/// Fills `out` with draws, end to end. `root(k)` is called once for each component that is drawn.
pub(crate) fn draw<E>(
    weights: &[f64],
    means: &[f64],
    mut root: impl FnMut(usize) -> Result<Root, E>,
    out: &mut [f64],
    rng: &mut dyn Rng,
) -> Result<(), E> {
    let dim = means.len() / weights.len();
    assert!(
        out.len().is_multiple_of(dim),
        "room for a whole number of draws"
    );
    let mut total = 0.0;
    let add = |weight: &f64| {
        total += weight;
        total
    };
    let cumulative: Vec<f64> = weights[..weights.len() - 1].iter().map(add).collect();
    let total = total + weights[weights.len() - 1];

    let batch = BATCH_VALUES.div_ceil(dim).min(out.len() / dim).max(1);
    let (mut normals, mut words) = (vec![0.0; batch * dim], vec![0u64; batch]);
    let mut roots = Vec::new();
    let mut places = vec![usize::MAX; weights.len()];
    let mut chosen = Vec::with_capacity(batch);
    for out in out.chunks_mut(batch * dim) {
        let words = &mut words[..out.len() / dim];
        rng.fill(words);
        chosen.clear();
        for word in words {
            let level = (*word >> 11) as f64 / (1u64 << 53) as f64 * total;
            let k = cumulative.partition_point(|sum| *sum <= level);
            if places[k] == usize::MAX {
                places[k] = roots.len();
                roots.push(root(k)?);
            }
            chosen.push(k);
        }
        fill_normal(rng, &mut normals[..out.len()]);
        let draws = out.chunks_exact_mut(dim).zip(normals.chunks_exact(dim));
        with_simd!(|simd| for ((draw, normals), &k) in draws.zip(&chosen) {
            roots[places[k]].apply(simd, &means[k * dim..][..dim], normals, draw);
        });
    }
    Ok(())
}

/// A covariance's Cholesky factor, laid out for vectors.
pub(crate) enum Root {
    Diagonal(Vec<f64>),
    /// For each [`LANES`] rows in turn, their columns as far as the diagonal goes.
    Dense(Vec<[f64; LANES]>),
}

impl Root {
    pub fn of(covariance: &impl Covariance) -> Self {
        let Form::Dense { factor, .. } = covariance.form() else {
            return Self::Diagonal(covariance.variances().into_iter().map(f64::sqrt).collect());
        };
        let (dim, mut columns) = (factor.nrows(), Vec::new());
        for first in (0..dim).step_by(LANES) {
            let entry = |i: usize, j| {
                if first + i < dim {
                    factor[(first + i, j)]
                } else {
                    0.0
                }
            };
            columns
                .extend((0..dim.min(first + LANES)).map(|j| std::array::from_fn(|i| entry(i, j))));
        }
        Self::Dense(columns)
    }

    /// Writes `mean` + L `normals`.
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, mean: &[f64], normals: &[f64], draw: &mut [f64]) {
        let mut used = 0;
        for first in (0..mean.len()).step_by(LANES) {
            let mut shift = simd.zero();
            match self {
                Self::Diagonal(sds) => {
                    shift = simd.load_partial(&sds[first..], 0.0)
                        * simd.load_partial(&normals[first..], 0.0);
                }
                Self::Dense(columns) => {
                    let normals = &normals[..mean.len().min(first + LANES)];
                    for (column, normal) in columns[used..].iter().zip(normals) {
                        shift = simd.vector(*column).mul_add(simd.splat(*normal), shift);
                    }
                    used += normals.len();
                }
            }
            (simd.load_partial(&mean[first..], 0.0) + shift).store_partial(&mut draw[first..]);
        }
    }
}
