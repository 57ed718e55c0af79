use gllim::faer::Mat;
use gllim::inducing_offline::{CoverTree, GreedyVarSelection, KMeans, Problem, Selector};
use gllim::inducing_online::OnlineState;
use gllim::kernels::{AnyKernel, Kernel, Matern32, SqExponential, median_distance_in, spreads};
use gllim::run_control::{Silent, stream};
use gllim::select::{Algorithm, AnySelector, AnyState, Error, KernelSettings, Settings};
use rand::RngExt;

fn points() -> Mat<f64> {
    let mut rng = stream(0, 0);
    Mat::from_fn(2, 300, |_, _| rng.random())
}

fn with_defaults(algorithm: Algorithm) -> AnySelector {
    let uses = |setting| algorithm.settings().contains(&setting);
    let settings = Settings {
        m: uses("m").then_some(6),
        eps: uses("eps").then_some(0.3),
        ..Settings::default()
    };
    AnySelector::new(algorithm, settings).unwrap()
}

#[test]
fn every_algorithm_runs_by_name_with_its_defaults() {
    let (points, y) = (points(), [1.0; 300]);
    let problem = Problem::new(points.as_ref()).targets(&y, 0.1);
    for algorithm in Algorithm::ALL {
        assert_eq!(algorithm.name().parse(), Ok(algorithm));
        assert_eq!(format!("{algorithm:?}").parse(), Ok(algorithm));
        let selector = with_defaults(algorithm);
        let selection = selector.select(&problem).unwrap();
        assert!(selection.points.ncols() > 0);
        match selector.start(points.as_ref(), None, 0, &Silent) {
            Ok(state) => {
                assert_eq!(state.algorithm(), algorithm);
                assert_eq!(state.kernel().is_some(), algorithm.needs_kernel());
                assert_eq!(state.points().unwrap(), selection.points);
                let text = serde_json::to_string(&state).unwrap();
                assert_eq!(serde_json::from_str::<AnyState>(&text).unwrap(), state);
            }
            Err(error) => assert!(!algorithm.is_online() && error == Error::NotOnline(algorithm)),
        }
    }
}

#[test]
fn defaults_are_the_selectors_own() {
    let points = points();
    let bare = Problem::new(points.as_ref());
    let spreads = spreads(points.as_ref());
    let median = median_distance_in(points.as_ref(), &spreads).unwrap();
    let lengthscales = spreads.iter().map(|spread| spread * median).collect();
    let kernel = SqExponential.with_lengthscales(lengthscales).unwrap();
    let direct: [(_, &dyn Selector); 3] = [
        (Algorithm::KMeans, &KMeans::new(6).unwrap()),
        (Algorithm::CoverTree, &CoverTree::new(0.3).unwrap()),
        (
            Algorithm::GreedyVarSelection,
            &GreedyVarSelection::new(6).unwrap(),
        ),
    ];
    for (algorithm, selector) in direct {
        let expected = selector.select(&bare.kernel(&kernel)).unwrap();
        assert_eq!(with_defaults(algorithm).select(&bare).unwrap(), expected);
    }
}

#[test]
fn the_default_kernel_tells_m_points_apart() {
    let points = points();
    for algorithm in [
        Algorithm::KDpp,
        Algorithm::GreedyVarSelection,
        Algorithm::RpCholesky,
    ] {
        let selector = AnySelector::new(
            algorithm,
            Settings {
                m: Some(100),
                ..Settings::default()
            },
        )
        .unwrap();
        for dimension in [1, 2] {
            let selection = selector
                .select(&Problem::new(points.subrows(0, dimension)))
                .unwrap();
            assert_eq!(
                selection.points.ncols(),
                100,
                "{algorithm} in dimension {dimension}"
            );
        }
    }
}

#[test]
fn a_kernel_is_built_from_its_name() {
    let mut settings = KernelSettings {
        family: "Matern_32".parse().unwrap(),
        lengthscale: vec![1.0, 2.0],
        variance: Some(3.0),
        alpha: None,
    };
    let expected = Matern32
        .with_lengthscales(vec![1.0, 2.0])
        .unwrap()
        .with_variance(3.0)
        .unwrap();
    assert_eq!(
        settings.build(points().as_ref()),
        Ok(AnyKernel::from(expected))
    );
    settings.alpha = Some(1.0);
    let error = settings.build(points().as_ref()).unwrap_err();
    assert_eq!(error.to_string(), "matern32 has no setting alpha");
}

#[test]
fn wrong_settings_are_named() {
    let message = |algorithm, settings| {
        AnySelector::new(algorithm, settings)
            .unwrap_err()
            .to_string()
    };
    let none = Settings::default();
    assert_eq!(message(Algorithm::KDpp, none), "kdpp needs the setting m");
    assert_eq!(
        message(Algorithm::Oips, Settings { m: Some(3), ..none }),
        "oips has no setting m"
    );
    assert!(
        message(
            Algorithm::Oips,
            Settings {
                rho: Some(f64::NAN),
                ..none
            }
        )
        .starts_with("rho must")
    );
    assert!(message(Algorithm::Webscale, Settings { m: Some(0), ..none }).starts_with("m must"));
    assert!(
        "dpp"
            .parse::<Algorithm>()
            .unwrap_err()
            .to_string()
            .contains("std-dpp, kdpp")
    );
}
