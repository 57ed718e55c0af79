//! The two guarantees, for every option.

use faer::Mat;
use inducing_offline::{CoverTree, Problem, Selector};
use rand::RngExt;

use crate::dense::{distances_to, separation};
use crate::{line, uniform};

fn assert_guarantees(points: &Mat<f64>, resolution: f64, seed: u64) {
    for (lloyd, voronoi) in [(true, true), (true, false), (false, true), (false, false)] {
        let tree = CoverTree::new(resolution)
            .unwrap()
            .lloyd(lloyd)
            .voronoi(voronoi);
        let chosen = tree
            .select(&Problem::new(points.as_ref()).seed(seed))
            .unwrap();
        let slack = 1.0 + 1e-14;
        assert!(separation(&chosen.points) * slack > resolution);
        assert!(
            distances_to(&chosen.points, points)
                .iter()
                .all(|&d| d <= resolution * slack)
        );
        assert_eq!(chosen.indices.is_some(), !lloyd);
    }
}

#[test]
fn known_hard_inputs_are_separated_and_covered() {
    for seed in 0..20 {
        assert_guarantees(&line(&[0.0, 40.0, 90.0, 100.0]), 25.0, seed);
        assert_guarantees(&uniform(2, 1000, seed).map(|x| 100.0 * x), 10.0, seed);
        assert_guarantees(&line(&[3.0]), 1.0, seed);
    }
    assert_guarantees(&uniform(2, 300, 0), 1e-300, 0);
    assert_guarantees(&uniform(2, 300, 0), 1e300, 0);
}

#[test]
fn random_inputs_are_separated_and_covered() {
    let shapes: [fn(f64, usize) -> f64; 5] = [
        |x, _| x,
        |x, _| (x * 8.0).floor() / 8.0,
        |x, j| 0.02 * x + (j % 4) as f64,
        |x, j| 0.1 * x + j as f64 / 500.0,
        |x, _| 1e6 + x.powi(8),
    ];
    for seed in 0..100 {
        let mut rng = run_control::stream(seed, 1);
        let (dimension, count) = (rng.random_range(1..10), rng.random_range(1..1500));
        let raw = uniform(dimension, count, seed);
        let points = Mat::from_fn(dimension, count, |i, j| {
            shapes[seed as usize % 5](raw[(i, j)], j)
        });
        assert_guarantees(&points, 0.5f64.powi(rng.random_range(0..7)), seed);
    }
}

#[test]
fn points_enough_for_many_slabs_are_separated_and_covered() {
    let lattice = uniform(2, 6000, 1).map(|x| (x * 32.0).floor() / 32.0);
    assert_guarantees(&lattice, 1.0 / 32.0, 0);
    assert_guarantees(&uniform(1, 20_000, 2), 0.01, 0);
    assert_guarantees(&uniform(3, 8000, 3).map(|x| x.powi(3)), 0.08, 0);
}

#[test]
fn centring_moves_a_node_to_the_middle_of_its_points() {
    let points = line(&[0.0, 0.25, 0.5, 10.0]);
    let chosen = CoverTree::new(1.0)
        .unwrap()
        .select(&Problem::new(points.as_ref()));
    assert_eq!(chosen.unwrap().points, line(&[0.25, 10.0]));
}
