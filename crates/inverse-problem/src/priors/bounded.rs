//! Priors between two bounds, with a simple quantile function.

use vecmath::{Simd, Vector, exp, ln};

use super::AnyPrior;
use crate::checks::{require, require_positive};
use crate::lanes::map_lanes;
use crate::{Coordinate, Error, Prior};

pub(super) fn check_bounds(low: f64, high: f64) -> Result<(), Error> {
    let valid = low < high && (high - low).is_finite();
    require(
        valid,
        "each pair of bounds",
        "finite and rising",
        [low, high],
    )
}

/// Equally likely anywhere between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uniform {
    start: f64,
    end: f64,
}

impl Uniform {
    /// Between `low` and `high`.
    pub fn new(low: f64, high: f64) -> Result<Self, Error> {
        check_bounds(low, high)?;
        Self::linear(low, high)
    }

    /// With these values at 0 and 1 on its axis of the cube. They may fall.
    pub fn linear(start: f64, end: f64) -> Result<Self, Error> {
        let valid = start != end && (end - start).is_finite();
        require(valid, "the two ends", "finite and distinct", [start, end])?;
        Ok(Self { start, end })
    }
}

impl Prior for Uniform {
    fn to_physical(&self, values: &mut [f64]) {
        // This form reaches both bounds exactly.
        (values.iter_mut()).for_each(|u| *u = (1.0 - *u) * self.start + *u * self.end);
    }

    fn to_unit(&self, values: &mut [f64]) {
        (values.iter_mut()).for_each(|x| *x = (*x - self.start) / (self.end - self.start));
    }

    fn support(&self, _: usize) -> [f64; 2] {
        [self.start.min(self.end), self.start.max(self.end)]
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let Self { start, end } = *self;
        Ok(match start < end {
            true => AnyPrior::Uniform {
                low: start,
                high: end,
            },
            false => AnyPrior::Linear { start, end },
        })
    }
}

/// Uniform on a circle, such as a phase: the two bounds are one point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Periodic(Uniform);

impl Periodic {
    /// One period, from `low` to `high`.
    pub fn new(low: f64, high: f64) -> Result<Self, Error> {
        Uniform::new(low, high).map(Self)
    }
}

impl Prior for Periodic {
    fn to_physical(&self, values: &mut [f64]) {
        self.0.to_physical(values);
    }

    fn to_unit(&self, values: &mut [f64]) {
        self.0.to_unit(values);
        let outside = values.iter_mut().filter(|u| !(0.0..=1.0).contains(*u));
        outside.for_each(|u| *u -= u.floor());
    }

    fn support(&self, _: usize) -> [f64; 2] {
        self.0.support(0)
    }

    fn coordinate(&self) -> Coordinate {
        Coordinate::Periodic
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let [low, high] = self.support(0);
        Ok(AnyPrior::Periodic { low, high })
    }
}

/// Uniform in the logarithm: every decade is equally likely.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogUniform {
    low: f64,
    high: f64,
    log_low: f64,
    log_ratio: f64,
}

impl LogUniform {
    /// Between `low`, which is above 0, and `high`.
    pub fn new(low: f64, high: f64) -> Result<Self, Error> {
        require_positive("the lower bound", low)?;
        check_bounds(low, high)?;
        Ok(Self {
            low,
            high,
            log_low: low.ln(),
            log_ratio: high.ln() - low.ln(),
        })
    }
}

impl Prior for LogUniform {
    fn to_physical(&self, values: &mut [f64]) {
        map_lanes!(values, |simd, u| {
            let x = exp(simd, u * self.log_ratio + self.log_low);
            let (low, high) = (simd.splat(self.low), simd.splat(self.high));
            let (below, above) = (u.le(simd.zero()), simd.splat(1.0).le(u));
            low.keep(below | x.lt(low), high.keep(above | high.lt(x), x))
        });
    }

    fn to_unit(&self, values: &mut [f64]) {
        map_lanes!(values, |simd, x| (ln(simd, x) - self.log_low)
            / self.log_ratio);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        [self.low, self.high]
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        let Self { low, high, .. } = *self;
        Ok(AnyPrior::LogUniform { low, high })
    }
}

/// The prior of a single-scattering albedo w on [0, 1] under which √(1 − w) is uniform:
/// w = 1 − (1 − u)².
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Albedo;

impl Prior for Albedo {
    fn to_physical(&self, values: &mut [f64]) {
        values.iter_mut().for_each(|u| *u *= 2.0 - *u);
    }

    fn to_unit(&self, values: &mut [f64]) {
        (values.iter_mut()).for_each(|x| *x /= 1.0 + (1.0 - *x).sqrt());
    }

    fn support(&self, _: usize) -> [f64; 2] {
        [0.0, 1.0]
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        Ok(AnyPrior::Albedo)
    }
}
