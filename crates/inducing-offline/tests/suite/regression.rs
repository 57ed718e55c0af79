//! Greedy, and the quality measures.

use faer::Mat;
use inducing_offline::{Error, Greedy, Problem, Quality, Selection};
use kernels::{Kernel, Matern32, SqExponential};

use crate::dense::{Cholesky, distances_to, separation};
use crate::{Brownian, assert_near, gaussian, line, uniform, wavy};

#[test]
fn gains_equal_the_dense_elbos() {
    let cases: [(&dyn Kernel, usize, f64); 3] = [
        (&gaussian(0.3), 600, 0.1),
        (&Matern32, 90, 1e-3),
        (&Brownian, 90, 2.0),
    ];
    for (kernel, count, v) in cases {
        let points = uniform(2, count, 1);
        let y = wavy(&points);
        let problem = Problem::new(points.as_ref()).kernel(kernel).targets(&y, v);
        let steps = Greedy::new(15, 7).unwrap().steps(&problem).unwrap();
        assert_eq!(steps.len(), 15);
        let mut dense = Cholesky::new(kernel, &points, &[]);
        let mut before = dense.elbo(&y, v);
        for step in steps {
            dense.add(step.index);
            let after = dense.elbo(&y, v);
            assert_near(step.gain, after - before, 1e-10 * before.abs());
            before = after;
        }
    }
}

#[test]
fn with_every_point_a_candidate_the_best_is_taken() {
    let (points, kernel) = (uniform(2, 80, 2), gaussian(0.2));
    let y = wavy(&points);
    let problem = Problem::new(points.as_ref())
        .kernel(&kernel)
        .targets(&y, 0.05);
    let mut chosen = Vec::new();
    for step in Greedy::new(5, 1000).unwrap().steps(&problem).unwrap() {
        let elbo = |index| {
            Cholesky::new(&kernel, &points, &[&chosen[..], &[index]].concat()).elbo(&y, 0.05)
        };
        let others = (0..80).filter(|index| !chosen.contains(index));
        assert_eq!(others.map(elbo).fold(f64::MIN, f64::max), elbo(step.index));
        chosen.push(step.index);
    }
}

#[test]
fn a_nearly_singular_kernel_matrix_is_no_failure() {
    let points = Mat::from_fn(1, 100, |_, j| j as f64 / 99.0);
    let y = wavy(&points);
    for seed in 0..50 {
        let problem = Problem::new(points.as_ref())
            .kernel(&SqExponential)
            .targets(&y, 0.01)
            .seed(seed);
        let steps = Greedy::new(10, 5).unwrap().steps(&problem).unwrap();
        let chosen = Selection::from_indices(
            points.as_ref(),
            steps.iter().map(|step| step.index).collect(),
        );
        let quality = Quality::measure(&problem, chosen.points.as_ref()).unwrap();
        assert!(quality.residual_variance.unwrap().largest < 1e-8 && quality.separation > 0.0);
    }
}

#[test]
fn measures_equal_their_dense_formulas() {
    let (points, kernel) = (
        uniform(3, 5000, 3),
        gaussian(0.4).with_variance(2.0).unwrap(),
    );
    let weights: Vec<f64> = (0..5000).map(|j| f64::from(j % 3)).collect();
    let mean = |values: &[f64]| vecmath::dot(values, &weights) / weights.iter().sum::<f64>();
    let pivots: Vec<usize> = (0..41).collect();
    let z = points.subcols(0, 41).to_owned();
    let problem = Problem::new(points.as_ref())
        .kernel(&kernel)
        .weights(&weights);
    let quality = Quality::measure(&problem, z.as_ref()).unwrap();

    let dense = Cholesky::new(&kernel, &points, &pivots);
    assert_near(
        quality.residual_variance.unwrap().mean,
        mean(&dense.residuals),
        1e-12,
    );
    assert_near(
        quality.residual_variance.unwrap().largest,
        dense.largest(),
        1e-11,
    );
    let squares: Vec<f64> = distances_to(&z, &points).iter().map(|d| d * d).collect();
    assert_near(quality.mean_squared_distance, mean(&squares), 1e-14);
    assert_near(
        quality.covering_radius.powi(2),
        squares.into_iter().fold(0.0, f64::max),
        1e-14,
    );
    assert_near(quality.separation, separation(&z), 1e-14);
    assert_eq!(quality.elbo, None);
}

#[test]
fn the_elbo_spans_blocks_and_ignores_repeated_points() {
    let (points, kernel) = (uniform(2, 2100, 4), gaussian(0.3));
    let y = wavy(&points);
    let problem = Problem::new(points.as_ref())
        .kernel(&kernel)
        .targets(&y, 0.2);
    let z = Selection::from_indices(points.as_ref(), (0..30).map(|j| j % 13).collect()).points;
    let quality = Quality::measure(&problem, z.as_ref()).unwrap();
    let dense = Cholesky::new(&kernel, &points, &Vec::from_iter(0..13));
    assert_near(quality.elbo.unwrap(), dense.elbo(&y, 0.2), 1e-7);
    assert_eq!(quality.separation, 0.0);
}

#[test]
fn unusable_inducing_points_are_named() {
    let points = line(&[0.0, 1.0]);
    let problem = Problem::new(points.as_ref());
    for z in [line(&[]), line(&[f64::NAN]), uniform(2, 1, 0)] {
        assert!(matches!(
            Quality::measure(&problem, z.as_ref()),
            Err(Error::Inducing(_))
        ));
    }
    let quality = Quality::measure(&problem, line(&[0.25]).as_ref()).unwrap();
    assert_eq!(
        (quality.covering_radius, quality.separation),
        (0.75, f64::INFINITY)
    );
    assert_eq!(quality.residual_variance, None);
}
