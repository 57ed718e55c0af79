//! The default sampler against sums over a fine grid, from the prior alone.

use forward_models::faer::{Mat, MatRef};
use forward_models::{ForwardModel, FunctionModel, Noise, Refined, Status, evaluate};

use crate::support::{given_error, refine_copies};

struct Exact {
    mean: Vec<f64>,
    sd: Vec<f64>,
    /// The marginal probability of each slice of each axis.
    marginals: Vec<Vec<f64>>,
    log_evidence: f64,
}

fn exact(model: &dyn ForwardModel, y: &[f64], sd: f64) -> Exact {
    let dim = model.n_parameters();
    let slices: usize = if dim == 1 { 200_000 } else { 1500 };
    let slice = |axis: usize, cell: usize| cell / slices.pow(axis as u32) % slices;
    let middle = |slice: usize| (slice as f64 + 0.5) / slices as f64;
    let grid = Mat::from_fn(dim, slices.pow(dim as u32), |j, i| middle(slice(j, i)));
    let values = evaluate(model, grid.as_ref()).unwrap();
    let mut marginals = vec![vec![0.0; slices]; dim];
    for (cell, values) in values.chunks(y.len()).enumerate() {
        let chi2: f64 = (values.iter().zip(y).map(|(f, y)| ((f - y) / sd).powi(2))).sum();
        if chi2 < 200.0 {
            (0..dim).for_each(|j| marginals[j][slice(j, cell)] += (-0.5 * chi2).exp());
        }
    }
    let total: f64 = marginals[0].iter().sum();
    marginals.iter_mut().flatten().for_each(|p| *p /= total);
    let average = |j: usize, f: &dyn Fn(f64) -> f64| -> f64 {
        (marginals[j]
            .iter()
            .enumerate()
            .map(|(i, p)| p * f(middle(i))))
        .sum()
    };
    let mean: Vec<f64> = (0..dim).map(|j| average(j, &|x| x)).collect();
    let log_normaliser = -(y.len() as f64) * (sd * std::f64::consts::TAU.sqrt()).ln();
    Exact {
        sd: (0..dim)
            .map(|j| average(j, &|x| (x - mean[j]).powi(2)).sqrt())
            .collect(),
        log_evidence: log_normaliser + (total / grid.ncols() as f64).ln(),
        mean,
        marginals,
    }
}

fn check<const L: usize, const D: usize>(
    function: impl Fn(&[f64]) -> [f64; D] + Send + Sync + 'static,
    y: [f64; D],
    sd: f64,
) -> Vec<Refined> {
    let write = move |x: &[f64], y: &mut [f64]| y.copy_from_slice(&function(x));
    let model = FunctionModel::new(vec![[0.0, 1.0]; L], D, write).unwrap();
    let exact = exact(&model, &y, sd);
    let results = refine_copies(&model, given_error(0.0), &y, Noise::Uniform(sd), 10);
    for result in &results {
        assert_ne!(result.status, Status::Unreliable);
        assert!(result.ess >= 400.0);
        let error = result.log_evidence - exact.log_evidence;
        assert!(error.abs() < 0.15, "log evidence is off by {error}");
        for j in 0..L {
            let error = (result.cube.mean()[j] - exact.mean[j]) / exact.sd[j];
            let ratio = result.cube.sd()[j] / exact.sd[j];
            assert!(error.abs() < 0.17, "mean {j} is off by {error} sd");
            assert!((ratio - 1.0).abs() < 0.12, "sd {j} is off by {ratio}");
            for p in [0.05, 0.3, 0.95] {
                let slices = result.cube.quantile(p).unwrap()[j] * exact.marginals[j].len() as f64;
                let whole: f64 = exact.marginals[j][..slices as usize].iter().sum();
                let below = whole + slices.fract() * exact.marginals[j][slices as usize];
                assert!(
                    (below - p).abs() < 0.2 * (p * (1.0 - p)).sqrt(),
                    "{p}: {below}"
                );
            }
        }
    }
    results
}

fn assert_solutions(results: &[Refined], count: usize) {
    for result in results {
        let solutions = result.cube.solutions();
        assert_eq!(solutions.len(), count, "{solutions:?}");
    }
}

