//! Quantiles, densities, draws, streaming and storage.

use gllim_core::CovarianceKind::{Diag, Full};
use gllim_core::run_control::{Cancelled, Silent};
use gllim_core::{ConditionalError, Gllim, Noise, Posterior, Prediction};

use super::oracle::{condition, random_model, simulate, untidy};
use super::{assert_close, columns};

fn example(rows: usize) -> (Gllim, Vec<f64>, Vec<f64>) {
    let model = random_model([11, 2, 1, 4], [Full, Diag], 0.5);
    let (x, y) = simulate(&model, rows);
    (model, x, y)
}

#[test]
fn intervals_cover_the_truth_as_often_as_they_claim() {
    let (model, x, y) = example(4000);
    let posterior = model.invert(columns(&y, 4), Noise::None, &Silent).unwrap();
    let levels = [0.05, 0.5, 0.95];
    let quantiles = posterior.quantiles(&levels, &Silent).unwrap();
    for (i, level) in levels.into_iter().enumerate() {
        let below = (0..x.len())
            .filter(|at| x[*at] < quantiles[at / 2 * 6 + 2 * i + at % 2])
            .count();
        let error = (level * (1.0 - level) / 4000.0).sqrt();
        assert!((below as f64 / x.len() as f64 - level).abs() < 4.0 * error);
    }
    assert!(
        posterior
            .status()
            .iter()
            .all(|status| status.name() == "ok")
    );
}

#[test]
fn the_density_is_that_of_the_dense_mixture() {
    let (model, mut x, y) = example(20);
    x[0] += 50.0;
    let posterior = model.invert(columns(&y, 4), Noise::None, &Silent).unwrap();
    let found = posterior.log_density(columns(&x, 2), &Silent).unwrap();
    // Bayes' rule, which leaves out no component however light.
    let joint = model
        .log_likelihood(columns(&x, 2), columns(&y, 4))
        .unwrap();
    for (row, y) in y.chunks(4).enumerate() {
        let (_, evidence) = condition(&model, 0..2, 2, y, &[0.0; 4]);
        assert_close(&[found[row]], &[joint[row] - evidence], 1e-9);
    }
}

#[test]
fn draws_have_the_posterior_moments() {
    let (model, _, y) = example(3);
    let posterior = model
        .invert(columns(&y, 4), Noise::Uniform(1.0), &Silent)
        .unwrap();
    let draws = posterior.sample(40_000, 1, 0, &Silent).unwrap();
    for (row, draws) in draws.chunks(80_000).enumerate() {
        let sd = posterior.sd();
        let z = |draw: &[f64], i: usize| (draw[i] - posterior.mean()[(i, row)]) / sd[(i, row)];
        let average = |of: &dyn Fn(&[f64]) -> f64| draws.chunks(2).map(of).sum::<f64>() / 40_000.0;
        let correlation = posterior.covariance(row)[(0, 1)] / (sd[(0, row)] * sd[(1, row)]);
        let found = [
            average(&|d| z(d, 0)),
            average(&|d| z(d, 1).powi(2)),
            average(&|d| z(d, 0) * z(d, 1)),
        ];
        assert_close(&found, &[0.0, 1.0, correlation], 0.03);
    }
}

#[test]
fn streaming_sees_the_same_rows_in_order() {
    let (model, _, y) = example(600);
    let (inverter, y) = (model.inverter(Noise::None).unwrap(), untidy(&y, 4, 0.0).1);
    let posterior = inverter.invert(columns(&y, 4), None, &Silent).unwrap();
    let streamed = inverter.map_rows(columns(&y, 4), None, &Silent, |row| {
        (row.index, row.components.to_mixture().unwrap())
    });
    let (indices, mixtures): (Vec<_>, Vec<_>) = streamed.unwrap().into_iter().unzip();
    assert!(indices.into_iter().eq(0..600));
    assert_eq!(posterior.mixtures(7..600).unwrap(), mixtures[7..]);
    assert_eq!(posterior.shared_covariances(), None);
}

#[test]
fn stored_results_return_and_are_validated() {
    let (model, x, y) = example(5);
    let posterior = model
        .invert(columns(&y, 4), Noise::Uniform(0.1), &Silent)
        .unwrap();
    let shared = posterior.shared_covariances().unwrap();
    assert_eq!(
        shared.repeat(5),
        posterior.component_covariances(&Silent).unwrap()
    );
    for original in [posterior.merge(2, 0.0, &Silent).unwrap(), posterior] {
        let mut stored = serde_json::to_value(&original).unwrap();
        let loaded: Posterior = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(
            loaded.quantiles(&[0.3], &Silent),
            original.quantiles(&[0.3], &Silent)
        );
        stored["status"].as_array_mut().unwrap().pop();
        assert!(serde_json::from_value::<Posterior>(stored).is_err());
    }
    let original = model.forward(columns(&x, 2), Noise::Uniform(0.1)).unwrap();
    let mut stored = serde_json::to_value(&original).unwrap();
    let loaded: Prediction = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(
        (loaded.mean(&Silent), loaded.sd(&Silent)),
        (original.mean(&Silent), original.sd(&Silent))
    );
    stored["noise"][0] = (-1.0).into();
    assert!(serde_json::from_value::<Prediction>(stored).is_err());
}

#[test]
fn an_observer_can_cancel() {
    let (model, _, y) = example(2000);
    let cancel = |progress: gllim_core::run_control::Progress| {
        if progress.done > 0 {
            Err(Cancelled)
        } else {
            Ok(())
        }
    };
    let error = model
        .invert(columns(&y, 4), Noise::None, &cancel)
        .unwrap_err();
    assert_eq!(error, ConditionalError::Cancelled(Cancelled));
}
