//! Values computed with dense formulas in NumPy.

use faer::Mat;
use inducing_offline::{GreedyVarSelection, KDpp, Problem, Quality, Selector, StdDpp};
use serde_json::{Value, from_value};

use crate::laws::{assert_law, sorted};
use crate::{assert_near, gaussian, indices};

fn reference() -> (Value, Mat<f64>) {
    let all: Value = serde_json::from_str(include_str!("../data/reference.json")).unwrap();
    let rows: Vec<Vec<f64>> = from_value(all["x"].clone()).unwrap();
    (all, Mat::from_fn(2, rows.len(), |i, j| rows[j][i]))
}

#[test]
fn pivots_trace_and_elbo_match() {
    let (all, points) = reference();
    let number = |name: &str| all[name].as_f64().unwrap();
    let y: Vec<f64> = from_value(all["y"].clone()).unwrap();
    let kernel = gaussian(number("lengthscale"));
    let problem = Problem::new(points.as_ref())
        .kernel(&kernel)
        .targets(&y, number("noise_variance"));

    let chosen = GreedyVarSelection::new(20)
        .unwrap()
        .select(&problem)
        .unwrap();
    assert_eq!(
        chosen.indices,
        from_value(all["greedy_variance_pivots"].clone()).unwrap()
    );
    let quality = Quality::measure(&problem, chosen.points.as_ref()).unwrap();
    assert_near(
        quality.residual_variance.unwrap().mean * 50.0,
        number("trace_left"),
        1e-11,
    );
    assert_near(quality.elbo.unwrap(), number("elbo_of_those_pivots"), 1e-10);
}

#[test]
fn determinantal_draws_match() {
    let (all, points) = reference();
    let case = &all["dpp_on_first_6"];
    let subsets: Vec<Vec<usize>> = from_value(case["subsets"].clone()).unwrap();
    let probabilities: Vec<f64> = from_value(case["probabilities"].clone()).unwrap();
    let kernel = gaussian(case["lengthscale"].as_f64().unwrap());
    let problem = Problem::new(points.subcols(0, 6)).kernel(&kernel);
    let selectors: [(&dyn Selector, _); 2] = [(&StdDpp, 1..=6), (&KDpp::new(3).unwrap(), 3..=3)];
    for (selector, sizes) in selectors {
        let law = subsets.iter().cloned().zip(probabilities.iter().copied());
        let law = law
            .filter(|(subset, _)| sizes.contains(&subset.len()))
            .collect();
        assert_law(law, |seed| sorted(indices(selector, &problem.seed(seed))));
    }
}
