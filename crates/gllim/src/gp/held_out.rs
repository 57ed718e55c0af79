//! How well a regression predicts rows that it has not seen.

use faer::MatRef;
use serde::{Deserialize, Serialize};
use sparse_gp::{Error, SparseGp};

/// The half-width of a 90% normal interval.
const NINETY: f64 = 1.644_853_626_951_472_2;

/// One output's errors on held-out rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// The root mean squared error, in the output's units.
    pub rmse: f64,
    /// The share of rows within their 90% intervals.
    pub coverage: f64,
}

/// Scores on rows that played no part in choosing the kernel or the points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldOut {
    /// How many rows were held out.
    pub rows: usize,
    /// For each output.
    pub chosen: Vec<Score>,
    /// The same, for a regression on as many random points, with a kernel fitted to those.
    pub random: Vec<Score>,
}

pub(super) fn scores(
    model: &SparseGp,
    x: MatRef<f64>,
    y: MatRef<f64>,
) -> Result<Vec<Score>, Error> {
    let (means, sds) = model.predict_with_sd(x)?;
    let count = x.ncols() as f64;
    let of_output = |i| {
        let errors = (0..x.ncols()).map(|j| (y[(i, j)] - means[(i, j)], sds[(i, j)]));
        let squares: f64 = errors.clone().map(|(error, _)| error * error).sum();
        let covered = errors
            .filter(|(error, sd)| error.abs() <= NINETY * sd)
            .count();
        Score {
            rmse: (squares / count).sqrt(),
            coverage: covered as f64 / count,
        }
    };
    Ok((0..y.nrows()).map(of_output).collect())
}
