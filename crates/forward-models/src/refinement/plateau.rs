//! Distant parts of the posterior of a faint signal.
//!
//! Where the signal vanishes, its position or frequency may be anything. That plateau and the lesser
//! peaks on it hold too little of the posterior to be drawn from, but may be most of its variance.

use vecmath::{LANES, Simd, Vector, with_simd};

use crate::draws::{Moments, Points};
use crate::error::Error;
use crate::sampling::Sample;
use crate::target::Target;

/// The sds by which one parameter is moved, in case the signal vanishes about there.
const REACH: f64 = 5.0;
/// Another is then moved to the far end of its prior, if that is so many widths of the peak away.
const FAR: f64 = 20.0;
const MOST_PROBES: usize = 128;
/// A plateau whose χ² is this far above the peak's bears no other peak that matters. Twice as far is
/// needed where the errors' size is unknown, which makes the tails heavier.
const DEEPEST_PLATEAU: f64 = 90.0;
/// The most plateaus that are scanned, the points in a scan, and their spacing in widths of the peak.
const MOST_SCANS: usize = 2;
const MOST_STEPS: usize = 512;
const STEP: f64 = 3.0;
/// The draws are trusted within this many sds of their mean.
const SAMPLED: f64 = 5.0;
/// A scan may pass well beside a peak, so this small a share of a variance counts.
const LEAST_SHARE: f64 = 0.1;
/// The share of a prior that the probes leave at each end.
const MARGIN: f64 = 1e-3;
/// The mean of √|z| for a standard normal z.
const MEAN_ROOT: f64 = 0.822;

/// A move from the best fit.
#[derive(Clone, Copy)]
struct Probe {
    /// The parameter that may make the signal vanish, and the sds by which it is moved.
    fading: usize,
    sds: f64,
    /// The one that is moved far, and where to.
    freed: usize,
    place: f64,
}

/// The shape of a sample about its best fit.
struct Peak<'a> {
    best: &'a [f64],
    moments: Moments,
    /// Each parameter's sd, less most of what long tails add to it.
    widths: Vec<f64>,
}

/// Whether a plateau holds a better fit than `best`, or a good part of a variance.
pub(super) async fn has_distant_part(
    target: &mut Target<'_>,
    sample: &Sample,
    best: &[f64],
) -> Result<bool, Error> {
    let peak = Peak::new(sample, best);
    let probes = peak.probes(target);
    let heights = peak.log_heights(target, &probes).await?;
    let mut plateaus: Vec<(Probe, f64)> = probes.into_iter().zip(heights).collect();
    let rise = DEEPEST_PLATEAU * target.errors().unknown_scale.map_or(1.0, |_| 2.0);
    let depth = target.cost_of_rise(rise);
    plateaus.retain(|&(_, height)| height > -depth);
    vecmath::order::sort_by_key(&mut plateaus, |&(_, height)| -height);
    for (probe, _) in plateaus.into_iter().take(MOST_SCANS) {
        if peak.missed_share(target, probe).await? > LEAST_SHARE {
            return Ok(true);
        }
    }
    Ok(false)
}

impl<'a> Peak<'a> {
    fn new(sample: &Sample, best: &'a [f64]) -> Self {
        let width = |(axis, &best): (usize, &f64)| {
            let values = sample.points.axis(axis).chunks(LANES);
            let mean_root = with_simd!(|simd| {
                let mut sum = simd.zero();
                for (values, weights) in values.zip(sample.weights.chunks(LANES)) {
                    let roots = (simd.load_partial(values, best) - best).abs().sqrt();
                    sum = roots.mul_add(simd.load_partial(weights, 0.0), sum);
                }
                sum.sum()
            });
            (mean_root / MEAN_ROOT).powi(2)
        };
        Self {
            best,
            moments: sample.points.moments(&sample.weights),
            widths: best.iter().enumerate().map(width).collect(),
        }
    }

    fn sd(&self, axis: usize) -> f64 {
        self.moments.entry(axis, axis).sqrt()
    }

    fn probes(&self, target: &Target) -> Vec<Probe> {
        let (best, mut probes) = (self.best, Vec::new());
        for freed in 0..best.len() {
            let far_end = if best[freed] < 0.5 { 0.95 } else { 0.05 };
            let place = target.coordinates().axis_from_cube(freed, far_end);
            if (place - best[freed]).abs() < FAR * self.widths[freed] {
                continue;
            }
            for fading in (0..best.len()).filter(|&axis| axis != freed && self.sd(axis) > 0.0) {
                let [low, high] = [0.0, 1.0].map(|bound| (bound - best[fading]) / self.sd(fading));
                probes.extend([low.max(-REACH), high.min(REACH)].map(|sds| Probe {
                    fading,
                    sds,
                    freed,
                    place,
                }));
            }
        }
        // An odd step keeps both directions.
        let step = probes.len().div_ceil(MOST_PROBES) | 1;
        probes.into_iter().step_by(step).collect()
    }

    /// What a scan across the prior would add to the freed parameter's variance, as a share of it.
    async fn missed_share(&self, target: &mut Target<'_>, probe: Probe) -> Result<f64, Error> {
        let axis = probe.freed;
        let [low, high] =
            [MARGIN, 1.0 - MARGIN].map(|unit| target.coordinates().axis_from_cube(axis, unit));
        let widths = (high - low) / self.widths[axis];
        let steps = ((widths / STEP).ceil() as usize).min(MOST_STEPS);
        // On the plateau itself, and half way up, where its peaks are.
        let at = |step: usize| {
            [1.0, 0.5].map(|share| Probe {
                sds: share * probe.sds,
                place: low + (high - low) * (step as f64 + 0.5) / steps as f64,
                ..probe
            })
        };
        let scan: Vec<Probe> = (0..steps).flat_map(at).collect();
        let mut sum = 0.0;
        for (point, height) in scan.iter().zip(self.log_heights(target, &scan).await?) {
            let distance = (point.place - self.moments.mean[axis]).abs() / self.sd(axis);
            if distance > SAMPLED || height > 1.0 {
                sum += height.exp() * distance.max(1.0).powi(2);
            }
        }
        Ok(sum * widths / steps as f64 / std::f64::consts::TAU.sqrt())
    }

    /// The log posterior at each probe, less that at the best fit. Empty if the budget is short.
    async fn log_heights(
        &self,
        target: &mut Target<'_>,
        probes: &[Probe],
    ) -> Result<Vec<f64>, Error> {
        if probes.is_empty() || target.evaluations_left() < 20 * probes.len() {
            return Ok(Vec::new());
        }
        let mut points = Points::zeros(self.best.len(), probes.len() + 1);
        for (axis, &best) in self.best.iter().enumerate() {
            let values = points.axis_mut(axis);
            values[probes.len()] = best;
            for (value, probe) in values.iter_mut().zip(probes) {
                // The other parameters follow the fading one, as they do among the draws.
                let slope = self.moments.entry(axis, probe.fading) / self.sd(probe.fading);
                let moved = match axis == probe.freed {
                    true => probe.place,
                    false => best + probe.sds * slope,
                };
                *value = moved.clamp(best.min(MARGIN), best.max(1.0 - MARGIN));
            }
        }
        let mut costs = target.costs(&points).await?;
        let least = costs.pop().unwrap_or(0.0);
        Ok(costs.into_iter().map(|cost| least - cost).collect())
    }
}
