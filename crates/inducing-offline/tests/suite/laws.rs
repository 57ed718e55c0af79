//! Seeded frequencies against enumeration.

use std::collections::BTreeMap;

use inducing_offline::{Error, KDpp, Problem, RandomSubset, RpCholesky, Selector};
use kernels::SqExponential;
use rand::RngExt;
use run_control::stream;

use crate::dense::Cholesky;
use crate::{assert_near, gaussian, indices, line, uniform};

const DRAWS: u64 = 20_000;

/// Every outcome's count is within five standard deviations. The law need not be normalised.
pub fn assert_law(law: BTreeMap<Vec<usize>, f64>, draw: impl Fn(u64) -> Vec<usize>) {
    let mut counts: BTreeMap<_, f64> = law.keys().map(|outcome| (outcome.clone(), 0.0)).collect();
    for seed in 0..DRAWS {
        *counts.get_mut(&draw(seed)).expect("a possible outcome") += 1.0;
    }
    let total: f64 = law.values().sum();
    for (outcome, mass) in &law {
        let (count, expected) = (counts[outcome], mass / total * DRAWS as f64);
        assert!(
            (count - expected).abs() <= 5.0 * expected.sqrt() + 1.0,
            "{outcome:?}: {count}, not {expected}"
        );
    }
}

pub fn sorted(mut indices: Vec<usize>) -> Vec<usize> {
    indices.sort_unstable();
    indices
}

/// The law of `steps` draws without replacement, each in proportion to `masses(those so far)`.
fn sequential_law(
    steps: usize,
    masses: impl Fn(&[usize]) -> Vec<f64>,
) -> BTreeMap<Vec<usize>, f64> {
    let mut law = BTreeMap::from([(Vec::new(), 1.0)]);
    for _ in 0..steps {
        for (drawn, probability) in std::mem::take(&mut law) {
            let mut masses = masses(&drawn);
            drawn.iter().for_each(|&index| masses[index] = 0.0);
            let total: f64 = masses.iter().sum();
            for (index, mass) in masses
                .into_iter()
                .enumerate()
                .filter(|(_, mass)| *mass > 0.0)
            {
                law.insert([&drawn[..], &[index]].concat(), probability * mass / total);
            }
        }
    }
    law
}

#[test]
fn random_subsets_follow_their_weights() {
    let points = line(&[0.0; 5]);
    let (problem, selector) = (Problem::new(points.as_ref()), RandomSubset::new(3).unwrap());
    assert_law(sequential_law(3, |_| vec![1.0; 5]), |seed| {
        indices(&selector, &problem.seed(seed))
    });
    let weights = [1.0, 0.0, 5.0, 0.5, 2.0];
    let problem = problem.weights(&weights);
    assert_law(sequential_law(3, |_| weights.to_vec()), |seed| {
        indices(&selector, &problem.seed(seed))
    });
    let error = RandomSubset::new(5).unwrap().select(&problem);
    assert_eq!(
        error,
        Err(Error::TooFewWeighted {
            wanted: 5,
            available: 4
        })
    );
}

#[test]
fn a_uniform_draw_does_not_visit_every_index() {
    assert_eq!(
        RandomSubset::new(9)
            .unwrap()
            .indices(usize::MAX, 0)
            .unwrap()
            .len(),
        9
    );
}

#[test]
fn random_pivots_follow_the_residuals() {
    let points = line(&[0.0, 0.1, 0.5, 0.6, 1.0]);
    // With the longer lengthscale most proposals fail, and a draw takes several rounds.
    for lengthscale in [0.3, 5.0] {
        let kernel = gaussian(lengthscale);
        let problem = Problem::new(points.as_ref()).kernel(&kernel);
        let law = sequential_law(3, |drawn| Cholesky::new(&kernel, &points, drawn).residuals);
        assert_law(law, |seed| {
            indices(&RpCholesky::new(3).unwrap(), &problem.seed(seed))
        });
    }
}

#[test]
fn random_pivots_leave_what_plain_draws_leave() {
    // The residuals fall so far that all of them are refreshed on the way.
    let (points, kernel) = (uniform(1, 1200, 0), gaussian(0.2));
    let problem = Problem::new(points.as_ref()).kernel(&kernel);
    let difference = |seed| {
        let (mut plain, mut rng) = (Cholesky::new(&kernel, &points, &[]), stream(seed, 1));
        for _ in 0..14 {
            let mut left = rng.random::<f64>() * plain.trace();
            let is_drawn = |residual: &f64| {
                left -= residual;
                left < 0.0
            };
            plain.add(plain.residuals.iter().position(is_drawn).unwrap());
        }
        let pivots = indices(&RpCholesky::new(14).unwrap(), &problem.seed(seed));
        (Cholesky::new(&kernel, &points, &pivots).trace() / plain.trace()).ln()
    };
    let differences: Vec<f64> = (0..1000).map(difference).collect();
    let spread = vecmath::dot(&differences, &differences).sqrt();
    assert_near(differences.iter().sum(), 0.0, 4.0 * spread);
}

#[test]
fn a_k_dpp_seldom_takes_a_close_pair_and_never_exceeds_the_rank() {
    let points = line(&[0.0, 0.1, 3.0]);
    let problem = Problem::new(points.as_ref()).kernel(&SqExponential);
    let law = [
        (vec![0, 1], 0.005),
        (vec![0, 2], 0.4975),
        (vec![1, 2], 0.4975),
    ];
    assert_law(law.into(), |seed| {
        indices(&KDpp::new(2).unwrap(), &problem.seed(seed))
    });

    let points = line(&[0.0, 0.0, 1.0, 1.0]);
    let problem = Problem::new(points.as_ref()).kernel(&SqExponential);
    let message = KDpp::new(3)
        .unwrap()
        .select(&problem)
        .unwrap_err()
        .to_string();
    assert!(
        message.contains("rank") && message.contains('2'),
        "{message}"
    );
}
