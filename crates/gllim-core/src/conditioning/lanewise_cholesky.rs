//! Cholesky factors of C + diag(s²) for eight different noises at once, and what they whiten.

use faer::MatRef;
use vecmath::panels::cholesky::{factor_rows, log_volume, multiply_rows};
use vecmath::panels::{Buffer, Lanes};
use vecmath::{Simd, Vector, with_simd};

use super::large_factor::LargeFactor;
use vecmath::panels::triangle;

/// Larger matrices are factored one at a time: eight side by side would not stay in cache.
const MOST_SIDE_BY_SIDE: usize = 120;

/// C, B, and what is taken from the values to leave r.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub matrix: MatRef<'a, f64>,
    pub border: MatRef<'a, f64>,
    pub centre: &'a [f64],
}

/// With L Lᵀ = C + diag(s²), whitens the columns of a border B, and one residual r.
///
/// An infinite variance removes its coordinate: all that is whitened is 0 there.
#[derive(Debug, Default)]
pub(crate) struct LanewiseCholesky {
    dim: usize,
    extra: usize,
    /// The rows of L, with reciprocals on its diagonal; then the columns of L⁻¹ B; then L⁻¹ r.
    rows: Buffer,
    /// A large L is here instead.
    large: LargeFactor,
    /// The lower triangle of the products of those last `extra + 1` rows.
    products: Buffer,
    /// The noise of the present factor.
    variances: Vec<Lanes>,
    log_volume: Lanes,
}

impl LanewiseCholesky {
    /// Forgets the factor, as must be done before a change of C or B.
    pub fn forget(&mut self) {
        self.variances.clear();
        self.large.forget();
    }

    /// Odd, so that a column does not crowd one set of the cache.
    #[inline(always)]
    fn stride(&self) -> usize {
        self.dim | 1
    }

    /// The rows that L takes up.
    #[inline(always)]
    fn factor_rows(&self) -> usize {
        if self.dim > MOST_SIDE_BY_SIDE {
            0
        } else {
            self.dim
        }
    }

    /// Whitens B and r = `values` − centre. It factors again only if the noise has changed.
    pub fn whiten(&mut self, source: Source<'_>, [values, variances]: [&[Lanes]; 2]) {
        (self.dim, self.extra) = source.border.shape();
        let (dim, extra, stride, first) = (self.dim, self.extra, self.stride(), self.factor_rows());
        let rows = self.rows.take((first + extra + 1) * stride);
        let products = self.products.take(triangle(extra + 1));
        let start = |row: usize| row * stride;
        let refactor = first == 0 || self.variances != variances;
        with_simd!(|simd| {
            let residual = rows[(first + extra) * stride..].iter_mut().zip(values);
            for ((entry, value), centre) in residual.zip(source.centre) {
                *entry = (simd.vector(*value) - *centre).to_array();
            }
            if first == 0 {
                let Source { matrix, border, .. } = source;
                self.log_volume = self.large.whiten([matrix, border], variances, rows, stride);
            } else {
                if refactor {
                    variances.clone_into(&mut self.variances);
                    load(simd, source, variances, rows, stride);
                }
                let known = if refactor { 0 } else { dim + extra };
                factor_rows(simd, rows, start, dim, known..dim + extra + 1);
                if refactor {
                    self.log_volume = log_volume(simd, rows, start, dim).to_array();
                }
            }
            for i in if refactor { 0 } else { extra }..=extra {
                let out = &mut products[triangle(i)..][..=i];
                multiply_rows(simd, &rows[first * stride..], start, dim, out);
            }
        });
    }

    /// With W = (C + diag s²)⁻¹: the lower triangle of Bᵀ W B, then Bᵀ W r, then rᵀ W r.
    #[inline(always)]
    pub fn products(&self) -> (&[Lanes], &[Lanes], Lanes) {
        let (gram, last_row) = self.products.rows().split_at(triangle(self.extra));
        (gram, &last_row[..self.extra], last_row[self.extra])
    }

    /// ln |2π (C + diag s²)|, over the coordinates that remain.
    #[inline(always)]
    pub fn log_volume(&self) -> Lanes {
        self.log_volume
    }

    /// ‖L⁻¹ (r − B ξ)‖².
    #[inline(always)]
    pub fn misfit<S: Simd>(&self, simd: S, xi: &[Lanes]) -> S::F64 {
        let (white, stride) = (
            &self.rows.rows()[self.factor_rows() * self.stride()..],
            self.stride(),
        );
        let mut total = simd.zero();
        for j in 0..self.dim {
            let mut residual = simd.vector(white[self.extra * stride + j]);
            for (i, xi) in xi.iter().enumerate() {
                residual = simd
                    .vector(*xi)
                    .neg_mul_add(simd.vector(white[i * stride + j]), residual);
            }
            total = residual.mul_add(residual, total);
        }
        total
    }
}

/// Lays out the lower triangle of C + diag(s²), and the columns of B under it.
#[inline(always)]
fn load<S: Simd>(
    simd: S,
    source: Source<'_>,
    variances: &[Lanes],
    rows: &mut [Lanes],
    stride: usize,
) {
    let (dim, extra) = source.border.shape();
    for (i, row) in rows.chunks_exact_mut(stride).take(dim + extra).enumerate() {
        let row = &mut row[..dim.min(i + 1)];
        let entries = if i < dim {
            source.matrix.col(i)
        } else {
            source.border.col(i - dim)
        };
        for (entry, value) in row.iter_mut().zip(entries.iter()) {
            *entry = simd.splat(*value).to_array();
        }
        if i < dim {
            row[i] = (simd.vector(row[i]) + simd.vector(variances[i])).to_array();
        }
    }
}
