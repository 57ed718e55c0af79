//! The two pivoted Cholesky selectors.

use faer::Mat;
use inducing_offline::{GreedyVarSelection, Problem, RpCholesky};
use kernels::{Kernel, Matern12, Matern52};

use crate::dense::Cholesky;
use crate::{Brownian, gaussian, indices, uniform};

#[test]
fn each_greedy_pivot_has_the_largest_residual() {
    let per_dimension = Matern52.with_lengthscales(vec![0.1, 1.0, 3.0]).unwrap();
    let sorted = Mat::from_fn(1, 5000, |_, j| j as f64);
    let cases: [(&dyn Kernel, Mat<f64>, usize); 10] = [
        (&gaussian(0.3), uniform(2, 70_001, 9), 60),
        (&gaussian(0.4), uniform(2, 10_000, 8), 500),
        (&gaussian(0.5), uniform(8, 30_000, 1), 150),
        (&gaussian(0.3), uniform(2, 6000, 2), 300),
        (&gaussian(0.05), uniform(1, 3000, 3), 100),
        (&gaussian(2.0), sorted, 60),
        (&per_dimension, uniform(3, 4000, 4), 120),
        (&Matern12, uniform(2, 300, 5), 300),
        (&Brownian, uniform(2, 2000, 6), 50),
        (&gaussian(3.0), uniform(100, 1500, 7), 40),
    ];
    for (kernel, points, m) in cases {
        let problem = Problem::new(points.as_ref()).kernel(kernel);
        let pivots = indices(&GreedyVarSelection::new(m).unwrap(), &problem);
        let mut dense = Cholesky::new(kernel, &points, &[]);
        for &pivot in &pivots {
            assert!(dense.residuals[pivot] >= dense.largest() - 1e-12);
            dense.add(pivot);
        }
        assert!(pivots.len() == m || dense.largest() < 2e-12);
    }
}

#[test]
fn equal_residuals_go_to_the_lowest_index() {
    for count in [3000, 8000, 40_000] {
        let (points, kernel) = (uniform(3, count, 8), gaussian(1e-6));
        let problem = Problem::new(points.as_ref()).kernel(&kernel);
        let pivots = indices(&GreedyVarSelection::new(600).unwrap(), &problem);
        assert!(pivots.into_iter().eq(0..600));
    }
}

#[test]
fn the_tolerance_is_relative_and_stops_at_the_first_chance() {
    let points = uniform(2, 3000, 9);
    let kernel = gaussian(0.3).with_variance(1e4).unwrap();
    let selector = GreedyVarSelection::new(500)
        .unwrap()
        .tolerance(1e-4)
        .unwrap();
    let pivots = indices(&selector, &Problem::new(points.as_ref()).kernel(&kernel));
    let largest = |count| Cholesky::new(&kernel, &points, &pivots[..count]).largest();
    assert!(largest(pivots.len()) < 1.0 && largest(pivots.len() - 1) >= 1.0);
}

/// Enough pivots for proposals to fail on the first ones, and for blocks of new ones.
#[test]
fn late_random_pivots_are_drawn_in_proportion_to_their_residuals() {
    let (points, kernel) = (uniform(5, 3000, 12), gaussian(0.4));
    // The share of the total residual that lies in smaller residuals than the pivot's is uniform.
    let mut shares = Vec::new();
    for seed in 0..4 {
        let problem = Problem::new(points.as_ref()).kernel(&kernel).seed(seed);
        let pivots = indices(&RpCholesky::new(250).unwrap(), &problem);
        let mut dense = Cholesky::new(&kernel, &points, &pivots[..100]);
        for &pivot in &pivots[100..] {
            let smaller = dense
                .residuals
                .iter()
                .filter(|&&r| r < dense.residuals[pivot]);
            shares.push(smaller.sum::<f64>() / dense.trace());
            dense.add(pivot);
        }
    }
    shares.sort_by(f64::total_cmp);
    let count = shares.len() as f64;
    for (rank, share) in shares.iter().enumerate() {
        // Kolmogorov's bound at the level 0.001.
        assert!((share - rank as f64 / count).abs() < 1.95 / count.sqrt());
    }
}

#[test]
fn random_pivots_stop_when_the_kernel_is_exhausted() {
    let (points, kernel) = (uniform(2, 3000, 10), gaussian(0.5));
    for seed in 0..5 {
        let problem = Problem::new(points.as_ref()).kernel(&kernel).seed(seed);
        let pivots = indices(&RpCholesky::new(1000).unwrap(), &problem);
        assert!(pivots.len() < 150);
        let mut dense = Cholesky::new(&kernel, &points, &[]);
        for pivot in pivots {
            if dense.largest() > 1e-11 {
                dense.add(pivot);
            }
        }
        assert!(dense.largest() <= 1e-11);
    }
}

#[test]
fn random_pivots_leave_less_mean_variance_than_greedy_ones_in_eight_dimensions() {
    let (points, kernel) = (uniform(8, 5000, 11), gaussian(0.5));
    let problem = Problem::new(points.as_ref()).kernel(&kernel);
    let random = indices(&RpCholesky::new(100).unwrap(), &problem);
    let greedy = indices(&GreedyVarSelection::new(100).unwrap(), &problem);
    let trace = |pivots| Cholesky::new(&kernel, &points, pivots).trace();
    assert!(trace(&random) < trace(&greedy));
}
