//! Many rows through a trained proposal, against the same rows searched one by one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gllim::faer::Mat;
use gllim::forward_models::{
    Design, Effort, ForwardModel, FunctionModel, Geometry, Hapke, HapkeSettings, Observations,
    RefineSettings, Refined, SimulationNoise, SimulationSettings, TestModel, evaluate_given,
    likelihoods::Gaussian, simulate,
};
use gllim::run_control::Silent;
use gllim::{Inversion, Noise, Pilot, Status};

const SD: f64 = 0.01;

fn noisy(model: &dyn ForwardModel, count: usize) -> Mat<f64> {
    let settings = SimulationSettings {
        design: Design::Random,
        noise: SimulationNoise::Absolute(SD),
        seed: 4,
    };
    simulate(model, count, &settings, &Silent)
        .unwrap()
        .y()
        .to_owned()
}

fn rows(y: &Mat<f64>) -> Observations<'_> {
    Observations::gaussian(y.as_ref(), Noise::Uniform(SD)).unwrap()
}

fn automatic<'a>(model: &'a dyn ForwardModel, rows: &Observations) -> Inversion<'a> {
    let settings = RefineSettings::default();
    Inversion::automatic(model, &Pilot::of(rows), &Gaussian, settings, None, &Silent).unwrap()
}

fn effort(inversion: &Inversion) -> Effort {
    inversion
        .proposal()
        .map_or(Effort::Thorough, |proposal| proposal.effort())
}

/// The first `count` rows' results, which must be cheaper than a search and agree with it.
fn guided(model: &dyn ForwardModel, rows: &Observations, count: usize) -> Vec<Refined> {
    let inversion = automatic(model, rows);
    assert!(matches!(
        effort(&inversion),
        Effort::FromProposal | Effort::FromOptima
    ));
    let searching = Inversion::sampling(model, None, RefineSettings::default()).unwrap();
    let [guided, searched] =
        [inversion, searching].map(|way| way.posteriors(&rows.rows(0..count), &Silent).unwrap());
    for (guided, searched) in guided.iter().zip(&searched) {
        assert_eq!(guided.status, searched.status);
        assert!(guided.ess >= 400.0 && (guided.chi2 - searched.chi2).abs() < 1.0);
        assert!((guided.log_evidence - searched.log_evidence).abs() < 0.25);
        for (j, sd) in searched.cube.sd().into_iter().enumerate() {
            assert!((guided.cube.mean()[j] - searched.cube.mean()[j]).abs() < 0.25 * sd);
            assert!((guided.cube.sd()[j] / sd - 1.0).abs() < 0.3);
        }
    }
    let evaluations = |rows: &[Refined]| rows.iter().map(|row| row.n_evaluations).sum::<usize>();
    assert!(2 * evaluations(&guided) < evaluations(&searched));
    guided
}

fn four_parameters() -> HapkeSettings {
    HapkeSettings {
        parameters: 4,
        ..HapkeSettings::default()
    }
}

/// A spacecraft's eleven views of one place.
fn overflight() -> Vec<Geometry> {
    let view = |k: u8| {
        Geometry::new(
            50.0,
            (14.0 * f64::from(k) - 70.0).abs(),
            if k < 5 { 30.0 } else { 150.0 },
        )
    };
    (0..11).map(view).collect()
}

#[test]
fn few_rows_train_nothing() {
    assert!(
        automatic(&TestModel, &rows(&noisy(&TestModel, 20)))
            .proposal()
            .is_none()
    );
}

#[test]
fn thousands_of_bands_train_nothing() {
    let model = FunctionModel::new(vec![[0.0, 1.0]], 3000, |x, y| y.fill(x[0])).unwrap();
    let inversion = automatic(&model, &rows(&noisy(&model, 100)));
    assert!(inversion.proposal().unwrap().gllim().is_none());
}

#[test]
fn both_solutions_keep_their_weights() {
    for result in guided(&TestModel, &rows(&noisy(&TestModel, 1000)), 100) {
        if (result.cube.best_fit()[2] - 0.5).abs() > 0.15 {
            let [heavier, _] = result.cube.solutions() else {
                panic!("{:?}", result.cube.solutions());
            };
            assert!(heavier.weight < 0.6);
        }
    }
}

