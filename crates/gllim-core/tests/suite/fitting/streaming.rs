//! Data in blocks, checkpoints and online EM.

use gllim_core::{
    BlockSource, Checkpoint, Error, InMemory, OnlineFit, Streamed, Sums, VarianceFloor, VisitBlock,
};

use super::*;

/// The data, cut at these samples.
struct Cut<'a>(&'a Data, &'a [usize]);

impl BlockSource for Cut<'_> {
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), Error> {
        let (x, y) = self.0.views();
        (self.1.windows(2))
            .try_for_each(|at| visit(x.get(.., at[0]..at[1]), y.get(.., at[0]..at[1])))
    }
}

#[test]
fn uneven_and_empty_blocks_give_the_model_in_memory() {
    let data = Data::curves(6000, 2, 9, 0.01, 1);
    for (sigma, n_components) in [
        (CovarianceKind::Diag, None),
        (CovarianceKind::Full, Some(6)),
    ] {
        let settings = FitSettings {
            sigma,
            n_components,
            n_hidden: None,
            ..settings(1, 0, 6)
        };
        let mut blocks = Streamed(Cut(&data, &[0, 0, 1, 130, 130, 4500, 6000, 6000]));
        let found = settings.fit_data(&mut blocks, &Silent).unwrap();
        assert_same_model(&found.model, &data.fit(&settings).model, 1e-8);
    }
}

#[test]
fn a_bad_value_is_named_by_its_row_in_the_whole() {
    let mut data = Data::curves(500, 1, 2, 0.1, 2);
    data.x[(0, 345)] = f64::NAN;
    let found = settings(2, 0, 1).fit_data(&mut Streamed(Cut(&data, &[0, 300, 500])), &Silent);
    assert!(matches!(found, Err(Error::NotFinite { sample: 345, .. })));
}

#[test]
fn sorted_rows_are_started_from_end_to_end() {
    let x = Mat::from_fn(1, 40_000, |_, n| n as f64 / 40_000.0);
    let y = Mat::from_fn(1, 40_000, |_, n| (9.0 * x[(0, n)]).sin());
    let mut centres = Data { x, y }.fit(&settings(2, 0, 0)).model.parameters().c;
    centres.sort_by(f64::total_cmp);
    assert_close("C", &centres, &[0.25, 0.75], 0.03);
}

#[test]
fn sums_travel_and_add_only_to_those_of_their_model() {
    let data = Data::curves(600, 2, 4, 0.1, 3);
    let (model, (x, y)) = (data.fit(&settings(3, 1, 1)).model, data.views());
    let mut total = model.sums(x.get(.., ..250), y.get(.., ..250)).unwrap();
    let mut sent =
        serde_json::to_value(model.sums(x.get(.., 250..), y.get(.., 250..)).unwrap()).unwrap();
    total
        .add(&serde_json::from_value(sent.clone()).unwrap())
        .unwrap();
    assert_eq!(total.n_samples(), 600);
    assert_close(
        "likelihood",
        &[total.log_likelihood() / 600.0],
        &[data.mean_log_likelihood(&model)],
        1e-12,
    );

    let later = data.resume(&model, 1).model;
    assert!(total.add(&later.sums(x, y).unwrap()).is_err());
    sent["values"].as_array_mut().unwrap().pop();
    assert!(serde_json::from_value::<Sums>(sent).is_err());
}

#[test]
fn every_checkpoint_resumes_to_the_same_fit() {
    let data = Data::curves(500, 2, 6, 0.02, 4);
    let settings = FitSettings {
        n_init: 3,
        em: iterations(3),
        ..FitSettings::default()
    };
    let run = |data: &Data, settings: &FitSettings, from, stored: &mut Vec<String>| {
        let mut save = |checkpoint: &Checkpoint| {
            stored.push(serde_json::to_string(checkpoint)?);
            Ok(())
        };
        let (x, y) = data.views();
        settings.fit_with_checkpoints(&mut InMemory::new(x, y)?, from, &mut save, &Silent)
    };
    let mut stored = Vec::new();
    let whole = run(&data, &settings, None, &mut stored).unwrap();
    assert_eq!((stored.len(), &whole), (9, &data.fit(&settings)));
    assert_eq!(
        whole.report.repairs.last().unwrap().kind,
        RepairKind::Calibrated
    );
    let load = |text: &str| Some(serde_json::from_str(text).unwrap());
    for text in &stored {
        assert_eq!(
            run(&data, &settings, load(text), &mut Vec::new()).unwrap(),
            whole
        );
    }
    let reseeded = FitSettings {
        seed: 1,
        ..settings.clone()
    };
    for (data, settings) in [
        (&Data::curves(500, 2, 6, 0.02, 5), &settings),
        (&data, &reseeded),
    ] {
        assert!(matches!(
            run(data, settings, load(&stored[0]), &mut Vec::new()),
            Err(Error::Mismatch(_))
        ));
    }
}

