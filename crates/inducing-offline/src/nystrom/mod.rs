//! Pivoted Cholesky that keeps most residuals out of date.
//!
//! With K_ZZ = L Lᵀ, a point's features are φ(x) = L⁻¹ k(Z, x) and its residual variance is
//! k(x, x) − ‖φ(x)‖². New pivots only lower it, so an old residual is an upper bound, and most
//! points can stay out of date most of the time. The N × M features are never kept.

mod basis;
mod candidates;
mod in_turn;
mod largest_first;
mod rank;
mod residuals;

pub(crate) use in_turn::{Proposal, accept_in_turn};
pub(crate) use largest_first::pivot_on_largest;
pub(crate) use residuals::{Residuals, checked_variances};
