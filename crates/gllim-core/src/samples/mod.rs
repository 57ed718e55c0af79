//! Pairs (x, y) in memory: their checks, copies and summaries.

mod replicates;
mod rows;
mod summary;

use faer::MatRef;

pub(crate) use replicates::levels_of;
pub use rows::{Fold, Rows};
pub use summary::Summary;

use crate::Error;
use crate::error::expect_len;

pub(crate) fn check_paired(x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<(), Error> {
    expect_len("samples in y, as in x", x.ncols(), y.ncols())
}

/// Checks that the samples pair up, and have these numbers of values.
pub(crate) fn check_shapes(
    x: MatRef<'_, f64>,
    y: MatRef<'_, f64>,
    observed: usize,
    bands: usize,
) -> Result<(), Error> {
    check_paired(x, y)?;
    expect_len("values in each sample of x", observed, x.nrows())?;
    expect_len("values in each sample of y", bands, y.nrows())
}

/// Names the first NaN or infinity, for samples numbered from `first_sample`.
pub(crate) fn check_finite(
    x: MatRef<'_, f64>,
    y: MatRef<'_, f64>,
    first_sample: usize,
) -> Result<(), Error> {
    for (array, values) in [("x", x), ("y", y)] {
        if let Some((column, sample)) = vecmath::first_non_finite_entry(values) {
            return Err(Error::NotFinite {
                array,
                sample: first_sample + sample,
                column,
            });
        }
    }
    Ok(())
}
