//! Posteriors under each prior and each likelihood.

use forward_models::conformance::{check_model, check_model_given};
use forward_models::faer::{Mat, MatRef};
use forward_models::likelihoods::{Correlated, Gaussian};
use forward_models::run_control::rand::RngExt;
use forward_models::run_control::{Silent, stream};
use forward_models::{
    AnyLikelihood, BuiltIn, CustomLikelihood, Design, ForwardModel, FunctionModel, Geometry, Hapke,
    HapkeSettings, Likelihood, Noise, Observations, Priors, RefineSettings, Refined, Refiner,
    SimulationNoise, SimulationSettings, Status, WithPrior, evaluate_given, simulate,
    simulate_given,
};
use statrs::distribution::{self, Continuous};

use crate::support::{decode, encode, mean_and_sd};

fn priors(entries: &str) -> Priors {
    entries.split(' ').fold(Priors::default(), |priors, entry| {
        let (names, prior) = entry.split_once('=').unwrap();
        (priors.with_stored(names.split(','), prior.parse().unwrap())).unwrap()
    })
}

fn copy(entries: &str) -> FunctionModel {
    let prior = priors(entries);
    let bands = prior.n_columns();
    FunctionModel::from_prior(prior, bands, |x, y| y.copy_from_slice(x)).unwrap()
}

fn refine(model: &dyn ForwardModel, observations: &Observations, target_ess: f64) -> Vec<Refined> {
    let settings = RefineSettings {
        target_ess,
        ..RefineSettings::default()
    };
    let refiner = Refiner::new(model, settings).unwrap();
    (refiner.refine_observations(observations, &|_| Ok(None))).unwrap()
}

fn refine_one(
    model: &dyn ForwardModel,
    y: &[f64],
    likelihood: &dyn Likelihood,
    level: f64,
) -> Refined {
    let y = MatRef::from_column_major_slice(y, y.len(), 1);
    let observations = Observations::new(y, Noise::Uniform(level), likelihood, None, 0).unwrap();
    refine(model, &observations, 10_000.0).remove(0)
}

/// The mean, sd and log evidence on a grid, from the log of prior times likelihood.
fn quadrature([low, high]: [f64; 2], log_density: impl Fn(f64) -> f64) -> [f64; 3] {
    const NODES: u32 = 20_000;
    let step = (high - low) / f64::from(NODES);
    let nodes = (0..NODES).map(|i| low + (f64::from(i) + 0.5) * step);
    let weighted: Vec<_> = nodes.map(|x| (x, log_density(x).exp() * step)).collect();
    let sum = |term: &dyn Fn(f64) -> f64| weighted.iter().map(|&(x, w)| w * term(x)).sum::<f64>();
    let (mass, mean) = (sum(&|_| 1.0), sum(&|x| x) / sum(&|_| 1.0));
    [
        mean,
        (sum(&|x| (x - mean).powi(2)) / mass).sqrt(),
        mass.ln(),
    ]
}

fn assert_matches(case: &str, result: &Refined, parameter: usize, [mean, sd, evidence]: [f64; 3]) {
    let errors = [
        (result.physical.mean()[parameter] - mean) / sd,
        result.physical.sd()[parameter] / sd - 1.0,
        result.log_evidence - evidence,
    ];
    assert_eq!(result.status, Status::Ok, "{case}");
    assert!(
        errors.iter().all(|error| error.abs() < 0.04),
        "{case}: {errors:?}"
    );
}

fn normal(mean: f64, sd: f64, x: f64) -> f64 {
    distribution::Normal::new(mean, sd).unwrap().ln_pdf(x)
}

#[test]
fn each_prior_gives_the_posterior_and_evidence_of_quadrature() {
    let check = |prior: &str, range, (y, sd): (f64, f64), log_prior: &dyn Fn(f64) -> f64| {
        let result = refine_one(&copy(&format!("x={prior}")), &[y], &Gaussian, sd);
        let expected = quadrature(range, |x| log_prior(x) + normal(x, sd, y));
        assert_matches(&format!("{prior} at {y}"), &result, 0, expected);
    };
    check("1:3", [1.0, 3.0], (1.1, 0.3), &|_| -2f64.ln());
    check("log-uniform:0.01,100", [0.01, 5.0], (0.5, 0.3), &|x| {
        -(x * 1e4f64.ln()).ln()
    });
    check("normal:1,2", [-9.0, 9.0], (0.0, 1.0), &|x| {
        normal(1.0, 2.0, x)
    });
    let half_normal = |x| normal(0.0, 1.0, x) + 2f64.ln();
    check(
        "truncated-normal:0,1,0,inf",
        [0.0, 4.0],
        (0.2, 0.4),
        &half_normal,
    );
    let log_normal = |x: f64| normal(0.0, 0.5, x.ln()) - x.ln();
    check("log-normal:0,0.5", [0.0, 8.0], (2.0, 0.8), &log_normal);
    let beta = distribution::Beta::new(2.0, 5.0).unwrap();
    check("beta:2,5", [0.0, 1.0], (0.7, 0.2), &|x| beta.ln_pdf(x));
    let gamma = distribution::Gamma::new(3.0, 0.5).unwrap();
    check("gamma:3,2", [0.0, 20.0], (1.0, 2.0), &|x| gamma.ln_pdf(x));

    // Data that lie five prior sds out, and eight.
    for y in [11.0, -9.0, 17.0] {
        check("normal:1,2", [y - 3.0, y + 3.0], (y, 0.2), &|x| {
            normal(1.0, 2.0, x)
        });
    }
    check(
        "log-normal:0,0.5",
        [9.0, 15.0],
        (2.5f64.exp(), 0.3),
        &log_normal,
    );
    check("gamma:3,2", [35.0, 50.0], (43.0, 0.5), &|x| gamma.ln_pdf(x));
}

