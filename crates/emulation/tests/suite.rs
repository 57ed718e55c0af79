//! Emulated posteriors against the sampler's on the real model.

use emulation::calls::Budget;
use emulation::{Emulated, Emulation};
use forward_models::faer::MatRef;
use forward_models::{FunctionModel, Noise, RefineSettings, Refiner, Status};
use inverse_problem::priors::LogNormal;
use inverse_problem::{Observations, Priors};

/// The logarithms of prey and predators at ten times, by the midpoint rule.
fn populations(rates: &[f64], y: &mut [f64]) {
    const STEP: f64 = 0.02;
    let slope = |[prey, predators]: [f64; 2]| {
        [
            rates[0] - rates[1] * predators.exp(),
            rates[3] * prey.exp() - rates[2],
        ]
    };
    let moved =
        |from: [f64; 2], slope: [f64; 2], step: f64| [0, 1].map(|i| from[i] + step * slope[i]);
    let mut state = [30f64.ln(), 0.0];
    for pair in y.chunks_mut(2) {
        pair.copy_from_slice(&state);
        for _ in 0..100 {
            state = moved(state, slope(moved(state, slope(state), STEP / 2.0)), STEP);
        }
    }
}

fn lotka_volterra() -> (FunctionModel, Vec<f64>) {
    let mut prior = Priors::default();
    for (name, mu) in [
        ("alpha", -0.125),
        ("beta", -3.0),
        ("gamma", -0.125),
        ("delta", -3.0),
    ] {
        prior = prior.with(name, LogNormal::new(mu, 0.5).unwrap()).unwrap();
    }
    let mut y = vec![0.0; 20];
    populations(&[0.7, 0.1, 0.9, 0.06], &mut y);
    (0..20).for_each(|band| y[band] += 0.14 * ((band * band) as f64).sin());
    (
        FunctionModel::from_prior(prior, 20, populations).unwrap(),
        y,
    )
}

fn observed(y: &[f64]) -> Observations<'_> {
    Observations::gaussian(
        MatRef::from_column_major_slice(y, y.len(), 1),
        Noise::Uniform(0.1),
    )
    .unwrap()
}

fn emulate(model: &FunctionModel, y: &[f64], calls: usize) -> Emulated {
    let emulation = Emulation::new(
        model,
        RefineSettings::default(),
        Budget { calls, store: None },
    );
    emulation.invert(&observed(y)).unwrap()
}

#[test]
fn a_few_hundred_calls_give_the_posterior_and_the_evidence() {
    let (model, y) = lotka_volterra();
    let refiner = Refiner::new(&model, RefineSettings::default()).unwrap();
    let exact = &refiner
        .refine_observations(&observed(&y), &|_| Ok(None))
        .unwrap()[0];
    let found = emulate(&model, &y, 250);
    let result = &found.results[0];
    assert!(found.calls <= 250 && result.status == Status::Ok);
    for (i, sd) in exact.physical.sd().into_iter().enumerate() {
        assert!((result.physical.mean()[i] - exact.physical.mean()[i]).abs() < 0.25 * sd);
        assert!((result.physical.sd()[i] / sd - 1.0).abs() < 0.25);
    }
    assert!((result.log_evidence - exact.log_evidence).abs() < 0.3);
}

#[test]
fn too_few_calls_are_unreliable_on_any_number_of_threads() {
    let (model, y) = lotka_volterra();
    let [alone, shared] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| emulate(&model, &y, 40)).results.remove(0)
    });
    assert_eq!(alone.status, Status::Unreliable);
    assert_eq!(alone.physical.mean(), shared.physical.mean());
}
