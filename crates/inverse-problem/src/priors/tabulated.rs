//! Any continuous prior of one parameter, from a table of its quantiles.

use serde::{Deserialize, Serialize};
use vecmath::{Simd, Vector, exp};

use super::AnyPrior;
use super::spline::{DENSITY, REACH, Spline};
use crate::checks::{require, require_count};
use crate::lanes::map_lanes;
use crate::normal::{scores_to_unit, unit_to_scores};
use crate::{Coordinate, Error, Prior};

/// A map of the support onto the whole line, where quantiles are smooth functions of the score
/// even in heavy tails and beside bounds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Link {
    /// t = ln(x − low)
    Above(f64),
    /// t = −ln(high − x)
    Below(f64),
    /// t = ln((x − low) / (high − x))
    Between(f64, f64),
    /// t = asinh((x − centre) / scale)
    Unbounded { centre: f64, scale: f64 },
}

impl Link {
    pub fn support(self) -> [f64; 2] {
        match self {
            Self::Above(low) => [low, f64::INFINITY],
            Self::Below(high) => [f64::NEG_INFINITY, high],
            Self::Between(low, high) => [low, high],
            Self::Unbounded { .. } => [f64::NEG_INFINITY, f64::INFINITY],
        }
    }

    pub fn to_line(self, values: &mut [f64]) {
        for x in values {
            *x = match self {
                Self::Above(low) => (*x - low).ln(),
                Self::Below(high) => -(high - *x).ln(),
                Self::Between(low, high) => ((*x - low) / (high - *x)).ln(),
                Self::Unbounded { centre, scale } => ((*x - centre) / scale).asinh(),
            };
        }
    }

    pub fn to_physical(self, values: &mut [f64]) {
        match self {
            Self::Above(low) => map_lanes!(values, |simd, t| exp(simd, t) + low),
            Self::Below(high) => map_lanes!(values, |simd, t| -exp(simd, -t) + high),
            Self::Between(low, high) => map_lanes!(values, |simd, t| {
                let odds = exp(simd, -t.abs());
                let gap = odds / (odds + 1.0) * (high - low);
                (gap + low).keep(t.lt(simd.zero()), -gap + high)
            }),
            Self::Unbounded { centre, scale } => map_lanes!(values, |simd, t| {
                let growth = exp(simd, t);
                (growth - simd.splat(1.0) / growth) * (0.5 * scale) + centre
            }),
        }
    }
}

/// What a [`Tabulated`] prior keeps in a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QuantileTable {
    link: Link,
    first_score: f64,
    knots: Vec<f64>,
    /// Whether physical values fall along the axis of the cube.
    falling: bool,
    coordinate: Coordinate,
}

/// A prior given by its quantiles at normal scores from −12 to 12, in steps of 1/32.
#[derive(Clone, Debug, PartialEq)]
pub struct Tabulated {
    table: QuantileTable,
    spline: Spline,
}

impl Tabulated {
    /// The scores at which [`new`](Self::new) takes quantiles.
    pub fn scores() -> Vec<f64> {
        let score = |knot| (knot as f64 - REACH as f64) / DENSITY;
        (0..=2 * REACH).map(score).collect()
    }

    /// From a function that replaces normal scores by physical values.
    pub fn from_function(
        support: [f64; 2],
        coordinate: Coordinate,
        quantiles: impl FnOnce(&mut [f64]),
    ) -> Result<Self, Error> {
        let mut values = Self::scores();
        quantiles(&mut values);
        Self::new(support, coordinate, values)
    }

