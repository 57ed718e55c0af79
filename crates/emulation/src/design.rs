//! Which of the surveys' draws to call.

use faer::Mat;
use inducing_offline::{GreedyVarSelection, Problem, Selector};
use kernels::Kernel;

use crate::error::Error;
use crate::order::largest;
use crate::survey::{Survey, Surveyor};

/// Only the least known draws compete: this many for each call.
pub(crate) const CANDIDATES_PER_CALL: usize = 3;

/// A covariance matrix, as a kernel on the numbers of its rows.
struct Table(Mat<f64>);

impl Kernel for Table {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        self.0[(a[0] as usize, b[0] as usize)]
    }
}

/// At most `count` draws, each as its survey's place and its own. Each has the largest error, in
/// its observation's noise levels, given the calls so far and the draws before it.
pub(crate) fn least_known(
    surveyor: &Surveyor,
    surveys: &[Survey],
    count: usize,
) -> Result<Vec<(usize, usize)>, Error> {
    let all = surveys.iter().enumerate();
    let candidates = Vec::from_iter(
        all.flat_map(|(at, survey)| (0..survey.draws.len()).map(move |draw| (at, draw))),
    );
    // A doubt whether the model has a value counts as an error of one noise level.
    let doubt = |&(at, draw): &(usize, usize)| f64::from(surveys[at].expected.is_doubtful[draw]);
    let error = |(at, draw): (usize, usize)| {
        surveys[at].expected.gain * surveys[at].expected.variances[draw] + doubt(&(at, draw))
    };
    let candidates = largest(&candidates, &error, (CANDIDATES_PER_CALL * count).max(256));
    let size = candidates.len();
    if count == 0 || size == 0 {
        return Ok(Vec::new());
    }
    let points = Vec::from_iter(
        candidates
            .iter()
            .map(|&(at, draw)| &surveys[at].draws[draw][..]),
    );
    let uncertainty = surveyor
        .emulator
        .uncertainty(surveyor.inputs.of_points(&points).as_ref())?;
    let covariances = uncertainty.covariances(0, size);
    let gains = Vec::from_iter(
        candidates
            .iter()
            .map(|&(at, _)| surveys[at].expected.gain.sqrt()),
    );
    // The small term keeps the matrix definite where the variances are rounding error.
    let table = Table(Mat::from_fn(size, size, |i, j| {
        gains[i] * gains[j] * covariances[(i, j)]
            + (1e-12 + doubt(&candidates[i])) * f64::from(i == j)
    }));
    let numbers = Mat::from_fn(1, size, |_, j| j as f64);
    let problem = Problem::new(numbers.as_ref())
        .kernel(&table)
        .observer(surveyor.observer);
    let chosen = GreedyVarSelection::new(count.min(size))?
        .select(&problem)?
        .indices;
    Ok(chosen
        .into_iter()
        .flatten()
        .map(|at| candidates[at])
        .collect())
}
