//! Every kernel against dense conditioning, on shapes that reach each of its branches.

use gllim_core::CovarianceKind::{Diag, Full, Iso};
use gllim_core::run_control::Silent;
use gllim_core::{Covariance, Gllim, InverseComponent, Noise, Posterior, formulas};
use vecmath::dense::product;

use super::oracle::{condition, moments, random_model, simulate, untidy};
use super::{assert_close, columns, flat};

/// Enough for the bound to be used, and for a last block that is not whole.
const ROWS: usize = 701;

fn models() -> Vec<Gllim> {
    vec![
        random_model([1, 1, 0, 1], [Iso, Iso], 0.3),
        random_model([7, 3, 0, 2], [Full, Diag], 0.3),
        random_model([12, 2, 0, 61], [Full, Diag], 0.05),
        random_model([12, 2, 0, 61], [Diag, Iso], 20.0),
        random_model([9, 4, 3, 83], [Diag, Diag], 0.1),
        random_model([5, 13, 2, 19], [Full, Diag], 0.5),
        random_model([3, 2, 6, 6], [Iso, Diag], 0.5),
        random_model([8, 2, 1, 30], [Full, Full], 0.1),
        random_model([3, 9, 0, 11], [Full, Full], 1.0),
        random_model([2, 2, 1, 123], [Full, Full], 0.2),
    ]
}

#[test]
fn posteriors_match() {
    for model in models() {
        let (observed, bands) = (model.n_observed(), model.n_bands());
        let (x, y) = simulate(&model, ROWS);
        let (sds, y) = untidy(&y, bands, 0.2);
        let (zeros, uniform) = (vec![0.0; y.len()], vec![0.1; y.len()]);
        let per_band = sds[..bands].repeat(ROWS);
        for (noise, sds) in [
            (Noise::None, &zeros),
            (Noise::Uniform(0.1), &uniform),
            (Noise::PerBand(&sds[..bands]), &per_band),
            (Noise::PerObservation(columns(&sds, bands)), &sds),
        ] {
            let posterior = model.invert(columns(&y, bands), noise, &Silent).unwrap();
            let (weights, means) = (
                posterior.component_weights(&Silent),
                posterior.component_means(&Silent),
            );
            let (weights, means, count) = (weights.unwrap(), means.unwrap(), model.n_components());
            let log_densities = posterior
                .log_density(columns(&x, observed), &Silent)
                .unwrap();
            for row in (0..ROWS).rev().step_by(31) {
                let at = row * bands..(row + 1) * bands;
                let (expected, evidence) =
                    condition(&model, 0..observed, observed, &y[at.clone()], &sds[at]);
                let (mean, covariance) = moments(&expected);
                assert_close(&flat(posterior.mean().subcols(row, 1)), &mean, 1e-8);
                assert_close(&flat(posterior.covariance(row)), &covariance, 1e-8);
                assert_close(&[posterior.log_evidence()[row]], &[evidence], 1e-8);
                assert_close(&weights[row * count..][..count], expected.weights(), 1e-8);
                assert_close(
                    &means[row * count * observed..][..count * observed],
                    expected.means(),
                    1e-8,
                );
                let point = columns(&x, observed).subcols(row, 1);
                let log_density = expected.to_mixture().unwrap().log_density(point).unwrap();
                assert_close(&log_densities[row..=row], &log_density, 1e-8);
                let mixture = posterior.mixture(row).unwrap();
                assert_close(&flat(mixture.covariance().as_ref()), &covariance, 1e-8);
            }
        }
    }
}

