//! A proposal's components, narrowed by the model's slopes at their centres.
//!
//! A GLLiM's component is as thick as its linear map is wrong over its whole cell. One
//! linearisation gives the true thickness, and leaves the component to say only how far that
//! reaches, as in a Gaussian-sum filter (Alspach and Sorenson 1972).

use super::gauss_newton::{Damping, GaussNewtonModel, HIGH, LOW};
use super::linearise::{Probe, linearise};
use crate::error::Error;
use crate::small::Cholesky;
use crate::target::Target;

/// The component has the data in it already, so each of the two counts for a part.
const DATA_SHARE: f64 = 0.6;
const COMPONENT_SHARE: f64 = 0.5;

/// A Gaussian that follows the posterior near one component.
pub(crate) struct Sharpened {
    /// Its highest point in the cube, and the cost that is predicted there.
    pub x: Vec<f64>,
    pub cost: f64,
    pub centre: Vec<f64>,
    pub covariance: Cholesky,
}

/// From each component's centre and covariance. `None` where the model has no value.
pub(crate) async fn sharpen(
    target: &mut Target<'_>,
    components: &[(Vec<f64>, Cholesky)],
) -> Result<Vec<Option<Sharpened>>, Error> {
    let probe = |(centre, _): &(Vec<f64>, Cholesky)| Probe {
        x: centre
            .iter()
            .map(|x| x.clamp(LOW + 1e-3, HIGH - 1e-3))
            .collect(),
        steps: None,
    };
    let probes = components
        .iter()
        .take(target.affordable_jacobians())
        .map(probe);
    let models = linearise(target, probes.collect()).await?;
    let sharpen = |(at, (_, covariance)): (Option<GaussNewtonModel>, &(Vec<f64>, Cholesky))| {
        let (at, precision) = (at?, covariance.inverse());
        let mut blend = at.clone();
        blend
            .gradient
            .iter_mut()
            .for_each(|slope| *slope *= DATA_SHARE);
        for (entry, precision) in blend.hessian.iter_mut().zip(precision) {
            *entry = DATA_SHARE * *entry + COMPONENT_SHARE * precision;
        }
        let (x, _) = blend.step(
            Damping {
                absolute: 0.0,
                relative: 0.0,
            },
            None,
        );
        let cost = at.cost + at.predicted_rise(&x);
        let blend = blend.moved_to(x);
        let (dim, entries) = (blend.x.len(), blend.covariance(None)?);
        Some(Sharpened {
            covariance: Cholesky::new(dim, |i, j| entries[i * dim + j])?,
            centre: blend.centre(&entries),
            x: blend.x,
            cost,
        })
    };
    Ok(models.into_iter().zip(components).map(sharpen).collect())
}