#[test]
fn a_phase_on_the_seam_is_one_solution() {
    let circle = |x: &[f64], y: &mut [f64]| (y[0], y[1]) = x[0].to_radians().sin_cos();
    let model = FunctionModel::from_prior(priors("phase=periodic:0,360"), 2, circle).unwrap();
    let result = refine_one(&model, &[0.05, 1.0], &Gaussian, 0.1);
    let expected = quadrature([-180.0, 180.0], |x| {
        let (sin, cos) = x.to_radians().sin_cos();
        normal(sin, 0.1, 0.05) + normal(cos, 0.1, 1.0) - 360f64.ln()
    });
    assert_matches("periodic", &result, 0, expected);
    assert_eq!(result.physical.solutions().len(), 1);
}

#[test]
fn a_joint_normal_prior_gives_the_closed_form() {
    // Only a is measured: b follows it through their covariance.
    let model = copy("a,b=multivariate-normal:1,2,4,1.8,1.8,1");
    let result = refine_one(&model, &[4.0, f64::NAN], &Gaussian, 1.0);
    let evidence = normal(1.0, 5f64.sqrt(), 4.0);
    assert_matches("a", &result, 0, [1.0 + 3.0 * 0.8, 0.8f64.sqrt(), evidence]);
    let sd = (1.0 - 1.8 * 1.8 / 5.0f64).sqrt();
    assert_matches("b", &result, 1, [2.0 + 3.0 * 1.8 / 5.0, sd, evidence]);
}

const BANDS: usize = 8;

/// Each likelihood, its level, and a scale for the signal.
fn likelihoods() -> Vec<(AnyLikelihood, f64, f64)> {
    let entry = |at: usize| 0.01 * 0.8f64.powi((at / BANDS).abs_diff(at % BANDS) as i32);
    let correlated = Correlated::new((0..BANDS * BANDS).map(entry).collect()).unwrap();
    let named = [
        ("gaussian", 0.05, 1.0),
        ("relative:0.2", 0.01, 1.0),
        ("log-normal", 0.3, 1.0),
        ("student:3", 0.05, 1.0),
        ("rician", 0.15, 1.0),
        ("poisson", 0.0, 10.0),
        ("binomial", 12.0, 1.0),
    ];
    let named = named.map(|(name, level, scale)| (name.parse().unwrap(), level, scale));
    [
        &named[..],
        &[(AnyLikelihood::Correlated(correlated), 0.0, 1.0)],
    ]
    .concat()
}

fn decay(scale: f64, x: &[f64], y: &mut [f64]) {
    for (time, y) in y.iter_mut().enumerate() {
        *y = scale * x[0] * (-(time as f64) / x[1]).exp();
    }
}

#[test]
fn each_likelihood_gives_the_posterior_and_evidence_of_quadrature() {
    for (likelihood, level, scale) in likelihoods() {
        let prior = priors("amplitude=0.9 lifetime=1:9");
        let model =
            FunctionModel::from_prior(prior, BANDS, move |x, y| decay(scale, x, y)).unwrap();
        let mut y = [0.0; BANDS];
        decay(scale, &[0.9, 3.0], &mut y);
        (likelihood.simulate(&mut y, &[level; BANDS], &mut stream(0, 0))).unwrap();
        y[2] = f64::NAN;
        let log_likelihood = {
            let values = MatRef::from_column_major_slice(&y, BANDS, 1);
            let row = Observations::gaussian(values, Noise::Uniform(level))
                .unwrap()
                .row(0);
            let likelihood = likelihood.clone();
            move |predicted: MatRef<f64>, out: &mut [f64]| {
                (likelihood.condition(&row, 0.0)?).log_likelihood(predicted, out)
            }
        };
        let expected = quadrature([1.0, 9.0], |lifetime| {
            let (mut f, mut out) = ([0.0; BANDS], [0.0]);
            decay(scale, &[0.9, lifetime], &mut f);
            log_likelihood(MatRef::from_row_major_slice(&f, 1, BANDS), &mut out).unwrap();
            out[0] - 8f64.ln()
        });
        let result = refine_one(&model, &y, &likelihood, level);
        assert_matches(&likelihood.to_string(), &result, 0, expected);
        let custom = CustomLikelihood::new(move |f, _, out| Ok(log_likelihood(f, out)?));
        let result = refine_one(&model, &y, &custom, 0.0);
        assert_matches(&format!("custom {likelihood}"), &result, 0, expected);
    }
}

