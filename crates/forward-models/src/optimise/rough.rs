//! Short descents from given starts, for a caller that wants to know where the optima lie.

use vecmath::order::sort_by_key;

use super::descent::{Descent, Limits, Start, descend};
use super::gauss_newton::GaussNewtonModel;
use crate::draws::Points;
use crate::error::Error;
use crate::target::Target;

const MOST_STEPS: usize = 30;
const TOLERANCE: f64 = 0.05;
/// Descents that come this near each other are one.
const SAME: f64 = 0.01;

/// Where a descent ended.
#[derive(Clone, Debug, PartialEq)]
pub struct LocalFit {
    /// The physical parameters.
    pub x: Vec<f64>,
    /// χ², plus the squared normal scores under any priors that add them to a best fit.
    pub chi2: f64,
}

/// The separate ends of descents from points of the unit cube, the best first.
pub(crate) async fn local_fits(
    target: &mut Target<'_>,
    mut starts: Points,
) -> Result<Vec<LocalFit>, Error> {
    let coordinates = target.coordinates();
    coordinates.move_from_cube(&mut starts);
    let starts = (0..starts.len()).map(|index| Start::at(starts.point(index)));
    let mut descents = Descent::begin(target, starts.collect(), 0.1).await?;
    let mut running: Vec<_> = descents.iter_mut().flatten().collect();
    let limits = Limits {
        steps: MOST_STEPS,
        tolerance: TOLERANCE,
        best_cost: f64::INFINITY,
    };
    let is_beaten = |at: &GaussNewtonModel, others: &[&mut Descent]| {
        let beats = |other: &GaussNewtonModel| {
            other.cost < at.cost && other.squared_distance(at) < SAME * SAME
        };
        others.iter().any(|other| beats(&other.at))
    };
    descend(target, &mut running, limits, &is_beaten).await?;

    running.retain(|descent| !descent.was_abandoned());
    sort_by_key(&mut running, |end| end.at.cost);
    let mut ends: Vec<&GaussNewtonModel> = Vec::new();
    for end in running.iter().map(|end| &end.at) {
        if (ends.iter()).all(|other| other.squared_distance(end) >= SAME * SAME) {
            ends.push(end);
        }
    }
    let fit = |end: &GaussNewtonModel| {
        let mut point = Points::from_packed(end.x.len(), &end.x);
        coordinates.move_to_physical(&mut point);
        LocalFit {
            x: point.point(0),
            chi2: 2.0 * end.cost,
        }
    };
    Ok(ends.into_iter().map(fit).collect())
}
