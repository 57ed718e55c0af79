use inducing_online::faer::{Mat, MatRef, mat};
use inducing_online::kernels::{SqExponential, matrix};
use inducing_online::{OnlineSelector, OnlineState, SeqDpp};
use vecmath::dense;

use crate::{gaussian, in_batches, uniform};

/// det K_S, for the subset S of `places` with these bits.
fn volume(places: MatRef<f64>, bits: usize) -> f64 {
    let members = Vec::from_iter((0..places.ncols()).filter(|i| bits >> i & 1 == 1));
    let points = Mat::from_fn(1, members.len(), |_, j| places[(0, members[j])]);
    let mut k = matrix(&SqExponential, points.as_ref(), points.as_ref()).unwrap();
    dense::cholesky_in_place(k.as_mut()).unwrap();
    dense::cholesky_log_det(k.as_ref()).exp()
}

/// Checks how often each subset of `places` is the outcome, against its probability.
fn assert_frequencies(
    places: MatRef<f64>,
    law: &[f64],
    draws: u64,
    outcome: impl Fn(u64) -> Mat<f64>,
) {
    let mut counts = vec![0.0; law.len()];
    for seed in 0..draws {
        let bit = |z: &f64| 1 << places.row(0).iter().position(|x| x == z).unwrap();
        counts[outcome(seed).row(0).iter().map(bit).sum::<usize>()] += 1.0;
    }
    for (bits, (count, p)) in counts.iter().zip(law).enumerate() {
        let expected = draws as f64 * p;
        assert!(
            (count - expected).abs() <= 4.0 * expected.sqrt(),
            "{bits:b}: {count} for {expected}"
        );
    }
}

#[test]
fn two_batches_follow_the_enumerated_law() {
    let places = mat![[0.0, 0.9, 2.5, 0.4, 1.8]];
    let (places, (first, second)) = (places.as_ref(), places.as_ref().split_at_col(3));
    let first_total: f64 = (1..8).map(|old| volume(places, old)).sum();
    let probability = |bits: usize| {
        let old = bits & 7;
        let second_total: f64 = (0..4).map(|new| volume(places, old | new << 3)).sum();
        f64::from(old != 0) * volume(places, old) / first_total * volume(places, bits)
            / second_total
    };
    assert_frequencies(
        places,
        &Vec::from_iter((0..32).map(probability)),
        30_000,
        |seed| {
            let mut state = SeqDpp::new(SqExponential).start(first, seed).unwrap();
            state.update(second).unwrap();
            assert!(state.is_exact());
            state.points().unwrap()
        },
    );
}

#[test]
fn a_batch_too_long_for_an_exact_draw_follows_the_law_too() {
    // Thousands of copies of three places close to the given one: each is drawn at fair odds.
    let (places, copies) = (mat![[0.0, 0.01, 0.02, -0.015]], 3334);
    let batch = Mat::from_fn(1, 3 * copies, |_, j| places[(0, 1 + j % 3)]);
    let weight = |bits: usize| {
        (bits & 1) as f64
            * volume(places.as_ref(), bits)
            * (copies as f64).powi(bits.count_ones() as i32)
    };
    let total: f64 = (0..16).map(weight).sum();
    let law = Vec::from_iter((0..16).map(|bits| weight(bits) / total));
    assert_frequencies(places.as_ref(), &law, 120, |seed| {
        let mut state = SeqDpp::new(SqExponential)
            .start_from(places.subcols(0, 1), seed)
            .unwrap();
        state.update(batch.as_ref()).unwrap();
        assert!(!state.is_exact());
        state.points().unwrap()
    });
}

#[test]
fn three_zeros_give_one_point_at_once() {
    let zeros = Mat::zeros(1, 3);
    for seed in 0..100 {
        let state = SeqDpp::new(SqExponential)
            .start(zeros.as_ref(), seed)
            .unwrap();
        assert_eq!(state.points().unwrap(), mat![[0.0]]);
        assert_eq!(
            state.updated(zeros.as_ref()).unwrap().points().unwrap(),
            mat![[0.0]]
        );
    }
}

#[test]
fn a_set_that_explains_everything_stops_growing() {
    let selector = SeqDpp::new(gaussian(0.3));
    let dense_set = uniform(2, 600, 1);
    let mut state = selector.start_from(dense_set.as_ref(), 0).unwrap();
    state.update(uniform(2, 300, 2).as_ref()).unwrap();
    assert_eq!(state.points().unwrap(), dense_set);
    let count = in_batches(&selector, uniform(2, 20_000, 3).as_ref(), 50)
        .points()
        .unwrap()
        .ncols();
    assert!((30..80).contains(&count), "{count}");
}