#[test]
fn intervals_are_calibrated_under_every_prior_and_likelihood() {
    const ROWS: usize = 2000;
    let all_priors = [
        "a=beta:5,2 t=log-uniform:1,20",
        "a=truncated-normal:0.7,0.3,0.1,1 t=log-normal:1,0.5",
        "a=0.2:1 t=gamma:3,1.5",
        "a,t=multivariate-normal:0.5,6,0.01,0.05,0.05,1",
    ];
    for (case, (likelihood, level, scale)) in likelihoods().into_iter().enumerate() {
        let prior = priors(all_priors[case % all_priors.len()]);
        let function = move |x: &[f64], y: &mut [f64]| decay(scale, x, y);
        let model = FunctionModel::from_prior(prior.clone(), BANDS, function).unwrap();
        let settings = SimulationSettings {
            noise: SimulationNoise::Likelihood(likelihood.clone(), vec![level]),
            design: Design::Random,
            seed: case as u64,
        };
        let data = simulate(&model, ROWS, &settings, &Silent).unwrap();
        let observations = Observations::new(data.y(), Noise::Uniform(level), &likelihood, None, 0);
        let results = refine(&model, &observations.unwrap(), 400.0);
        let truths = prior.physical_points(data.x()).unwrap();
        let mut below = [0.0; 3];
        for (result, truth) in results.iter().zip(truths.row_iter()) {
            for (share, probability) in below.iter_mut().zip([0.05, 0.5, 0.95]) {
                let quantiles = result.physical.quantile(probability).unwrap();
                let count = (0..2).filter(|&i| truth[i] < quantiles[i]).count();
                *share += count as f64 / (2 * results.len()) as f64;
            }
        }
        let ok = results
            .iter()
            .filter(|result| result.status == Status::Ok)
            .count();
        let evaluations: usize = results.iter().map(|result| result.n_evaluations).sum();
        let report = format!(
            "{likelihood}, {prior}: {below:.3?} below, {ok} ok, {} evaluations",
            evaluations / ROWS
        );
        println!("{report}");
        assert!((0.88..=0.92).contains(&(below[2] - below[0])), "{report}");
        assert!(
            (below[1] - 0.5).abs() < 0.03 && ok * 100 >= 99 * ROWS,
            "{report}"
        );
    }
}

#[test]
fn a_model_that_does_not_fit_is_a_misfit_under_every_likelihood() {
    for (likelihood, level, scale) in likelihoods() {
        let prior = priors("a=0.2:1 t=1:3");
        let model =
            FunctionModel::from_prior(prior, BANDS, move |x, y| decay(scale, x, y)).unwrap();
        let top = if level > 1.0 { level } else { 3.0 * scale };
        let y: Vec<f64> = (0..BANDS)
            .map(|band| if band < 4 { 1.0 } else { top })
            .collect();
        let y = MatRef::from_column_major_slice(&y, BANDS, 1);
        let observations = Observations::new(y, Noise::Uniform(level), &likelihood, None, 0);
        let status = refine(&model, &observations.unwrap(), 400.0)[0].status;
        assert_eq!(status, Status::Misfit, "{likelihood}");
    }
}

