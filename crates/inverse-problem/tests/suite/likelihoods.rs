use inverse_problem::conformance::check_likelihood;
use inverse_problem::faer::{Mat, MatRef, mat};
use inverse_problem::likelihoods::{Correlated, Gaussian};
use inverse_problem::{AnyLikelihood, CustomLikelihood, Error, Likelihood, Noise, Observations};
use statrs::distribution::{self, Continuous, Discrete};

fn parse(text: &str) -> AnyLikelihood {
    text.parse().unwrap()
}

fn log_likelihood(
    likelihood: &dyn Likelihood,
    y: &[f64],
    (level, model_error): (f64, f64),
    predicted: &[f64],
) -> Result<f64, Error> {
    let values = MatRef::from_column_major_slice(y, y.len(), 1);
    let row = Observations::new(values, Noise::Uniform(level), likelihood, None, 7)?.row(0);
    let (mut out, predicted) = ([0.0], MatRef::from_row_major_slice(predicted, 1, y.len()));
    (likelihood.condition(&row, model_error)?).log_likelihood(predicted, &mut out)?;
    Ok(out[0])
}

fn autoregressive(size: usize) -> Correlated {
    let entry = |at: usize| 0.04 * 0.8f64.powi((at / size).abs_diff(at % size) as i32);
    Correlated::new((0..size * size).map(entry).collect()).unwrap()
}

#[test]
fn every_likelihood_conforms() {
    let signal = [0.3, 0.9, 0.05, 0.5, 0.7, 0.2, 0.4, 0.6, 0.1, 0.8, 0.95];
    for (text, scale, level) in [
        ("gaussian", 1.0, 0.1),
        ("relative:0.2", -1.0, 0.0),
        ("relative:0.3", 1e-20, 1e-21),
        ("log-normal", 100.0, 0.5),
        ("student:1", 1.0, 0.1),
        ("student:4", 1.0, 0.1),
        ("student:5000", 1.0, 0.1),
        ("rician", 1.0, 0.3),
        ("rician", 1000.0, 10.0),
        ("poisson", 2.0, 0.0),
        ("poisson", 900.0, 0.0),
        ("binomial", 1.0, 1.0),
        ("binomial", 1.0, 30.0),
        ("binomial", 1.0, 3000.0),
    ] {
        println!("{text} {scale} {level}");
        check_likelihood(&parse(text), &signal.map(|f| f * scale), &[level; 11]);
        assert_eq!(parse(text).to_string(), text);
    }
    check_likelihood(&autoregressive(11), &signal, &[0.0; 11]);
    check_likelihood(&autoregressive(11), &signal, &[0.1; 11]);
}

#[test]
fn densities_match_their_formulas() {
    let normal = |mean, sd, y| distribution::Normal::new(mean, sd).unwrap().ln_pdf(y);
    let check = |text: &str, y: f64, errors, f: f64, expected: f64| {
        let found = log_likelihood(&parse(text), &[y, f64::NAN], errors, &[f, f64::NAN]).unwrap();
        assert!(
            (found - expected).abs() < 1e-9 * (1.0 + expected.abs()),
            "{text} {y} {f}: {found} {expected}"
        );
    };
    for (y, f) in [(1.0, 0.4), (3.0, 3.5), (40.0, 0.01), (25_000.0, 25_100.0)] {
        check("gaussian", y, (0.3, 0.4), f, normal(f, 0.5, y));
        check(
            "relative:0.1",
            y,
            (0.3, 0.4),
            f,
            normal(f, (0.1 * f).hypot(0.5), y),
        );
        check(
            "log-normal",
            y,
            (0.2, 0.0),
            f,
            normal(f.ln(), 0.2, y.ln()) - y.ln(),
        );
        let student = distribution::StudentsT::new(f, 0.5, 3.0).unwrap();
        check("student:3", y, (0.3, 0.4), f, student.ln_pdf(y));
        for count in [0.0, y] {
            let poisson = distribution::Poisson::new(f).unwrap();
            check(
                "poisson",
                count,
                (0.0, 0.0),
                f,
                poisson.ln_pmf(count as u64),
            );
            for trials in [y, 2.0 * y + 3.0] {
                let binomial = distribution::Binomial::new(0.45, trials as u64).unwrap();
                check(
                    "binomial",
                    count,
                    (trials, 0.0),
                    0.45,
                    binomial.ln_pmf(count as u64),
                );
            }
        }
    }
}

#[test]
fn the_rician_density_is_that_of_a_complex_gaussian_around_a_circle() {
    const ANGLES: u32 = 8000;
    for step in 0..60 {
        let (f, sd) = (0.01 * 1.2f64.powi(step), 2.0);
        for y in [0.5 * f + 0.1, f + 1.0].map(|y| y.max(f - 10.0)) {
            let angle = |i: u32| std::f64::consts::TAU * f64::from(i) / f64::from(ANGLES);
            let squared = |i| (y * angle(i).cos() - f).powi(2) + (y * angle(i).sin()).powi(2);
            let sum: f64 = (0..ANGLES)
                .map(|i| (-0.5 * squared(i) / (sd * sd)).exp())
                .sum();
            let expected = (sum / f64::from(ANGLES) * y / (sd * sd)).ln();
            let found = log_likelihood(&parse("rician"), &[y], (sd, 0.0), &[f]).unwrap();
            assert!(
                (found - expected).abs() < 1e-7,
                "{f} {y}: {found} {expected}"
            );
        }
    }
}

