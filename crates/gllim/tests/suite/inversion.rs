//! Summary rows from a trained model.

use std::sync::LazyLock;

use gllim::faer::{Mat, mat};
use gllim::forward_models::{
    ForwardModel, Hapke, HapkeSettings, RefineSettings, SimulationSettings, simulate,
};
use gllim::gllim_core::RowPosterior;
use gllim::run_control::{Cancelled, Progress, Silent};
use gllim::{Error, Inversion, Noise, Status, Summaries, Trained, Training};

static TRAINED: LazyLock<Trained> = LazyLock::new(|| {
    let geometry = |i: u8| {
        [10 + 20 * (i % 3), 15 * (i / 3), 15 * i]
            .map(f64::from)
            .into()
    };
    let settings = HapkeSettings {
        parameters: 4,
        ..HapkeSettings::default()
    };
    let hapke = Hapke::new((0..12).map(geometry).collect(), settings).unwrap();
    let mut training = Training {
        n_samples: 4096,
        ..Training::default()
    };
    training.fit.n_components = Some(10);
    Trained::simulated(hapke.into(), &training, &Silent).unwrap()
});

fn observations(count: usize) -> Mat<f64> {
    let settings = SimulationSettings {
        seed: 5,
        ..SimulationSettings::default()
    };
    simulate(TRAINED.forward().unwrap(), count, &settings, &Silent)
        .unwrap()
        .y()
        .to_owned()
}

fn bits(summaries: &Summaries, row: usize) -> Vec<u64> {
    summaries
        .estimates(row)
        .iter()
        .map(|value| value.to_bits())
        .collect()
}

#[test]
fn unrefined_rows_match_draws_cut_to_the_cube() {
    let (y, noise, draws) = (observations(3), Noise::Uniform(0.02), 200_000);
    let inversion = TRAINED.inversion(noise, None).unwrap();
    let summaries = inversion.summarise(0, y.as_ref(), None, &Silent).unwrap();
    let posterior = TRAINED.model().invert(y.as_ref(), noise, &Silent).unwrap();
    let sample = posterior.sample(draws, 1, 0, &Silent).unwrap();
    for (row, sample) in sample.chunks(4 * draws).enumerate() {
        for (i, found) in summaries.estimates(row).chunks(4).enumerate() {
            let inside = sample[i..]
                .iter()
                .step_by(4)
                .filter(|x| (0.0..=1.0).contains(*x));
            let mut values: Vec<f64> = inside
                .map(|x| TRAINED.forward().unwrap().to_physical(i, *x))
                .collect();
            values.sort_by(f64::total_cmp);
            let count = values.len();
            let mean = values.iter().sum::<f64>() / count as f64;
            let sd = (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count as f64).sqrt();
            for (found, drawn) in
                found
                    .iter()
                    .zip([mean, sd, values[count / 20], values[count * 19 / 20]])
            {
                assert!(
                    (found - drawn).abs() < 0.04 * sd,
                    "{row}, {i}: {found} for {drawn}"
                );
            }
        }
    }
}

#[test]
fn rows_without_a_forward_model_match_the_quadrature_of_their_marginals() {
    let (y, mut one) = (observations(20), Training::default());
    (one.n_samples, one.fit.n_components) = (500, Some(1));
    let linear = one.fit(TRAINED.forward().unwrap(), &Silent).unwrap().model;
    for model in [TRAINED.model(), &linear] {
        let noise = Noise::Uniform(0.02);
        let inversion = Inversion::new(model, None, noise, None).unwrap();
        let summaries = inversion.summarise(0, y.as_ref(), None, &Silent).unwrap();
        let inverter = model.inverter(noise).unwrap();
        let check = |row: RowPosterior| {
            for (i, found) in summaries.estimates(row.index).chunks(4).enumerate() {
                let marginal = row.components.marginal(i);
                let (mean, sd) = marginal.mean_and_sd();
                let expected = [mean, sd, marginal.quantile(0.05), marginal.quantile(0.95)];
                for (found, expected) in found.iter().zip(expected) {
                    assert!(
                        (found - expected).abs() < 1e-8 * sd,
                        "{found} for {expected}"
                    );
                }
            }
        };
        inverter.map_rows(y.as_ref(), None, &Silent, check).unwrap();
    }
}

