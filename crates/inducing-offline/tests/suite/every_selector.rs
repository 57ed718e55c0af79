//! What all selectors share.

use faer::Mat;
use inducing_offline::{
    CoverTree, Error, Greedy, GreedyVarSelection, KDpp, KMeans, Problem, Quality, RandomSubset,
    RpCholesky, Selector, StdDpp, conformance,
};
use kernels::{Kernel, SqExponential};

use crate::dense::separation;
use crate::{Brownian, gaussian, line, uniform, wavy};

/// The selectors of `m` points that need a kernel and cannot fail for want of rank.
fn pivoting(m: usize) -> Vec<Box<dyn Selector>> {
    vec![
        Box::new(Greedy::new(m, 5).unwrap()),
        Box::new(GreedyVarSelection::new(m).unwrap()),
        Box::new(RpCholesky::new(m).unwrap()),
    ]
}

fn sized(m: usize) -> Vec<Box<dyn Selector>> {
    let mut all = pivoting(m);
    all.push(Box::new(KMeans::new(m).unwrap()));
    all.push(Box::new(RandomSubset::new(m).unwrap()));
    all.push(Box::new(KDpp::new(m).unwrap()));
    all
}

fn every(m: usize) -> Vec<Box<dyn Selector>> {
    let mut all = sized(m);
    all.push(Box::new(CoverTree::new(0.15).unwrap()));
    all.push(Box::new(CoverTree::new(0.15).unwrap().lloyd(false)));
    all.push(Box::new(StdDpp));
    all
}

#[test]
fn all_conform() {
    for selector in every(10) {
        conformance::check(&*selector);
        conformance::check_with(&*selector, &Brownian);
    }
}

#[test]
fn one_and_two_threads_agree() {
    let (points, kernel) = (uniform(3, 20_000, 1), gaussian(0.4));
    let y = wavy(&points);
    let problem = Problem::new(points.as_ref())
        .kernel(&kernel)
        .targets(&y, 0.1)
        .seed(4);
    let pools = [1, 2].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    });
    for selector in every(25) {
        let [one, two] = pools.each_ref().map(|pool| {
            pool.install(|| {
                let chosen = selector.select(&problem).unwrap();
                (
                    Quality::measure(&problem, chosen.points.as_ref()).unwrap(),
                    chosen,
                )
            })
        });
        assert_eq!(one, two);
    }
}

#[test]
fn no_point_is_returned_twice() {
    let mut selectors = pivoting(3);
    selectors.push(Box::new(KMeans::new(3).unwrap()));
    selectors.push(Box::new(CoverTree::new(0.5).unwrap()));
    for (count, seed) in [(6, 0), (6, 1), (6, 2), (5000, 3)] {
        let points = Mat::from_fn(1, count, |_, j| (2 * j / count) as f64);
        let y = wavy(&points);
        let problem = Problem::new(points.as_ref())
            .kernel(&SqExponential)
            .targets(&y, 0.1)
            .seed(seed);
        for selector in &selectors {
            let z = selector.select(&problem).unwrap().points;
            assert_eq!((z.ncols(), separation(&z)), (2, 1.0));
        }
        assert!(separation(&StdDpp.select(&problem).unwrap().points) >= 1.0);
    }
}

#[test]
fn k_means_follows_the_weights() {
    let points = line(&[0.0, 1.0, 50.0]);
    let problem = Problem::new(points.as_ref()).weights(&[1.0, 3.0, 0.0]);
    assert_eq!(
        KMeans::new(1).unwrap().select(&problem).unwrap().points,
        line(&[0.75])
    );
}

#[test]
fn settings_are_checked() {
    let errors = [
        KMeans::new(0).err(),
        RandomSubset::new(0).err(),
        KDpp::new(0).err(),
        RpCholesky::new(0).err(),
        Greedy::new(1, 0).err(),
        CoverTree::new(0.0).err(),
        CoverTree::new(f64::NAN).err(),
        KMeans::new(1).unwrap().tolerance(-1.0).err(),
        GreedyVarSelection::new(1)
            .unwrap()
            .tolerance(f64::NAN)
            .err(),
    ];
    assert!(
        errors
            .iter()
            .all(|error| matches!(error, Some(Error::Setting { .. })))
    );
}

#[test]
fn bad_problems_are_named() {
    let points = line(&[0.0, 1.0, 2.0]);
    let bare = Problem::new(points.as_ref());
    let whole = bare.kernel(&SqExponential).targets(&[0.0; 3], 1.0);
    for selector in sized(4) {
        assert_eq!(
            selector.select(&whole),
            Err(Error::TooFewPoints {
                wanted: 4,
                available: 3
            })
        );
    }
    let planar = SqExponential.with_lengthscales(vec![1.0, 1.0]).unwrap();
    for selector in pivoting(2) {
        assert_eq!(selector.select(&bare), Err(Error::NoKernel));
        assert_eq!(
            selector.select(&whole.weights(&[1.0; 3])),
            Err(Error::UnusedWeights)
        );
        assert!(matches!(
            selector.select(&whole.kernel(&planar)),
            Err(Error::Kernel(_))
        ));
        assert!(matches!(
            selector.select(&whole.kernel(&Broken)),
            Err(Error::InvalidKernel { .. })
        ));
    }
    let greedy = |problem: Problem| Greedy::new(2, 2).unwrap().select(&problem).unwrap_err();
    assert_eq!(greedy(bare.kernel(&SqExponential)), Error::NoTargets);
    assert_eq!(
        greedy(whole.targets(&[0.0], 1.0)),
        Error::TargetCount {
            targets: 1,
            points: 3
        }
    );
    assert!(matches!(
        greedy(whole.targets(&[0.0, f64::NAN, 0.0], 1.0)),
        Error::InvalidTarget { point: 1, .. }
    ));
    assert!(matches!(
        greedy(whole.targets(&[0.0; 3], 0.0)),
        Error::Setting { .. }
    ));
}

#[test]
fn greedy_refuses_a_factor_that_is_too_large() {
    let (points, y) = (uniform(1, 30_000, 2), vec![0.0; 30_000]);
    let problem = Problem::new(points.as_ref())
        .kernel(&SqExponential)
        .targets(&y, 1.0);
    let result = Greedy::new(30_000, 1).unwrap().select(&problem);
    assert!(matches!(result, Err(Error::TooLarge { .. })));
}

struct Broken;

impl Kernel for Broken {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        if a == b { 1.0 } else { f64::NAN }
    }
}
