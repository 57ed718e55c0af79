use forward_models::conformance::check_sampler;
use forward_models::faer::{Mat, MatRef};
use forward_models::gmm::Mixture;
use forward_models::run_control::rand::RngExt;
use forward_models::run_control::{Stream, stream};
use forward_models::{
    AnySampler, Error, FunctionModel, Imis, Noise, Plain, RefineSettings, Refined, Refiner, Sample,
    Sampler, Status, Target, TestModel,
};

use crate::support::{at, gaussian, given_error, identity, mean_and_sd, refine_copies};

fn all_samplers() -> [AnySampler; 3] {
    ["adaptive", "plain", "imis"].map(|name| name.parse().unwrap())
}

/// The posterior N((0.4, 0.6), 0.01² I), whose evidence is 1.
fn from_proposal(sampler: AnySampler, proposal: &Mixture) -> Refined {
    let (model, y) = (
        identity(2),
        MatRef::from_column_major_slice(&[0.4, 0.6], 2, 1),
    );
    let refiner = Refiner::new(
        &model,
        RefineSettings {
            sampler,
            ..given_error(0.0)
        },
    )
    .unwrap();
    let results = refiner.refine(y, Noise::Uniform(0.01), &|_| Ok(Some(proposal.clone())));
    results.unwrap().remove(0)
}

fn plain(draws: usize, component: Option<usize>) -> AnySampler {
    AnySampler::Plain(Plain { draws, component })
}

#[test]
fn built_in_samplers_conform() {
    for sampler in all_samplers() {
        check_sampler(&sampler);
    }
}

#[test]
#[should_panic(expected = "posterior's standard deviation")]
fn conformance_catches_a_sampler_that_forgets_its_proposal() {
    struct Forgetful;
    impl Sampler for Forgetful {
        fn sample(
            &self,
            target: &mut Target,
            proposal: Option<&Mixture>,
            rng: &mut Stream,
        ) -> Result<Sample, Error> {
            let draws = proposal.unwrap().sample(4000, rng);
            Sample::from_log_weights(draws.as_ref(), &target.log_density(draws.as_ref())?)
        }
    }
    check_sampler(&Forgetful);
}

#[test]
fn a_proposal_equal_to_the_target_is_accepted_with_64_draws() {
    let result = from_proposal(plain(64, None), &gaussian(&[0.4, 0.6], 0.01));
    assert_eq!((result.status, result.n_finite_draws), (Status::Ok, 64));
    assert!((result.ess - 64.0).abs() < 1e-9 && result.log_evidence.abs() < 1e-9);
    assert!((result.largest_weight - 1.0 / 64.0).abs() < 1e-12);
}

#[test]
fn a_single_draw_is_unreliable() {
    let result = from_proposal(plain(1, None), &gaussian(&[0.4, 0.6], 0.01));
    assert_eq!(result.status, Status::Unreliable);
}

#[test]
fn one_overwhelming_weight_is_unreliable_and_finite() {
    struct Lopsided;
    impl Sampler for Lopsided {
        fn sample(
            &self,
            target: &mut Target,
            _: Option<&Mixture>,
            rng: &mut Stream,
        ) -> Result<Sample, Error> {
            let draws = Mat::from_fn(2, 3000, |_, _| rng.random());
            let mut log_weights = target.log_density(draws.as_ref())?;
            log_weights[17] += 1500.0;
            Sample::from_log_weights(draws.as_ref(), &log_weights)
        }
    }
    let (model, y) = (identity(2), Mat::full(2, 1, 0.5));
    let refiner = Refiner::new(&model, given_error(1.0))
        .unwrap()
        .sampler(&Lopsided);
    let result = &refiner
        .refine(y.as_ref(), Noise::Unknown, &|_| Ok(None))
        .unwrap()[0];
    assert_eq!((result.status, result.ess), (Status::Unreliable, 1.0));
    assert_all_finite(result);
    assert!(result.log_evidence.is_finite());
}

fn assert_all_finite(result: &Refined) {
    let estimate = &result.physical;
    let values = [
        estimate.mean().to_vec(),
        estimate.sd(),
        estimate.quantile(0.05).unwrap(),
    ];
    assert!(values.iter().flatten().all(|value| value.is_finite()));
}

#[test]
fn a_proposal_outside_the_cube_defeats_only_the_fixed_samplers() {
    let outside = gaussian(&[3.0, -2.0], 0.01);
    let [adaptive, plain, imis] = all_samplers().map(|sampler| from_proposal(sampler, &outside));
    assert_eq!(adaptive.status, Status::Ok);
    assert!((adaptive.cube.mean()[0] - 0.4).abs() < 0.002);
    for result in [plain, imis] {
        assert_eq!(
            (result.status, result.n_evaluations),
            (Status::Unreliable, 0)
        );
        assert_all_finite(&result);
    }
}

