use dpp::faer::{Mat, MatRef};
use dpp::kernels::{Kernel, Matern12, SqExponential, matrix};
use dpp::run_control::Silent;
use dpp::{Given, Sampler};
use vecmath::dense;

use crate::enumeration::{assert_law, bits, determinant, restricted, uniform, weights};

/// The exact sampler and the one for many points, each with how many draws to test it on.
fn both(kernel: &dyn Kernel) -> [(Sampler<'_>, u64); 2] {
    let exact = Sampler::new(kernel, &Silent);
    [(exact, 10_000), (exact.exact_up_to(0), 1500)]
}

#[test]
fn draws_follow_the_reference_probabilities() {
    let file: serde_json::Value =
        serde_json::from_str(include_str!("../data/six_points.json")).unwrap();
    let points = Mat::from_fn(2, 6, |i, j| file["x"][j][i].as_f64().unwrap());
    let kernel = SqExponential
        .with_lengthscale(file["lengthscale"].as_f64().unwrap())
        .unwrap();
    let mut reference = vec![0.0; 64];
    for i in 0..64 {
        let subset: Vec<usize> = serde_json::from_value(file["subsets"][i].clone()).unwrap();
        reference[bits(&subset)] = file["probabilities"][i].as_f64().unwrap();
    }
    let points = points.as_ref();
    for (ours, theirs) in weights(&kernel, points, 6).iter().zip(&reference) {
        assert!((ours * reference[0] - theirs).abs() < 1e-12);
    }

    let nothing = Given::new(&kernel, points.subcols(0, 0)).unwrap();
    for (sampler, draws) in both(&kernel) {
        assert_law(&reference, draws, |seed| {
            bits(
                &sampler
                    .sample_given(&nothing, points, seed)
                    .unwrap()
                    .indices,
            )
        });
        assert_law(&restricted(&reference, |size| size > 0), draws, |seed| {
            bits(&sampler.sample(points, seed).unwrap().indices)
        });
        for k in [1, 3, 5, 6] {
            assert_law(
                &restricted(&reference, |size| size == k),
                draws / 2,
                |seed| bits(&sampler.sample_k(points, k, seed).unwrap().indices),
            );
        }
    }
}

#[test]
fn conditional_draws_follow_the_schur_complement() {
    let kernel = SqExponential
        .with_lengthscale(0.4)
        .unwrap()
        .with_variance(3.0)
        .unwrap();
    let mut points = uniform(2, 9, 1);
    let repeated = points.col(7).to_owned();
    points.col_mut(2).copy_from(repeated);
    let (batch, old) = points.as_ref().split_at_col(6);
    let mut given = Given::new(&kernel, old.subcols(0, 1)).unwrap();
    given.extend(&kernel, old.subcols(1, 2)).unwrap();
    for (sampler, draws) in both(&kernel) {
        assert_law(&weights(&kernel, points.as_ref(), 6), draws, |seed| {
            bits(&sampler.sample_given(&given, batch, seed).unwrap().indices)
        });
    }
}

#[test]
fn a_lone_point_is_drawn_with_odds_equal_to_its_residual() {
    let (points, kernel) = (uniform(2, 141, 8), Matern12.with_lengthscale(0.1).unwrap());
    let (lone, old) = points.as_ref().split_at_col(1);
    let mut given = Given::new(&kernel, old.subcols(0, 130)).unwrap();
    (130..140).for_each(|j| given.extend(&kernel, old.subcols(j, 1)).unwrap());
    let k = matrix(&kernel, points.as_ref(), points.as_ref()).unwrap();
    let volume = |first| determinant(k.as_ref(), &Vec::from_iter(first..141));
    let sampler = Sampler::new(&kernel, &Silent);
    assert_law(&[volume(1), volume(0)], 10_000, |seed| {
        bits(&sampler.sample_given(&given, lone, seed).unwrap().indices)
    });
}

#[test]
fn a_faint_kernel_still_gives_a_draw_that_is_not_empty() {
    let points = uniform(2, 5, 2);
    for variance in [0.19, 1e-30] {
        let kernel = SqExponential
            .with_lengthscale(0.4)
            .unwrap()
            .with_variance(variance)
            .unwrap();
        let law = restricted(&weights(&kernel, points.as_ref(), 5), |size| size > 0);
        for (sampler, _) in both(&kernel) {
            assert_law(&law, 10_000, |seed| {
                let draw = sampler.sample(points.as_ref(), seed).unwrap();
                assert!(draw.exact);
                bits(&draw.indices)
            });
        }
    }
}

/// A kernel whose variance differs from point to point.
struct Quadratic;

impl Kernel for Quadratic {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        (0.5 + vecmath::dot(a, b)).powi(2)
    }
}