#[test]
fn predictions_match() {
    for model in models() {
        let (observed, bands, rows) = (model.n_observed(), model.n_bands(), 803);
        let x = simulate(&model, rows).0;
        let sds = untidy(&x, observed, 0.5).0;
        for (noise, sds) in [
            (Noise::None, &vec![0.0; x.len()]),
            (
                Noise::PerBand(&sds[..observed]),
                &sds[..observed].repeat(rows),
            ),
            (Noise::PerObservation(columns(&sds, observed)), &sds),
        ] {
            let prediction = model.forward(columns(&x, observed), noise).unwrap();
            let found_means = prediction.mean(&Silent).unwrap();
            let found_sds = prediction.sd(&Silent).unwrap();
            let covariances = prediction.covariances(&Silent).unwrap();
            let component_means = prediction.component_means(&Silent).unwrap();
            for row in (0..rows).rev().step_by(131) {
                let at = row * observed..(row + 1) * observed;
                let (expected, _) = condition(
                    &model,
                    observed..observed + bands,
                    0,
                    &x[at.clone()],
                    &sds[at],
                );
                let (mean, covariance) = moments(&expected);
                assert_close(&found_means[row * mean.len()..][..mean.len()], &mean, 1e-9);
                assert_close(
                    &moments(&prediction.components(row).unwrap()).1,
                    &covariance,
                    1e-9,
                );
                assert_close(
                    &covariances[row * bands * bands..][..bands * bands],
                    &covariance,
                    1e-9,
                );
                let len = expected.means().len();
                assert_close(&component_means[row * len..][..len], expected.means(), 1e-9);
                let expected_sds: Vec<f64> = covariance
                    .iter()
                    .step_by(bands + 1)
                    .map(|v| v.sqrt())
                    .collect();
                assert_close(&found_sds[row * bands..][..bands], &expected_sds, 1e-9);
            }
        }
    }
}

#[test]
fn inverse_parameters_give_the_posterior() {
    for model in models() {
        let (observed, bands) = (model.n_observed(), model.n_bands());
        let y = simulate(&model, 1).1;
        let (expected, evidence) = condition(&model, 0..observed, observed, &y, &vec![0.0; bands]);
        let mut logs = Vec::new();
        for (inverse, (_, mean, matrix)) in model.inverse_parameters().iter().zip(expected.iter()) {
            let mut found = flat(product(inverse.a.as_ref(), columns(&y, bands)).as_ref());
            vecmath::add_scaled(&mut found, 1.0, &inverse.b);
            assert_close(&found[..observed], mean, 1e-8);
            assert_close(
                &flat(inverse.sigma.get(..observed, ..observed)),
                matrix,
                1e-8,
            );
            let gamma = gllim_core::Full::new(inverse.gamma.as_ref()).unwrap();
            let residual: Vec<f64> = y.iter().zip(&inverse.c).map(|(y, c)| y - c).collect();
            let log_volume = gamma.log_det() + bands as f64 * std::f64::consts::TAU.ln();
            logs.push(
                inverse.weight.ln() - 0.5 * (log_volume + gamma.mahalanobis_squared(&residual)),
            );
        }
        assert_close(&[vecmath::log_sum_exp(&logs)], &[evidence], 1e-8);
    }
}

/// Everything about some rows, which begin at row `first` of the whole set.
fn results(posterior: &Posterior, first: usize) -> [Vec<f64>; 6] {
    [
        flat(posterior.mean()),
        posterior.covariances().to_vec(),
        posterior.log_evidence().to_vec(),
        posterior.quantiles(&[0.1], &Silent).unwrap(),
        posterior.sample(2, 3, first as u64, &Silent).unwrap(),
        posterior
            .merge(2, 1e-10, &Silent)
            .unwrap()
            .component_means(&Silent)
            .unwrap(),
    ]
}

/// Small blocks through a fresh inverter use no bound, so this also shows that skipping is exact.
#[test]
fn no_bit_depends_on_blocks_or_threads() {
    let pool = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    };
    for model in models() {
        let bands = model.n_bands();
        let complete = simulate(&model, ROWS).1;
        let (mut sds, holed) = untidy(&complete, bands, 0.2);
        // Bad bands in every row, and a few rows beyond what an envelope of the noise covers.
        let mut striped = complete;
        striped
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| at % bands % 7 == 1)
            .for_each(|(_, value)| *value = f64::NAN);
        (striped[335 * bands], sds[337 * bands]) = (f64::NAN, 1e3);
        for (y, own_noise) in [
            (&holed, false),
            (&holed, true),
            (&striped, false),
            (&striped, true),
        ] {
            let invert = |first: usize, count: usize| {
                let [y, sds] = [y, &sds].map(|values| columns(values, bands).subcols(first, count));
                let inverter = model.inverter(Noise::Uniform(0.01)).unwrap();
                results(
                    &inverter
                        .invert(y, own_noise.then_some(sds), &Silent)
                        .unwrap(),
                    first,
                )
            };
            let whole = pool(2).install(|| invert(0, ROWS));
            assert_eq!(pool(1).install(|| invert(0, ROWS)), whole);
            for (first, count) in [
                (0, 1),
                (601, 1),
                (77, 2),
                (90, 3),
                (333, 13),
                (ROWS - 45, 45),
            ] {
                for (part, whole) in invert(first, count).iter().zip(&whole) {
                    let width = whole.len() / ROWS;
                    assert_eq!(part, &whole[first * width..][..count * width]);
                }
            }
        }
    }
}

