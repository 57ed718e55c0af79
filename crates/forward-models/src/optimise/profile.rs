//! Profile likelihoods: each parameter is pushed towards each face while the others follow.
//!
//! That walks along every ridge and tail that widens a marginal, however thin or curved it is.
//! Random draws would find it only by luck.

use super::NEGLIGIBLE_COST;
use super::descent::{Descent, Limits, descend};
use super::local::{HIGH, LOW, Local};
use crate::error::Error;
use crate::sampling::Target;

const LONGEST_STRIDE: f64 = 0.2;
const MAX_STRIDES: usize = 24;

/// The best fit with one parameter held.
#[derive(Clone)]
pub(crate) struct ProfilePoint {
    pub at: Local,
    pub axis: usize,
    /// The signed distance from the previous point along that axis.
    pub stride: f64,
}

/// The points of every profile from `origins`, for as long as their cost is not negligible.
pub(crate) fn trace_profiles(
    target: &mut Target,
    origins: &[Local],
) -> Result<Vec<ProfilePoint>, Error> {
    let best_cost = origins.first().map_or(f64::INFINITY, |best| best.cost);
    let mut tips: Vec<ProfilePoint> = origins.iter().flat_map(first_strides).collect();
    let mut visited = Vec::new();
    for _ in 0..MAX_STRIDES {
        tips.retain(|tip| tip.goal() != tip.at.x[tip.axis]);
        let predict = |tip: &ProfilePoint| tip.at.step(12.0, Some((tip.axis, tip.goal()))).0;
        let starts = tips.iter().map(predict).collect();
        let mut descents = Descent::begin(target, starts, |index| Some(tips[index].axis), 0.0)?;
        let limits = Limits {
            steps: 6,
            tolerance: 0.3,
            best_cost,
        };
        let mut running: Vec<_> = descents.iter_mut().flatten().collect();
        descend(target, &mut running, limits, |_, _| false)?;
        let mut next = Vec::new();
        for (tip, descent) in tips.into_iter().zip(descents) {
            let Some(Descent { at, .. }) = descent else {
                continue;
            };
            if at.cost < best_cost + NEGLIGIBLE_COST {
                let growth = if at.cost < tip.at.cost + 3.0 {
                    1.6
                } else {
                    1.2
                };
                let mut point = ProfilePoint { at, ..tip };
                visited.push(point.clone());
                point.stride = (point.stride * growth).clamp(-LONGEST_STRIDE, LONGEST_STRIDE);
                next.push(point);
            }
        }
        tips = next;
        if tips.is_empty() {
            break;
        }
    }
    Ok(visited)
}

impl ProfilePoint {
    fn goal(&self) -> f64 {
        (self.at.x[self.axis] + self.stride).clamp(LOW, HIGH)
    }
}

fn first_strides(origin: &Local) -> Vec<ProfilePoint> {
    let Some((_, covariance)) = origin.gaussian(None) else {
        return Vec::new();
    };
    let both_ways = |axis: usize| {
        let stride = (2.0 * covariance[(axis, axis)].sqrt()).min(LONGEST_STRIDE);
        [stride, -stride].map(|stride| ProfilePoint {
            at: origin.clone(),
            axis,
            stride,
        })
    };
    (0..origin.x.len()).flat_map(both_ways).collect()
}