#[test]
fn rare_pixels_in_a_uniform_image_are_right() {
    let model = Hapke::new(overflight(), four_parameters()).unwrap();
    let varied = noisy(&model, 41);
    let image = Mat::from_fn(11, 20_000, |band, pixel| varied[(band, pixel.min(40))]);
    guided(&model, &rows(&image), 41);
}

#[test]
fn each_pixel_may_have_its_own_geometry() {
    let (model, views) = (
        Hapke::per_observation(11, four_parameters()).unwrap(),
        overflight(),
    );
    let x = Design::Random.points(5000, 5, 1).unwrap();
    let given = Mat::from_fn(33, 5000, |i, pixel| {
        let view = views[i / 3];
        [
            view.incidence + 20.0 * x[5 * pixel + 4],
            view.emergence,
            view.azimuth,
        ][i % 3]
    });
    let y = evaluate_given(
        &model,
        Mat::from_fn(4, 5000, |j, i| x[5 * i + j]).as_ref(),
        given.as_ref(),
    )
    .unwrap();
    let y = Mat::from_fn(11, 5000, |band, pixel| y[11 * pixel + band]);
    let rows = Observations::new(
        y.as_ref(),
        Noise::Uniform(SD),
        &Gaussian,
        Some(given.as_ref()),
        0,
    );
    guided(&model, &rows.unwrap(), 40);
}

#[test]
fn a_bad_row_goes_on_to_the_search_and_changes_no_other() {
    let good = noisy(&TestModel, 300);
    let inversion = automatic(&TestModel, &rows(&good));
    let mut y = good.clone();
    y.col_mut(1).fill(50.0);
    y.col_mut(2).fill(1e300);
    y.col_mut(3).fill(f64::NAN);
    let mixed = inversion
        .posteriors(&rows(&y).rows(0..70), &Silent)
        .unwrap();
    let statuses: Vec<Status> = mixed[1..4].iter().map(|row| row.status).collect();
    assert_eq!(
        statuses,
        [Status::Misfit, Status::Unreliable, Status::NoData]
    );
    assert_eq!(
        mixed[5..],
        inversion
            .posteriors(&rows(&good).rows(5..70), &Silent)
            .unwrap()
    );
}

#[test]
fn a_mirror_image_that_the_proposal_misses_is_searched_for() {
    let lines = |x: &[f64], y: &mut [f64]| {
        let line = |k: usize, band: usize| {
            x[2 + k] * (-0.5 * ((band as f64 / 31.0 - x[k]) / 0.06).powi(2)).exp()
        };
        (0..32).for_each(|band| y[band] = 0.2 * (line(0, band) + line(1, band)));
    };
    let model = FunctionModel::new(
        vec![[0.1, 0.9], [0.1, 0.9], [0.5, 1.5], [0.5, 1.5]],
        32,
        lines,
    )
    .unwrap();
    let y = noisy(&model, 400);
    for result in automatic(&model, &rows(&y))
        .posteriors(&rows(&y), &Silent)
        .unwrap()
    {
        let (mean, sd) = (result.cube.mean(), result.cube.sd());
        assert!((mean[0] - mean[1]).abs() < sd[0], "{mean:?} {sd:?}");
    }
}

#[test]
fn many_solutions_keep_the_search() {
    let waves =
        FunctionModel::new(vec![[0.0, 1.0]], 2, |x, y| y.fill((40.0 * x[0]).sin())).unwrap();
    assert_eq!(
        effort(&automatic(&waves, &rows(&noisy(&waves, 200)))),
        Effort::Lean
    );
}

/// The phases at a sparse row of sensors fit many bearings nearly as well as the true one.
#[test]
fn many_poor_optima_keep_the_search() {
    let places = [0.0, 1.5, 3.5, 6.1, 9.0];
    let wave = move |x: &[f64], y: &mut [f64]| {
        for (y, place) in y.chunks_mut(2).zip(places) {
            let (sin, cos) = (std::f64::consts::TAU * place * x[1] + x[2]).sin_cos();
            y.copy_from_slice(&[x[0] * cos, x[0] * sin]);
        }
    };
    let bounds = vec![[0.1, 0.3], [-0.9, 0.9], [-2.0, 2.0]];
    let model = FunctionModel::new(bounds, 10, wave).unwrap();
    let inversion = automatic(&model, &rows(&noisy(&model, 300)));
    assert!(inversion.proposal().unwrap().gllim().is_some());
    assert_eq!(effort(&inversion), Effort::Lean);
}

