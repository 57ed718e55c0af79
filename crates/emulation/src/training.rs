//! From the calls so far to an emulator.

use faer::Mat;
use inducing_offline::RandomSubset;
use inverse_problem::{Band, Likelihood, Row};
use run_control::Observer;
use vecmath::order::quantile;

use crate::calls::Call;
use crate::emulator::Emulator;
use crate::error::Error;
use crate::failures::FailedRegion;
use crate::inputs::Inputs;
use crate::metric::{MOST_CALLS, Metric};
use crate::outputs::{BandScale, Outputs};

/// A call whose distance from every observation is this many noise levels beyond the best call's
/// begins to count for less.
const NEAR: f64 = 10.0;
const LEAST_PRECISION: f64 = 1e-9;
/// A larger value is an overflow in all but name.
const LARGEST_VALUE: f64 = 1e100;

/// What the emulator must serve.
pub(crate) struct Purpose<'a> {
    pub likelihood: &'a dyn Likelihood,
    /// Some of the observations, each with its model error.
    pub rows: &'a [(Row, f64)],
    /// Whether any observation has each band.
    pub is_used: &'a [bool],
}

/// Whether a call lacks a value in a band that is used.
pub(crate) fn has_failed(call: &Call, is_used: &[bool]) -> bool {
    (call.y.iter().zip(is_used)).any(|(y, &used)| used && (y.is_nan() || y.abs() > LARGEST_VALUE))
}

/// `metric` is the last emulator's, as a start.
pub(crate) fn train(
    calls: &[Call],
    inputs: &Inputs,
    purpose: &Purpose,
    metric: &Metric,
    observer: &dyn Observer,
) -> Result<Emulator, Error> {
    let failed = Vec::from_iter(calls.iter().map(|call| has_failed(call, purpose.is_used)));
    let good = Vec::from_iter((0..calls.len()).filter(|&at| !failed[at]));
    let all = inputs.of_points(&Vec::from_iter(calls.iter().map(|call| &call.x[..])));
    let coordinates = Mat::from_fn(all.nrows(), good.len(), |axis, j| all[(axis, good[j])]);
    let values = Mat::from_fn(good.len(), purpose.is_used.len(), |j, b| {
        calls[good[j]].y[b]
    });
    let precisions = purpose.precisions(&values)?;
    let (outputs, scores) = Outputs::new(values.as_ref(), &purpose.band_scales(), &precisions)?;

    let chosen = RandomSubset::new(good.len().min(MOST_CALLS))?.indices(good.len(), 0)?;
    let metric = match scores.ncols() {
        0 => metric.clone(),
        components => metric.fitted(
            Mat::from_fn(all.nrows(), chosen.len(), |axis, j| {
                coordinates[(axis, chosen[j])]
            })
            .as_ref(),
            Mat::from_fn(components, chosen.len(), |k, j| scores[(chosen[j], k)]).as_ref(),
            &Vec::from_iter(chosen.iter().map(|&j| precisions[j])),
            observer,
        )?,
    };
    let mut emulator = Emulator::new(
        metric,
        (outputs, scores),
        coordinates.as_ref(),
        &precisions,
        observer,
    )?;
    emulator.failed = FailedRegion::find(all.as_ref(), &failed, &inputs.is_bounded);
    Ok(emulator)
}

impl Purpose<'_> {
    /// A call that fits no observation need only be known to be far. Its nugget grows with the
    /// fourth power of its distance, so that wild behaviour out there does not blur the rest.
    fn precisions(&self, values: &Mat<f64>) -> Result<Vec<f64>, Error> {
        let mut squares = vec![f64::INFINITY; values.nrows()];
        let mut logs = vec![0.0; values.nrows()];
        for (row, model_error) in self.rows {
            (self.likelihood.condition(row, *model_error)?)
                .log_likelihood(values.as_ref(), &mut logs)?;
            let best = logs.iter().copied().fold(f64::MIN, f64::max);
            for (square, log) in squares.iter_mut().zip(&logs) {
                *square = square.min(2.0 * (best - log));
            }
        }
        // While few calls have come near, near is three times as far as the nearest tenth.
        let near = (9.0 * quantile(squares.clone(), 0.1)).clamp(NEAR * NEAR, f64::MAX);
        Ok(squares
            .iter()
            .map(|square| (1.0 + (square / near).powi(2)).recip().max(LEAST_PRECISION))
            .collect())
    }

    fn band_scales(&self) -> Vec<Option<BandScale>> {
        // Each band's values and sds, and whether its noise is in near proportion to its value.
        let mut found = vec![(Vec::new(), true); self.is_used.len()];
        for (row, model_error) in self.rows {
            for band in &row.bands {
                let [value, own] = self.likelihood.gaussian_approximation(band);
                let [_, higher] = self.likelihood.gaussian_approximation(&Band {
                    value: 2.0 * band.value,
                    ..*band
                });
                found[band.index]
                    .0
                    .push([value.abs(), own.hypot(*model_error)]);
                found[band.index].1 &= value > 0.0 && higher > 1.8 * own;
            }
        }
        let over = |pairs: &[[f64; 2]], share, of: &dyn Fn(f64, f64) -> f64| {
            quantile(pairs.iter().map(|&[value, sd]| of(value, sd)), share)
        };
        // A band that is near zero in the data may be as large as any other nearby.
        let all = Vec::from_iter(found.iter().flat_map(|(pairs, _)| pairs).copied());
        let size = Some(over(&all, 0.9, &|value, _| value))
            .filter(|&size| size > 0.0)
            .unwrap_or(1.0);
        let signal = over(&all, 0.9, &|value, sd| value / sd).max(30.0);
        let of_band = |((pairs, is_relative), &is_used): (&(Vec<[f64; 2]>, bool), &bool)| {
            let knee = match over(pairs, 0.5, &|_, sd| sd) {
                0.0 => size,
                _ if *is_relative => 1e-3 * over(pairs, 0.0, &|value, _| value),
                sd => {
                    2.0 * (signal * sd).min(size.max(30.0 * sd)).max(over(
                        pairs,
                        0.9,
                        &|value, _| value,
                    ))
                }
            };
            is_used.then(|| BandScale {
                knee,
                sd: over(pairs, 0.1, &|value, sd| sd / value.hypot(knee)),
            })
        };
        found.iter().zip(self.is_used).map(of_band).collect()
    }
}
