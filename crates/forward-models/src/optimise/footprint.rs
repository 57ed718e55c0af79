//! The Gaussian that stands for the posterior near a point.

use faer::MatRef;
use gmm::covariance::{Covariance, Full};

use super::local::{HIGH, LOW, Local};
use crate::cloud::small;
use crate::error::Error;
use crate::sampling::Target;

/// The cost by which the quadratic model may be wrong, one standard deviation out.
const TOLERATED_EXCESS: f64 = 0.7;
const SHORTEST: f64 = 0.02;

/// A point, and perhaps an axis along which its spread is held to a width.
pub(crate) type Place<'a> = (&'a Local, Option<(usize, f64)>);

pub(crate) struct Footprint<'a> {
    pub at: &'a Local,
    pub centre: Vec<f64>,
    pub covariance: Full,
}

impl Footprint<'_> {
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

/// The footprint of each place, shortened along each direction in which the ridge curves away.
pub(crate) fn footprints<'a>(
    target: &mut Target,
    places: impl Iterator<Item = Place<'a>>,
) -> Result<Vec<Option<Footprint<'a>>>, Error> {
    let dim = target.n_parameters();
    let directions_of = |(at, slab): Place<'a>| {
        let directions = at
            .covariance(slab)
            .map(|covariance| small::widest_directions(dim, dim, |i, j| covariance.entry(i, j)).1);
        (at, directions.unwrap_or_default())
    };
    let affordable = target.affordable_jacobians().max(2) / 2;
    let mut places: Vec<(&Local, Vec<f64>)> = places.take(affordable).map(directions_of).collect();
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
        true => target.costs(MatRef::from_column_major_slice(&probes, dim, reaches.len()))?,
        false => Vec::new(),
    };
    let mut outcomes = probes.chunks(dim).zip(costs).zip(reaches);
    let mut footprint = |at: &'a Local, directions: &mut [f64]| {
        for direction in directions.chunks_mut(dim) {
            // The excess grows with the fourth power of the distance.
            let length = |((probe, cost), reach): ((&[f64], f64), f64)| {
                let excess = (cost - at.cost - at.predicted_rise(probe)) / TOLERATED_EXCESS;
                if excess <= 1.0 {
                    1.0
                } else {
                    (reach / excess.sqrt().sqrt()).max(SHORTEST)
                }
            };
            let length = outcomes.by_ref().take(2).map(length).fold(1.0, f64::min);
            direction.iter_mut().for_each(|d| *d *= length);
        }
        let entry = |i: usize, j: usize| directions.chunks(dim).map(|d| d[i] * d[j]).sum();
        let covariance = small::factored(dim, entry)?;
        let centre = at.centre(&covariance);
        Some(Footprint {
            at,
            centre,
            covariance,
        })
    };
    Ok((places
        .iter_mut()
        .map(|(at, directions)| footprint(at, directions)))
    .collect())
}
