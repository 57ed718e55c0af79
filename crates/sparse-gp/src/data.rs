//! Rows that come in blocks.

use faer::{Mat, MatRef};

use crate::error::{Error, require_count};

/// Variances of such values are still within a kernel's range.
pub(crate) const LARGEST_VALUE: f64 = 1e50;

/// Takes one block: x (d, n) and y (D, n).
pub type VisitBlock<'a> = dyn FnMut(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<(), Error> + 'a;

/// Rows that need not fit in memory. A fit reads them twice.
pub trait Blocks {
    /// Visits every row once, in the same order each time.
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), Error>;
}

/// x (d, n) and y (D, n), as one block.
#[derive(Clone, Copy, Debug)]
pub struct InMemory<'a>(pub MatRef<'a, f64>, pub MatRef<'a, f64>);

impl Blocks for InMemory<'_> {
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), Error> {
        visit(self.0, self.1)
    }
}

/// Refuses x (d, n) and y (D, n) unless they pair up and are finite. Errors count rows from `first`.
pub fn check_rows(x: MatRef<f64>, y: MatRef<f64>, first: u64) -> Result<(), Error> {
    require_count("rows of y, one for each of x", x.ncols(), y.ncols())?;
    check_values("x", x, first)?;
    check_values("y", y, first)
}

pub(crate) fn check_values(
    side: &'static str,
    values: MatRef<f64>,
    first: u64,
) -> Result<(), Error> {
    if values.nrows() == 0 {
        return Err(Error::NoColumns(side));
    }
    for (row, values) in (first..).zip(values.col_iter()) {
        let is_bad = |value: &f64| value.is_nan() || value.abs() > LARGEST_VALUE;
        if let Some(column) = values.iter().position(is_bad) {
            return Err(Error::Value {
                side,
                row,
                column,
                value: values[column],
            });
        }
    }
    Ok(())
}

/// The columns of `left`, and then those of `right`.
pub(crate) fn beside(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    Mat::from_fn(left.nrows(), left.ncols() + right.ncols(), |i, j| {
        j.checked_sub(left.ncols())
            .map_or_else(|| left[(i, j)], |j| right[(i, j)])
    })
}
