//! Each kind of start, several starts, and threads.

use gllim_core::faer::mat;
use gllim_core::gmm::Em;
use gllim_core::{Full, Start, VarianceFloor};

use super::*;

#[test]
fn responsibilities_give_the_textbook_step() {
    let data = Data::curves(700, 2, 5, 0.3, 1);
    let model = data.fit(&settings(3, 0, 2)).model;
    let start = Start::Responsibilities(oracle::expect(&model, &data).1);
    let found = data
        .fit(&FitSettings {
            start,
            ..settings(3, 0, 0)
        })
        .model;
    assert_same_model(&found, &oracle::step(&model, &data), 1e-10);
}

#[test]
fn centres_and_mixtures_place_the_components() {
    let data = Data::curves(2000, 1, 5, 0.02, 2);
    let started = |start| {
        data.fit(&FitSettings {
            start,
            n_components: None,
            ..settings(1, 0, 0)
        })
        .model
    };
    let found = started(Start::Centres(mat![[0.9, 0.1, 0.5]])).parameters();
    assert_close("C", &found.c, &[0.85, 0.15, 0.5], 0.02);

    let mixture = Em::<Full>::new(4, ())
        .fit(data.x.as_ref(), &Silent)
        .unwrap()
        .mixture;
    let found = started(Start::Mixture(mixture.clone())).parameters();
    assert_close("Pi", &found.pi, mixture.weights(), 0.02);

    let floor = VarianceFloor::Added(1e-12);
    let start = Start::Gmm {
        kmeans_iterations: 5,
        em_iterations: 5,
        floor,
    };
    let [by_mixture, by_kmeans] = [start, Start::default()].map(|start| {
        data.fit(&FitSettings {
            start,
            ..settings(6, 0, 40)
        })
        .report
        .log_likelihood()
    });
    assert!((by_mixture - by_kmeans).abs() < 0.3);

    let wrong = FitSettings {
        start: Start::Centres(mat![[0.5], [0.5]]),
        ..settings(1, 0, 0)
    };
    assert!(
        wrong
            .fit(data.x.as_ref(), data.y.as_ref(), &Silent)
            .is_err()
    );
}

#[test]
fn the_best_of_ten_starts_is_the_one_returned() {
    let data = Data::curves(400, 2, 2, 5.0, 3);
    let Fit { model, report } = data.fit(&FitSettings {
        n_init: 10,
        ..settings(5, 0, 8)
    });
    let best = report
        .starts
        .iter()
        .copied()
        .fold(f64::NEG_INFINITY, f64::max);
    assert!(report.starts.len() == 10 && report.starts.iter().any(|start| *start < best - 1e-3));
    assert_eq!(report.log_likelihood(), best);
    assert_close(
        "likelihood",
        &[data.mean_log_likelihood(&model)],
        &[best],
        1e-12,
    );
}

#[test]
fn five_iterations_stored_and_five_more_are_ten() {
    let data = Data::curves(1000, 2, 6, 0.02, 4);
    let Fit { model, mut report } = data.fit(&settings(6, 2, 5));
    let loaded = serde_json::from_str(&serde_json::to_string(&model).unwrap()).unwrap();
    let (resumed, whole) = (data.resume(&loaded, 5), data.fit(&settings(6, 2, 10)));
    report.extend(resumed.report);
    assert_eq!(
        (resumed.model, report.history),
        (whole.model, whole.report.history)
    );
}

#[test]
fn an_added_floor_is_added() {
    let data = Data::curves(300, 1, 2, 0.1, 5);
    let variances = |floor| {
        let mut settings = settings(1, 0, 1);
        settings.em.floor = floor;
        data.fit(&settings).model.parameters().sigma
    };
    let raised: Vec<f64> = variances(VarianceFloor::default())
        .iter()
        .map(|v| v + 0.5)
        .collect();
    assert_close(
        "Sigma",
        &variances(VarianceFloor::Added(0.5)),
        &raised,
        1e-12,
    );
}

#[test]
fn threads_and_strides_change_no_bit() {
    for (noise, sigma) in [
        (0.005, CovarianceKind::Diag),
        (2.0, CovarianceKind::Iso),
        (0.05, CovarianceKind::Full),
    ] {
        let data = Data::curves(9000, 2, 12, noise, 6);
        let n_components = (noise != 0.05).then_some(12);
        let settings = FitSettings {
            sigma,
            n_components,
            n_hidden: None,
            ..settings(1, 0, 3)
        };
        let [one, two] = [1, 2].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap();
            pool.install(|| data.fit(&settings))
        });
        assert_eq!(one, two);
        let [x, y] = [&data.x, &data.y].map(|values| values.transpose().to_owned());
        assert_eq!(
            settings.fit(x.transpose(), y.transpose(), &Silent).unwrap(),
            one
        );
    }
}
