//! Profile likelihoods: each parameter is pushed towards each face while the others follow.
//!
//! That walks along every ridge and tail that widens a marginal, however thin or curved it is.
//! Random draws would find it only by luck.

use vecmath::order::sort_by_key;

use super::NEGLIGIBLE_COST;
use super::descent::{Descent, Limits, Start, descend};
use super::gauss_newton::{Damping, GaussNewtonModel, HIGH, LOW, PRIOR_PRECISION};
use crate::error::Error;
use crate::target::Target;

const LONGEST_STRIDE: f64 = 0.2;
/// However a ridge curves, strides do not shrink far below this.
const SHORT_STRIDE: f64 = 0.05;
/// Strides shrink when a straight guess costs this much more than the ridge does.
const CURVED_AWAY: f64 = 300.0;
const MAX_TURNS: usize = 48;
const MAX_STRIDES: usize = 24;

/// The best fit with one parameter held.
#[derive(Clone)]
pub(crate) struct ProfilePoint {
    pub at: GaussNewtonModel,
    pub axis: usize,
    /// The signed distance from the previous point along that axis.
    pub stride: f64,
}

/// The points of every profile from `origins`, for as long as their cost is not negligible.
///
/// A ridge may turn where a profile ends, and a parameter on a face often frees another, as a zero
/// amplitude does. So the parameters that are loose at the ends are traced from there too.
pub(crate) async fn trace_profiles(
    target: &mut Target<'_>,
    origins: &[&GaussNewtonModel],
) -> Result<Vec<ProfilePoint>, Error> {
    let Some(best) = origins.first() else {
        return Ok(Vec::new());
    };
    let tips: Vec<ProfilePoint> = origins.iter().copied().flat_map(first_strides).collect();
    let loose_from = |axis: usize| {
        let along = tips.iter().filter(|tip| tip.axis == axis);
        along
            .map(|tip| 3.0 * tip.stride.abs())
            .fold(LONGEST_STRIDE, f64::min)
    };
    let loose_from: Vec<f64> = (0..best.x.len()).map(loose_from).collect();
    let mut points = Vec::new();
    follow(target, tips, best.cost, &mut points).await?;

    let mut ends: Vec<&ProfilePoint> = points.iter().collect();
    ends.retain(|end| end.at.cost < best.cost + NEGLIGIBLE_COST / 3.0);
    let key = |end: &ProfilePoint| 2 * end.axis + usize::from(end.stride > 0.0);
    let progress = |end: &ProfilePoint| end.at.x[end.axis] * end.stride.signum();
    sort_by_key(&mut ends, |end| -progress(end));
    sort_by_key(&mut ends, |end| key(end) as f64);
    ends.dedup_by_key(|end| key(end));
    let turns = |end: &&ProfilePoint| {
        let mut tips = first_strides(&end.at);
        tips.retain(|tip| tip.axis != end.axis && tip.stride.abs() >= loose_from[tip.axis]);
        tips
    };
    let mut tips: Vec<ProfilePoint> = ends.iter().flat_map(turns).collect();
    // A parameter that was loose all along is the least likely to lead anywhere new.
    sort_by_key(&mut tips, |tip| loose_from[tip.axis]);
    tips.truncate(MAX_TURNS);
    follow(target, tips, best.cost, &mut points).await?;
    Ok(points)
}

/// Strides on from each tip until it meets a face, a negligible cost, or a point already visited.
async fn follow(
    target: &mut Target<'_>,
    mut tips: Vec<ProfilePoint>,
    best_cost: f64,
    visited: &mut Vec<ProfilePoint>,
) -> Result<(), Error> {
    for _ in 0..MAX_STRIDES {
        tips.retain(|tip| tip.goal() != tip.at.x[tip.axis]);
        let damping = Damping {
            absolute: PRIOR_PRECISION,
            relative: 0.0,
        };
        let predict = |tip: &ProfilePoint| {
            let x = tip.at.step(damping, Some((tip.axis, tip.goal()))).0;
            Start::near(x, &tip.at).pinning(tip.axis)
        };
        let mut descents = Descent::begin(target, tips.iter().map(predict).collect(), 0.0).await?;
        let guesses: Vec<f64> = (descents.iter())
            .map(|descent| descent.as_ref().map_or(0.0, |d| d.at.cost))
            .collect();
        let limits = Limits {
            steps: 6,
            tolerance: 0.3,
            best_cost,
        };
        let mut running: Vec<_> = descents.iter_mut().flatten().collect();
        descend(target, &mut running, limits, &|_, _| false).await?;
        let advance = |((tip, descent), guess): ((ProfilePoint, Option<Descent>), f64)| {
            let at = descent?.at;
            let growth: f64 = if at.cost < tip.at.cost + 3.0 {
                1.6
            } else {
                1.2
            };
            // A straight guess errs by the fourth power of the stride.
            let straight = (CURVED_AWAY / (guess - at.cost).max(1.0)).sqrt().sqrt();
            let growth =
                growth.min(straight.max((SHORT_STRIDE / tip.stride.abs()).clamp(0.3, 1.2)));
            let mut point = ProfilePoint { at, ..tip };
            if point.at.cost > best_cost + NEGLIGIBLE_COST
                || visited.iter().any(|old| old.leads(&point))
            {
                return None;
            }
            visited.push(point.clone());
            point.stride = (point.stride * growth).clamp(-LONGEST_STRIDE, LONGEST_STRIDE);
            Some(point)
        };
        tips = tips
            .into_iter()
            .zip(descents)
            .zip(guesses)
            .filter_map(advance)
            .collect();
        if tips.is_empty() {
            break;
        }
    }
    Ok(())
}

impl ProfilePoint {
    /// Whether `other` is on the same way, and so has nothing new ahead.
    fn leads(&self, other: &Self) -> bool {
        self.axis == other.axis
            && self.stride * other.stride > 0.0
            && (self.at.x[self.axis] - other.at.x[self.axis]) * self.stride
                >= -0.2 * self.stride.powi(2)
            && self.at.squared_distance(&other.at) < 0.5 * other.stride.powi(2)
    }

    fn goal(&self) -> f64 {
        (self.at.x[self.axis] + self.stride).clamp(LOW, HIGH)
    }
}

fn first_strides(origin: &GaussNewtonModel) -> Vec<ProfilePoint> {
    let Some(covariance) = origin.covariance(None) else {
        return Vec::new();
    };
    let both_ways = |axis: usize| {
        let stride = (2.0 * covariance[axis * (origin.x.len() + 1)].sqrt()).min(LONGEST_STRIDE);
        [stride, -stride].map(|stride| ProfilePoint {
            at: origin.clone(),
            axis,
            stride,
        })
    };
    (0..origin.x.len()).flat_map(both_ways).collect()
}
