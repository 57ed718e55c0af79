//! The increasing map that makes one output easy to model.

use faer::{Mat, MatRef};
use inverse_problem::Error;
use run_control::Stream;
use vecmath::order::{quantile, sorted};

use crate::algebra::{mean, quadratic_features, residuals};

/// Beyond this many scales from its median, a value grows only as a logarithm.
const LINEAR_RANGE: f64 = 5.0;
/// Discrete values are blurred by a Gaussian of this share of their spacing, which is narrow
/// enough to keep neighbours apart.
const DITHER: f64 = 0.35;
/// A value that this share of the simulations have is an atom, and is blurred by this many scales.
const ATOM_SHARE: f64 = 0.02;
const ATOM_BLUR: f64 = 0.02;
/// The blur of every value, so that an output with no noise has a density.
const LEAST_BLUR: f64 = 1e-6;
/// A map is chosen on about this many simulations.
const MOST_SURVEYED: usize = 2000;
/// A root or a logarithm must gain this much log density, over all of those.
const LEAST_GAIN: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Power {
    Identity,
    Root,
    Logarithm,
}

/// A power of the shifted value (Box and Cox 1964), standardised, with its far tails drawn in.
#[derive(Clone, Copy, Debug)]
pub(super) struct ColumnMap {
    power: Power,
    shift: f64,
    median: f64,
    /// The power of the median.
    centre: f64,
    scale: f64,
    /// The spacing of discrete values, or 0.
    spacing: f64,
    blur: f64,
}

impl ColumnMap {
    /// The identity's map. The values must not all be equal.
    pub fn plain(values: &[f64]) -> Self {
        Self::new(&sorted(values.to_vec()), Power::Identity)
    }

    fn new(values: &[f64], power: Power) -> Self {
        let runs = values.chunk_by(|a, b| a == b);
        let (distinct, commonest) = (
            runs.clone().count(),
            runs.map(<[f64]>::len).max().unwrap_or(0),
        );
        let many = (ATOM_SHARE * values.len() as f64).max(2.0) as usize;
        let mut spacing = 0.0;
        if values.len() - distinct >= many {
            let gaps = values.windows(2).map(|pair| pair[1] - pair[0]);
            spacing = gaps.filter(|gap| *gap > 0.0).fold(f64::MAX, f64::min);
        }
        let positive = &values[values.partition_point(|value| *value <= 0.0)..];
        let shift = match positive {
            [_, ..] if values[0] == 0.0 => quantile(positive.to_vec(), 0.05).max(spacing),
            _ => 0.0,
        };
        let mut map = Self {
            power,
            shift,
            median: quantile(values.to_vec(), 0.5),
            centre: 0.0,
            scale: 1.0,
            spacing,
            blur: LEAST_BLUR,
        };
        let [least, low, middle, high, most] =
            [0.0, 0.05, 0.5, 0.95, 1.0].map(|level| map.raise(quantile(values.to_vec(), level)).0);
        map.centre = middle;
        // For a Gaussian, the first is its standard deviation.
        map.scale = if high > low {
            (high - low) / 3.29
        } else {
            (most - least) / 10.0
        };
        map.scale = map.scale.clamp(f64::MIN_POSITIVE, f64::MAX);
        if commonest > many {
            map.blur = ATOM_BLUR;
        }
        map
    }

    /// For each column, the map under which its scatter about a quadratic in the `inputs` is
    /// least, counting the map's Jacobian. No column may be constant.
    pub fn choose(
        inputs: MatRef<f64>,
        outputs: &Mat<f64>,
        rng: &mut Stream,
    ) -> Result<Vec<Self>, Error> {
        let step = inputs.nrows().div_ceil(MOST_SURVEYED);
        let count = inputs.nrows() / step;
        let inputs = Mat::from_fn(count, inputs.ncols(), |i, j| inputs[(i * step, j)]);
        let mut candidates = Vec::new();
        for column in 0..outputs.ncols() {
            let values = sorted(outputs.col_as_slice(column).to_vec());
            let powers = [Power::Identity, Power::Root, Power::Logarithm];
            let powers = &powers[..if values[0] >= 0.0 { 3 } else { 1 }];
            candidates.extend(
                powers
                    .iter()
                    .map(|power| (column, Self::new(&values, *power))),
            );
        }
        let (mut mapped, mut scores) = (Mat::zeros(count, candidates.len()), Vec::new());
        for (k, (column, map)) in candidates.iter().enumerate() {
            let values: Vec<f64> = (0..count).map(|i| outputs[(i * step, *column)]).collect();
            map.apply_blurred(&values, mapped.col_as_slice_mut(k), rng);
            let mut slopes: Vec<f64> = values
                .iter()
                .map(|value| map.with_slope(*value).1)
                .collect();
            vecmath::ln_in_place(&mut slopes);
            scores.push(mean(&slopes));
        }
        let left = residuals(quadratic_features(inputs.as_ref()).as_ref(), mapped)?;
        let mut chosen: Vec<(f64, Self)> = Vec::new();
        for (k, (column, map)) in candidates.into_iter().enumerate() {
            let score = count as f64 * (scores[k] - left.col(k).norm_l2().ln());
            match chosen.get_mut(column) {
                None => chosen.push((score + LEAST_GAIN, map)),
                Some(best) if score > best.0 => *best = (score, map),
                Some(_) => {}
            }
        }
        Ok(chosen.into_iter().map(|(_, map)| map).collect())
    }

    /// The power of a value, and its derivative.
    fn raise(&self, value: f64) -> (f64, f64) {
        let shifted = (value + self.shift).max(f64::MIN_POSITIVE);
        match self.power {
            Power::Identity => (value, 1.0),
            Power::Root => (shifted.sqrt(), 0.5 / shifted.sqrt()),
            Power::Logarithm => (shifted.ln(), shifted.recip()),
        }
    }

    fn with_slope(&self, value: f64) -> (f64, f64) {
        let (raised, slope) = self.raise(value);
        let (standard, slope) = ((raised - self.centre) / self.scale, slope / self.scale);
        let excess = standard.abs().min(f64::MAX) - LINEAR_RANGE;
        if excess <= 0.0 {
            return (standard, slope);
        }
        (
            (LINEAR_RANGE + excess.ln_1p()).copysign(standard),
            slope / (1.0 + excess),
        )
    }

    /// The map's tangent at the median.
    pub fn tangent(&self, value: f64) -> f64 {
        (value - self.median) * self.raise(self.median).1 / self.scale
    }

    pub fn apply(&self, value: f64) -> f64 {
        self.with_slope(value).0
    }

    /// [`apply`](Self::apply) for simulations, whose ties must be broken for them to have a density.
    pub fn apply_blurred(&self, values: &[f64], out: &mut [f64], rng: &mut Stream) {
        vecmath::variates::fill_normal(rng, out);
        for (value, out) in values.iter().zip(out) {
            let (mapped, slope) = self.with_slope(*value);
            *out = mapped
                + *out
                    * (DITHER * self.spacing * slope)
                        .min(LINEAR_RANGE)
                        .max(self.blur);
        }
    }
}
