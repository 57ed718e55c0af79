//! The Gaussian that stands for the posterior near a point.

use super::gauss_newton::{GaussNewtonModel, HIGH, LOW};
use crate::draws::Points;
use crate::error::Error;
use crate::small::{self, Cholesky};
use crate::target::Target;

/// The cost by which the quadratic model may be wrong, one standard deviation out.
const TOLERATED_EXCESS: f64 = 0.7;
const SHORTEST: f64 = 0.02;

/// A point, and perhaps an axis along which its spread is held to a width.
pub(crate) type Place<'a> = (&'a GaussNewtonModel, Option<(usize, f64)>);

pub(crate) struct LaplaceApproximation<'a> {
    pub at: &'a GaussNewtonModel,
    pub centre: Vec<f64>,
    pub covariance: Cholesky,
}

impl LaplaceApproximation<'_> {
    /// The point, moved off any face by a small part of the spread along it.
    pub fn inner_point(&self) -> Vec<f64> {
        let towards_centre = |(x, centre): (&f64, &f64)| x + 0.2 * (centre.clamp(LOW, HIGH) - x);
        self.at
            .x
            .iter()
            .zip(&self.centre)
            .map(towards_centre)
            .collect()
    }
}

/// The approximation at each place, shortened along each direction in which the ridge curves away.
pub(crate) async fn laplace_approximations<'a>(
    target: &mut Target<'_>,
    places: &[Place<'a>],
) -> Result<Vec<Option<LaplaceApproximation<'a>>>, Error> {
    let dim = target.n_parameters();
    let directions_of = |&(at, slab): &Place<'a>| {
        let directions = at
            .covariance(slab)
            .map(|covariance| small::widest_directions(dim, dim, |i, j| covariance[i * dim + j]).1);
        (at, directions.unwrap_or_default())
    };
    let affordable = target.affordable_jacobians().max(2) / 2;
    let mut places: Vec<(&GaussNewtonModel, Vec<f64>)> =
        places.iter().take(affordable).map(directions_of).collect();
    let (mut probes, mut reaches) = (Vec::new(), Vec::new());
    for (at, directions) in &places {
        for (direction, sign) in directions.chunks(dim).flat_map(|d| [(d, 1.0), (d, -1.0)]) {
            // Coordinates that would leave the cube early are only along for the ride.
            let widest = direction.iter().map(|d| d.abs()).fold(0.0, f64::max);
            let room = |(x, d): (&f64, &f64)| match sign * d {
                step if step.abs() < widest => 1.0,
                step if step > 0.0 => (HIGH - x) / step,
                step => (LOW - x) / step,
            };
            let reach = at.x.iter().zip(direction).map(room).fold(1.0, f64::min);
            probes.extend(
                at.x.iter()
                    .zip(direction)
                    .map(|(x, d)| (x + sign * reach * d).clamp(LOW, HIGH)),
            );
            reaches.push(reach);
        }
    }
    let costs = match reaches.len() <= target.evaluations_left() / 2 {
        true => target.costs(&Points::from_packed(dim, &probes)).await?,
        false => Vec::new(),
    };
    let inflation = target.variance_inflation();
    let mut outcomes = probes.chunks(dim).zip(costs).zip(reaches);
    let mut approximate = |at: &'a GaussNewtonModel, directions: &mut [f64]| {
        for direction in directions.chunks_mut(dim) {
            // The excess grows with the fourth power of the distance.
            let length = |((probe, cost), reach): ((&[f64], f64), f64)| {
                let excess = (cost - at.cost - at.predicted_rise(probe) - 3.0 * at.cost_noise)
                    / TOLERATED_EXCESS;
                if excess <= 1.0 {
                    1.0
                } else {
                    (reach / excess.sqrt().sqrt()).max(SHORTEST)
                }
            };
            let length = outcomes.by_ref().take(2).map(length).fold(1.0, f64::min);
            direction.iter_mut().for_each(|d| *d *= length);
        }
        let entry = |k: usize| {
            directions
                .chunks(dim)
                .map(|d| d[k / dim] * d[k % dim])
                .sum()
        };
        let entries: Vec<f64> = (0..dim * dim).map(entry).collect();
        let covariance = Cholesky::new(dim, |i, j| inflation * entries[i * dim + j])?;
        let centre = at.centre(&entries);
        Some(LaplaceApproximation {
            at,
            centre,
            covariance,
        })
    };
    Ok((places
        .iter_mut()
        .map(|(at, directions)| approximate(at, directions)))
    .collect())
}
