//! Training on a function: its prior, its calls, its noise and its awkward values.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gllim::faer::{Mat, mat};
use gllim::forward_models::FunctionModel;
use gllim::inverse_problem::likelihoods::Gaussian;
use gllim::inverse_problem::priors::{Dirichlet, LogUniform, Uniform};
use gllim::inverse_problem::{Observations, Priors};
use gllim::run_control::Silent;
use gllim::{Error, Noise, PhysicalPosterior, Pilot, Trained, Training};

fn quick(samples: usize) -> Training {
    let mut training = Training::with_samples(samples);
    (training.fit.n_components, training.fit.n_hidden) = (Some(8), Some(0));
    training
}

fn decay(x: &[f64], y: &mut [f64]) {
    for (t, y) in y.iter_mut().enumerate() {
        *y = x[0] * (-(t as f64) / x[1]).exp();
    }
}

#[test]
fn a_function_keeps_its_prior_for_tables_and_predictions() {
    let model = FunctionModel::new(vec![[50.0, 200.0], [1.0, 10.0]], 8, decay).unwrap();
    let trained = Trained::of_function(&model, &quick(2000), &Silent).unwrap();
    let mut y = Mat::zeros(8, 1);
    decay(&[120.0, 4.0], y.col_as_slice_mut(0));
    let inversion = trained.inversion(Noise::Uniform(0.5), None).unwrap();
    let table = inversion.summarise(0, y.as_ref(), None, &Silent).unwrap();
    assert!((table.estimates(0)[0] - 120.0).abs() < 3.0, "{table:?}");
    let predicted = trained.predict(0, mat![[120.0], [4.0]].as_ref(), &Silent);
    assert!((predicted.unwrap()[0] - 120.0).abs() < 2.0);

    let other = FunctionModel::new(vec![[50.0, 300.0], [1.0, 10.0]], 8, decay).unwrap();
    assert!(matches!(trained.check_prior_of(&other), Err(Error::OtherPrior(name)) if name == "x1"));
}

#[test]
fn curved_and_joint_priors_are_summarised_as_their_draws() {
    const DRAWS: usize = 100_000;
    let priors = Priors::default()
        .with("rate", LogUniform::new(0.01, 100.0).unwrap())
        .and_then(|it| it.with("offset", Uniform::linear(1.0, -1.0)?))
        .and_then(|it| it.with_block(["a", "b"], Arc::new(Dirichlet::new(vec![2.0, 3.0])?)))
        .unwrap();
    let values =
        |x: &[f64], y: &mut [f64]| y.copy_from_slice(&[x[0].ln() + 5.0 * x[1], x[1], x[2]]);
    let model = FunctionModel::from_prior(priors.clone(), 3, values).unwrap();
    let trained = Trained::of_function(&model, &quick(2000), &Silent).unwrap();
    let (y, noise) = (mat![[0.0], [0.0], [0.4]], Noise::Uniform(0.1));
    let posterior = trained.model().invert(y.as_ref(), noise, &Silent).unwrap();
    let physical = PhysicalPosterior::new(&posterior, Some(&priors)).unwrap();
    let mut draws = posterior.sample(DRAWS, 0, 0, &Silent).unwrap();
    physical.convert_draws(&mut draws);
    let table = physical.table(&Silent).unwrap();
    for (i, found) in table.estimates(0).chunks(4).enumerate() {
        let mut values: Vec<f64> = draws[i..].iter().step_by(4).copied().collect();
        values.sort_by(f64::total_cmp);
        let mean = values.iter().sum::<f64>() / DRAWS as f64;
        let sd = (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / DRAWS as f64).sqrt();
        let drawn = [mean, sd, values[DRAWS / 20], values[DRAWS * 19 / 20]];
        for (found, drawn) in found.iter().zip(drawn) {
            assert!(
                (found - drawn).abs() < 0.15 * sd,
                "{i}: {found} for {drawn}"
            );
        }
    }
    // A larger offset needs a smaller rate, and the two fractions sum to 1.
    let covariance = physical.covariances(&Silent).unwrap();
    assert!(covariance[1] < 0.0 && (covariance[11] / covariance[10] + 1.0).abs() < 1e-6);
}

