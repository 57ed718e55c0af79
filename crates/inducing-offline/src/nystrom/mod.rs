//! Pivoted Cholesky that keeps most residuals out of date.
//!
//! With K_ZZ = L Lᵀ, a point's features are φ(x) = L⁻¹ k(Z, x) and its residual variance is
//! k(x, x) − ‖φ(x)‖². New pivots only lower it, so an old residual is an upper bound, and most
//! points can stay out of date most of the time. Only [`tiled`] may keep the N × M features.

mod basis;
mod in_turn;
mod largest_first;
mod leaders;
mod nearby;
mod rank;
mod residuals;
pub(crate) mod tiled;

pub(crate) use basis::{Basis, TILE};
pub(crate) use in_turn::{Proposal, accept_in_turn};
pub(crate) use largest_first::pivot_on_largest;
pub(crate) use residuals::{Residuals, checked_variances};

/// A residual under this share of the point's variance is rounding error, and counts as zero.
const NEGLIGIBLE: f64 = 1e-13;

/// Whether `point` is one of `points`, which lie end to end.
fn is_among(point: &[f64], points: &[f64]) -> bool {
    let mut all = points.chunks_exact(point.len());
    all.any(|other| other[0] == point[0] && other == point)
}
