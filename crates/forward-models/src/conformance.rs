//! Checks for people who implement this crate's traits. Each panics with the rule that is broken.

use faer::MatRef;
pub use inverse_problem::conformance::{
    check_likelihood, check_model, check_model_given, check_prior,
};

use gmm::Mixture;
use gmm::covariance::Full;

use crate::{FunctionModel, Noise, RefineSettings, Refiner, Sampler, Status};

/// Checks that a sampler with a fair proposal is repeatable, and finds a known posterior that is
/// half a Gaussian in one parameter.
pub fn check_sampler(sampler: &dyn Sampler) {
    const SD: f64 = 0.05;
    let copy = |x: &[f64], y: &mut [f64]| y.copy_from_slice(x);
    let model = FunctionModel::new(vec![[0.0, 1.0]; 2], 2, copy).expect("valid bounds");
    let y = MatRef::from_column_major_slice(&[0.5, 0.0], 2, 1);
    let spread = Full::from_lower(2, |i, j| f64::from(i == j) * 1.5 * SD * SD);
    let proposal = Mixture::new(vec![1.0], y, vec![spread.expect("a valid covariance")]);
    let proposal = proposal.expect("a valid mixture");
    let refiner = Refiner::new(&model, RefineSettings::default()).expect("valid settings");
    let run = || {
        let results = (refiner.sampler(sampler))
            .refine(y, Noise::Uniform(SD), &|_| Ok(Some(proposal.clone())));
        results.expect("the sampler must succeed").remove(0)
    };
    let result = run();
    assert!(result == run(), "all randomness must come from the stream");
    assert_eq!(result.status, Status::Ok, "the sampler must converge");
    let inside = |x: &f64| (0.0..=1.0).contains(x);
    assert!(
        result.cube.draws().iter().all(inside),
        "draws with weight must lie in the cube"
    );
    let tolerance = 4.0 / result.ess.sqrt();
    let half_mean = (2.0 / std::f64::consts::PI).sqrt();
    let expected = [
        (0.5, SD),
        (half_mean * SD, (1.0 - half_mean * half_mean).sqrt() * SD),
    ];
    for (j, (mean, sd)) in expected.into_iter().enumerate() {
        let error = result.cube.sd()[j] / sd - 1.0;
        assert!(
            error.abs() < tolerance,
            "the posterior's standard deviation is off by {error}"
        );
        let error = (result.cube.mean()[j] - mean) / sd;
        assert!(
            error.abs() < tolerance,
            "the posterior's mean is off by {error} sd"
        );
    }
    let error = result.log_evidence - 0.5f64.ln();
    assert!(
        error.abs() < tolerance,
        "the log evidence is off by {error}"
    );
}
