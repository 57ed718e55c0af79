//! Parameters between the unit cube and physical units.

use faer::{Mat, MatRef};
use forward_models::ForwardModel;
use gllim_core::Gllim;
use inverse_problem::{Priors, priors_of};

use crate::Error;
use crate::error::expect_len;

/// Points of the unit cube (L, n) in the model's physical units.
pub fn to_physical(forward: &dyn ForwardModel, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
    expect_len("parameters in each row", forward.n_parameters(), x.nrows())?;
    let Some(priors) = forward.prior() else {
        return Ok(Mat::from_fn(x.nrows(), x.ncols(), |i, row| {
            forward.to_physical(i, x[(i, row)])
        }));
    };
    let mut points = x.to_owned();
    priors.to_physical(points.as_mut());
    Ok(points)
}

/// Physical parameters (L, n) as points of the unit cube. They must lie in the model's range.
///
/// Errors number the rows from `first_row`.
pub fn to_unit(
    forward: &dyn ForwardModel,
    x: MatRef<f64>,
    first_row: usize,
) -> Result<Mat<f64>, Error> {
    let Some(priors) = forward.prior() else {
        let x = within_support(&priors_of(forward)?, x, first_row)?;
        let unit = |i, row| forward.to_unit(i, x[(i, row)]).clamp(0.0, 1.0);
        return Ok(Mat::from_fn(x.nrows(), x.ncols(), unit));
    };
    to_cube_of(priors, x, first_row)
}

/// [`to_unit`] for a prior alone.
pub(crate) fn to_cube_of(
    priors: &Priors,
    x: MatRef<f64>,
    first_row: usize,
) -> Result<Mat<f64>, Error> {
    let mut points = within_support(priors, x, first_row)?;
    priors.to_unit(points.as_mut());
    let unit = |i, row| f64::clamp(points[(i, row)], 0.0, 1.0);
    Ok(Mat::from_fn(x.nrows(), x.ncols(), unit))
}

/// Refuses a value beyond a bound, unless by no more than rounding on its way through a file.
pub(crate) fn within_support(
    priors: &Priors,
    x: MatRef<f64>,
    first_row: usize,
) -> Result<Mat<f64>, Error> {
    const SLACK: f64 = 1e-6;
    expect_len("parameters in each row", priors.n_parameters(), x.nrows())?;
    let supports: Vec<_> = (0..x.nrows()).map(|i| priors.support(i)).collect();
    let mut points = x.to_owned();
    for row in 0..x.ncols() {
        for (i, &[lower, upper]) in supports.iter().enumerate() {
            let width = Some(upper - lower).filter(|width| width.is_finite());
            let (value, slack) = (x[(i, row)], SLACK * width.unwrap_or(0.0));
            if !(lower - slack..=upper + slack).contains(&value) {
                return Err(Error::OutOfRange {
                    row: first_row + row,
                    name: priors.names().swap_remove(i),
                    value,
                    lower,
                    upper,
                });
            }
            points[(i, row)] = value.clamp(lower, upper);
        }
    }
    Ok(points)
}

pub(crate) fn check_sizes(model: &Gllim, forward: &dyn ForwardModel) -> Result<(), Error> {
    let (parameters, bands) = (forward.n_parameters(), forward.n_bands());
    expect_len(
        "parameters in the GLLiM, as in the forward model",
        parameters,
        model.n_observed(),
    )?;
    expect_len(
        "bands in the GLLiM, as in the forward model",
        bands,
        model.n_bands(),
    )
}
