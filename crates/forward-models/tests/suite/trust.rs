//! Inputs on which a status of `ok` is easily wrong.

use std::f64::consts::TAU;

use forward_models::faer::{Mat, MatRef};
use forward_models::run_control::rand::RngExt;
use forward_models::run_control::stream;
use forward_models::{
    CustomLikelihood, Error, ForwardModel, FunctionModel, Noise, Observations, RefineSettings,
    Refined, Refiner, Status, evaluate,
};
use vecmath::variates::fill_normal;

/// Each test draws its rows and samples them with each of these.
const SEEDS: [u64; 3] = [7, 8, 9];

/// Rows simulated from points of the cube, with errors of this sd and lag-one correlation.
struct Rows {
    x: Mat<f64>,
    y: Mat<f64>,
}

impl Rows {
    fn at(model: &dyn ForwardModel, x: Mat<f64>, sd: f64, correlation: f64, seed: u64) -> Self {
        let (bands, mut y) = (model.n_bands(), evaluate(model, x.as_ref()).unwrap());
        let mut errors = vec![0.0; y.len()];
        fill_normal(&mut stream(seed, 1), &mut errors);
        for errors in errors.chunks_mut(bands) {
            for band in 1..bands {
                errors[band] = correlation * errors[band - 1]
                    + (1.0 - correlation.powi(2)).sqrt() * errors[band];
            }
        }
        vecmath::add_scaled(&mut y, sd, &errors);
        let y = MatRef::from_column_major_slice(&y, bands, x.ncols()).to_owned();
        Self { x, y }
    }

    fn new(model: &dyn ForwardModel, count: usize, sd: f64, seed: u64) -> Self {
        Self::at(
            model,
            uniform(model.n_parameters(), count, seed),
            sd,
            0.0,
            seed,
        )
    }

    /// The share of the truths that lie inside their 90% intervals.
    fn coverage(&self, results: &[Refined]) -> f64 {
        let covered = results.iter().zip(self.x.col_iter()).map(|(result, x)| {
            let bounds = result.cube.quantiles(&[0.05, 0.95]).unwrap();
            (0..x.nrows())
                .filter(|&j| (bounds[0][j]..bounds[1][j]).contains(&x[j]))
                .count()
        });
        covered.sum::<usize>() as f64 / (self.x.nrows() * self.x.ncols()) as f64
    }
}

fn uniform(dim: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = stream(seed, 0);
    Mat::from_fn(dim, count, |_, _| rng.random())
}

fn try_refine(
    model: &dyn ForwardModel,
    y: &Mat<f64>,
    noise: Noise,
    seed: u64,
) -> Result<Vec<Refined>, Error> {
    let settings = RefineSettings {
        seed,
        ..RefineSettings::default()
    };
    Refiner::new(model, settings)?.refine(y.as_ref(), noise, &|_| Ok(None))
}

fn refine(model: &dyn ForwardModel, y: &Mat<f64>, noise: Noise, seed: u64) -> Vec<Refined> {
    try_refine(model, y, noise, seed).unwrap()
}

fn share(results: &[Refined], status: Status) -> f64 {
    results
        .iter()
        .filter(|result| result.status == status)
        .count() as f64
        / results.len() as f64
}

/// A model from its value in each of `bands` bands.
fn curve(
    bounds: &[[f64; 2]],
    bands: usize,
    value: impl Fn(&[f64], usize) -> f64 + Send + Sync + 'static,
) -> FunctionModel {
    let fill = move |x: &[f64], y: &mut [f64]| (0..bands).for_each(|band| y[band] = value(x, band));
    FunctionModel::new(bounds.to_vec(), bands, fill).unwrap()
}

const DECAY_BOUNDS: [[f64; 2]; 2] = [[0.5, 2.0], [0.5, 5.0]];

fn decay_value(x: &[f64], band: usize, bands: usize) -> f64 {
    x[0] * (-4.0 * band as f64 / (bands - 1) as f64 / x[1]).exp()
}

fn decay(bands: usize) -> FunctionModel {
    curve(&DECAY_BOUNDS, bands, move |x, band| {
        decay_value(x, band, bands)
    })
}

