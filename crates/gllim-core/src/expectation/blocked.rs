//! The pass that evaluates every pair by matrix products, for components that overlap.
//!
//! It expands ‖e‖² about the model's overall mean, which costs digits when the noise is small
//! beside the signal. [`Expanded::is_accurate`] says when it does not.

use faer::{Accum, Mat, MatMut, MatRef};
use vecmath::panels::{NEGLIGIBLE_NATS, Scores};
use vecmath::{Aligned, LANES, Simd, Vector, dense, with_simd};

use super::bound::Shape;
use super::kernels;
use super::pruned::room;
use super::tables::{Tables, set_products};
use crate::model::map_in_tasks;
use crate::student::Student;

/// The expansion's terms may be this large: its error is then near 1e-10 in a log density.
const LARGEST_TERM: f64 = 1e6;

/// With f = (1, x), ‖e‖² = `quadratic`ᵀ (row ∘ row) + fᵀ `linear`ᵀ row.
pub(super) struct Expanded {
    /// For each component, a column for each of f and v.
    pub linear: Mat<f64>,
    /// One column for each component.
    pub quadratic: Mat<f64>,
}

impl Expanded {
    /// Whether the terms stay small enough at each component's own samples.
    pub fn is_accurate(tables: &Tables, shapes: &[Shape]) -> bool {
        let size = tables.size;
        let accurate = map_in_tasks(shapes.len(), tables.width, |k| {
            let (component, shape) = (&tables.components[k], &shapes[k]);
            let columns = component.affine_columns();
            let mut white = vec![0.0; tables.width];
            set_products(&mut white, 1.0, columns.col_as_slice(0), &component.centre);
            let mut term = vecmath::dot(&white, &white);
            for l in 0..size.observed {
                let slope = columns.col_as_slice(2 + l);
                let within: f64 = shape.gamma_root.row(l).iter().map(|root| root * root).sum();
                term += vecmath::dot(slope, slope)
                    * (within + component.centre[size.bands + 1 + l].powi(2));
            }
            term <= LARGEST_TERM
        });
        !accurate.contains(&false)
    }

    pub fn new(tables: &Tables) -> Self {
        let (size, features) = (tables.size, tables.features());
        let (used, known) = (tables.origin.len(), 1 + size.observed);
        let mut linear = Mat::zeros(used, size.components * features);
        let mut quadratic = Mat::zeros(size.bands, size.components);
        for (k, component) in tables.components.iter().enumerate() {
            let columns = component.affine_columns();
            let (scale, slopes) = (columns.col_as_slice(0), columns.subcols(1, known));
            set_products(quadratic.col_as_slice_mut(k), 1.0, scale, scale);
            for p in 0..known {
                let out = linear.col_as_slice_mut(k * features + p);
                set_products(out, 2.0, scale, columns.col_as_slice(1 + p));
            }
            let tail = linear.submatrix_mut(size.bands, k * features, known, known);
            dense::multiply(tail, Accum::Replace, slopes.transpose(), slopes, 1.0);
            let mut of_factors = linear.subcols_mut(k * features + known, size.hidden);
            of_factors.copy_from(component.factor_columns().subrows(0, used));
        }
        Self { linear, quadratic }
    }
}

/// A block of samples, and the memory that weighing them takes.
#[derive(Default)]
pub(super) struct Blocked {
    /// The samples, padded to whole vectors.
    len: usize,
    rows: Aligned,
    squares: Aligned,
    /// The rows and the squares of y again, with the samples side by side.
    across: Aligned,
    /// For each component and feature, a value for each sample.
    terms: Aligned,
    /// For each component, each sample's squared distance δ.
    distances: Aligned,
    scores: Scores,
}

impl Blocked {
    /// Weighs packed samples, and returns their log-likelihoods.
    pub fn weigh(&mut self, tables: &Tables, expanded: &Expanded, x: &[f64], y: &[f64]) -> &[f64] {
        let (size, width, used) = (tables.size, tables.width, tables.origin.len());
        let (count, features) = (x.len() / size.observed, tables.features());
        let len = vecmath::padded(count);
        self.len = len;
        let rows = room(&mut self.rows, len * width);
        kernels::load_rows(tables, x, y, rows);
        rows[count * width..].fill(0.0);

        let (across, squares) =
            room(&mut self.across, len * (used + size.bands)).split_at_mut(len * used);
        let stacked = MatRef::from_column_major_slice(rows, width, len).subrows(0, used);
        MatMut::from_column_major_slice_mut(across, len, used).copy_from(stacked.transpose());
        square(across, squares);
        let terms = room(&mut self.terms, len * size.components * features);
        let norms = room(&mut self.distances, len * size.components);
        for (out, values, table) in [
            (&mut *terms, &*across, &expanded.linear),
            (&mut *norms, &*squares, &expanded.quadratic),
        ] {
            let out = MatMut::from_column_major_slice_mut(out, len, table.ncols());
            let values = MatRef::from_column_major_slice(values, len, table.nrows());
            dense::multiply(out, Accum::Replace, values, table.as_ref(), 1.0);
        }

        self.scores.reshape(size.components, count);
        let known = &across[size.bands * len..];
        with_simd!(
            |simd| for (k, terms) in terms.chunks_exact(len * features).enumerate() {
                let (of_known, of_factors) = terms.split_at(known.len());
                let norms = norms[k * len..][..len].as_chunks_mut::<LANES>().0;
                for (terms, known) in of_known.chunks_exact(len).zip(known.chunks_exact(len)) {
                    add_products(simd, norms, 1.0, terms, known);
                }
                for v in of_factors.chunks_exact(len) {
                    add_products(simd, norms, -1.0, v, v);
                }
                let peak = tables.components[k].log_peak;
                let pairs = self.scores.component_mut(k).iter_mut().zip(norms);
                if let Some(student) = tables.tails.get(k) {
                    for (log, norm) in pairs {
                        let spread = spread(simd, student, norm);
                        *log = (vecmath::ln(simd, spread) * -student.power() + peak).to_array();
                    }
                } else {
                    for (log, norm) in pairs {
                        *log = (simd.vector(*norm) * -0.5 + peak).to_array();
                    }
                }
            }
        );
        self.scores.normalise(NEGLIGIBLE_NATS)
    }

