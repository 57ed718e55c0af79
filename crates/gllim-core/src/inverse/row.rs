//! The posterior of one observation.

use gmm::Components;
pub use inverse_problem::Status;

use crate::conditioning::error::Result;

/// One observation's posterior, lent for the length of a call.
#[derive(Clone, Copy, Debug)]
pub struct RowPosterior<'a> {
    /// The observation's column in the matrix that was inverted.
    pub index: usize,
    /// The Gaussians that carry weight, over the observed part of x. There is at least one.
    pub components: &'a Components,
    /// ln p(y), over the bands that are present.
    pub log_evidence: f64,
    /// Whether to trust it.
    pub status: Status,
}

pub(super) type Visitor<'a> = dyn FnMut(RowPosterior<'_>) -> Result<()> + 'a;

/// The status, from the least squared Mahalanobis distance to a component, over `bands` bands.
pub(super) fn status_at(distance: f64, bands: usize) -> Status {
    // χ² exceeds n + 2 √(n t) + 2 t with probability under exp(−t) (Laurent and Massart 2000).
    const NATS: f64 = 14.0;
    // What a linear map leaves unexplained has far heavier tails than Gaussian noise.
    const ALLOWANCE: f64 = 6.0;
    let n = bands as f64;
    match bands {
        0 => Status::NoData,
        _ if distance <= ALLOWANCE * (n + 2.0 * (n * NATS).sqrt() + 2.0 * NATS) => Status::Ok,
        _ => Status::Outside,
    }
}