#[test]
fn joined_calls_are_few_and_give_the_same_results() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let alone = FunctionModel::batched(vec![[0.5, 2.0], [0.5, 5.0]], 8, move |x, y| {
        counter.fetch_add(1, Ordering::Relaxed);
        for (x, y) in x.chunks(2).zip(y.chunks_mut(8)) {
            (0..8).for_each(|t| y[t] = x[0] * (-(t as f64) / x[1]).exp());
        }
        Ok(())
    });
    let alone = alone.unwrap();
    let (together, y) = (alone.clone().with_large_batches(), noisy(&alone, 200));
    let [(one, many_calls), (other, few_calls)] = [&alone, &together].map(|model| {
        let inversion = automatic(model, &rows(&y));
        calls.store(0, Ordering::Relaxed);
        let results = inversion.posteriors(&rows(&y), &Silent).unwrap();
        (results, calls.load(Ordering::Relaxed))
    });
    assert_eq!(one, other);
    assert!(10 * few_calls < many_calls);
}

#[test]
fn reversed_geometries_are_misfits_and_keep_their_posteriors() {
    let scattered = |k: u32| {
        let angle = |step: u32, range: u32| f64::from(k * step % range);
        Geometry::new(angle(37, 70), angle(23, 68), angle(101, 180))
    };
    let geometries: Vec<Geometry> = (1..12).map(scattered).collect();
    let model = Hapke::new(geometries, four_parameters()).unwrap();
    let y = noisy(&model, 60);
    for (y, status) in [(y.as_ref(), Status::Ok), (y.reverse_rows(), Status::Misfit)] {
        let rows = Observations::gaussian(y, Noise::None).unwrap();
        let one_by_one = Inversion::sampling(&model, None, RefineSettings::default()).unwrap();
        let [together, apart] = [automatic(&model, &rows), one_by_one]
            .map(|way| way.posteriors(&rows.rows(0..20), &Silent).unwrap());
        for (together, apart) in together.iter().zip(apart) {
            assert_eq!((together.status, &together.cube), (status, &apart.cube));
        }
    }
}

/// The plateau on which the line vanishes, and the peaks of the noise on it, make most of the sd.
#[test]
fn a_faint_line_among_many_rows_has_the_sd_of_quadrature() {
    let profile = |centre: f64, band: usize| (-0.5 * (band as f64 - 80.0 * centre).powi(2)).exp();
    let line = move |x: &[f64], y: &mut [f64]| {
        (0..80).for_each(|band| y[band] = x[0] * profile(x[1], band));
    };
    let model = FunctionModel::new(vec![[0.0, 7.0 * SD], [0.0, 1.0]], 80, line).unwrap();
    let y = noisy(&model, 300);
    let results = automatic(&model, &rows(&y))
        .posteriors(&rows(&y), &Silent)
        .unwrap();
    let centres = (0..1000).map(|step| (f64::from(step) + 0.5) / 1000.0);
    let profiles: Vec<(f64, Vec<f64>)> = centres
        .map(|centre| (centre, (0..80).map(|band| profile(centre, band)).collect()))
        .collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let too_narrow = |(row, result): &(usize, &Refined)| {
        let mut sums = [0.0; 3];
        for (centre, profile) in &profiles {
            let (overlap, square) = (
                dot(profile, y.col_as_slice(*row)) / SD,
                dot(profile, profile),
            );
            let heights = (0..28).map(|step| (f64::from(step) + 0.5) / 4.0);
            let weight: f64 = heights
                .map(|a| (a * overlap - 0.5 * a * a * square).exp())
                .sum();
            (0..3).for_each(|power| sums[power] += weight * centre.powi(power as i32));
        }
        let sd = (sums[2] / sums[0] - (sums[1] / sums[0]).powi(2)).sqrt();
        result.status == Status::Ok && result.cube.sd()[1] < sd / 2.0
    };
    assert!(results.iter().enumerate().filter(too_narrow).count() <= 1);
}
