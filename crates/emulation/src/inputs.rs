//! The coordinates in which the emulator sees a call's parameters and given inputs.

use faer::{Mat, MatRef};
use inverse_problem::{Coordinate, Priors};
use vecmath::dense::product;

use crate::error::Error;
use crate::outputs::principal_axes;

/// More given inputs than this, such as each band's angles, are cut to their principal components.
const MOST_GIVEN_AXES: usize = 12;
/// The rows that those components are found from.
const MOST_ROWS: usize = 2000;

/// A call's x holds the physical parameters, fixed ones included, and then the given inputs.
pub(crate) struct Inputs {
    pub priors: Priors,
    /// The parameters that the model depends on.
    free: Vec<usize>,
    /// Each given input's least and greatest value among the observations.
    ranges: Vec<[f64; 2]>,
    /// From given inputs, less their least values, to their coordinates, less `given_origins`.
    given_axes: Mat<f64>,
    given_origins: Vec<f64>,
    /// Whether each coordinate lies from 0 to 1. The others are normal scores.
    pub is_bounded: Vec<bool>,
}

impl Inputs {
    /// `given` has a column for each observation.
    pub fn new(priors: Priors, given: MatRef<f64>) -> Result<Self, Error> {
        let ranges = Vec::from_iter(given.row_iter().map(|values| range(values.iter().copied())));
        let varying = Vec::from_iter((0..ranges.len()).filter(|&i| ranges[i][0] < ranges[i][1]));
        let mut given_axes = Mat::from_fn(ranges.len(), varying.len(), |i, axis| {
            match i == varying[axis] {
                true => 1.0 / (ranges[i][1] - ranges[i][0]),
                false => 0.0,
            }
        });
        let shifted = Mat::from_fn(given.ncols(), ranges.len(), |j, i| {
            given[(i, j)] - ranges[i][0]
        });
        let mut given_origins = vec![0.0; varying.len()];
        if varying.len() > MOST_GIVEN_AXES {
            let unit = product(shifted.as_ref(), given_axes.as_ref());
            let step = unit.nrows().div_ceil(MOST_ROWS);
            let gaps = Mat::from_fn(unit.nrows().div_ceil(step), unit.ncols(), |j, i| {
                unit[(j * step, i)] - unit[(0, i)]
            });
            let axes = principal_axes(gaps.as_ref(), 1e-5, MOST_GIVEN_AXES)?;
            let scores = product(unit.as_ref(), axes.as_ref());
            let spans = Vec::from_iter(
                scores
                    .col_iter()
                    .map(|scores| range(scores.iter().copied())),
            );
            let width = |axis: usize| (spans[axis][1] - spans[axis][0]).max(1e-9);
            let axes = Mat::from_fn(axes.nrows(), axes.ncols(), |i, axis| {
                axes[(i, axis)] / width(axis)
            });
            given_origins = (0..spans.len())
                .map(|axis| spans[axis][0] / width(axis))
                .collect();
            given_axes = product(given_axes.as_ref(), axes.as_ref());
        }
        let free = Vec::from_iter((0..priors.n_parameters()).filter(|&i| priors.is_free(i)));
        let mut is_bounded = Vec::from_iter(
            free.iter()
                .map(|&i| priors.coordinate(i) != Coordinate::Score),
        );
        is_bounded.resize(free.len() + given_origins.len(), true);
        Ok(Self {
            priors,
            free,
            ranges,
            given_axes,
            given_origins,
            is_bounded,
        })
    }

    pub fn dimension(&self) -> usize {
        self.is_bounded.len()
    }

    /// A call's x, from physical parameters (L) and given inputs.
    pub fn point(&self, physical: &[f64], given: &[f64]) -> Vec<f64> {
        let mut x =
            self.priors
                .complete(MatRef::from_column_major_slice(physical, physical.len(), 1));
        x.extend(given);
        x
    }

    /// The physical parameters (L, n) and the given inputs (G, n) of some calls.
    pub fn split(&self, points: &[&[f64]]) -> [Mat<f64>; 2] {
        let priors = &self.priors;
        let columns = Vec::from_iter((0..priors.n_parameters()).map(|i| priors.column(i)));
        [
            Mat::from_fn(columns.len(), points.len(), |i, j| points[j][columns[i]]),
            Mat::from_fn(self.ranges.len(), points.len(), |i, j| {
                points[j][priors.n_columns() + i]
            }),
        ]
    }

    /// Whether a stored call is one that this problem could have made.
    pub fn admits(&self, x: &[f64]) -> bool {
        let [physical, given] = self.split(&[x]);
        let (physical, given) = (physical.col_as_slice(0), given.col_as_slice(0));
        let within = |value: f64, [low, high]: [f64; 2]| (low..=high).contains(&value);
        self.point(physical, given) == x
            && (physical.iter().enumerate())
                .all(|(i, &value)| within(value, self.priors.support(i)))
            && (given.iter().zip(&self.ranges)).all(|(&value, &range)| within(value, range))
    }

    /// The coordinates (d, n) of some calls.
    pub fn of_points(&self, points: &[&[f64]]) -> Mat<f64> {
        let [physical, given] = self.split(points);
        self.coordinates(physical.as_ref(), given.as_ref())
    }

    /// The coordinates (d, n) of physical parameters (L, n) and given inputs (G, n).
    pub fn coordinates(&self, physical: MatRef<f64>, given: MatRef<f64>) -> Mat<f64> {
        // The largest normal score that a prior resolves.
        const FAR: f64 = 12.0;
        let parameters = &self.is_bounded[..self.free.len()];
        let [mut unit, mut scores] = [(); 2].map(|()| physical.transpose().to_owned());
        if parameters.contains(&true) {
            self.priors.to_unit(unit.as_mut().transpose_mut());
        }
        if parameters.contains(&false) {
            self.priors.to_scores(scores.as_mut().transpose_mut());
        }
        let of_given = |axis: usize, j: usize| -> f64 {
            let terms = self
                .ranges
                .iter()
                .zip(self.given_axes.col_as_slice(axis))
                .enumerate();
            let sum: f64 = terms
                .map(|(i, (range, factor))| (given[(i, j)] - range[0]) * factor)
                .sum();
            sum - self.given_origins[axis]
        };
        // `max` and `min` also take NaN, as at a corner of a simplex, to a bound.
        Mat::from_fn(self.dimension(), physical.ncols(), |axis, j| {
            let (value, [low, high]) = match self.free.get(axis) {
                Some(&i) if parameters[axis] => (unit[(j, i)], [0.0, 1.0]),
                Some(&i) => (scores[(j, i)], [-FAR, FAR]),
                None => (of_given(axis - self.free.len(), j), [0.0, 1.0]),
            };
            value.max(low).min(high)
        })
    }
}

fn range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| {
        [low.min(value), high.max(value)]
    })
}