#[test]
fn eleven_fractions_match_rejection_sampling() {
    const SD: f64 = 0.1;
    let mut rng = stream(0, 0);
    let spectra = Mat::<f64>::from_fn(30, 11, |_, _| rng.random());
    let mix = move |x: &[f64], y: &mut [f64]| {
        for (y, spectra) in y.iter_mut().zip(spectra.row_iter()) {
            *y = spectra
                .iter()
                .zip(x)
                .map(|(value, share)| value * share)
                .sum();
        }
    };
    let mut fractions = || {
        let gaps: [f64; 11] = std::array::from_fn(|_| rng.sample(rand_distr::Exp1));
        let total: f64 = gaps.iter().sum();
        (gaps.map(|gap| gap / total), rng.random::<f64>())
    };
    // With no noise in y, the likelihood's greatest value is known.
    let (mut y, mut f) = ([0.0; 30], [0.0; 30]);
    mix(
        &[0.3, 0.2, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05, 0.0, 0.0],
        &mut y,
    );
    let (mut accepted, mut tries) = (Vec::new(), 0.0);
    while accepted.len() < 10_000 {
        let (x, chance) = fractions();
        mix(&x, &mut f);
        tries += 1.0;
        if chance.ln() < -0.5 * vecmath::squared_distance(&f, &y) / (SD * SD) {
            accepted.push(x);
        }
    }
    let evidence = (accepted.len() as f64 / tries).ln() + 30.0 * normal(0.0, SD, 0.0);
    let prior = priors("a,b,c,d,e,f,g,h,i,j,k=dirichlet:1,1,1,1,1,1,1,1,1,1,1");
    let result = refine_one(
        &FunctionModel::from_prior(prior, 30, mix).unwrap(),
        &y,
        &Gaussian,
        SD,
    );
    for i in 0..11 {
        let (mean, sd) = mean_and_sd(&accepted.iter().map(|x| x[i]).collect::<Vec<_>>());
        assert_matches(&format!("fraction {i}"), &result, i, [mean, sd, evidence]);
    }
}

#[test]
fn a_geometry_for_each_observation_gives_what_its_own_model_would() {
    let settings = HapkeSettings {
        parameters: 4,
        ..HapkeSettings::default()
    };
    let changes = priors("theta=20 b=beta:2,5");
    let with_changes = |model: Hapke| BuiltIn::from(model).with_prior(&changes).unwrap();
    let model = with_changes(Hapke::per_observation(6, settings).unwrap());
    let model: BuiltIn = decode(&encode(&model));
    let mut rng = stream(0, 0);
    let angles = Mat::from_fn(18, 3, |_, _| rng.random_range(0.0..80.0));
    check_model_given(&model, angles.col_as_slice(0));
    let data = simulate_given(
        &model,
        3,
        angles.as_ref(),
        &SimulationSettings::default(),
        &Silent,
    );
    let data = data.unwrap();
    assert_eq!(
        evaluate_given(&model, data.x(), angles.as_ref()).unwrap(),
        data.clone().into_parts().1
    );
    let (noise, given) = (Noise::Uniform(0.01), Some(angles.as_ref()));
    let results = refine(
        &model,
        &Observations::new(data.y(), noise, &Gaussian, given, 0).unwrap(),
        4000.0,
    );
    for (row, result) in results.iter().enumerate() {
        let own = angles.col_as_slice(row).as_chunks().0.iter();
        let own = Hapke::new(
            own.map(|&angles| Geometry::from(angles)).collect(),
            settings,
        );
        let y: Vec<f64> = data.y().col(row).iter().copied().collect();
        let expected = refine_one(&with_changes(own.unwrap()), &y, &Gaussian, 0.01);
        for (i, sd) in expected.physical.sd().iter().enumerate() {
            assert!((result.physical.mean()[i] - expected.physical.mean()[i]).abs() < 0.08 * sd);
        }
    }
}

#[test]
fn hapke_refuses_a_prior_that_no_surface_meets() {
    let model = BuiltIn::from(Hapke::per_observation(1, HapkeSettings::default()).unwrap());
    let error = model.with_prior(&priors("theta=200")).unwrap_err();
    assert!(error.to_string().contains("prior of theta"), "{error}");
    assert!(model.with_prior(&priors("w=1:2")).is_err());
    assert!(
        model
            .with_prior(&priors("w=1 theta=normal:0,9 b0=0"))
            .is_ok()
    );
}

#[test]
fn a_jacobian_follows_a_change_of_prior() {
    let product = |x: &[f64], y: &mut [f64]| y.copy_from_slice(&[x[0] * x[1], x[2] * x[0]]);
    let model = FunctionModel::from_prior(priors("a=1:2 b=0:1 c=2:3"), 2, product).unwrap();
    let model = model.with_jacobian(|x, slopes| {
        slopes.copy_from_slice(&[x[1], x[0], 0.0, x[2], 0.0, x[0]]);
        Ok(())
    });
    let changes = priors("b=4 c,a=multivariate-normal:1,2,1,0.5,0.5,1");
    let wrapped = WithPrior::new(model.clone(), &changes).unwrap();
    for model in [
        &wrapped as &dyn ForwardModel,
        &model.with_prior(&changes).unwrap(),
    ] {
        assert_eq!(model.parameter_names(), ["c", "a"]);
        assert_eq!(crate::support::at(model, &[0.5, 0.5]), [8.0, 2.0]);
        check_model(model);
    }
}
