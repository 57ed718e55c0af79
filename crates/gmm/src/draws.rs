//! Drawing from a mixture.

use covariance::{Covariance, Form};
use rand::Rng;
use vecmath::{LANES, Simd, Vector, with_simd};

use vecmath::panels::Lanes;
use vecmath::variates::{fill_normal, fill_uniform};

/// Normal variates are made about this many at a time.
const BATCH_VALUES: usize = 1024;
/// Past this many components, a search beats comparing with each.
const MOST_SCANNED: usize = 64;

/// Fills `out` with draws, end to end. `prepare(k)` is called once for each component that is drawn.
pub(crate) fn draw<E>(
    weights: &[f64],
    dim: usize,
    mut prepare: impl FnMut(usize) -> Result<Normal, E>,
    out: &mut [f64],
    rng: &mut dyn Rng,
) -> Result<(), E> {
    assert!(
        out.len().is_multiple_of(dim),
        "room for a whole number of draws"
    );
    let mut total = 0.0;
    let add = |weight: &f64| {
        total += weight;
        total
    };
    let cumulative: Vec<f64> = weights.iter().map(add).collect();
    let edges = &cumulative[..weights.len() - 1];

    let batch = BATCH_VALUES.div_ceil(dim).min(out.len() / dim).max(1);
    // Whole vectors are read and written: what runs past a draw's end is overwritten by the next.
    let mut room = vec![0.0; batch + 2 * (batch * dim + LANES)];
    let (picks, room) = room.split_at_mut(batch);
    let (normals, draws) = room.split_at_mut(batch * dim + LANES);
    let mut laws = vec![None; weights.len()];
    for out in out.chunks_mut(batch * dim) {
        let picks = &mut picks[..out.len() / dim];
        if !edges.is_empty() {
            fill_uniform(rng, picks);
            pick(edges, total, picks);
        }
        for k in picks.iter().map(|pick| *pick as i32 as usize) {
            if laws[k].is_none() {
                laws[k] = Some(prepare(k)?);
            }
        }
        fill_normal(rng, &mut normals[..out.len()]);
        let law = |k: f64| {
            laws[k as i32 as usize]
                .as_ref()
                .expect("prepared when it was picked")
        };
        if dim == 1 {
            for ((draw, normal), &k) in out.iter_mut().zip(&*normals).zip(&*picks) {
                *draw = law(k).vectors[0][0] + law(k).vectors[1][0] * normal;
            }
            continue;
        }
        with_simd!(|simd| for (i, &k) in picks.iter().enumerate() {
            law(k).transform(simd, dim, &normals[i * dim..], &mut draws[i * dim..]);
        });
        out.copy_from_slice(&draws[..out.len()]);
    }
    Ok(())
}

/// Replaces each level in (0, 1) by the number of `edges` under that share of the `total`.
fn pick(edges: &[f64], total: f64, levels: &mut [f64]) {
    if edges.len() > MOST_SCANNED {
        for level in levels {
            *level = edges.partition_point(|edge| *edge <= *level * total) as f64;
        }
        return;
    }
    with_simd!(|simd| for levels in levels.chunks_mut(LANES) {
        let (level, mut count) = (simd.load_partial(levels, 0.0) * total, simd.zero());
        for edge in edges {
            count += simd
                .splat(1.0)
                .keep(simd.splat(*edge).le(level), simd.zero());
        }
        count.store_partial(levels);
    });
}

/// A Gaussian N(μ, L Lᵀ), laid out for vectors.
#[derive(Clone)]
pub(crate) struct Normal {
    diagonal: bool,
    /// For each [`LANES`] coordinates in turn: μ, then L's diagonal or its columns up to that.
    vectors: Vec<Lanes>,
}

impl Normal {
    pub fn new(mean: &[f64], covariance: &impl Covariance) -> Self {
        let (dim, form) = (mean.len(), covariance.form());
        let diagonal = covariance.is_diagonal();
        let mut of_blocks = faer::Mat::new();
        if let Form::Blocks(_) = form {
            of_blocks = faer::Mat::identity(dim, dim);
            covariance.colour(of_blocks.as_mut());
        }
        let factor = match form {
            Form::Dense { factor, .. } => factor,
            _ => of_blocks.as_ref(),
        };
        let mut vectors = Vec::with_capacity(dim + 2);
        for first in (0..dim).step_by(LANES) {
            let rows: [usize; LANES] = std::array::from_fn(|lane| (dim - 1).min(first + lane));
            vectors.push(rows.map(|i| mean[i]));
            if !diagonal {
                vectors.extend((0..dim.min(first + LANES)).map(|j| rows.map(|i| factor[(i, j)])));
            } else {
                vectors.push(rows.map(|i| covariance.entry(i, i).sqrt()));
            }
        }
        Self { diagonal, vectors }
    }

    /// Writes μ + L `normals`, padded to whole vectors.
    #[inline(always)]
    fn transform<S: Simd>(&self, simd: S, dim: usize, normals: &[f64], draw: &mut [f64]) {
        let (mut first, mut vectors) = (0, &self.vectors[..]);
        while let [mean, rest @ ..] = vectors {
            let (root, mut shift);
            if self.diagonal {
                (root, vectors) = rest.split_at(1);
                shift = simd.vector(root[0]) * simd.load(&normals[first..]);
            } else {
                ((root, vectors), shift) = (rest.split_at(dim.min(first + LANES)), simd.zero());
                for (column, normal) in root.iter().zip(normals) {
                    shift = simd.vector(*column).mul_add(simd.splat(*normal), shift);
                }
            }
            (simd.vector(*mean) + shift).store(&mut draw[first..]);
            first += LANES;
        }
    }
}
