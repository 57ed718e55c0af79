//! The trait, and what it does for a kernel that gives only single values.

use std::sync::Arc;

use faer::{MatMut, MatRef};
use vecmath::{LANES, packed_columns};

use crate::distances::Panels;
use crate::{
    KernelError, Lengthscale, Product, Profile, Radial, Sum, WithLengthscale, WithVariance,
};

/// A symmetric, positive semi-definite function of two points.
///
/// Only [`value`](Kernel::value) is required. These methods trust their input, and may panic if
/// shapes disagree; [`matrix`](crate::matrix) checks it first.
pub trait Kernel: Send + Sync {
    /// k(a, b).
    fn value(&self, a: &[f64], b: &[f64]) -> f64;

    /// Writes k(x, x) for each point.
    fn diagonal(&self, points: MatRef<'_, f64>, out: &mut [f64]) {
        assert_eq!(points.ncols(), out.len());
        if let Some(radial) = self.radial() {
            return out.fill(radial.at(0.0));
        }
        let packed = packed_columns(points);
        for (out, point) in out.iter_mut().zip(packed.chunks(points.nrows())) {
            *out = self.value(point, point);
        }
    }

    /// Writes `out[(i, j)]` = k(aᵢ, bⱼ), on the calling thread.
    fn block(&self, a: MatRef<'_, f64>, b: MatRef<'_, f64>, out: MatMut<'_, f64>) {
        assert_eq!(out.shape(), (a.ncols(), b.ncols()));
        // Vectors run along the prepared points: those should be many, and adjoin in `out`.
        let swap = if a.ncols().min(b.ncols()) < 2 * LANES {
            a.ncols() < b.ncols()
        } else {
            out.row_stride() != 1
        };
        if swap {
            self.prepare(b).block(0, a, out.transpose_mut());
        } else {
            self.prepare(a).block(0, b, out);
        }
    }

    /// Lays out a copy of `points`, from which many blocks or columns can be taken.
    ///
    /// This is the method to override for speed: [`block`](Kernel::block) goes through it.
    fn prepare(&self, points: MatRef<'_, f64>) -> Box<dyn Prepared + '_> {
        match self.radial() {
            Some(radial) => prepare_radial(radial, points),
            None => Box::new(OneByOne {
                kernel: self,
                points: packed_columns(points).into_owned(),
                dimension: points.nrows(),
            }),
        }
    }

    /// The kernel as a function of scaled distance, if it is one.
    fn radial(&self) -> Option<Radial<'_>> {
        None
    }

    /// Whether k(a, b) is a product over dimensions of functions kⱼ(aⱼ, bⱼ).
    fn is_separable(&self) -> bool {
        false
    }

    /// Refuses a dimension that the kernel is not made for.
    fn check_dimension(&self, _dimension: usize) -> Result<(), KernelError> {
        Ok(())
    }

    /// k(a / ℓ, b / ℓ).
    fn with_lengthscale(self, lengthscale: f64) -> Result<WithLengthscale<Self>, KernelError>
    where
        Self: Sized,
    {
        WithLengthscale::new(self, Lengthscale::Shared(lengthscale))
    }

    /// k(a / ℓ, b / ℓ), with one ℓ for each dimension.
    fn with_lengthscales(self, lengthscales: Vec<f64>) -> Result<WithLengthscale<Self>, KernelError>
    where
        Self: Sized,
    {
        WithLengthscale::new(self, Lengthscale::PerDimension(lengthscales))
    }

    /// `variance` · k(a, b).
    fn with_variance(self, variance: f64) -> Result<WithVariance<Self>, KernelError>
    where
        Self: Sized,
    {
        WithVariance::new(self, variance)
    }

    /// The sum of two kernels.
    fn plus<B: Kernel>(self, other: B) -> Sum<Self, B>
    where
        Self: Sized,
    {
        Sum(self, other)
    }

    /// The product of two kernels.
    fn times<B: Kernel>(self, other: B) -> Product<Self, B>
    where
        Self: Sized,
    {
        Product(self, other)
    }
}

