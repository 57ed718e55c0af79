use std::sync::Arc;

use inverse_problem::conformance::check_prior;
use inverse_problem::faer::{Mat, mat};
use inverse_problem::normal::{cdf, scores_to_unit, unit_to_scores};
use inverse_problem::priors::{Dirichlet, Normal, Tabulated};
use inverse_problem::{AnyPrior, Coordinate, Design, Prior, Priors};
use statrs::distribution::{self, ContinuousCDF};

fn parse(text: &str) -> Arc<dyn Prior> {
    let built = text.parse::<AnyPrior>().and_then(AnyPrior::build);
    built.unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn priors(entries: &[&str]) -> Result<Priors, inverse_problem::Error> {
    entries.iter().try_fold(Priors::default(), |priors, entry| {
        let (names, prior) = entry.split_once('=').unwrap();
        priors.with_stored(names.split(','), prior.parse()?)
    })
}

fn at_score(prior: &dyn Prior, z: f64) -> f64 {
    let mut value = [z];
    prior.scores_to_physical(&mut value);
    value[0]
}

/// Scores to ±`reach` that fall between the knots of a table.
fn scores(reach: f64) -> impl Iterator<Item = f64> {
    (-97..=97).map(move |step| f64::from(step) / 97.0 * reach)
}

#[test]
fn the_normal_quantile_undoes_the_distribution_function() {
    let z: Vec<f64> = (0..=3700).map(|step| f64::from(step) / -100.0).collect();
    let mut values = z.clone();
    scores_to_unit(&mut values);
    assert!((z.iter().zip(&values)).all(|(&z, u)| (u / cdf(z) - 1.0).abs() < 1e-12));
    unit_to_scores(&mut values);
    for (z, found) in z.iter().zip(values) {
        assert!((z - found).abs() < 1e-11 * (1.0 - z), "{z} {found}");
    }
    let mut ends = [0.0, 0.5, 1.0, 0.975, -0.1];
    unit_to_scores(&mut ends);
    assert_eq!(ends[..3], [f64::NEG_INFINITY, 0.0, f64::INFINITY]);
    assert!((ends[3] - 1.959963984540054).abs() < 1e-11 && ends[4].is_nan());
}

#[test]
fn every_prior_conforms() {
    for text in [
        "-2:3",
        "log-uniform:1e-4,1e4",
        "periodic:0,360",
        "normal:3,0.5",
        "log-normal:-1,2",
        "truncated-normal:1,2,0,inf",
        "truncated-normal:0,1,-inf,-8",
        "truncated-normal:5,0.01,0,10",
        "truncated-normal:0,1000,1,2",
        "beta:0.5,0.5",
        "beta:200,3,-1,1",
        "gamma:0.05,2",
        "gamma:1e6,1e-6",
        "multivariate-normal:1,2,4,1,1,2",
        "dirichlet:1,0.4,7,2",
    ] {
        println!("{text}");
        check_prior(&*parse(text));
        let stored: AnyPrior = text.parse().unwrap();
        assert_eq!(stored.to_string().parse::<AnyPrior>().unwrap(), stored);
    }
    check_prior(&*AnyPrior::Albedo.build().unwrap());
}

/// The mass beyond each quantile, on its nearer side, must be that beyond its score.
fn check_tails(prior: &dyn Prior, reach: f64, tails: impl Fn(f64) -> [f64; 2]) {
    let [low, high] = prior.support(0);
    for z in scores(reach) {
        let x = at_score(prior, z);
        let resolved =
            |bound: f64| bound.is_infinite() || (x - bound).abs() > 1e-9 * bound.abs().max(1e-5);
        let error = tails(x)[usize::from(z > 0.0)] / cdf(-z.abs()) - 1.0;
        assert!(
            error.abs() < 2e-5 || !resolved(low) || !resolved(high),
            "{:?} at {z}: {error}",
            prior.stored().unwrap().to_string()
        );
    }
}

#[test]
fn quantiles_match_distribution_functions_to_twelve_sds() {
    for (a, b) in [
        (1.0, 1.0),
        (0.3, 0.6),
        (2.0, 5.0),
        (400.0, 30.0),
        (0.05, 10.0),
    ] {
        let law = distribution::Beta::new(a, b).unwrap();
        check_tails(&*parse(&format!("beta:{a},{b}")), 12.0, |x| {
            [law.cdf(x), law.sf(x)]
        });
    }
    for shape in [0.05, 0.5, 1.0, 7.5, 3000.0] {
        let law = distribution::Gamma::new(shape, 1.0 / 3.0).unwrap();
        check_tails(&*parse(&format!("gamma:{shape},3")), 12.0, |x| {
            [law.cdf(x), law.sf(x)]
        });
    }
    for (a, b) in [
        (-1.0, 2.0),
        (0.0, f64::INFINITY),
        (-40.0, -6.0),
        (-9.0, 9.0),
    ] {
        let prior = parse(&format!("truncated-normal:0,1,{a},{b}"));
        let between = |a: f64, b: f64| match b - a {
            gap @ ..1e-5 => gap * (-(a + b).powi(2) / 8.0).exp() / std::f64::consts::TAU.sqrt(),
            _ if a > 0.0 => cdf(-a) - cdf(-b),
            _ => cdf(b) - cdf(a),
        };
        check_tails(&*prior, 12.0, |x| {
            [between(a, x), between(x, b)].map(|p| p / between(a, b))
        });
    }
}

#[test]
fn extreme_shapes_keep_their_means() {
    for (text, mean) in [
        ("x=gamma:0.001,1000", 1.0),
        ("x=gamma:1e7,1e-7", 1.0),
        ("x=beta:0.001,5", 0.001 / 5.001),
        ("x=beta:1e7,1e7", 0.5),
        ("x=beta:1e7,0.5", 1.0),
        ("x=beta:0.01,0.03", 0.25),
        ("x=beta:0.001,0.001", 0.5),
    ] {
        let prior = priors(&[text]).unwrap();
        let steps = (-8000..=8000).map(|step| f64::from(step) / 1000.0);
        let mut values = Mat::from_fn(1, 16_001, |_, j| j as f64 / 1000.0 - 8.0);
        prior.scores_to_physical(values.as_mut());
        let weighted = steps
            .zip(values.row(0).iter())
            .map(|(z, x)| x * (cdf(z + 5e-4) - cdf(z - 5e-4)));
        let found: f64 = weighted.sum();
        assert!((found / mean - 1.0).abs() < 5e-3, "{text}: {found}");
    }
}

#[test]
fn a_table_follows_heavy_tails() {
    let cauchy = |z: f64| z.signum() / (std::f64::consts::PI * cdf(-z.abs())).tan();
    let quantiles = Tabulated::scores().into_iter().map(cauchy).collect();
    let line = [f64::NEG_INFINITY, f64::INFINITY];
    let prior = Tabulated::new(line, Coordinate::Score, quantiles).unwrap();
    check_prior(&prior);
    check_tails(&prior, 11.9, |x| {
        [(1.0 / x.abs()).atan() / std::f64::consts::PI; 2]
    });
    let steps = Tabulated::scores().into_iter().map(f64::round).collect();
    assert!(Tabulated::new(line, Coordinate::Score, steps).is_err());
}

#[test]
fn blocks_have_their_moments() {
    let prior = priors(&[
        "a,b,c=dirichlet:1,2,5",
        "k=3",
        "p,q=multivariate-normal:1,2,4,1,1,2",
    ])
    .unwrap();
    let count = 1 << 14;
    let unit = Design::Sobol.points(count, 5, 1).unwrap();
    let mut x = Mat::from_fn(5, count, |i, j| unit[5 * j + i]);
    prior.to_physical(x.as_mut());
    assert!(
        x.col_iter()
            .all(|x| (x[0] + x[1] + x[2] - 1.0).abs() < 1e-14)
    );
    let means = [0.125, 0.25, 0.625, 1.0, 2.0];
    let expected = |i: usize, j: usize| match (i, j) {
        (..3, ..3) => means[i] * (f64::from(i == j) - means[j]) / 9.0,
        (3.., 3..) => [[4.0, 1.0], [1.0, 2.0]][i - 3][j - 3],
        _ => 0.0,
    };
    for (i, j) in (0..5).flat_map(|i| (0..5).map(move |j| (i, j))) {
        let sum: f64 = x
            .col_iter()
            .map(|x| (x[i] - means[i]) * (x[j] - means[j]))
            .sum();
        let scale = (expected(i, i) * expected(j, j)).sqrt();
        assert!((sum / count as f64 - expected(i, j)).abs() < 3e-3 * scale);
        assert!((prior.means()[i] - means[i]).abs() < 2e-3 * expected(i, i).sqrt());
        assert!((prior.sds()[i].powi(2) / expected(i, i) - 1.0).abs() < 0.01);
    }
    assert_eq!(
        (prior.n_parameters(), prior.n_free(), prior.n_columns()),
        (5, 4, 6)
    );
}

#[test]
fn priors_are_replaced_by_name_and_survive_serialisation() {
    let own = priors(&["a=0:1", "b=2", "c=truncated-normal:0,1,0,inf", "d=0:1"]).unwrap();
    let changed = own
        .replaced(&priors(&["d,a=dirichlet:1,1", "b=1:3", "c=7"]).unwrap())
        .unwrap();
    assert_eq!(changed.to_string(), "d,a=dirichlet:1,1 b=1:3 c=7");
    assert_eq!(
        changed.complete(mat![[0.25], [0.75], [2.0]].as_ref()),
        [0.25, 0.75, 2.0, 7.0]
    );
    for prior in [&own, &changed] {
        let copy: Priors = serde_json::from_str(&serde_json::to_string(prior).unwrap()).unwrap();
        assert_eq!(&copy, prior);
    }
    let refusal = |entry| {
        changed
            .replaced(&priors(&[entry]).unwrap())
            .unwrap_err()
            .to_string()
    };
    assert!(refusal("e=1").contains("no parameter \"e\": the model has d, a, b, c"));
    assert!(refusal("a=0:1").contains("change all of them or none"));
}

#[test]
fn a_prior_of_your_own_is_stored_as_a_table() {
    #[derive(Debug)]
    struct Exponential;
    impl Prior for Exponential {
        fn to_physical(&self, values: &mut [f64]) {
            values.iter_mut().for_each(|u| *u = -u.ln());
        }
        fn to_unit(&self, values: &mut [f64]) {
            values.iter_mut().for_each(|x| *x = (-*x).exp());
        }
        fn support(&self, _: usize) -> [f64; 2] {
            [0.0, f64::INFINITY]
        }
    }
    check_prior(&Exponential);
    assert!(matches!(Exponential.stored(), Ok(AnyPrior::Tabulated(_))));
}

#[test]
fn bad_priors_are_named() {
    for (entry, expected) in [
        (
            "lai=normal:1,0",
            "the prior of lai: sd must be finite and above 0",
        ),
        (
            "t=3:1",
            "the prior of t: each pair of bounds must be finite and rising",
        ),
        (
            "t=log-uniform:0,1",
            "lower bound must be finite and above 0",
        ),
        ("t=nan", "a fixed value must be finite"),
        ("t=beta:0,1", "a must be from 0.001"),
        ("t=truncated-normal:0,1,50,60", "within 30 sds"),
        (
            "a,b=dirichlet:1,1,1",
            "the prior of a, b: expected 3 names, but found 2",
        ),
        (
            "a,b=multivariate-normal:0,0,1,2,2,1",
            "covariance is not positive definite",
        ),
        (
            "a,b=multivariate-normal:0,0,1,0,0.5,1",
            "not symmetric at (1, 0)",
        ),
        ("a,a=dirichlet:1,1", "\"a\" is repeated"),
        ("a=cauchy:0,1", "but is cauchy with 2 numbers"),
    ] {
        let message = priors(&[entry]).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    assert!(Normal::new(f64::NAN, 1.0).is_err() && Dirichlet::new(vec![1.0]).is_err());
}
