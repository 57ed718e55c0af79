//! Pivoted Cholesky that never stores the N × M factor.
//!
//! With K_ZZ = L Lᵀ, a point's features are φ(x) = L⁻¹ k(Z, x) and its residual variance is
//! k(x, x) − ‖φ(x)‖². New pivots only lower it, so an old residual is an upper bound, and most
//! points can stay out of date most of the time.

mod basis;
mod largest_first;
mod leaders;
mod residuals;

pub(crate) use basis::{Basis, TILE};
pub(crate) use largest_first::pivot_on_largest;
pub(crate) use leaders::Leaders;
pub(crate) use residuals::{Residuals, checked_variances};