#[test]
fn unequal_variances_are_respected() {
    let points = uniform(2, 5, 3);
    let all = weights(&Quadratic, points.as_ref(), 5);
    for (sampler, draws) in both(&Quadratic) {
        assert_law(&restricted(&all, |size| size > 0), draws, |seed| {
            bits(&sampler.sample(points.as_ref(), seed).unwrap().indices)
        });
        assert_law(&restricted(&all, |size| size == 2), draws, |seed| {
            bits(&sampler.sample_k(points.as_ref(), 2, seed).unwrap().indices)
        });
    }
}

/// Enough points for several panels and for batches of proposals, in few enough places to enumerate.
#[test]
fn many_copies_of_few_points_follow_the_enumerated_law() {
    let (places, copies) = (uniform(2, 5, 4), 30);
    let points = Mat::from_fn(2, 5 * copies, |i, j| places[(i, j % 5)]);
    let kernel = SqExponential.with_variance(0.5).unwrap();
    let together = kernel.clone().with_variance(copies as f64).unwrap();
    let all = weights(&together, places.as_ref(), 5);
    let of_places = |indices: Vec<usize>| {
        let found = indices.iter().fold(0usize, |bits, i| bits | 1 << (i % 5));
        assert_eq!(found.count_ones() as usize, indices.len());
        found
    };
    for (sampler, _) in both(&kernel) {
        assert_law(&restricted(&all, |size| size > 0), 300, |seed| {
            of_places(sampler.sample(points.as_ref(), seed).unwrap().indices)
        });
        assert_law(&restricted(&all, |size| size == 3), 600, |seed| {
            of_places(sampler.sample_k(points.as_ref(), 3, seed).unwrap().indices)
        });
    }
}

/// Enough members for some to stay through a stint of the walk, and few enough sets to enumerate.
#[test]
fn a_walk_with_members_that_stay_follows_the_enumerated_law() {
    let (points, kernel) = (uniform(2, 12, 7), Matern12.with_lengthscale(0.5).unwrap());
    let law = restricted(&weights(&kernel, points.as_ref(), 12), |size| size == 10);
    let walk = Sampler::new(&kernel, &Silent).exact_up_to(0);
    assert_law(&law, 700, |seed| {
        bits(&walk.sample_k(points.as_ref(), 10, seed).unwrap().indices)
    });
}

/// P(i ∈ S) = 1 − (I + K)⁻¹ᵢᵢ.
fn inclusion_probabilities(k: MatRef<f64>) -> Vec<f64> {
    let count = k.nrows();
    let mut lower = Mat::from_fn(count, count, |i, j| k[(i, j)] + f64::from(i == j));
    dense::cholesky_in_place(lower.as_mut()).unwrap();
    let mut inverse = Mat::identity(count, count);
    dense::solve_cholesky(lower.as_ref(), inverse.as_mut());
    (0..count).map(|i| 1.0 - inverse[(i, i)]).collect()
}

#[test]
fn large_draws_include_each_point_at_its_rate() {
    let kernel = Matern12.with_lengthscale(0.3).unwrap();
    let points = uniform(2, 270, 5);
    let k = matrix(&kernel, points.as_ref(), points.as_ref()).unwrap();
    let rates = inclusion_probabilities(k.as_ref());
    for ((sampler, _), draws) in both(&kernel).into_iter().zip([800, 30]) {
        let mut counts = vec![0.0; rates.len()];
        for seed in 0..draws {
            let draw = sampler.sample(points.as_ref(), seed).unwrap();
            draw.indices.iter().for_each(|&i| counts[i] += 1.0);
        }
        let draws = draws as f64;
        let scores = counts
            .iter()
            .zip(&rates)
            .map(|(n, p)| (n - draws * p) / (draws * p * (1.0 - p)).sqrt());
        let (sum, squares) =
            scores.fold((0.0, 0.0), |(sum, squares), z| (sum + z, squares + z * z));
        assert!(sum.abs() < 3.5 * 270f64.sqrt(), "the size is off: {sum}");
        assert!(
            squares < 270.0 + 4.0 * 540f64.sqrt(),
            "the rates are off: {squares}"
        );
    }
}

#[test]
fn the_walk_and_the_exact_sampler_find_sets_of_the_same_volume() {
    let kernel = SqExponential.with_lengthscale(0.3).unwrap();
    let points = uniform(2, 200, 6);
    let k = matrix(&kernel, points.as_ref(), points.as_ref()).unwrap();
    let [exact, walked] = both(&kernel).map(|(sampler, _)| {
        let draw = |seed| sampler.sample_k(points.as_ref(), 24, seed).unwrap().indices;
        let volumes =
            Vec::from_iter((0..150).map(|seed| determinant(k.as_ref(), &draw(seed)).ln()));
        let mean = volumes.iter().sum::<f64>() / 150.0;
        (
            mean,
            volumes.iter().map(|v| (v - mean).powi(2)).sum::<f64>() / 150.0 / 149.0,
        )
    });
    assert!(
        (exact.0 - walked.0).abs() < 3.5 * (exact.1 + walked.1).sqrt(),
        "{exact:?} and {walked:?}"
    );
}