#[test]
fn a_frequency_is_found_among_thousands_of_peaks() {
    for seed in SEEDS {
        let times = uniform(1, 30, seed);
        let wave =
            move |x: &[f64], band| x[1] * (TAU * x[0] * 100.0 * times[(0, band)] + x[2]).sin();
        let model = curve(&[[0.01, 20.0], [0.5, 2.0], [0.0, TAU]], 30, wave);
        let rows = Rows::new(&model, 6, 0.2, seed);
        for (noise, error) in [(Noise::Uniform(0.2), 0.0), (Noise::None, 0.2)] {
            for (result, x) in refine(&model, &rows.y, noise, seed)
                .iter()
                .zip(rows.x.col_iter())
            {
                assert_eq!(result.status, Status::Ok);
                // Under a weak signal other peaks have some weight, and move the mean.
                assert!((result.cube.quantile(0.5).unwrap()[0] - x[0]).abs() < 1e-4);
                assert!((result.cube.best_fit()[0] - x[0]).abs() < 1e-4);
                assert!((result.model_error - error).abs() <= 0.4 * error);
            }
        }
    }
}

#[test]
fn a_lifetime_is_found_over_eight_decades() {
    let value =
        |x: &[f64], band| x[0] * (-(10f64.powf(8.0 * band as f64 / 29.0 - 4.0)) / x[1]).exp();
    let model = curve(&[[0.5, 2.0], [1e-4, 1e4]], 30, value);
    for seed in SEEDS {
        let mut x = uniform(2, 60, seed);
        (x.row_mut(1).iter_mut()).for_each(|x| *x = model.to_unit(1, 10f64.powf(8.0 * *x - 4.0)));
        let rows = Rows::at(&model, x, 0.01, 0.0, seed);
        for noise in [Noise::Uniform(0.01), Noise::None] {
            let results = refine(&model, &rows.y, noise, seed);
            assert!(share(&results, Status::Ok) > 0.98 && rows.coverage(&results) > 0.82);
        }
    }
}

#[test]
fn rounding_the_model_changes_nothing() {
    let rounded = curve(&DECAY_BOUNDS, 12, |x, band| {
        (decay_value(x, band, 12) * 1e4).round() / 1e4
    });
    for seed in SEEDS {
        let rows = Rows::new(&decay(12), 40, 1e-3, seed);
        for noise in [Noise::Uniform(1e-3), Noise::None] {
            let [exact, rough] =
                [&decay(12), &rounded].map(|model| refine(model, &rows.y, noise, seed));
            for (exact, rough) in exact.iter().zip(&rough) {
                assert_eq!(exact.status, rough.status);
                let (sd, rough_sd) = (exact.cube.sd()[1], rough.cube.sd()[1]);
                assert!((rough_sd / sd - 1.0).abs() < 0.2);
                assert!((exact.cube.mean()[1] - rough.cube.mean()[1]).abs() < 0.25 * sd);
            }
        }
    }
}

#[test]
fn a_long_curved_valley_is_followed_to_its_end() {
    // Meyer's thermistor model, whose parameters span several decades and are nearly dependent.
    let value = |x: &[f64], band| x[0] * (x[1] / (50.0 + 5.0 * band as f64 + x[2])).exp();
    let model = curve(
        &[[0.002, 6.0], [1300.0, 1.2e6], [80.0, 75_000.0]],
        16,
        value,
    );
    let truth = [0.0056, 6200.0, 345.0];
    for seed in SEEDS {
        let rows = Rows::at(
            &model,
            Mat::from_fn(3, 3, |j, _| model.to_unit(j, truth[j])),
            2.6,
            0.0,
            seed,
        );
        for noise in [Noise::Uniform(2.6), Noise::None] {
            for result in refine(&model, &rows.y, noise, seed) {
                assert_eq!(result.status, Status::Ok);
                assert!((result.physical.mean()[2] - truth[2]).abs() < 5.0);
            }
        }
    }
}

#[test]
fn hundreds_of_equal_modes_give_their_evidence_or_are_unreliable() {
    let peaks = |x: &[f64], band| {
        x.iter()
            .map(|x| (-0.5 * ((band as f64 / 59.0 - x) / 0.03).powi(2)).exp())
            .sum()
    };
    let centres = [0.1, 0.26, 0.42, 0.58, 0.74, 0.9];
    let model = curve(&[[0.0, 1.0]; 6], 60, peaks);
    for seed in SEEDS {
        let rows = Rows::at(
            &model,
            Mat::from_fn(6, 1, |j, _| centres[j]),
            0.02,
            0.0,
            seed,
        );
        let one_mode = curve(
            &centres.map(|centre| [centre - 0.05, centre + 0.05]),
            60,
            peaks,
        );
        let [all, one] = [&model, &one_mode]
            .map(|model| refine(model, &rows.y, Noise::Uniform(0.02), seed).remove(0));
        let error = all.log_evidence - (one.log_evidence + (720.0 * 0.1f64.powi(6)).ln());
        assert!(
            all.status == Status::Unreliable || error.abs() < 0.5,
            "{error}"
        );
    }
}

