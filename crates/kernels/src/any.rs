//! A built-in kernel chosen at run time.

use crate::error::MAX_PARTS;
use crate::kernel::forward_kernel;
use crate::{
    Kernel, Lengthscale, Matern12, Matern32, Matern52, Product, RationalQuadratic, SqExponential,
    Sum, WithLengthscale, WithVariance,
};

/// Any combination of the built-in kernels, as one type that can be saved. Make one with `into()`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum AnyKernel {
    /// See [`SqExponential`].
    #[default]
    SqExponential,
    /// See [`Matern12`].
    Matern12,
    /// See [`Matern32`].
    Matern32,
    /// See [`Matern52`].
    Matern52,
    /// See [`RationalQuadratic`].
    RationalQuadratic(RationalQuadratic),
    /// See [`WithLengthscale`].
    WithLengthscale(Box<WithLengthscale<AnyKernel>>),
    /// See [`WithVariance`].
    WithVariance(Box<WithVariance<AnyKernel>>),
    /// See [`Sum`].
    Sum(Box<Sum<AnyKernel, AnyKernel>>),
    /// See [`Product`].
    Product(Box<Product<AnyKernel, AnyKernel>>),
}

impl AnyKernel {
    /// The most [`parts`](Self::parts) that can be saved or loaded.
    pub const MAX_PARTS: usize = MAX_PARTS;

    /// How many base kernels, wrappers, sums and products it is made of.
    pub fn parts(&self) -> usize {
        1 + match self {
            Self::WithLengthscale(wrapped) => wrapped.kernel.parts(),
            Self::WithVariance(wrapped) => wrapped.kernel.parts(),
            Self::Sum(sum) => sum.0.parts() + sum.1.parts(),
            Self::Product(product) => product.0.parts() + product.1.parts(),
            _ => 0,
        }
    }

    /// The same kernel, with the lengthscales and variances around its outermost part gathered
    /// into at most one of each.
    pub fn simplified(self) -> Self {
        let (mut kernel, mut lengthscale, mut variance) = (self, Lengthscale::Shared(1.0), 1.0);
        loop {
            (kernel, lengthscale, variance) = match kernel {
                Self::WithLengthscale(wrapped) => (
                    wrapped.kernel,
                    lengthscale.times(&wrapped.lengthscale),
                    variance,
                ),
                Self::WithVariance(wrapped) => {
                    (wrapped.kernel, lengthscale, variance * wrapped.variance)
                }
                _ => break,
            };
        }
        if let [first, rest @ ..] = lengthscale.values()
            && rest.iter().all(|other| other == first)
        {
            lengthscale = Lengthscale::Shared(*first);
        }
        let kernel: Self = WithLengthscale {
            kernel,
            lengthscale,
        }
        .into();
        if variance == 1.0 {
            kernel
        } else {
            WithVariance { kernel, variance }.into()
        }
    }

    fn inner(&self) -> &dyn Kernel {
        match self {
            Self::SqExponential => &SqExponential,
            Self::Matern12 => &Matern12,
            Self::Matern32 => &Matern32,
            Self::Matern52 => &Matern52,
            Self::RationalQuadratic(kernel) => kernel,
            Self::WithLengthscale(kernel) => &**kernel,
            Self::WithVariance(kernel) => &**kernel,
            Self::Sum(kernel) => &**kernel,
            Self::Product(kernel) => &**kernel,
        }
    }
}

impl Kernel for AnyKernel {
    forward_kernel!(|self| self.inner());
}

macro_rules! from_unit_kernels {
    ($($name:ident),*) => {$(
        impl From<$name> for AnyKernel {
            fn from(_: $name) -> Self {
                Self::$name
            }
        }
    )*};
}
from_unit_kernels!(SqExponential, Matern12, Matern32, Matern52);

impl From<RationalQuadratic> for AnyKernel {
    fn from(kernel: RationalQuadratic) -> Self {
        Self::RationalQuadratic(kernel)
    }
}

impl<K: Into<AnyKernel>> From<WithLengthscale<K>> for AnyKernel {
    fn from(wrapped: WithLengthscale<K>) -> Self {
        Self::WithLengthscale(Box::new(WithLengthscale {
            kernel: wrapped.kernel.into(),
            lengthscale: wrapped.lengthscale,
        }))
    }
}

impl<K: Into<AnyKernel>> From<WithVariance<K>> for AnyKernel {
    fn from(wrapped: WithVariance<K>) -> Self {
        Self::WithVariance(Box::new(WithVariance {
            kernel: wrapped.kernel.into(),
            variance: wrapped.variance,
        }))
    }
}

impl<A: Into<AnyKernel>, B: Into<AnyKernel>> From<Sum<A, B>> for AnyKernel {
    fn from(Sum(a, b): Sum<A, B>) -> Self {
        Self::Sum(Box::new(Sum(a.into(), b.into())))
    }
}

impl<A: Into<AnyKernel>, B: Into<AnyKernel>> From<Product<A, B>> for AnyKernel {
    fn from(Product(a, b): Product<A, B>) -> Self {
        Self::Product(Box::new(Product(a.into(), b.into())))
    }
}
