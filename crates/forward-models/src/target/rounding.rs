//! The numerical noise in a model's values, from a table of differences (Moré and Wild 2011).

use crate::draws::Points;

const STEPS: [f64; 8] = [1e-12, 1e-9, 1e-7, 1e-5, 1e-4, 1e-3, 8e-3, 5e-2];
/// A first difference this many times the second is the model's slope, and not its noise.
const CLEAR_SLOPE: f64 = 10.0;
/// Rounding that hides the shortest step is at least this share of the slope.
const LEAST_ROUNDING: f64 = STEPS[0] / 100.0;

/// Sizes of the residual vector.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rounding {
    /// Its noise.
    pub noise: f64,
    /// Its slope along one axis, roughly.
    pub slope: f64,
}

impl Rounding {
    pub(super) const N_PROBES: usize = 1 + 2 * STEPS.len();

    /// `x`, then one and two steps of each length towards the middle of the cube.
    pub(super) fn probes(x: &[f64]) -> Points {
        let mut probes = Points::zeros(x.len(), Self::N_PROBES);
        for (axis, &x) in x.iter().enumerate() {
            let direction = (0.5 + 0.5 * (0.618 * (axis + 1) as f64).fract()).copysign(0.5 - x);
            let lengths = [0.0]
                .into_iter()
                .chain(STEPS.into_iter().flat_map(|h| [h, 2.0 * h]));
            for (probe, length) in probes.axis_mut(axis).iter_mut().zip(lengths) {
                *probe = x + length * direction;
            }
        }
        probes
    }

    /// From the residuals at the [`probes`](Self::probes).
    pub(super) fn measure(residuals: &Points) -> Self {
        let differences = |(rung, step): (usize, f64)| {
            let (mut first, mut second) = (0.0, 0.0);
            for r in (0..residuals.dim()).map(|band| residuals.axis(band)) {
                let (near, far) = (r[1 + 2 * rung] - r[0], r[2 + 2 * rung] - r[0]);
                first += near * near;
                second += (far - 2.0 * near).powi(2);
            }
            let found = Self {
                noise: (second / 6.0).sqrt(),
                slope: first.sqrt() / step,
            };
            (first > CLEAR_SLOPE * CLEAR_SLOPE * second, found)
        };
        let rungs = STEPS.into_iter().enumerate().map(differences);
        let rungs: Vec<_> = rungs.filter(|(_, found)| found.noise.is_finite()).collect();
        // A model that a short step leaves unchanged is rounded. It may still climb two equal stairs.
        let rounded = rungs
            .first()
            .is_some_and(|(_, shortest)| shortest.slope == 0.0);
        let shows_noise = |found: &Self| found.noise > LEAST_ROUNDING * found.slope;
        let clear =
            (rungs.iter()).find(|(clear, found)| *clear && (!rounded || shows_noise(found)));
        let noisy = || rungs.iter().find(|(_, found)| found.noise > 0.0);
        clear.or_else(noisy).map_or(Self::default(), |rung| rung.1)
    }
}
