//! Models on which the search or the sampler is easily wrong, with a status of `ok`.

use std::f64::consts::TAU;

use forward_models::faer::Mat;
use forward_models::{
    CustomLikelihood, ForwardModel, Noise, Observations, RefineSettings, Refiner, Status,
};

use crate::simulated::{
    DECAY_BOUNDS, Rows, SEEDS, curve, decay, decay_value, refine, share, try_refine, uniform,
};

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
