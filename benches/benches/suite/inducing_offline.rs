use inducing_offline::kernels::{Kernel, SqExponential};
use inducing_offline::{
    CoverTree, Greedy, GreedyVarSelection, Problem, Quality, RandomSubset, RpCholesky, Selector,
};

use crate::data::uniform;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    let points = uniform(4, 20_000, 0);
    let y: Vec<f64> = points.row(0).iter().map(|x| (5.0 * x).sin()).collect();
    let weights: Vec<f64> = points.row(1).iter().copied().collect();
    let kernel = SqExponential.with_lengthscale(0.3).unwrap();
    let problem = Problem::new(points.as_ref()).kernel(&kernel);
    let regression = problem.targets(&y, 0.1);

    let cases: [(&str, &dyn Selector, Problem); 6] = [
        (
            "greedy_variance",
            &GreedyVarSelection::new(150).unwrap(),
            problem,
        ),
        (
            "greedy_variance_tiled",
            &GreedyVarSelection::new(60).unwrap(),
            problem,
        ),
        ("rp_cholesky", &RpCholesky::new(300).unwrap(), problem),
        ("greedy", &Greedy::new(20, 20).unwrap(), regression),
        ("cover_tree", &CoverTree::new(0.15).unwrap(), problem),
        (
            "weighted_subset",
            &RandomSubset::new(100).unwrap(),
            problem.weights(&weights),
        ),
    ];
    for (name, selector, problem) in cases {
        timer.time(name, || selector.select(&problem).unwrap());
    }
    let inducing = points.subcols(0, 100);
    timer.time("quality", || {
        Quality::measure(&regression, inducing).unwrap()
    });
}