#[test]
fn a_function_is_called_as_often_as_was_asked() {
    for (samples, training) in [(300, Training::with_samples(300)), (10_000, quick(10_000))] {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let counted = move |x: &[f64], y: &mut [f64]| {
            counter.fetch_add(1, Ordering::Relaxed);
            decay(x, y);
        };
        let model = FunctionModel::new(vec![[0.5, 2.0], [1.0, 10.0]], 8, counted).unwrap();
        let trained = Trained::of_function(&model, &training, &Silent).unwrap();
        assert_eq!(calls.load(Ordering::Relaxed), samples);
        assert!(trained.calibration().is_some() && trained.model().n_components() <= 20);
    }
}

#[test]
fn simulations_that_underflow_overflow_or_fail_can_be_fitted() {
    type Function = fn(&[f64], &mut [f64]);
    let functions: [Function; 3] = [
        |x, y| y.copy_from_slice(&[x[0], (-400.0 - 300.0 * x[0]).exp()]),
        |x, y| y.copy_from_slice(&[x[0], (700.0 * x[0]).exp()]),
        |x, y| y.fill(if x[0] < 0.005 { x[0] } else { f64::NAN }),
    ];
    for function in functions {
        let model = FunctionModel::new(vec![[0.0, 1.0]], 2, function).unwrap();
        quick(2000).fit(&model, &Silent).unwrap();
    }
    let nowhere = FunctionModel::new(vec![[0.0, 1.0]], 2, |_, y| y.fill(f64::NAN)).unwrap();
    let message = quick(2000).fit(&nowhere, &Silent).unwrap_err().to_string();
    assert!(message.contains("0 of 2000") && message.contains("prior"));
}

#[test]
fn noise_that_was_trained_with_is_not_counted_twice() {
    let model = FunctionModel::new(vec![[0.0, 1.0]], 1, |x, y| y[0] = x[0]).unwrap();
    let (y, mut training) = (mat![[0.5]], quick(4000));
    let pilot = Pilot::of(&Observations::gaussian(y.as_ref(), Noise::Uniform(0.02)).unwrap());
    let assumed = training.assume_noise(&pilot, &Gaussian).unwrap();
    let trained = Trained::of_function(&model, &training, &Silent).unwrap();
    let closed_form = trained.with_assumed_noise(assumed).unwrap().closed_form();
    let own = mat![[0.04]];
    for (noise, sd) in [
        (Noise::Uniform(0.02), 0.02),
        (Noise::PerObservation(own.as_ref()), 0.04),
    ] {
        let posterior = closed_form
            .posterior(0, y.as_ref(), noise, &Silent)
            .unwrap();
        assert!((posterior.sd()[(0, 0)] / sd - 1.0).abs() < 0.15);
    }
}

#[test]
fn a_pilot_is_even_and_does_not_depend_on_the_blocks() {
    // An image 256 wide, whose first 4,000 pixels have no data.
    let y = Mat::from_fn(
        1,
        65_536,
        |_, row| if row < 4000 { f64::NAN } else { row as f64 },
    );
    let all = Observations::gaussian(y.as_ref(), Noise::Uniform(1.0)).unwrap();
    let sample = |pilot: &Pilot| -> Vec<usize> {
        let values = pilot.observations(&Gaussian).unwrap().unwrap().values();
        values.row(0).iter().map(|&row| row as usize).collect()
    };
    let whole = Pilot::of(&all);
    let parts = [9000..65_536, 0..100, 100..9000].map(|rows| Pilot::of(&all.rows(rows)));
    let merged = parts
        .iter()
        .fold(Pilot::default(), |sum, part| sum.merged(part));
    let rows = sample(&whole);
    assert_eq!((merged.n_rows(), &sample(&merged)), (61_536, &rows));
    assert!(rows.len() == 256 && rows.windows(2).all(|pair| pair[1] - pair[0] < 720));
    let in_left_half = rows.iter().filter(|&row| row % 256 < 128).count();
    assert!((100..156).contains(&in_left_half));
}