/// A kernel with one of its two sets of points fixed, from [`Kernel::prepare`].
pub trait Prepared: Send + Sync {
    /// Writes `out[(i, j)]` = k(prepared point `first + i`, `others`ⱼ), on the calling thread.
    ///
    /// It is fastest when `out` is column-major.
    fn block(&self, first: usize, others: MatRef<'_, f64>, out: MatMut<'_, f64>);

    /// Writes `out[i]` = k(prepared point `first + i`, `point`).
    fn column(&self, first: usize, point: &[f64], out: &mut [f64]) {
        let rows = out.len();
        self.block(
            first,
            MatRef::from_column_major_slice(point, point.len(), 1),
            MatMut::from_column_major_slice_mut(out, rows, 1),
        );
    }
}

impl<P: Profile> Kernel for P {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        self.at(vecmath::squared_distance(a, b))
    }

    fn radial(&self) -> Option<Radial<'_>> {
        Some(Radial {
            profile: self,
            variance: 1.0,
            lengthscale: Lengthscale::Shared(1.0),
        })
    }

    fn is_separable(&self) -> bool {
        self.is_gaussian()
    }
}

pub(crate) fn prepare_radial<'a>(
    radial: Radial<'a>,
    points: MatRef<'_, f64>,
) -> Box<dyn Prepared + 'a> {
    Box::new(PreparedRadial {
        panels: Panels::new(points, &radial.lengthscale),
        profile: radial.profile,
        variance: radial.variance,
    })
}

struct PreparedRadial<'a> {
    panels: Panels,
    profile: &'a dyn Profile,
    variance: f64,
}

impl Prepared for PreparedRadial<'_> {
    fn block(&self, first: usize, others: MatRef<'_, f64>, out: MatMut<'_, f64>) {
        let apply = |values: &mut [f64]| self.profile.apply(self.variance, values);
        self.panels.map_distances(first, others, &apply, out);
    }
}

struct OneByOne<'a, K: ?Sized> {
    kernel: &'a K,
    points: Vec<f64>,
    dimension: usize,
}

impl<K: Kernel + ?Sized> Prepared for OneByOne<'_, K> {
    fn block(&self, first: usize, others: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        assert_eq!(others.shape(), (self.dimension, out.ncols()));
        let rows = &self.points[first * self.dimension..][..out.nrows() * self.dimension];
        for (j, b) in packed_columns(others).chunks(self.dimension).enumerate() {
            for (i, a) in rows.chunks(self.dimension).enumerate() {
                out[(i, j)] = self.kernel.value(a, b);
            }
        }
    }
}

/// The methods of a [`Kernel`] that stands for another, given by `$inner`.
macro_rules! forward_kernel {
    (|$this:ident| $inner:expr) => {
        fn value(&$this, a: &[f64], b: &[f64]) -> f64 {
            $inner.value(a, b)
        }
        fn diagonal(&$this, points: faer::MatRef<'_, f64>, out: &mut [f64]) {
            $inner.diagonal(points, out)
        }
        fn block(
            &$this,
            a: faer::MatRef<'_, f64>,
            b: faer::MatRef<'_, f64>,
            out: faer::MatMut<'_, f64>,
        ) {
            $inner.block(a, b, out)
        }
        fn prepare(&$this, points: faer::MatRef<'_, f64>) -> Box<dyn $crate::Prepared + '_> {
            $inner.prepare(points)
        }
        fn radial(&$this) -> Option<$crate::Radial<'_>> {
            $inner.radial()
        }
        fn is_separable(&$this) -> bool {
            $inner.is_separable()
        }
        fn check_dimension(&$this, dimension: usize) -> Result<(), $crate::KernelError> {
            $inner.check_dimension(dimension)
        }
    };
}
pub(crate) use forward_kernel;

impl Kernel for &dyn Kernel {
    forward_kernel!(|self| (**self));
}

impl Kernel for Box<dyn Kernel + '_> {
    forward_kernel!(|self| (**self));
}

impl<K: Kernel + ?Sized> Kernel for Arc<K> {
    forward_kernel!(|self| (**self));
}
