//! A Student density in a [`Basis`].

use vecmath::{Simd, Vector, exp};

use super::basis::Basis;
use crate::draws::Points;
use crate::draws::tile::{TILE, Tile, VECTORS, combine, load_tile, store_tile};
use crate::small::Cholesky;

/// The degrees of freedom. They are even, and rise with the dimension: there a heavy tail wastes
/// more draws.
pub(super) fn freedom(dim: usize) -> usize {
    (6 + 2 * (dim / 8)).min(60)
}

#[derive(Clone, Debug)]
pub(crate) struct Student {
    basis: Basis,
    origin: Vec<f64>,
    /// For each coordinate, [`Basis::n_terms`] coefficients of its standard score. Those after its
    /// own term are zero.
    whitener: Vec<f64>,
    /// For each coordinate, the constant of its standard score.
    offsets: Vec<f64>,
    /// Half the scale matrix's log determinant.
    log_volume: f64,
}

impl Student {
    /// From the mean and the scale matrix of the terms.
    pub(super) fn new(basis: Basis, origin: Vec<f64>, mean: &[f64], scale: &Cholesky) -> Self {
        let mut whitener = vec![0.0; origin.len() * mean.len()];
        let mut offsets = Vec::with_capacity(origin.len());
        for (position, row) in whitener.chunks_exact_mut(mean.len()).enumerate() {
            let term = basis.term_of(position);
            row[term] = 1.0;
            scale.solve_transposed(&mut row[..=term]);
            offsets.push(-row.iter().zip(mean).map(|(w, m)| w * m).sum::<f64>());
        }
        Self {
            log_volume: basis.log_volume(scale),
            basis,
            origin,
            whitener,
            offsets,
        }
    }

    /// A component in the cube's own coordinates.
    pub fn plain(centre: Vec<f64>, scale: &Cholesky) -> Self {
        let dim = centre.len();
        Self::new(Basis::plain(dim), centre, &vec![0.0; dim], scale)
    }

    pub(super) fn frame(&self) -> (&Basis, &[f64]) {
        (&self.basis, &self.origin)
    }

    pub fn log_volume(&self) -> f64 {
        self.log_volume
    }

    /// The same ridge, longer by `factor` in the coordinates that lead it and no thicker.
    pub(super) fn stretched(&self, factor: f64) -> Self {
        let mut longer = self.clone();
        let leading = self.basis.bending.max(1);
        let rows = &mut longer.whitener[..leading * self.basis.n_terms()];
        (rows.iter_mut().chain(&mut longer.offsets[..leading])).for_each(|value| *value /= factor);
        longer.log_volume += leading as f64 * factor.ln();
        longer
    }

    /// The coefficients of one coordinate's standard score, its own last.
    #[inline(always)]
    fn row(&self, position: usize) -> &[f64] {
        &self.whitener[position * self.basis.n_terms()..][..=self.basis.term_of(position)]
    }

    /// How far the log density of a plain component lies below its peak at `x`.
    pub fn fall(&self, x: &[f64]) -> f64 {
        let score = |j: usize| -> f64 {
            let terms = self.row(j).iter().zip(x).zip(&self.origin);
            terms.map(|((w, x), centre)| w * (x - centre)).sum()
        };
        let distance: f64 = (0..x.len()).map(|j| score(j).powi(2)).sum();
        let nu = freedom(x.len()) as f64;
        (nu + x.len() as f64) / 2.0 * (1.0 + distance / nu).ln()
    }

    /// Records a coordinate, measured from the origin, and the products that follow it.
    #[inline(always)]
    fn set_terms<S: Simd>(&self, position: usize, value: Tile<S>, terms: &mut [Tile<S>]) {
        let term = self.basis.term_of(position);
        terms[term] = value;
        if position < self.basis.bending {
            for other in 0..=position {
                let mut product = terms[self.basis.term_of(other)];
                for i in 0..VECTORS {
                    product[i] *= value[i];
                }
                terms[term + 1 + other] = product;
            }
        }
    }

    /// The density over its constant factor, on a tile of points with logits.
    #[inline(always)]
    pub(super) fn kernel<S: Simd>(&self, simd: S, x: &[Tile<S>], terms: &mut [Tile<S>]) -> Tile<S> {
        let dim = self.origin.len();
        let mut distance = [simd.zero(); VECTORS];
        let mut divisor = [simd.splat(1.0); VECTORS];
        for (position, (&axis, &origin)) in self.basis.axes.iter().zip(&self.origin).enumerate() {
            let mut value = x[axis];
            for value in &mut value {
                *value = *value - origin;
            }
            self.set_terms::<S>(position, value, terms);
            let score = combine(simd, self.offsets[position], self.row(position), terms);
            for i in 0..VECTORS {
                distance[i] = score[i].mul_add(score[i], distance[i]);
            }
            if axis >= dim {
                for (divisor, &x) in divisor.iter_mut().zip(&x[axis - dim]) {
                    *divisor *= x.neg_mul_add(x, x);
                }
            }
        }
        let (scale, one) = (simd.splat(1.0 / freedom(dim) as f64), simd.splat(1.0));
        for i in 0..VECTORS {
            distance[i] = distance[i].mul_add(scale, one);
            if dim % 2 == 1 {
                divisor[i] *= distance[i].sqrt();
            }
        }
        for _ in 0..(freedom(dim) + dim) / 2 {
            for i in 0..VECTORS {
                divisor[i] *= distance[i];
            }
        }
        for value in &mut divisor {
            *value = one / *value;
        }
        divisor
    }

    /// Moves the standard draws in `start..end` onto this component.
    #[inline(always)]
    pub(super) fn place<S: Simd>(&self, simd: S, points: &mut Points, start: usize, end: usize) {
        let dim = self.origin.len();
        let mut terms = vec![[simd.zero(); VECTORS]; self.basis.n_terms()];
        for first in (start..end).step_by(TILE) {
            for (position, &axis) in self.basis.axes.iter().enumerate() {
                let out = &mut points.axis_mut(axis % dim)[..end];
                let (earlier, own) = self.row(position).split_at(self.basis.term_of(position));
                let known = combine(simd, self.offsets[position], earlier, &terms);
                let mut x = load_tile(simd, out, first, 0.0);
                for i in 0..VECTORS {
                    x[i] = (x[i] - known[i]) * own[0].recip();
                }
                self.set_terms::<S>(position, x, &mut terms);
                for x in &mut x {
                    *x = *x + self.origin[position];
                    if axis >= dim {
                        *x = simd.splat(1.0) / (exp(simd, -*x) + 1.0);
                    }
                }
                store_tile::<S>(x, out, first);
            }
        }
    }
}
