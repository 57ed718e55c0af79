//! The posterior of one observation.

use gmm::{Components, Marginal};
pub use inverse_problem::Status;

use super::unit_cube::InUnitCube;
use crate::conditional_error::Result;
use crate::model::{Attributes, chi_square_bound, relative_distance};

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
    /// The least squared distance to a component.
    pub(crate) least_distance: f64,
    /// The posterior mean of the squared distances.
    pub(crate) mean_distance: f64,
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

/// The status, from the least squared Mahalanobis distance to a component, over `bands` bands.
/// It is held to what the fit found to be `usual`.
pub(super) fn status_at(distance: f64, bands: usize, usual: &Attributes) -> Status {
    let is_usual = match usual.distance_allowance {
        Some(allowance) => relative_distance(distance, bands) <= allowance,
        // What a linear map leaves unexplained can have far heavier tails than Gaussian noise.
        None => distance <= 6.0 * chi_square_bound(bands, 14.0),
    };
    match bands {
        0 => Status::NoData,
        _ if is_usual => Status::Ok,
        _ => Status::Outside,
    }
}