#[test]
fn a_model_with_few_values_is_sampled_and_one_with_none_is_refused() {
    let within = |reach: f64| {
        let inside =
            move |x: &[f64]| (x[0] - 1.0).abs() < 0.024 * reach && (x[1] - 2.0).abs() < 0.07;
        curve(&DECAY_BOUNDS, 12, move |x, band| {
            if inside(x) {
                decay_value(x, band, 12)
            } else {
                f64::NAN
            }
        })
    };
    for seed in SEEDS {
        let rows = Rows::at(&decay(12), Mat::full(2, 3, 1.0 / 3.0), 0.003, 0.0, seed);
        for result in refine(&within(1.0), &rows.y, Noise::Uniform(0.003), seed) {
            assert_eq!(result.status, Status::Ok);
            assert!((result.physical.mean()[1] - 2.0).abs() < 0.04);
        }
        let refusal = try_refine(&within(0.0), &rows.y, Noise::Uniform(0.003), seed).unwrap_err();
        assert!(refusal.to_string().contains("give a prior"));
    }
}

#[test]
fn an_unknown_noise_is_integrated_out() {
    for seed in SEEDS {
        for spare in [1, 2, 5] {
            let model = decay(2 + spare);
            let rows = Rows::new(&model, 300, 0.01, seed);
            let results = refine(&model, &rows.y, Noise::None, seed);
            let coverage = rows.coverage(&results);
            assert!((coverage - 0.9).abs() < 0.04, "{spare}: {coverage}");
            assert!(share(&results, Status::Ok) > 0.98);
        }
    }
}

#[test]
fn the_evidence_under_an_unknown_noise_matches_quadrature() {
    let (model, y) = (curve(&[[0.0, 10.0]], 4, |x, _| x[0]), [4.9, 5.4, 5.0, 4.6]);
    let mut evidence = 0.0;
    for level in (0..2000).map(|step| (f64::from(step) + 0.5) / 200.0) {
        let squares: f64 = y.iter().map(|y| (y - level).powi(2)).sum();
        for variance in (-400..400).map(|step| (f64::from(step) / 20.0).exp()) {
            evidence +=
                (-0.5 * squares / variance).exp() / (TAU * variance).powi(2) / 2000.0 / 40.0;
        }
    }
    for seed in SEEDS {
        let result = refine(
            &model,
            &Mat::from_fn(4, 1, |band, _| y[band]),
            Noise::None,
            seed,
        )
        .remove(0);
        assert!((result.log_evidence - evidence.ln()).abs() < 0.1);
    }
}

#[test]
fn correlated_errors_are_noticed_and_covered() {
    let model = decay(50);
    for seed in SEEDS {
        for correlation in [0.0, 0.5, 0.9] {
            let rows = Rows::at(&model, uniform(2, 200, seed), 0.02, correlation, seed);
            for noise in [Noise::Uniform(0.02), Noise::None] {
                let results = refine(&model, &rows.y, noise, seed);
                let (coverage, ok) = (rows.coverage(&results), share(&results, Status::Ok));
                assert!((0.8..0.96).contains(&coverage), "{correlation}: {coverage}");
                match correlation {
                    0.0 => assert!(ok >= 0.99),
                    0.9 => assert!(ok < 0.15),
                    _ => {}
                }
            }
        }
    }
}

#[test]
fn data_in_the_wrong_units_or_order_are_misfits_and_a_weak_signal_is_not() {
    let model = decay(12);
    for seed in SEEDS {
        let y = Rows::new(&model, 20, 0.01, seed).y;
        let changed = |change: &dyn Fn(usize, usize) -> f64| {
            refine(&model, &Mat::from_fn(12, 20, change), Noise::None, seed)
        };
        assert_eq!(
            share(&changed(&|i, j| 100.0 * y[(i, j)]), Status::Misfit),
            1.0
        );
        assert_eq!(share(&changed(&|i, j| -y[(i, j)]), Status::Misfit), 1.0);
        assert_eq!(share(&changed(&|i, j| y[(11 - i, j)]), Status::Misfit), 1.0);
        let weak = refine(
            &model,
            &Rows::new(&model, 200, 1.0, seed).y,
            Noise::None,
            seed,
        );
        assert!(share(&weak, Status::Ok) >= 0.99);
    }
}

