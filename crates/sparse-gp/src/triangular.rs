//! Algebra with a lower triangular matrix, by panels of columns that skip its zeros.

use faer::{Accum, Mat, MatRef};
use vecmath::dense::multiply;

const PANEL: usize = 64;

/// `a` L.
pub(crate) fn times_lower(a: MatRef<f64>, lower: MatRef<f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), lower.ncols());
    for start in (0..lower.ncols()).step_by(PANEL) {
        let columns = start..lower.ncols().min(start + PANEL);
        let (a, lower) = (a.get(.., start..), lower.get(start.., columns.clone()));
        multiply(out.get_mut(.., columns), Accum::Replace, a, lower, 1.0);
    }
    out
}