#[test]
fn imis_mends_a_proposal_too_broad_for_plain_sampling() {
    let broad = gaussian(&[0.5, 0.5], 0.2);
    assert_eq!(
        from_proposal(plain(2000, None), &broad).status,
        Status::Unreliable
    );
    let result = from_proposal(AnySampler::Imis(Imis::default()), &broad);
    assert_eq!(result.status, Status::Ok);
    assert!(result.ess > 300.0 && result.log_evidence.abs() < 0.15);
    assert!((result.cube.sd()[1] / 0.01 - 1.0).abs() < 0.1);
}

#[test]
fn a_chosen_component_is_used_alone() {
    let covariances = gaussian(&[0.0; 2], 0.01).covariances()[0].clone();
    let means = MatRef::from_column_major_slice(&[0.9, 0.1, 0.4, 0.6], 2, 2);
    let two = Mixture::new(vec![0.9, 0.1], means, vec![covariances; 2]).unwrap();
    assert!((from_proposal(plain(200, Some(1)), &two).ess - 200.0).abs() < 1e-6);
    assert!(from_proposal(plain(200, None), &two).ess < 40.0);
}

#[test]
fn pareto_k_recovers_the_tail_index() {
    let mut rng = stream(3, 0);
    for shape in [0.2, 0.5, 0.9] {
        let log_weights: Vec<f64> = (0..200_000)
            .map(|_| -shape * rng.random::<f64>().ln())
            .collect();
        let draws = Mat::zeros(1, log_weights.len());
        let sample = Sample::from_log_weights(draws.as_ref(), &log_weights).unwrap();
        assert!((sample.pareto_k.unwrap() - shape).abs() < 0.12);
        assert_eq!(sample.converged, shape < 0.7);
    }
}

#[test]
fn a_linear_model_matches_its_closed_form() {
    for dim in [3, 20] {
        // Running sums have a unit determinant, so the evidence is 1 and the inverse is known.
        let sums =
            |x: &[f64], y: &mut [f64]| (0..x.len()).for_each(|i| y[i] = x[..=i].iter().sum());
        let model = FunctionModel::new(vec![[0.0, 1.0]; dim], dim, sums).unwrap();
        let y = at(&model, &vec![0.4; dim]);
        for result in refine_copies(&model, given_error(0.003), &y, Noise::Uniform(0.004), 3) {
            assert_eq!(result.status, Status::Ok);
            assert!(result.log_evidence.abs() < 0.12, "{}", result.log_evidence);
            let covariance = result.cube.covariance();
            for j in 1..dim {
                assert!((result.cube.mean()[j] - 0.4).abs() < 0.0013);
                assert!((covariance[(j, j)] / 5e-5 - 1.0).abs() < 0.25);
                assert!((covariance[(j, j - 1)] / 2.5e-5 + 1.0).abs() < 0.35);
            }
        }
    }
}

#[test]
fn the_scatter_of_the_mean_agrees_with_the_effective_sample_size() {
    let y = at(&TestModel, &[0.3, 0.98, 0.2, 0.6]);
    let results = refine_copies(&TestModel, given_error(0.02), &y, Noise::Unknown, 200);
    for j in 0..4 {
        let means: Vec<f64> = results.iter().map(|result| result.cube.mean()[j]).collect();
        let promised = |result: &Refined| result.cube.sd()[j].powi(2) / result.ess;
        let promised = (results.iter().map(promised).sum::<f64>() / 200.0).sqrt();
        let ratio = mean_and_sd(&means).1 / promised;
        assert!((0.75..1.25).contains(&ratio), "parameter {j}: {ratio}");
    }
}

#[test]
fn a_posterior_that_no_mixture_follows_is_tempered() {
    // Each parameter has two narrow solutions, so the posterior has 128.
    let fold = |x: &[f64], y: &mut [f64]| (0..7).for_each(|j| y[j] = (x[j] - 0.5).abs());
    let model = FunctionModel::new(vec![[0.0, 1.0]; 7], 7, fold).unwrap();
    let result = &refine_copies(&model, given_error(0.02), &[0.25; 7], Noise::Unknown, 1)[0];
    assert_eq!((result.status, result.pareto_k), (Status::Ok, None));
    assert!((result.log_evidence - 128f64.ln()).abs() < 0.5);
    for (mean, sd) in result.cube.mean().iter().zip(result.cube.sd()) {
        assert!((mean - 0.5).abs() < 0.05 && (sd - 0.251).abs() < 0.01);
    }
}

#[test]
fn the_budget_is_kept_and_running_out_is_reported() {
    let y = at(&TestModel, &[0.3, 0.5, 0.2, 0.6]);
    for (max_evaluations, model_error) in [(100, None), (100, Some(0.0)), (700, None), (3000, None)]
    {
        let settings = RefineSettings {
            max_evaluations,
            model_error,
            target_ess: 3000.0,
            ..RefineSettings::default()
        };
        for result in refine_copies(&TestModel, settings, &y, Noise::Uniform(0.01), 3) {
            assert_eq!(result.status, Status::Unreliable);
            assert!(result.n_evaluations <= max_evaluations);
            assert!((result.cube.mean()[3] - 0.6).abs() < 0.05);
            assert_all_finite(&result);
        }
    }
}