#[test]
fn a_mode_on_the_boundary() {
    assert_solutions(&check::<1, 1>(|x| [x[0]], [1.05], 0.01), 1);
}

#[test]
fn a_mode_in_a_corner() {
    let results = check::<2, 2>(|x| [x[0] + x[1], x[0] - 2.0 * x[1]], [-0.05, 0.1], 0.03);
    assert_solutions(&results, 1);
}

#[test]
fn a_parameter_with_no_effect() {
    assert_solutions(&check::<2, 2>(|x| [x[0], x[0].exp()], [0.3, 1.35], 0.01), 1);
}

#[test]
fn no_parameter_with_any_effect() {
    assert_solutions(&check::<2, 1>(|_| [1.0], [1.0], 0.1), 1);
}

#[test]
fn a_thin_straight_ridge() {
    assert_solutions(&check::<2, 1>(|x| [x[0] + 0.7 * x[1]], [0.9], 1e-3), 1);
}

#[test]
fn a_ridge_that_bends_along_two_faces() {
    assert_solutions(&check::<2, 1>(|x| [x[0] * x[1]], [0.004], 2e-3), 1);
}

#[test]
fn a_thin_ring() {
    let results = check::<2, 1>(|x| [(x[0] - 0.5).hypot(x[1] - 0.45)], [0.3], 1e-3);
    assert_solutions(&results, 1);
}

#[test]
fn a_funnel() {
    check::<2, 2>(
        |x| [(x[0] - 0.5) * (5.0 * x[1]).exp(), x[1]],
        [0.0, 0.4],
        0.2,
    );
}

#[test]
fn seven_equal_solutions() {
    let results = check::<1, 1>(|x| [(7.0 * std::f64::consts::PI * x[0]).cos()], [0.2], 0.01);
    assert_solutions(&results, 7);
}

#[test]
fn a_long_row_of_solutions() {
    assert_solutions(&check::<1, 1>(|x| [(40.0 * x[0]).sin()], [0.3], 0.02), 13);
}

#[test]
fn a_light_distant_solution() {
    let results = check::<1, 2>(
        |x| [(x[0] - 0.5).powi(2), 0.005 * x[0]],
        [0.09, 0.001],
        1e-3,
    );
    assert_solutions(&results, 2);
    let light = 1.0 / (1.0 + 4.5f64.exp());
    for result in results {
        assert!((result.cube.solutions()[1].weight / light - 1.0).abs() < 0.3);
    }
}

#[test]
fn one_narrow_basin_among_many() {
    let wave = |x: &[f64]| -> [f64; 12] {
        std::array::from_fn(|t| (0.2 + x[1]) * (6.0 * x[0] * (t as f64).powf(1.2)).sin())
    };
    assert_solutions(&check::<2, 12>(wave, wave(&[0.71, 0.5]), 0.1), 1);
}

#[test]
fn a_model_that_is_undefined_across_the_mode() {
    let cut = |x: &[f64]| [x[0] + 0.0 * (x[0] + x[1] - 1.0).sqrt(), x[1]];
    check::<2, 2>(cut, [0.48, 0.5], 0.02);
}

#[test]
fn a_model_made_of_steps() {
    let steps = |x: &[f64]| [(20.0 * x[0]).floor(), (15.0 * x[0] + 15.0 * x[1]).floor()];
    check::<2, 2>(steps, [7.0, 12.0], 0.3);
}

#[test]
fn physical_units_come_from_the_draws() {
    struct Cubed;
    impl ForwardModel for Cubed {
        fn n_parameters(&self) -> usize {
            1
        }
        fn n_bands(&self) -> usize {
            1
        }
        fn evaluate_into(
            &self,
            _: MatRef<f64>,
            mut y: forward_models::faer::MatMut<f64>,
        ) -> Result<(), forward_models::ModelError> {
            y.fill(0.0);
            Ok(())
        }
        fn to_physical(&self, _: usize, unit: f64) -> f64 {
            -unit.powi(3)
        }
    }
    let result = &refine_copies(&Cubed, given_error(1.0), &[0.0], Noise::Unknown, 1)[0];
    assert!((result.physical.mean()[0] + 0.25).abs() < 0.03);
    assert!((result.physical.quantile(0.1).unwrap()[0] + 0.729).abs() < 0.08);
}