#[test]
fn the_kernels_equal_the_equations_of_the_paper() {
    for model in models().iter().filter(|model| model.n_bands() < 70) {
        let (observed, bands) = (model.n_observed(), model.n_bands());
        for (fast, component) in model.inverse_parameters().iter().zip(model.components()) {
            let numbers = |star: &InverseComponent| {
                let matrices = [&star.gamma, &star.a, &star.sigma].map(|part| flat(part.as_ref()));
                [&[star.weight][..], &star.c, &star.b, &matrices.concat()].concat()
            };
            let plain = formulas::inverse_component(component).unwrap();
            assert_close(&numbers(fast), &numbers(&plain), 1e-8);
        }

        let (x, y) = simulate(model, 1);
        let sds = untidy(&y, bands, 0.2).0;
        let plain = formulas::posterior(model, &y, &sds).unwrap();
        for noise in [
            Noise::PerBand(&sds),
            Noise::PerObservation(columns(&sds, bands)),
        ] {
            let fast = model.invert(columns(&y, bands), noise, &Silent).unwrap();
            assert_close(
                &fast.component_weights(&Silent).unwrap(),
                plain.weights(),
                1e-8,
            );
            assert_close(&fast.component_means(&Silent).unwrap(), plain.means(), 1e-8);
            assert_close(
                &fast.component_covariances(&Silent).unwrap(),
                plain.covariances(),
                1e-8,
            );
        }

        let fast = model.forward(columns(&x, observed), Noise::None).unwrap();
        let (mean, covariance) = moments(&formulas::prediction(model, &x));
        assert_close(&fast.mean(&Silent).unwrap(), &mean, 1e-9);
        assert_close(&fast.covariances(&Silent).unwrap(), &covariance, 1e-9);
    }
}

#[test]
fn a_band_is_missing_if_its_value_or_its_sd_is_not_finite() {
    for model in &models()[6..8] {
        let bands = model.n_bands();
        let (y, sds) = (simulate(model, 1).1, vec![0.1; bands]);
        let with = |values: &[f64], value: f64| [&values[..2], &[value], &values[3..]].concat();
        let mean = |y: &[f64], noise: Noise| {
            let posterior = model.invert(columns(y, bands), noise, &Silent).unwrap();
            assert_eq!(posterior.shared_covariances(), None);
            [&flat(posterior.mean()), posterior.log_evidence()].concat()
        };
        let expected = mean(&with(&y, f64::NAN), Noise::PerBand(&sds));
        assert_eq!(
            mean(&with(&y, f64::INFINITY), Noise::PerBand(&sds)),
            expected
        );
        assert_close(
            &mean(&y, Noise::PerBand(&with(&sds, f64::NAN))),
            &expected,
            1e-12,
        );
        for sd in [f64::NAN, f64::INFINITY] {
            let own = with(&sds, sd);
            assert_close(
                &mean(&y, Noise::PerObservation(columns(&own, bands))),
                &expected,
                1e-12,
            );
        }
    }
}

#[test]
fn selected_rows_are_those_of_the_whole() {
    let model = &models()[1];
    let (sds, y) = untidy(&simulate(model, 9).1, 2, 0.2);
    let noise = Noise::PerObservation(columns(&sds, 2));
    let whole = model.invert(columns(&y, 2), noise, &Silent).unwrap();
    for whole in [whole.merge(2, 0.0, &Silent).unwrap(), whole] {
        let part = whole.select(&[6, 1, 6]).unwrap();
        for (at, row) in [6, 1, 6].into_iter().enumerate() {
            assert_eq!(part.covariance(at), whole.covariance(row));
            assert_eq!(
                part.mixture(at).unwrap().means(),
                whole.mixture(row).unwrap().means()
            );
        }
        assert!(whole.select(&[9]).is_err() && whole.select(&[]).unwrap().is_empty());
    }
}
