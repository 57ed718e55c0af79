//! Refinement from a trained GLLiM's proposals.

use std::sync::LazyLock;

use gllim::faer::{Mat, MatRef};
use gllim::forward_models::{
    Design, Effort, ForwardModel, HFunction, Hapke, HapkeSettings, Observations, RefineSettings,
    Refined, Simulation, SimulationNoise, SimulationSettings, Status, TestModel,
    likelihoods::Gaussian, simulate,
};
use gllim::run_control::Silent;
use gllim::{Calibration, Gllim, Inversion, Noise, Pilot, Training};
use serde_json::Value;

const NOISE: f64 = 1e-3;

/// The JSC-1 measurements, and a GLLiM trained on noisy simulations at their geometries.
struct Laboratory {
    y: Mat<f64>,
    sd: Mat<f64>,
    hapke: Hapke,
    trained: Gllim,
}

static LABORATORY: LazyLock<Laboratory> = LazyLock::new(|| {
    let folder = std::env::var_os("GLLIM_DATA_DIR").expect("GLLIM_DATA_DIR is set");
    let text = std::fs::read(std::path::Path::new(&folder).join("JSC1_BRDF.json")).unwrap();
    let file = &serde_json::from_slice::<Value>(&text).unwrap()["JSC1_analogue"];
    let (angles, values) = (
        numbers(&file["geometries"]),
        numbers(&file["reflectance_JSC1"]),
    );
    let settings = HapkeSettings {
        h_function: HFunction::Hapke1981,
        ..HapkeSettings::default()
    };
    let geometries = angles.as_chunks().0.iter().map(|&row| row.into());
    let hapke = Hapke::new(geometries.collect(), settings).unwrap();
    let bands = hapke.n_bands();
    let both = MatRef::from_column_major_slice(&values, 2 * bands, values.len() / (2 * bands));
    let mut training = Training::default();
    training.simulation.noise = SimulationNoise::Absolute(NOISE);
    Laboratory {
        y: both.subrows(0, bands).to_owned(),
        sd: both.subrows(bands, bands).to_owned(),
        trained: training.fit(&hapke, &Silent).unwrap().model,
        hapke,
    }
});

impl Laboratory {
    fn refine(&self, y: MatRef<f64>, noise: Noise, model_error: Option<f64>) -> Vec<Refined> {
        let settings = RefineSettings {
            model_error,
            ..RefineSettings::default()
        };
        let inversion = Inversion::new(&self.trained, Some(&self.hapke), noise, Some(settings));
        let results = inversion
            .unwrap()
            .refine(0, y, noise.per_observation(), &Silent);
        results.unwrap()
    }

    fn refine_measurements(&self, model_error: Option<f64>) -> Vec<Refined> {
        self.refine(
            self.y.as_ref(),
            Noise::PerObservation(self.sd.as_ref()),
            model_error,
        )
    }
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        other => vec![other.as_f64().unwrap()],
    }
}

fn fresh(model: &dyn ForwardModel, count: usize) -> Simulation {
    let settings = SimulationSettings {
        design: Design::Random,
        noise: SimulationNoise::Absolute(NOISE),
        seed: 99,
    };
    simulate(model, count, &settings, &Silent).unwrap()
}

/// Posteriors by tempering, each of one row under one model error.
fn references() -> Vec<Value> {
    let file: Value = serde_json::from_str(include_str!("../data/jsc1-posteriors.json")).unwrap();
    file["cases"].as_array().unwrap().clone()
}

fn row_of(case: &Value) -> usize {
    case["row"].as_u64().unwrap() as usize
}

