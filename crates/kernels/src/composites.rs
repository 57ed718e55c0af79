//! The kernels that the methods of `Kernel` make from others.
//!
//! What they compute is in `combined` and `wrappers`.

use serde::{Deserialize, Serialize};

use crate::Lengthscale;

/// k₁(a, b) + k₂(a, b).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sum<A, B>(pub A, pub B);

/// k₁(a, b) · k₂(a, b).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Product<A, B>(pub A, pub B);

/// k(a / ℓ, b / ℓ).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WithLengthscale<K> {
    pub(crate) kernel: K,
    pub(crate) lengthscale: Lengthscale,
}

/// σ² k(a, b).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WithVariance<K> {
    pub(crate) kernel: K,
    pub(crate) variance: f64,
}