#[test]
fn correlated_noise_integrates_out_a_missing_band() {
    // Bands 0 and 2 have the variance 0.04 + 0.1², and the covariance 0.04 · 0.8².
    let (variance, covariance, a, b) = (0.05f64, 0.0256f64, 0.3, -0.1);
    let determinant = variance * variance - covariance * covariance;
    let chi2 = (variance * (a * a + b * b) - 2.0 * covariance * a * b) / determinant;
    let expected = -0.5 * (chi2 + determinant.ln()) - std::f64::consts::TAU.ln();
    let found = log_likelihood(&autoregressive(3), &[a, f64::NAN, b], (0.0, 0.1), &[0.0; 3]);
    assert!((found.unwrap() - expected).abs() < 1e-12);
}

#[test]
fn impossible_predictions_have_no_likelihood() {
    for (text, y, f) in [
        ("poisson", 0.0, -1.0),
        ("poisson", 2.0, 0.0),
        ("poisson", 2.0, f64::INFINITY),
        ("binomial", 3.0, 1.1),
        ("binomial", 0.0, -0.1),
        ("binomial", 2.0, 1.0),
        ("log-normal", 1.0, -1.0),
        ("student:4", 1.0, f64::INFINITY),
        ("relative:0.1", 1.0, f64::INFINITY),
        ("rician", 1.0, f64::INFINITY),
    ] {
        let found = log_likelihood(&parse(text), &[y], (3.0, 0.0), &[f]).unwrap();
        assert_eq!(found, f64::NEG_INFINITY, "{text} {y} {f}");
    }
    let certain = log_likelihood(&parse("binomial"), &[3.0, 0.0], (3.0, 0.0), &[1.0, 0.0]);
    assert!(certain.unwrap().abs() < 1e-14);
}

#[test]
fn a_closure_sees_missing_bands_and_cannot_hide_a_failed_prediction() {
    let custom = CustomLikelihood::new(|predicted, observed, out| {
        assert!(observed[1].is_nan());
        for (out, f) in out.iter_mut().zip(predicted.row_iter()) {
            *out = -(f[0] - observed[0]).abs().max(0.0);
        }
        Ok(())
    });
    let at = |f: [f64; 2]| log_likelihood(&custom, &[1.0, f64::INFINITY], (0.0, 0.0), &f).unwrap();
    assert_eq!(
        [at([3.0, f64::NAN]), at([f64::NAN, 0.0])],
        [-2.0, f64::NEG_INFINITY]
    );
}

#[test]
fn a_band_is_missing_without_a_value_a_level_or_the_given_inputs() {
    let values = mat![[1.0, 1.0], [f64::NAN, 1.0], [3.0, 1.0], [4.0, 1.0]];
    let (noise, given) = (
        Noise::PerBand(&[0.1, 0.2, f64::NAN, 0.4]),
        mat![[5.0, f64::NAN]],
    );
    let all =
        Observations::new(values.as_ref(), noise, &Gaussian, Some(given.as_ref()), 10).unwrap();
    let indices: Vec<usize> = all.bands(0).map(|band| band.index).collect();
    assert_eq!(
        (indices, all.row(0).given_for(3).to_owned()),
        (vec![0, 3], Mat::full(1, 3, 5.0))
    );
    let last = all.rows(1..2).row(0);
    assert_eq!((last.number, last.bands.len()), (11, 0));
}

#[test]
fn bad_values_and_settings_are_named() {
    for (text, y, level, expected) in [
        (
            "poisson",
            -1.0,
            0.0,
            "band 1 of observation 7 is -1.0: a count cannot be negative",
        ),
        ("poisson", 0.5, 0.0, "a count must be a whole number"),
        ("binomial", 4.0, 3.0, "cannot exceed its number of trials"),
        ("log-normal", 0.0, 0.1, "needs values above 0"),
        ("rician", -0.1, 0.1, "cannot be negative"),
        ("rician", 0.1, 0.0, "needs a level above 0"),
        ("relative:0.1", 0.0, 0.0, "needs a floor"),
        ("gaussian", 0.0, 0.0, "a noise level is needed"),
    ] {
        let error = log_likelihood(&parse(text), &[1.0, y], (level, 0.0), &[1.0; 2]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    let error = log_likelihood(&autoregressive(3), &[1.0; 2], (0.0, 0.0), &[1.0; 2]).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("expected 2 rows in the noise covariance")
    );
    let singular = Correlated::new(vec![0.1, 0.3, 0.3, 0.9]).unwrap_err();
    assert!(singular.to_string().contains("not positive definite"));
    for text in ["student:0", "relative", "relative:-1", "laplace"] {
        assert!(text.parse::<AnyLikelihood>().is_err());
    }
    assert!(serde_json::from_str::<AnyLikelihood>(r#"{"student":-1}"#).is_err());
}
