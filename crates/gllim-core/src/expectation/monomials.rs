//! The pass for short rows with no hidden factors, when components overlap.
//!
//! A log density is linear in the products of a row's values, and the M step's sums are those of
//! the same products. Made once for all the components, they leave two plain matrix products.

use faer::{Accum, Mat, MatMut, MatRef};
use vecmath::panels::{Buffer, NEGLIGIBLE_NATS, Scores, gather};
use vecmath::{Aligned, LANES, Simd, Vector, dense, with_simd};

use super::blocked::Expanded;
use super::kernels;
use super::pruned::room;
use super::tables::Tables;
use crate::Dimensions;

pub(super) struct Polynomials {
    /// The two places in a row of each product: each value with 1 and each x, then y's squares.
    terms: Vec<[usize; 2]>,
    /// Each component's log joint density, as a column.
    coefficients: Mat<f64>,
}

impl Polynomials {
    pub fn n_terms(size: Dimensions) -> usize {
        let known = 1 + size.observed;
        size.bands * (known + 1) + known * (known + 1) / 2
    }

    pub fn new(tables: &Tables) -> Self {
        let (bands, known, expanded) =
            (tables.size.bands, tables.features(), Expanded::new(tables));
        let with_known = (bands..bands + known).flat_map(|j| (0..=j).map(move |i| [i, j]));
        let terms: Vec<_> = with_known.chain((0..bands).map(|i| [i, i])).collect();
        let coefficient = |term: usize, k: usize| {
            let [i, j] = terms[term];
            let Some(feature) = j.checked_sub(bands) else {
                return -0.5 * expanded.quadratic[(i, k)];
            };
            let entry = expanded.linear[(i, k * known + feature)];
            match i {
                _ if (i, j) == (bands, bands) => tables.components[k].log_peak - 0.5 * entry,
                // Two of (1, x) stand for both their orders.
                _ if (bands..j).contains(&i) => -entry,
                _ => -0.5 * entry,
            }
        };
        let coefficients = Mat::from_fn(terms.len(), tables.size.components, coefficient);
        Self {
            terms,
            coefficients,
        }
    }
}

/// A block of samples, and the memory that weighing them takes.
#[derive(Default)]
pub(super) struct Monomials {
    /// The samples, padded to whole vectors.
    len: usize,
    /// Rows of panels, for y and for x.
    panels: [Buffer; 2],
    everyone: Vec<u32>,
    /// For each place in a row and then each term, a value for each sample.
    values: Aligned,
    scores: Scores,
    sums: Vec<f64>,
}

impl Monomials {
    /// Weighs packed samples, and returns their log-likelihoods.
    pub fn weigh(
        &mut self,
        tables: &Tables,
        polynomials: &Polynomials,
        x: &[f64],
        y: &[f64],
    ) -> &[f64] {
        let (size, used, terms) = (tables.size, tables.origin.len(), &polynomials.terms);
        let count = x.len() / size.observed;
        // An odd number of vectors, so that the terms do not crowd one set of the cache.
        let n_panels = count.div_ceil(LANES) | 1;
        self.len = n_panels * LANES;
        self.everyone.clear();
        self.everyone
            .extend((0..self.len).map(|i| i.min(count - 1) as u32));
        let values = room(&mut self.values, self.len * (used + terms.len()));
        let (places, products) = values.as_chunks_mut().0.split_at_mut(used * n_panels);
        let [of_y, of_x] = &mut self.panels;
        let (of_y, of_x) = (
            of_y.take(n_panels * size.bands),
            of_x.take(n_panels * size.observed),
        );
        gather(y, size.bands, &self.everyone, of_y);
        gather(x, size.observed, &self.everyone, of_x);
        with_simd!(|simd| {
            for (i, place) in places.chunks_exact_mut(n_panels).enumerate() {
                let (panels, dim) = match i.checked_sub(size.bands) {
                    None => (&of_y[i..], size.bands),
                    Some(0) => {
                        // The padding has no weight in any sum.
                        place.as_flattened_mut()[..count].fill(1.0);
                        place.as_flattened_mut()[count..].fill(0.0);
                        continue;
                    }
                    Some(feature) => (&of_x[feature - 1..], size.observed),
                };
                for (out, row) in place.iter_mut().zip(panels.iter().step_by(dim)) {
                    *out = (simd.vector(*row) - tables.origin[i]).to_array();
                }
                place.as_flattened_mut()[count..].fill(0.0);
            }
            for ([i, j], out) in terms.iter().zip(products.chunks_exact_mut(n_panels)) {
                let factors = places[i * n_panels..].iter().zip(&places[j * n_panels..]);
                for (out, (a, b)) in out.iter_mut().zip(factors) {
                    *out = (simd.vector(*a) * simd.vector(*b)).to_array();
                }
            }
        });
        self.scores.reshape(size.components, self.len);
        let logs = self
            .scores
            .components_mut(0..size.components)
            .as_flattened_mut();
        dense::multiply(
            MatMut::from_column_major_slice_mut(logs, self.len, size.components),
            Accum::Replace,
            MatRef::from_column_major_slice(products.as_flattened(), self.len, terms.len()),
            polynomials.coefficients.as_ref(),
            1.0,
        );
        &self.scores.normalise(NEGLIGIBLE_NATS)[..count]
    }

    /// Adds the weighed block to each component's sums, laid out as by
    /// [`Blocked`](super::blocked::Blocked).
    pub fn accumulate(&mut self, tables: &Tables, polynomials: &Polynomials, sums: &mut [f64]) {
        let (size, width, terms) = (tables.size, tables.width, &polynomials.terms);
        let products = &self.values[self.len * tables.origin.len()..][..self.len * terms.len()];
        let weights = self
            .scores
            .components_mut(0..size.components)
            .as_flattened();
        self.everyone.clear();
        self.everyone.extend(0..size.components as u32);
        self.sums.resize(size.components * terms.len(), 0.0);
        kernels::products(products, weights, self.len, &self.everyone, &mut self.sums);

        let (cross, squares) = sums.split_at_mut(width * size.components * tables.features());
        let each = cross
            .chunks_exact_mut(width * tables.features())
            .zip(squares.chunks_exact_mut(width));
        for ((cross, squares), found) in each.zip(self.sums.chunks_exact(terms.len())) {
            for (&[i, j], sum) in terms.iter().zip(found) {
                let Some(feature) = j.checked_sub(size.bands) else {
                    squares[i] += sum;
                    continue;
                };
                cross[feature * width + i] += sum;
                if (size.bands..j).contains(&i) {
                    cross[(i - size.bands) * width + j] += sum;
                }
            }
        }
    }
}
