//! Checks for people who implement this crate's traits. Each panics with the rule that is broken.

use std::collections::HashSet;

use faer::{Mat, MatRef};

use gmm::Mixture;
use gmm::covariance::Full;

use crate::{Design, ForwardModel, FunctionModel, Noise, RefineSettings, Refiner, Sampler, Status};

/// Checks that a sampler with a fair proposal is repeatable, and finds a known posterior that is
/// half a Gaussian in one parameter.
pub fn check_sampler(sampler: &dyn Sampler) {
    const SD: f64 = 0.05;
    let copy = |x: &[f64], y: &mut [f64]| y.copy_from_slice(x);
    let model = FunctionModel::new(vec![[0.0, 1.0]; 2], 2, copy).expect("valid bounds");
    let y = MatRef::from_column_major_slice(&[0.5, 0.0], 2, 1);
    let spread = Full::from_lower(2, |i, j| f64::from(i == j) * 1.5 * SD * SD);
    let proposal = Mixture::new(vec![1.0], y, vec![spread.expect("a valid covariance")]);
    let proposal = proposal.expect("a valid mixture");
    let refiner = Refiner::new(&model, RefineSettings::default()).expect("valid settings");
    let run = || {
        let results = (refiner.sampler(sampler))
            .refine(y, Noise::Uniform(SD), &|_| Ok(Some(proposal.clone())));
        results.expect("the sampler must succeed").remove(0)
    };
    let result = run();
    assert!(result == run(), "all randomness must come from the stream");
    assert_eq!(result.status, Status::Ok, "the sampler must converge");
    let inside = |x: &f64| (0.0..=1.0).contains(x);
    assert!(
        result.cube.draws().iter().all(inside),
        "draws with weight must lie in the cube"
    );
    let tolerance = 4.0 / result.ess.sqrt();
    let half_mean = (2.0 / std::f64::consts::PI).sqrt();
    let expected = [
        (0.5, SD),
        (half_mean * SD, (1.0 - half_mean * half_mean).sqrt() * SD),
    ];
    for (j, (mean, sd)) in expected.into_iter().enumerate() {
        let error = result.cube.sd()[j] / sd - 1.0;
        assert!(
            error.abs() < tolerance,
            "the posterior's standard deviation is off by {error}"
        );
        let error = (result.cube.mean()[j] - mean) / sd;
        assert!(
            error.abs() < tolerance,
            "the posterior's mean is off by {error} sd"
        );
    }
    let error = result.log_evidence - 0.5f64.ln();
    assert!(
        error.abs() < tolerance,
        "the log evidence is off by {error}"
    );
}

/// Checks a model's names, units, batches and Jacobian at seeded points of the cube.
pub fn check_model(model: &dyn ForwardModel) {
    const POINTS: usize = 37;
    let parameters = model.n_parameters();
    assert!(parameters > 0, "a model needs a parameter");
    assert!(model.n_bands() > 0, "a model needs a band");
    let names = model.parameter_names();
    let distinct = names.iter().collect::<HashSet<_>>().len();
    assert!(
        names.len() == parameters && distinct == parameters,
        "each parameter needs a name of its own: {names:?}"
    );
    (0..parameters).for_each(|parameter| check_units(model, parameter));
    let points = (Design::Sobol.points(POINTS, parameters, 0)).expect("a small design");
    check_batches(
        model,
        MatRef::from_column_major_slice(&points, parameters, POINTS),
    );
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
fn values(model: &dyn ForwardModel, x: MatRef<f64>, filler: f64) -> Mat<f64> {
    let mut y = Mat::full(model.n_bands(), x.ncols(), filler);
    (model.evaluate_into(x, y.as_mut())).expect("the model must evaluate inside the cube");
    y
}

fn check_batches(model: &dyn ForwardModel, x: MatRef<f64>) {
    let together = values(model, x, 1.0);
    values(model, x.subcols(0, 0), 0.0);
    let by_rows = x.transpose().to_owned();
    let mut transposed = Mat::full(x.ncols(), model.n_bands(), 2.0);
    (model.evaluate_into(by_rows.transpose(), transposed.as_mut().transpose_mut()))
        .expect("the model must accept views of any strides");
    for point in 0..x.ncols() {
        let alone = values(model, x.subcols(point, 1), 3.0);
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
        let y = values(model, pair.as_ref(), 0.0);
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

fn close(a: f64, b: f64, tolerance: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * a.abs().max(b.abs())
}