#[test]
fn blocks_and_bad_neighbours_change_no_row() {
    let y = observations(5);
    let (mut spoilt, mut sds) = (y.clone(), Mat::full(12, 5, 0.01));
    let clean_sds = sds.clone();
    spoilt[(2, 0)] = f64::INFINITY;
    sds.col_mut(1).fill(f64::NAN);
    for refining in [None, Some(RefineSettings::default())] {
        let inversion = TRAINED.inversion(Noise::None, refining).unwrap();
        let whole = inversion
            .summarise(0, spoilt.as_ref(), Some(sds.as_ref()), &Silent)
            .unwrap();
        let tail = inversion
            .summarise(3, y.subcols(3, 2), Some(clean_sds.subcols(3, 2)), &Silent)
            .unwrap();
        assert_eq!(
            [bits(&whole, 3), bits(&whole, 4)],
            [bits(&tail, 0), bits(&tail, 1)]
        );
        assert_eq!(
            [whole.status(0), whole.status(1)],
            [Status::Ok, Status::NoData]
        );
        assert!(whole.estimates(1).iter().all(|value| value.is_nan()));
        assert_eq!(whole.diagnostics(0).is_some(), refining.is_some());
    }
}

#[test]
fn packed_rows_come_back_bit_for_bit() {
    use gllim::forward_models::TestModel;
    use gllim::inverse_problem::Observations;
    let settings = RefineSettings {
        kept_draws: Some(0),
        ..RefineSettings::default()
    };
    let models: [&dyn ForwardModel; 2] = [&TestModel, TRAINED.forward().unwrap()];
    for model in models {
        let mut y = simulate(model, 6, &SimulationSettings::default(), &Silent)
            .unwrap()
            .y()
            .to_owned();
        y.col_mut(2).fill(f64::NAN);
        y.col_mut(3).iter_mut().for_each(|value| *value *= 3.0);
        let observations = Observations::gaussian(y.as_ref(), Noise::Uniform(0.01)).unwrap();
        let inversion = Inversion::sampling(model, None, settings).unwrap();
        let packed = inversion.packed_posteriors(&observations, &Silent).unwrap();
        let whole = inversion.posteriors(&observations, &Silent).unwrap();
        let unpacked = Vec::from_iter((0..packed.len()).map(|row| packed.row(row)));
        assert_eq!(format!("{unpacked:#?}"), format!("{whole:#?}"));
    }
}

#[test]
fn a_later_block_with_too_few_bands_to_estimate_the_noise_has_no_data() {
    let mut y = observations(2);
    y.col_mut(1).subrows_mut(0, 10).fill(f64::NAN);
    let inversion = TRAINED
        .inversion(Noise::None, Some(RefineSettings::default()))
        .unwrap();
    let whole = inversion.summarise(0, y.as_ref(), None, &Silent).unwrap();
    let tail = inversion
        .summarise(1, y.subcols(1, 1), None, &Silent)
        .unwrap();
    assert_eq!([whole.status(1), tail.status(0)], [Status::NoData; 2]);
}

#[test]
fn errors_name_the_row_of_the_whole_series() {
    let (y, mut sds) = (observations(2), Mat::full(12, 2, 0.01));
    sds[(4, 1)] = -1.0;
    let inversion = TRAINED.inversion(Noise::None, None).unwrap();
    let error = inversion
        .summarise(100, y.as_ref(), Some(sds.as_ref()), &Silent)
        .unwrap_err();
    assert!(error.to_string().contains("row 101, column 4"), "{error}");

    let error = TRAINED
        .predict(7, mat![[0.5], [45.0], [0.5], [0.5]].as_ref(), &Silent)
        .unwrap_err();
    assert!(
        error.to_string().starts_with("theta is 45.0 in row 7"),
        "{error}"
    );
}

#[test]
fn refinement_needs_the_forward_model() {
    let alone = Trained::new(TRAINED.model().clone());
    let refused = alone.inversion(Noise::None, Some(RefineSettings::default()));
    assert!(matches!(refused, Err(Error::NoForwardModel)));
}

#[test]
fn every_stage_can_be_cancelled() {
    let (forward, y) = (TRAINED.forward().unwrap(), observations(1));
    let mut training = Training {
        n_samples: 500,
        ..Training::default()
    };
    training.fit.n_components = Some(2);
    for stage in ["simulating", "training", "refining"] {
        let observer = |progress: Progress| {
            if progress.stage == stage {
                Err(Cancelled)
            } else {
                Ok(())
            }
        };
        let refining = RefineSettings::default();
        let result = gllim::invert(
            forward,
            y.as_ref(),
            Noise::Uniform(0.01),
            &training,
            refining,
            &observer,
        );
        assert!(matches!(result, Err(Error::Cancelled(_))), "{stage}");
    }
}