#[test]
fn one_online_pass_comes_close_to_the_batch_fit() {
    let [data, fresh] = [(60_000, 6), (5000, 7)].map(|(n, seed)| Data::curves(n, 2, 8, 0.02, seed));
    let (x, y) = data.views();
    for (sigma, hidden) in [
        (CovarianceKind::Diag, 0),
        (CovarianceKind::Diag, 2),
        (CovarianceKind::Full, 0),
    ] {
        let settings = FitSettings {
            sigma,
            ..settings(6, hidden, 0)
        };
        let mut online =
            OnlineFit::start(&settings, x.get(.., ..1000), y.get(.., ..1000), &Silent).unwrap();
        let start = online.model().clone();
        for at in [1000, 1000, 1001, 1500, 20_000, 60_000].windows(2) {
            online
                .partial_fit(x.get(.., at[0]..at[1]), y.get(.., at[0]..at[1]), &Silent)
                .unwrap();
            online = serde_json::from_str(&serde_json::to_string(&online).unwrap()).unwrap();
        }
        let gain =
            |model: &Gllim| fresh.mean_log_likelihood(model) - fresh.mean_log_likelihood(&start);
        let (found, batch) = (gain(online.model()), gain(&data.resume(&start, 30).model));
        assert!(
            found > 0.95 * batch && online.n_samples() == 60_000,
            "{found} of {batch}"
        );
    }
}

#[test]
fn an_online_state_with_one_model_goes_on_as_if_it_had_just_started() {
    let data = Data::curves(2000, 2, 5, 0.02, 8);
    let (x, y) = data.views();
    let mut started = OnlineFit::start(&settings(3, 1, 2), x, y, &Silent).unwrap();
    let mut stored = serde_json::to_value(&started).unwrap();
    let other = serde_json::to_value(data.fit(&settings(2, 1, 0)).model).unwrap();
    stored["floor"]["WithIterate"][1] = other;
    assert!(serde_json::from_value::<OnlineFit>(stored.clone()).is_err());

    stored["floor"] = serde_json::to_value(VarianceFloor::default()).unwrap();
    let mut loaded: OnlineFit = serde_json::from_value(stored).unwrap();
    for online in [&mut started, &mut loaded] {
        online.partial_fit(x, y, &Silent).unwrap();
    }
    assert_eq!(loaded, started);
}

#[test]
fn single_samples_nudge_a_model_and_a_bad_batch_leaves_it() {
    let mut data = Data::curves(3000, 2, 5, 0.02, 8);
    let Fit { model, report } = data.fit(&settings(5, 1, 30));
    let mut online = OnlineFit::from_model(model, 3000, VarianceFloor::default()).unwrap();
    for n in 0..20 {
        online
            .partial_fit(data.x.subcols(n, 1), data.y.subcols(n, 1), &Silent)
            .unwrap();
    }
    assert!((data.mean_log_likelihood(online.model()) - report.log_likelihood()).abs() < 0.05);
    let before = online.clone();
    data.y[(0, 2999)] = f64::NAN;
    assert!(
        online
            .partial_fit(data.x.as_ref(), data.y.as_ref(), &Silent)
            .is_err()
    );
    assert_eq!(online, before);
}

#[test]
fn an_online_state_with_tested_samples_of_another_size_is_refused() {
    let data = Data::curves(600, 2, 5, 0.02, 8);
    let (x, y) = data.views();
    let mut online = OnlineFit::start(&settings(3, 1, 2), x, y, &Silent).unwrap();
    online.partial_fit(x, y, &Silent).unwrap();
    let stored = serde_json::to_value(&online).unwrap();
    for field in ["truth", "posterior/means"] {
        let (mut spoilt, path) = (stored.clone(), format!("/held_out/cases/0/{field}"));
        *spoilt.pointer_mut(&path).unwrap() = serde_json::json!([0.0]);
        assert!(serde_json::from_value::<OnlineFit>(spoilt).is_err());
    }
}
