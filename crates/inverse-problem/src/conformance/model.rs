//! The rules of [`ForwardModel`].

use std::collections::HashSet;

use faer::{Mat, MatRef};

use super::close;
use crate::{Design, ForwardModel, repeated_column};

/// Checks a model's names, units, batches and Jacobian at seeded points of the cube.
pub fn check_model(model: &dyn ForwardModel) {
    check_model_given(model, &[]);
}

/// [`check_model`] for a model with known inputs, at these.
pub fn check_model_given(model: &dyn ForwardModel, given: &[f64]) {
    const POINTS: usize = 37;
    let parameters = model.n_parameters();
    assert!(parameters > 0, "a model needs a parameter");
    assert!(model.n_bands() > 0, "a model needs a band");
    let band_names = model.band_names();
    assert!(
        band_names.len() == model.n_bands()
            && band_names.iter().collect::<HashSet<_>>().len() == band_names.len(),
        "each band needs a name of its own: {band_names:?}"
    );
    let names = model.parameter_names();
    let distinct = names.iter().collect::<HashSet<_>>().len();
    assert!(
        names.len() == parameters && distinct == parameters,
        "each parameter needs a name of its own: {names:?}"
    );
    match model.prior() {
        Some(prior) => assert_eq!(prior.names(), names, "the prior must name the parameters"),
        None => (0..parameters).for_each(|parameter| check_units(model, parameter)),
    }
    let points = (Design::Sobol.points(POINTS, parameters, 0)).expect("a small design");
    let x = MatRef::from_column_major_slice(&points, parameters, POINTS);
    check_batches(model, x, given);
    check_physical(model, x, given);
    for point in points.chunks(parameters) {
        check_jacobian(model, point);
    }
}

fn check_units(model: &dyn ForwardModel, parameter: usize) {
    let units: Vec<f64> = (0..=32).map(|step| f64::from(step) / 32.0).collect();
    let mut physical = units.clone();
    model.to_physical_in_place(parameter, &mut physical);
    assert!(
        physical.is_sorted_by(|a, b| a < b) || physical.is_sorted_by(|a, b| a > b),
        "to_physical must be strictly monotone in parameter {parameter}"
    );
    for (&unit, &physical) in units.iter().zip(&physical) {
        assert!(
            close(model.to_physical(parameter, unit), physical, 1e-12),
            "to_physical_in_place must agree with to_physical in parameter {parameter}"
        );
        assert!(
            (model.to_unit(parameter, physical) - unit).abs() < 1e-7,
            "to_unit must undo to_physical in parameter {parameter}"
        );
    }
}

/// `filler` shows any entry that the model leaves unwritten.
fn values(model: &dyn ForwardModel, x: MatRef<f64>, given: &[f64], filler: f64) -> Mat<f64> {
    let mut y = Mat::full(model.n_bands(), x.ncols(), filler);
    (model.evaluate_given_into(x, repeated_column(given, x.ncols()), y.as_mut()))
        .expect("the model must evaluate inside the cube");
    y
}

fn check_physical(model: &dyn ForwardModel, x: MatRef<f64>, given: &[f64]) {
    let physical = match model.prior() {
        Some(prior) => prior
            .physical_points(x)
            .expect("an axis for each parameter"),
        None => Mat::from_fn(x.ncols(), x.nrows(), |j, i| model.to_physical(i, x[(i, j)])),
    };
    let (expected, inputs) = (
        values(model, x, given, 0.0),
        repeated_column(given, x.ncols()),
    );
    let mut found = Mat::full(model.n_bands(), x.ncols(), 1.0);
    (model.evaluate_physical_into(physical.transpose(), inputs, found.as_mut()))
        .expect("the model must evaluate at physical points");
    assert!(
        (0..x.ncols()).all(|j| (0..model.n_bands()).all(|i| close(
            found[(i, j)],
            expected[(i, j)],
            1e-6
        ))),
        "a physical point must have the value of its point in the cube"
    );
}

fn check_batches(model: &dyn ForwardModel, x: MatRef<f64>, given: &[f64]) {
    let together = values(model, x, given, 1.0);
    values(model, x.subcols(0, 0), given, 0.0);
    let by_rows = x.transpose().to_owned();
    let mut transposed = Mat::full(x.ncols(), model.n_bands(), 2.0);
    let inputs = repeated_column(given, x.ncols()).to_owned();
    (model.evaluate_given_into(
        by_rows.transpose(),
        inputs.as_ref(),
        transposed.as_mut().transpose_mut(),
    ))
    .expect("the model must accept views of any strides");
    for point in 0..x.ncols() {
        let alone = values(model, x.subcols(point, 1), given, 3.0);
        for band in 0..model.n_bands() {
            let value = together[(band, point)];
            assert!(
                close(value, alone[(band, 0)], 1e-10),
                "band {band} must be written, and not depend on the rest of the batch"
            );
            assert!(
                close(value, transposed[(point, band)], 1e-10),
                "band {band} must not depend on the strides of the views"
            );
        }
    }
}

fn check_jacobian(model: &dyn ForwardModel, point: &[f64]) {
    const STEP: f64 = 1e-6;
    let mut jacobian = Mat::full(model.n_bands(), point.len(), f64::NAN);
    let Some(outcome) = model.jacobian_into(point, jacobian.as_mut()) else {
        return;
    };
    outcome.expect("the Jacobian must evaluate inside the cube");
    for parameter in 0..point.len() {
        let pair = Mat::from_fn(point.len(), 2, |i, side| {
            point[i] + f64::from(i == parameter) * [-STEP, STEP][side]
        });
        let y = values(model, pair.as_ref(), &[], 0.0);
        for band in 0..model.n_bands() {
            let slope = (y[(band, 1)] - y[(band, 0)]) / (2.0 * STEP);
            let tolerance = 1e-4 * slope.abs() + 1e-7 * y[(band, 0)].abs() + 1e-10;
            assert!(
                !slope.is_finite() || (jacobian[(band, parameter)] - slope).abs() <= tolerance,
                "the Jacobian of band {band} in parameter {parameter} must match differences"
            );
        }
    }
}
