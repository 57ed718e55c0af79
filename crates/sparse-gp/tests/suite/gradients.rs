use sparse_gp::faer::Mat;
use sparse_gp::inducing_offline::{Problem, Quality};
use sparse_gp::kernels::{Kernel, Matern12, Matern52, RationalQuadratic, SqExponential};
use sparse_gp::run_control::Silent;
use sparse_gp::{Objective, Parameters};

use crate::{uniform, waves};

/// A kernel that is not stationary, and gives only single values.
struct Quadratic;

impl Kernel for Quadratic {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        (1.0 + vecmath::dot(a, b)).powi(2)
    }
}

fn parameters() -> Parameters {
    Parameters {
        lengthscales: vec![0.4, 0.7, 2.0],
        noise_ratio: 0.03,
        points: uniform(3, 9, 2),
    }
}

#[test]
fn gradients_match_finite_differences() {
    const STEP: f64 = 1e-5;
    let x = uniform(3, 600, 1);
    let y = waves(&x, [0.1; 2], 1);
    let precisions = Vec::from_iter((0..600).map(|j| 1.0 + f64::from(j % 3)));
    let own_scales = Matern52
        .with_lengthscales(vec![2.0, 0.5, 1.0])
        .unwrap()
        .with_variance(3.0)
        .unwrap();
    let kernels: [&dyn Kernel; 5] = [
        &SqExponential,
        &Matern12,
        &own_scales,
        &RationalQuadratic::default(),
        &Quadratic.plus(Matern52),
    ];
    for (kernel, (trace_weight, precisions)) in kernels
        .iter()
        .flat_map(|k| [(k, (1.0, None)), (k, (0.05, Some(&precisions[..])))])
    {
        let objective = Objective {
            kernel: *kernel,
            x: x.as_ref(),
            y: y.as_ref(),
            precisions,
            trace_weight,
            observer: &Silent,
        };
        let found = objective.evaluate(&parameters()).unwrap();
        let check = |slope: f64, change: &dyn Fn(&mut Parameters, &mut Mat<f64>, f64)| {
            let [above, below] = [STEP, -STEP].map(|step| {
                let (mut at, mut x) = (parameters(), x.clone());
                change(&mut at, &mut x, step);
                Objective {
                    x: x.as_ref(),
                    ..objective
                }
                .value(&at)
                .unwrap()
            });
            let expected = (above - below) / (2.0 * STEP);
            assert!(
                (slope - expected).abs() < 1e-4 * (1.0 + expected.abs()),
                "{slope} is not {expected}"
            );
        };
        check(found.noise_ratio, &|at, _, step| {
            at.noise_ratio *= step.exp()
        });
        for axis in 0..3 {
            check(found.lengthscales[axis], &|at, _, step| {
                at.lengthscales[axis] *= step.exp()
            });
            check(found.points[(axis, 4)], &|at, _, step| {
                at.points[(axis, 4)] += step
            });
            check(found.inputs[(axis, 555)], &|_, x, step| {
                x[(axis, 555)] += step
            });
        }
    }
}

#[test]
fn the_objective_is_the_bound_at_the_best_variance() {
    let (x, at) = (uniform(3, 200, 1), parameters());
    let y = waves(&x, [0.1; 2], 1);
    let objective = Objective {
        kernel: &Matern52,
        x: x.as_ref(),
        y: y.subrows(1, 1),
        precisions: None,
        trace_weight: 1.0,
        observer: &Silent,
    };
    let targets = Vec::from_iter(y.row(1).iter().copied());
    let bounds = (-300..300).map(|step| {
        let variance = (f64::from(step) / 100.0).exp();
        let kernel = Matern52
            .with_lengthscales(at.lengthscales.clone())
            .unwrap()
            .with_variance(variance)
            .unwrap();
        let problem = Problem::new(x.as_ref())
            .kernel(&kernel)
            .targets(&targets, variance * at.noise_ratio);
        Quality::measure(&problem, at.points.as_ref())
            .unwrap()
            .elbo
            .unwrap()
    });
    assert!((bounds.fold(f64::MIN, f64::max) + objective.value(&at).unwrap()).abs() < 2e-3);
}

#[test]
fn the_exact_objective_is_the_bound_with_every_row_as_a_point() {
    let x = uniform(3, 150, 1);
    let y = waves(&x, [0.1; 2], 1);
    let precisions = Vec::from_iter((0..150).map(|j| 1.0 + f64::from(j % 3)));
    let objective = Objective {
        kernel: &Matern52,
        x: x.as_ref(),
        y: y.as_ref(),
        precisions: Some(&precisions),
        trace_weight: 0.0,
        observer: &Silent,
    };
    let at = Parameters {
        points: x.clone(),
        ..parameters()
    };
    let exact = objective.evaluate_exact(&at).unwrap();
    let sparse = objective.evaluate(&at).unwrap();
    let mut pairs = vec![
        (exact.value, sparse.value),
        (exact.noise_ratio, sparse.noise_ratio),
    ];
    for axis in 0..3 {
        pairs.push((exact.lengthscales[axis], sparse.lengthscales[axis]));
        let both = sparse.inputs[(axis, 77)] + sparse.points[(axis, 77)];
        pairs.push((exact.inputs[(axis, 77)], both));
    }
    for (found, expected) in pairs {
        assert!(
            (found - expected).abs() < 1e-4 * (1.0 + expected.abs()),
            "{found} is not {expected}"
        );
    }
}
