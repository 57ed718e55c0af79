//! Every selector on random points, through the quality measures, saved states and GLLiM.

use gllim::FitSettings;
use gllim::faer::Mat;
use gllim::gllim_core::Start;
use gllim::inducing_offline::{Problem, Quality};
use gllim::inducing_online::OnlineState;
use gllim::kernels::AnyKernel;
use gllim::run_control::Silent;
use gllim::select::{Algorithm, AnySelector, KernelFamily, KernelSettings, Settings};
use proptest::prelude::*;

use crate::support::{on_threads, seeded, uniform};

#[derive(Debug)]
struct Case {
    points: Mat<f64>,
    kernel: AnyKernel,
    size: usize,
    seed: u64,
}

prop_compose! {
    fn case()(
        (dimension, count, size) in (1..4usize, 60..400usize, 2..7usize),
        family in proptest::sample::select(&KernelFamily::ALL[..]),
        lengthscale in 0.1..0.3f64,
        seed in 0..1000u64,
    ) -> Case {
        let points = uniform(dimension, count, seed);
        let settings = KernelSettings { family, lengthscale: vec![lengthscale], ..KernelSettings::default() };
        Case { kernel: settings.build(points.as_ref()).unwrap(), points, size, seed }
    }
}

impl Case {
    fn selector(&self, algorithm: Algorithm) -> AnySelector {
        let takes = |name| algorithm.settings().contains(&name);
        let settings = Settings {
            m: takes("m").then_some(self.size),
            eps: takes("eps").then_some(0.2),
            ..Settings::default()
        };
        AnySelector::new(algorithm, settings).unwrap()
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_selection_is_distinct_repeatable_and_bounds_the_evidence(case in case()) {
        let targets: Vec<f64> = case.points.row(0).iter().map(|x| (5.0 * x).sin()).collect();
        let problem = Problem::new(case.points.as_ref()).kernel(&case.kernel).seed(case.seed);
        let problem = problem.targets(&targets, 0.1);
        let evidence = Quality::measure(&problem, case.points.as_ref()).unwrap().elbo.unwrap();
        for algorithm in Algorithm::ALL {
            let select = || case.selector(algorithm).select(&problem).unwrap().points;
            let chosen = on_threads(1, select);
            prop_assert!(chosen == on_threads(3, select), "{algorithm}");
            let quality = Quality::measure(&problem, chosen.as_ref()).unwrap();
            prop_assert!(quality.separation > 0.0, "{algorithm}");
            prop_assert!(quality.elbo.unwrap() <= evidence + 1e-6, "{algorithm}");
        }
    }

    #[test]
    fn a_state_from_offline_points_resumes_from_its_file(case in case()) {
        let problem = Problem::new(case.points.as_ref()).kernel(&case.kernel).seed(case.seed);
        let given = case.selector(Algorithm::KMeans).select(&problem).unwrap().points;
        let (first, second) = case.points.split_at_col(25);
        for algorithm in Algorithm::ALL.into_iter().filter(|algorithm| algorithm.is_online()) {
            let kernel = algorithm.needs_kernel().then(|| case.kernel.clone());
            let mut state = case.selector(algorithm).start_from(given.as_ref(), kernel, case.seed).unwrap();
            state.update(first).unwrap();
            let mut loaded = gllim_io::state_from_bytes(&gllim_io::state_to_bytes(&state).unwrap()).unwrap();
            state.update(second).unwrap();
            loaded.update(second).unwrap();
            prop_assert!(state.points().unwrap() == loaded.points().unwrap(), "{algorithm}");
        }
    }

    #[test]
    fn selected_points_start_a_gllim(case in case()) {
        let x = case.points.as_ref();
        let y = Mat::from_fn(2, x.ncols(), |band, n| (x[(0, n)] * (2 + band) as f64).cos());
        let problem = Problem::new(x).kernel(&case.kernel).seed(case.seed);
        let centres = case.selector(Algorithm::RpCholesky).select(&problem).unwrap().points;
        let settings = FitSettings { start: Start::Centres(centres), ..FitSettings::default() };
        let model = settings.fit(x, y.as_ref(), &Silent).unwrap().model;
        let predicted = model.forward(x, gllim::Noise::None).unwrap();
        let means = predicted.mean(&Silent).unwrap();
        let means = gllim::faer::MatRef::from_column_major_slice(&means, 2, x.ncols());
        prop_assert!((means - &y).norm_l2() < 0.25 * y.norm_l2());
    }
}