fn assert_matches(result: &Refined, case: &Value) {
    let (mean, sd) = (numbers(&case["mean"]), numbers(&case["sd"]));
    assert_ne!(result.status, Status::Unreliable, "{case}");
    let error = result.log_evidence - case["log_evidence"].as_f64().unwrap();
    assert!(error.abs() < 0.6, "log evidence is off by {error}: {case}");
    for j in 0..6 {
        let error = (result.cube.mean()[j] - mean[j]) / sd[j];
        assert!(error.abs() < 0.25, "mean {j} is off by {error} sd: {case}");
        let error = result.cube.sd()[j] / sd[j] - 1.0;
        assert!(error.abs() < 0.25, "sd {j} is off by {error}: {case}");
    }
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_the_reference_posteriors_match_on_several_streams() {
    let lab = &*LABORATORY;
    for case in references() {
        let row = row_of(&case);
        let copies = Mat::from_fn(lab.y.nrows(), 5, |band, _| lab.y[(band, row)]);
        let noise = Noise::PerBand(lab.sd.col_as_slice(row));
        for result in lab.refine(copies.as_ref(), noise, case["model_error"].as_f64()) {
            assert_matches(&result, &case);
        }
    }
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_the_reference_posteriors_match_among_many_rows() {
    let (lab, cases) = (&*LABORATORY, references());
    let (bands, count) = (lab.y.nrows(), 10 * cases.len());
    let case = |index: usize| &cases[index % cases.len()];
    let y = Mat::from_fn(bands, count, |band, i| lab.y[(band, row_of(case(i)))]);
    let sd = Mat::from_fn(bands, count, |band, i| {
        lab.sd[(band, row_of(case(i)))].hypot(case(i)["model_error"].as_f64().unwrap())
    });
    let rows = Observations::gaussian(y.as_ref(), Noise::PerObservation(sd.as_ref())).unwrap();
    for seed in 0..3 {
        let settings = RefineSettings {
            model_error: Some(0.0),
            seed,
            ..RefineSettings::default()
        };
        let inversion = Inversion::automatic(
            &lab.hapke,
            &Pilot::of(&rows),
            &Gaussian,
            settings,
            None,
            &Silent,
        )
        .unwrap();
        assert_ne!(inversion.proposal().unwrap().effort(), Effort::Thorough);
        for (index, result) in inversion
            .posteriors(&rows, &Silent)
            .unwrap()
            .iter()
            .enumerate()
        {
            assert_matches(result, case(index));
        }
    }
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_every_measurement_converges_under_a_small_model_error() {
    let lab = &*LABORATORY;
    for result in lab.refine_measurements(Some(1e-3)) {
        assert!(result.ess >= 400.0 && result.status != Status::Unreliable);
    }
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_by_default_the_measurements_are_misfits_with_a_model_error() {
    let lab = &*LABORATORY;
    for result in lab.refine_measurements(None) {
        assert_eq!(result.status, Status::Misfit);
        assert!(result.ess >= 400.0 && result.chi2 > 110.0);
        assert!((1e-4..0.05).contains(&result.model_error));
    }
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_gllim_alone_is_nearly_calibrated_on_simulated_hapke() {
    let lab = &*LABORATORY;
    let pairs = fresh(&lab.hapke, 2000);
    let measured = Calibration::measure(
        &lab.trained,
        None,
        pairs.x(),
        pairs.y(),
        Noise::None,
        &Silent,
    )
    .unwrap();
    let parameters = measured.parameters.iter();
    let rmse = (parameters.clone().map(|p| p.rmse.powi(2)).sum::<f64>() / 6.0).sqrt();
    let coverage = parameters.map(|p| p.coverage_90()).sum::<f64>() / 6.0;
    println!(
        "RMSE {rmse}, coverage {coverage}, {}",
        measured.mean_log_posterior
    );
    assert!(rmse <= 0.16 && coverage >= 0.84 && measured.mean_log_posterior >= 7.0);
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_refined_intervals_cover_simulated_hapke() {
    const COUNT: usize = 500;
    let lab = &*LABORATORY;
    let pairs = fresh(&lab.hapke, COUNT);
    let results = lab.refine(pairs.y(), Noise::Uniform(NOISE), None);
    let coverage = |tail: f64| {
        let covered = results.iter().zip(pairs.x().col_iter()).map(|(result, x)| {
            let bounds = result.cube.quantiles(&[tail, 1.0 - tail]).unwrap();
            (0..6)
                .filter(|&j| (bounds[0][j]..bounds[1][j]).contains(&x[j]))
                .count()
        });
        covered.sum::<usize>() as f64 / (6 * COUNT) as f64
    };
    let (central, wide) = (coverage(0.05), coverage(0.005));
    let ok = results.iter().filter(|r| r.status == Status::Ok).count();
    println!("90% cover {central}, 99% cover {wide}, {ok} ok");
    assert!((central - 0.9).abs() <= 0.025 && wide >= 0.98);
    assert!(ok as f64 >= 0.97 * COUNT as f64);
}

#[test]
fn both_solutions_of_the_test_model_are_found() {
    let pairs = fresh(&TestModel, 40);
    let training = Training {
        n_samples: 4096,
        ..Training::default()
    };
    let (noise, settings) = (Noise::Uniform(NOISE), RefineSettings::default());
    let results = gllim::invert(&TestModel, pairs.y(), noise, &training, settings, &Silent);
    for (result, x) in results.unwrap().iter().zip(pairs.x().col_iter()) {
        let offset = (x[2] - 0.5).abs();
        if offset > 0.04 {
            let [a, b] = result.cube.solutions() else {
                panic!("{:?}", result.cube.solutions());
            };
            assert!((a.weight - 0.5).abs() < 0.06 && (a.weight + b.weight - 1.0).abs() < 1e-9);
            assert!(((a.mean[2] - b.mean[2]).abs() - 2.0 * offset).abs() < 0.01);
        }
    }
}
