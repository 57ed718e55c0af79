//! The posterior of one observation.

use gmm::{Components, Marginal};
pub use inverse_problem::Status;

use super::unit_cube::InUnitCube;
use crate::conditional_error::Result;
use crate::model::Attributes;

/// One observation's posterior, lent for the length of a call.
#[derive(Clone, Copy, Debug)]
pub struct RowPosterior<'a> {
    /// The observation's column in the matrix that was inverted.
    pub index: usize,
    /// The Gaussians that carry weight, over the observed part of x. There is at least one.
    /// They are not cut to the unit cube.
    pub components: &'a Components,
    /// ln p(y), over the bands that are present.
    pub log_evidence: f64,
    /// Whether to trust it.
    pub status: Status,
    /// Whether the model knows that x lies in the unit cube.
    pub in_unit_cube: bool,
    /// The least squared distance to a component, as a share of what χ² seldom exceeds.
    pub(crate) relative_distance: f64,
    /// A like share that shows further noise sooner, or 0 if it is not measured.
    pub(crate) scatter: f64,
}

impl<'a> RowPosterior<'a> {
    /// The mixture cut to the unit cube, if x lies there.
    pub fn cut(&self) -> Option<InUnitCube<'a>> {
        self.in_unit_cube.then(|| InUnitCube::new(self.components))
    }

    /// The law of each parameter, within the unit cube if x lies there.
    pub fn marginals(&self) -> Vec<Marginal> {
        let cut = self.cut();
        let marginal = |i| {
            cut.as_ref()
                .map_or_else(|| self.components.marginal(i), |cut| cut.marginal(i))
        };
        (0..self.components.dim()).map(marginal).collect()
    }
}

pub(super) type Visitor<'a> = dyn FnMut(RowPosterior<'_>) -> Result<()> + 'a;

/// χ² with n degrees of freedom exceeds this with probability under exp(−`nats`) (Laurent and Massart 2000).
fn chi_square_bound(n: usize, nats: f64) -> f64 {
    n as f64 + 2.0 * (n as f64 * nats).sqrt() + 2.0 * nats
}

pub(super) fn relative_distance(distance: f64, bands: usize) -> f64 {
    distance / chi_square_bound(bands, 7.0)
}

/// The status, from the least squared Mahalanobis distance to a component, over `bands` bands.
/// That and the `scatter` are held to what the fit found to be `usual`.
pub(super) fn status_at(distance: f64, scatter: f64, bands: usize, usual: &Attributes) -> Status {
    let is_noisy = usual.scatter_allowance.is_some_and(|most| scatter > most);
    let is_usual = match usual.distance_allowance {
        Some(allowance) => relative_distance(distance, bands) <= allowance,
        // What a linear map leaves unexplained can have far heavier tails than Gaussian noise.
        None => distance <= 6.0 * chi_square_bound(bands, 14.0),
    };
    match bands {
        0 => Status::NoData,
        _ if is_usual && !is_noisy => Status::Ok,
        _ => Status::Outside,
    }
}
