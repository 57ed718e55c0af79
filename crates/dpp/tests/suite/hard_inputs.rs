use dpp::faer::{Mat, mat};
use dpp::kernels::{Kernel, KernelError, SqExponential};
use dpp::run_control::{Cancelled, Progress, Silent};
use dpp::{DppError, EXACT_LIMIT, Given, Sampler, sample, sample_given, sample_k};

use crate::enumeration::uniform;

#[test]
fn a_close_pair_is_rare() {
    let points = mat![[0.0, 0.1, 3.0]];
    let draw = |seed| sample_k(&SqExponential, points.as_ref(), 2, seed, &Silent).unwrap();
    let close = (0..20_000)
        .filter(|&seed| draw(seed).indices == [0, 1])
        .count();
    assert!((70..=130).contains(&close), "{close} in 20,000");
}

#[test]
fn a_size_above_the_rank_is_refused() {
    let points = mat![[0.0, 0.0, 1.0, 1.0]];
    for limit in [0, EXACT_LIMIT] {
        let sampler = Sampler::new(&SqExponential, &Silent).exact_up_to(limit);
        let error = sampler.sample_k(points.as_ref(), 3, 0).unwrap_err();
        assert_eq!(error, DppError::Rank { rank: 2, wanted: 3 });
    }
}

#[test]
fn every_size_is_drawn_or_refused_for_its_rank() {
    let points = uniform(1, 300, 0);
    let kernel = SqExponential.with_lengthscale(0.2).unwrap();
    for limit in [0, EXACT_LIMIT] {
        let sampler = Sampler::new(&kernel, &Silent).exact_up_to(limit);
        for (size, seed) in (10..24).flat_map(|size| (0..3).map(move |seed| (size, seed))) {
            match sampler.sample_k(points.as_ref(), size, seed) {
                Ok(draw) => assert_eq!(draw.indices.len(), size),
                Err(DppError::Rank { rank, .. }) => assert!((15..size).contains(&rank), "{rank}"),
                Err(other) => panic!("size {size}: {other}"),
            }
        }
    }
}

#[test]
fn the_variance_does_not_change_a_draw_of_fixed_size() {
    let points = uniform(4, 400, 1);
    let draw = |variance| {
        let kernel = SqExponential
            .with_lengthscale(0.3)
            .unwrap()
            .with_variance(variance)
            .unwrap();
        sample_k(&kernel, points.as_ref(), 100, 7, &Silent).unwrap()
    };
    assert_eq!(draw(1.0).indices.len(), 100);
    for variance in [1e-4, 1e4, 1e-100, 1e100] {
        assert_eq!(draw(variance), draw(1.0));
    }
}

#[test]
fn equal_points_are_drawn_once() {
    let zeros = Mat::zeros(1, 3);
    let kernel = SqExponential.with_variance(1e13).unwrap();
    let given = Given::new(&kernel, zeros.as_ref()).unwrap();
    for seed in 0..2000 {
        assert_eq!(
            sample(&kernel, zeros.as_ref(), seed, &Silent)
                .unwrap()
                .indices
                .len(),
            1
        );
        let again = sample_given(&kernel, &given, zeros.as_ref(), seed, &Silent).unwrap();
        assert!(again.indices.is_empty());
    }
}

#[test]
fn past_the_limit_a_draw_says_that_it_is_approximate() {
    let points = uniform(3, EXACT_LIMIT + 1, 2);
    let draw = sample_k(&SqExponential, points.as_ref(), 20, 0, &Silent).unwrap();
    assert!(!draw.exact && draw.indices.len() == 20 && draw.indices.is_sorted_by(|a, b| a < b));
    let error = sample_k(&SqExponential, points.as_ref(), 5000, 0, &Silent).unwrap_err();
    assert_eq!(error, DppError::TooLarge);
}

#[test]
fn bad_input_names_its_cause() {
    let points = mat![[0.0, 1.0], [2.0, f64::NAN]];
    let error = sample(&SqExponential, points.as_ref(), 0, &Silent).unwrap_err();
    assert!(matches!(
        error,
        DppError::Kernel(KernelError::Coordinate {
            point: 1,
            coordinate: 1,
            ..
        })
    ));
    let one = points.subcols(0, 1);
    let error = sample_k(&SqExponential, one, 2, 0, &Silent).unwrap_err();
    assert_eq!(error.to_string(), "cannot draw 2 of 1 points");
    assert!(sample(&SqExponential, points.subcols(0, 0), 0, &Silent).is_err());
    let given = Given::new(&SqExponential, Mat::zeros(3, 1).as_ref()).unwrap();
    let error = sample_given(&SqExponential, &given, one, 0, &Silent).unwrap_err();
    assert_eq!(
        error,
        KernelError::Dimension {
            expected: 3,
            found: 2
        }
        .into()
    );
}

#[test]
fn a_function_that_is_no_kernel_is_refused() {
    struct OffDiagonal(f64);
    impl Kernel for OffDiagonal {
        fn value(&self, a: &[f64], b: &[f64]) -> f64 {
            if a == b { 1.0 } else { self.0 }
        }
    }
    for value in [5.0, f64::NAN] {
        let outcome = sample(&OffDiagonal(value), uniform(1, 4, 0).as_ref(), 0, &Silent);
        assert_eq!(outcome, Err(DppError::Indefinite));
    }
}

#[test]
fn an_observer_can_cancel() {
    let stop = |progress: Progress| {
        if progress.done > 0 {
            Err(Cancelled)
        } else {
            Ok(())
        }
    };
    for limit in [0, EXACT_LIMIT] {
        let sampler = Sampler::new(&SqExponential, &stop).exact_up_to(limit);
        assert_eq!(
            sampler.sample(uniform(2, 300, 0).as_ref(), 0),
            Err(Cancelled.into())
        );
    }
}

#[test]
fn threads_change_nothing() {
    let points = uniform(3, 700, 3);
    let kernel = SqExponential.with_lengthscale(0.4).unwrap();
    let given = Given::new(&kernel, uniform(3, 20, 4).as_ref()).unwrap();
    let draws = |threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            [0, EXACT_LIMIT].map(|limit| {
                let sampler = Sampler::new(&kernel, &Silent).exact_up_to(limit);
                [
                    sampler.sample(points.as_ref(), 5).unwrap(),
                    sampler.sample_k(points.as_ref(), 60, 5).unwrap(),
                    sampler.sample_given(&given, points.as_ref(), 5).unwrap(),
                ]
            })
        })
    };
    assert_eq!(draws(1), draws(2));
}