#[test]
fn fill_values_and_few_bands_in_the_wrong_units_are_misfits() {
    for (seed, bands) in SEEDS.into_iter().zip([4, 6, 12]) {
        let model = decay(bands);
        let y = Rows::new(&model, 30, 0.02, seed).y;
        let changes: [&dyn Fn(usize, usize) -> f64; 3] = [
            &|i, j| 100.0 * y[(i, j)],
            &|i, j| if i == 2 { -9999.0 } else { y[(i, j)] },
            &|i, j| if i % 6 == 3 { 65535.0 } else { y[(i, j)] },
        ];
        for change in changes {
            let results = refine(&model, &Mat::from_fn(bands, 30, change), Noise::None, seed);
            assert_eq!(share(&results, Status::Misfit), 1.0, "{bands} bands");
        }
        let weak = refine(
            &model,
            &Rows::new(&model, 400, 3.0, seed).y,
            Noise::None,
            seed,
        );
        assert!(share(&weak, Status::Ok) >= 0.99, "{bands} bands");
    }
}

#[test]
fn a_spike_among_many_bands_is_a_misfit() {
    let model = decay(200);
    for seed in SEEDS {
        let mut y = Rows::new(&model, 5, 0.02, seed).y;
        y.row_mut(77).fill(8.0);
        assert_eq!(
            share(&refine(&model, &y, Noise::None, seed), Status::Misfit),
            1.0
        );
    }
}

#[test]
fn correlated_errors_among_few_bands_widen_the_intervals() {
    let model = decay(20);
    for seed in SEEDS {
        let rows = Rows::at(&model, uniform(2, 400, seed), 0.02, 0.9, seed);
        let coverage = rows.coverage(&refine(&model, &rows.y, Noise::None, seed));
        assert!(coverage > 0.78, "{coverage}");
    }
}

#[test]
fn overstated_errors_are_reported() {
    for seed in SEEDS {
        let rows = Rows::new(&decay(400), 3, 0.01, seed);
        for (stated, overstated) in [(0.01, false), (0.013, true)] {
            for result in refine(&decay(400), &rows.y, Noise::Uniform(stated), seed) {
                assert_eq!(
                    (result.status, result.errors_overstated),
                    (Status::Ok, overstated)
                );
            }
        }
    }
}

#[test]
fn a_result_says_what_is_against_a_bound_and_what_was_learnt() {
    let model = curve(&[[0.0, 5.0]; 3], 2, |x, band| x[band]);
    for seed in SEEDS {
        let result = refine(
            &model,
            &Mat::from_fn(2, 1, |band, _| [5.02, 2.0][band]),
            Noise::Uniform(0.02),
            seed,
        )
        .remove(0);
        assert_eq!(result.against_bound, [true, false, false]);
        let prior_sd = 5.0 / 12f64.sqrt();
        assert!((result.narrowing[1] * prior_sd / 0.02 - 1.0).abs() < 0.1);
        assert!((result.narrowing[2] - 1.0).abs() < 0.1);
    }
}

#[test]
fn an_optimum_with_no_curvature_is_not_taken_for_a_missed_one() {
    let model = curve(&[[-1.0, 1.0]], 1, |x, _| x[0].powi(2));
    for seed in SEEDS {
        for result in refine(&model, &Mat::zeros(1, 3), Noise::Uniform(1e-8), seed) {
            assert_eq!(result.status, Status::Ok);
            // The sd of the density exp(−x⁴ / 2σ²).
            assert!((result.physical.sd()[0] / 0.691e-4 - 1.0).abs() < 0.1);
        }
    }
}

#[test]
fn a_likelihood_with_kinks_converges() {
    let (model, rows) = (decay(12), Rows::new(&decay(12), 60, 0.02, 7));
    let laplace = CustomLikelihood::new(|predicted, observed, out| {
        for (point, out) in predicted.row_iter().zip(out) {
            *out = -point
                .iter()
                .zip(observed)
                .map(|(f, y)| (f - y).abs() / 0.02)
                .sum::<f64>();
        }
        Ok(())
    });
    let observations = Observations::new(rows.y.as_ref(), Noise::None, &laplace, None, 0).unwrap();
    let refiner = Refiner::new(&model, RefineSettings::default()).unwrap();
    let results = refiner.refine_observations(&observations, &|_| Ok(None));
    assert_eq!(share(&results.unwrap(), Status::Ok), 1.0);
}