    /// Adds each Student component's Σ r and Σ r ln(1 + δ/ν) to `sums`, and turns r into r u.
    pub fn weigh_tails(&mut self, tables: &Tables, count: usize, sums: &mut [f64]) {
        let each = tables.tails.iter().zip(sums.as_chunks_mut::<2>().0);
        with_simd!(|simd| for (k, (student, sums)) in each.enumerate() {
            let weights = self.scores.component_mut(k);
            weights.as_flattened_mut()[count..].fill(0.0);
            let distances = self.distances[k * self.len..].as_chunks().0;
            let (mut total, mut logs) = (simd.zero(), simd.zero());
            let at_centre = simd.splat(student.mean_weight(0.0));
            for (weight, distance) in weights.iter_mut().zip(distances) {
                let (share, spread) = (simd.vector(*weight), spread(simd, student, distance));
                total += share;
                logs = share.mul_add(vecmath::ln(simd, spread), logs);
                *weight = (share * at_centre / spread).to_array();
            }
            sums[0] += total.sum();
            sums[1] += logs.sum();
        });
    }

    /// Adds the weighed block to each component's sums, laid out as by [`Pruned`](super::pruned::Pruned)
    /// but about the overall mean.
    pub fn accumulate(&mut self, tables: &Tables, sums: &mut [f64]) {
        let (size, width, used) = (tables.size, tables.width, tables.origin.len());
        let (len, features) = (self.len, tables.features());
        let terms = &mut self.terms[..len * size.components * features];
        let known = &self.across[size.bands * len..used * len];
        with_simd!(
            |simd| for (k, terms) in terms.chunks_exact_mut(len * features).enumerate() {
                let weights = self.scores.component(k);
                let (of_known, of_factors) = terms.split_at_mut(known.len());
                for (terms, known) in of_known.chunks_exact_mut(len).zip(known.chunks_exact(len)) {
                    let pairs = terms.as_chunks_mut().0.iter_mut().zip(known.as_chunks().0);
                    for ((term, known), weight) in pairs.zip(weights) {
                        *term = (simd.vector(*known) * simd.vector(*weight)).to_array();
                    }
                }
                for v in of_factors.chunks_exact_mut(len) {
                    for (v, weight) in v.as_chunks_mut().0.iter_mut().zip(weights) {
                        *v = (simd.vector(*v) * simd.vector(*weight)).to_array();
                    }
                }
            }
        );
        let rows = &self.rows[..len * width];
        let squares = room(&mut self.squares, len * width);
        square(rows, squares);

        let (cross, of_squares) = sums.split_at_mut(width * size.components * features);
        let weighted = MatRef::from_column_major_slice(terms, len, size.components * features);
        let weights = MatRef::from_column_major_slice_with_stride(
            terms,
            len,
            size.components,
            len * features,
        );
        for (out, values, height, weights) in [
            (cross, rows, used, weighted),
            (of_squares, &*squares, size.bands, weights),
        ] {
            let height = vecmath::padded(height);
            let out = MatMut::from_column_major_slice_mut(out, width, weights.ncols());
            let values = MatRef::from_column_major_slice(values, width, len).subrows(0, height);
            dense::multiply(out.subrows_mut(0, height), Accum::Add, values, weights, 1.0);
        }
    }
}

/// 1 + δ/ν.
#[inline(always)]
fn spread<S: Simd>(simd: S, student: &Student, distance: &[f64; LANES]) -> S::F64 {
    simd.vector(*distance) * student.degrees.recip() + 1.0
}

/// Squares as many values as `out` has room for, a whole number of vectors.
fn square(values: &[f64], out: &mut [f64]) {
    with_simd!(|simd| for (out, values) in
        out.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0)
    {
        *out = (simd.vector(*values) * simd.vector(*values)).to_array();
    });
}

#[inline(always)]
fn add_products<S: Simd>(simd: S, totals: &mut [[f64; LANES]], sign: f64, a: &[f64], b: &[f64]) {
    for ((total, a), b) in totals.iter_mut().zip(a.as_chunks().0).zip(b.as_chunks().0) {
        *total = (simd.vector(*a) * sign)
            .mul_add(simd.vector(*b), simd.vector(*total))
            .to_array();
    }
}

/// Moves one component's sums from the overall mean to its own centre.
pub(super) fn recentre(
    centre: &[f64],
    bands: usize,
    observed: usize,
    cross: &mut [f64],
    squares: &mut [f64],
) {
    let (width, count) = (centre.len(), cross[bands]);
    for ((square, first), centre) in squares.iter_mut().zip(&*cross).zip(centre) {
        *square -= centre * (2.0 * first - count * centre);
    }
    for column in cross.chunks_exact_mut(width) {
        vecmath::add_scaled(column, -column[bands], centre);
    }
    let (first, rest) = cross.split_at_mut(width);
    for (column, c) in rest
        .chunks_exact_mut(width)
        .zip(&centre[bands + 1..][..observed])
    {
        vecmath::add_scaled(column, -c, first);
    }
}