    /// From the physical values at [`scores`](Self::scores). Where far tails are not finite or
    /// have lost their digits, the table ends, and the rest is extrapolated.
    pub fn new(
        [low, high]: [f64; 2],
        coordinate: Coordinate,
        mut quantiles: Vec<f64>,
    ) -> Result<Self, Error> {
        /// A value this near a bound, as a share of its size, has too few digits of its distance.
        const RESOLVED: f64 = 1e-11;
        /// Quantiles must be sound within this many knots of the median: to scores of ±4.
        const BULK: usize = 128;
        require(low < high, "the support", "rising", [low, high])?;
        require_count("quantiles", 2 * REACH + 1, quantiles.len())?;
        let falling = quantiles[REACH + BULK] < quantiles[REACH - BULK];
        if falling {
            quantiles.reverse();
        }
        let link = match (low.is_finite(), high.is_finite()) {
            (true, true) => Link::Between(low, high),
            (true, false) => Link::Above(low),
            (false, true) => Link::Below(high),
            (false, false) => Link::Unbounded {
                centre: quantiles[REACH],
                scale: quantiles[REACH + DENSITY as usize] - quantiles[REACH - DENSITY as usize],
            },
        };
        let mut knots = quantiles.clone();
        link.to_line(&mut knots);
        let at_bound = |i: usize| {
            let near = |bound: f64| (quantiles[i] - bound).abs() <= RESOLVED * bound.abs() + 1e-300;
            [low, high]
                .into_iter()
                .any(|bound| bound.is_finite() && near(bound))
        };
        let sound = |i: usize| knots[i].is_finite() && !at_bound(i);
        let mut by_distance: Vec<usize> = (0..knots.len()).collect();
        vecmath::order::sort_by_key(&mut by_distance, |i| i.abs_diff(REACH) as f64);
        let centre = by_distance.into_iter().find(|&i| sound(i));
        let (mut first, mut last) = (centre.unwrap_or(REACH), centre.unwrap_or(REACH));
        while first > 0 && sound(first - 1) && knots[first - 1] < knots[first] {
            first -= 1;
        }
        while last < 2 * REACH && sound(last + 1) && knots[last] < knots[last + 1] {
            last += 1;
        }
        if !(REACH - BULK..=REACH + BULK).all(|i| (first..=last).contains(&i) || at_bound(i)) {
            return Err(not_monotone());
        }
        Self::try_from(QuantileTable {
            link,
            first_score: (first as f64 - REACH as f64) / DENSITY,
            knots: knots[first..=last].to_vec(),
            falling,
            coordinate,
        })
    }

    fn orient(&self, scores: &mut [f64]) {
        if self.table.falling {
            scores.iter_mut().for_each(|z| *z = -*z);
        }
    }
}

fn not_monotone() -> Error {
    Error::prior("its quantiles must be finite, strictly monotone and inside its support")
}

impl TryFrom<QuantileTable> for Tabulated {
    type Error = Error;

    fn try_from(table: QuantileTable) -> Result<Self, Error> {
        let (knots, [low, high]) = (&table.knots, table.link.support());
        let rising = |pair: &[f64]| pair[0] < pair[1] && (pair[1] - pair[0]).is_finite();
        let mut centre = [0.0];
        table.link.to_physical(&mut centre);
        let placed = low < high && (centre[0] + table.first_score).is_finite();
        if !(placed && knots.len() >= 2 && knots.windows(2).all(rising)) {
            return Err(not_monotone());
        }
        let spline = Spline::new(table.first_score, knots);
        Ok(Self { table, spline })
    }
}

impl Prior for Tabulated {
    fn to_physical(&self, values: &mut [f64]) {
        unit_to_scores(values);
        self.scores_to_physical(values);
    }

    fn to_unit(&self, values: &mut [f64]) {
        self.to_scores(values);
        scores_to_unit(values);
    }

    fn scores_to_physical(&self, values: &mut [f64]) {
        self.orient(values);
        self.spline.apply(values);
        self.table.link.to_physical(values);
    }

    fn to_scores(&self, values: &mut [f64]) {
        self.table.link.to_line(values);
        self.spline.invert(values);
        self.orient(values);
    }

    fn support(&self, _: usize) -> [f64; 2] {
        self.table.link.support()
    }

    fn coordinate(&self) -> Coordinate {
        self.table.coordinate
    }

    fn stored(&self) -> Result<AnyPrior, Error> {
        Ok(AnyPrior::Tabulated(self.table.clone()))
    }
}
