//! Agreement with the reference values.

use gllim_core::run_control::Silent;
use gllim_core::{Noise, Posterior};
use serde_json::Value;

use super::{assert_close, columns, flat};
use crate::reference_data::{cases, model, numbers};

#[track_caller]
fn assert_matches(found: &[f64], expected: &Value) {
    assert_close(found, &numbers(expected), 1e-8);
}

fn assert_components(posterior: &Posterior, expected: &Value) {
    assert_matches(
        &posterior.component_weights(&Silent).unwrap(),
        &expected["weights"],
    );
    assert_matches(
        &posterior.component_means(&Silent).unwrap(),
        &expected["means"],
    );
    assert_matches(
        &posterior.component_covariances(&Silent).unwrap(),
        &expected["covs"],
    );
}

#[test]
fn inversion_and_merging() {
    for case in cases() {
        let model = model(&case, "parameters");
        for expected in case["inverse"].as_array().unwrap() {
            let (y, sd) = (numbers(&expected["y"]), numbers(&expected["sd"]));
            for noise in [
                Noise::PerBand(&sd),
                Noise::PerObservation(columns(&sd, sd.len())),
            ] {
                let posterior = model.invert(columns(&y, y.len()), noise, &Silent).unwrap();
                assert_matches(&flat(posterior.mean()), &expected["mean"]);
                assert_matches(posterior.covariances(), &expected["cov"]);
                assert_matches(posterior.log_evidence(), &expected["log_evidence"]);
                assert_components(&posterior, expected);
                assert_components(
                    &posterior.merge(2, 1e-10, &Silent).unwrap(),
                    &expected["merged_to_2"],
                );
            }
        }
    }
}

#[test]
fn forward_prediction() {
    for case in cases() {
        let model = model(&case, "parameters");
        let points = case["forward"].as_array().unwrap();
        let all = |key: &str| {
            points
                .iter()
                .flat_map(|point| numbers(&point[key]))
                .collect::<Vec<_>>()
        };
        let (x, sd) = (all("x"), all("sd"));
        let noise = Noise::PerObservation(columns(&sd, 2));
        let together = model.forward(columns(&x, 2), noise).unwrap();
        assert_close(&together.mean(&Silent).unwrap(), &all("mean"), 1e-8);

        for expected in points {
            let (x, sd) = (numbers(&expected["x"]), numbers(&expected["sd"]));
            let prediction = model.forward(columns(&x, 2), Noise::PerBand(&sd)).unwrap();
            assert_matches(&prediction.mean(&Silent).unwrap(), &expected["mean"]);
            assert_matches(
                &prediction.component_weights(&Silent).unwrap(),
                &expected["weights"],
            );
            let covariance = prediction.components(0).unwrap().covariance();
            assert_matches(&flat(covariance.as_ref()), &expected["cov"]);
            let sds: Vec<f64> = numbers(&expected["cov"])
                .iter()
                .step_by(6)
                .map(|v| v.sqrt())
                .collect();
            assert_close(&prediction.sd(&Silent).unwrap(), &sds, 1e-8);
        }
    }
}
