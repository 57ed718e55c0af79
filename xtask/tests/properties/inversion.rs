//! Fits of random shapes, through inversion, refinement and the model file.

use gllim::faer::Mat;
use gllim::forward_models::{RefineSettings, TestModel, evaluate};
use gllim::gllim_core::{CovarianceKind, EmSettings, Fit, RepairKind};
use gllim::run_control::Silent;
use gllim::{FitSettings, Noise, Trained, Training};
use proptest::prelude::*;

use crate::support::{on_threads, seeded, uniform};

#[derive(Debug)]
struct Problem {
    x: Mat<f64>,
    y: Mat<f64>,
    settings: FitSettings,
}

impl Problem {
    fn fit(&self) -> Fit {
        self.settings
            .fit(self.x.as_ref(), self.y.as_ref(), &Silent)
            .unwrap()
    }
}

fn kind() -> impl Strategy<Value = CovarianceKind> {
    proptest::sample::select(
        &[
            CovarianceKind::Full,
            CovarianceKind::Diag,
            CovarianceKind::Iso,
        ][..],
    )
}

prop_compose! {
    /// Noisy waves in x, with any pair of covariances.
    fn problem()(
        (parameters, bands, count) in (1..5usize, 1..30usize, 300..3000usize),
        (components, hidden) in (1..12usize, 0..4usize),
        (gamma, sigma) in (kind(), kind()),
        noise in -3.0..0.0f64,
        seed in 0..1000u64,
    ) -> Problem {
        let (x, jitter) = (uniform(parameters, count, seed), uniform(bands, count, seed + 1));
        let rates = uniform(bands, parameters, seed + 2);
        let phases = gllim::vecmath::dense::product(rates.as_ref(), x.as_ref());
        let y = Mat::from_fn(bands, count, |i, n| {
            (3.0 * phases[(i, n)]).sin() + 10f64.powf(noise) * jitter[(i, n)]
        });
        let settings = FitSettings {
            n_components: Some(components),
            n_hidden: Some(hidden.min(bands)),
            em: EmSettings { max_iter: 6, tol: 0.0, ..EmSettings::default() },
            seed,
            ..FitSettings::with_structures(gamma, sigma)
        };
        Problem { x, y, settings }
    }
}

fn close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-8 * (1.0 + a.abs())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn the_joint_density_is_evidence_times_posterior(problem in problem()) {
        let Fit { model, report } = problem.fit();
        let (x, y) = (problem.x.as_ref(), problem.y.as_ref());
        let joint = model.log_likelihood(x, y).unwrap();
        let posterior = model.invert(y, Noise::None, &Silent).unwrap();
        let conditional = posterior.log_density(x, &Silent).unwrap();
        for (n, joint) in joint.iter().enumerate() {
            let product = posterior.log_evidence()[n] + conditional[n];
            prop_assert!(close(*joint, product), "sample {n}: {joint} and {product}");
        }
        prop_assert!(close(report.log_likelihood(), joint.iter().sum::<f64>() / joint.len() as f64));
    }

    #[test]
    fn the_likelihood_falls_only_at_a_reported_reseeding_or_drop(problem in problem()) {
        let report = problem.fit().report;
        let mut before = report.initial_log_likelihood;
        for (iteration, &after) in (1..).zip(&report.history) {
            let mut repairs = report.repairs.iter().filter(|repair| repair.iteration == iteration);
            let excused = repairs.any(|repair| repair.kind != RepairKind::Regularised);
            prop_assert!(excused || after >= before || close(before, after), "{report:?}");
            before = after;
        }
    }

    #[test]
    fn shared_noise_equals_the_same_noise_for_each_observation(problem in problem()) {
        let model = problem.fit().model;
        let mut y = problem.y.subcols(0, 50).to_owned();
        y[(0, 7)] = f64::NAN;
        let sds = Mat::full(y.nrows(), y.ncols(), 0.05);
        let shared = model.invert(y.as_ref(), Noise::Uniform(0.05), &Silent).unwrap();
        let each = model.invert(y.as_ref(), Noise::PerObservation(sds.as_ref()), &Silent).unwrap();
        prop_assert!((shared.mean() - each.mean()).norm_max() < 1e-8);
        prop_assert!(shared.log_evidence().iter().zip(each.log_evidence()).all(|(a, b)| close(*a, *b)));
    }

    #[test]
    fn threads_and_the_model_file_change_no_bit(problem in problem()) {
        let trained = Trained::from(on_threads(1, || problem.fit()));
        let bytes = gllim_io::model_to_bytes(&on_threads(3, || problem.fit()).into()).unwrap();
        let loaded = gllim_io::model_from_bytes(&bytes).unwrap();
        prop_assert_eq!(loaded.model().parameters(), trained.model().parameters());
        let rows = |trained: &Trained| {
            let inversion = trained.inversion(Noise::Uniform(0.01), None).unwrap();
            inversion.summarise(0, problem.y.as_ref(), None, &Silent).unwrap()
        };
        prop_assert!(on_threads(1, || rows(&trained)) == on_threads(3, || rows(&loaded)));
    }
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn the_whole_job_fits_the_data_with_the_same_bits_on_any_threads(seed in 0..1000u64) {
        let y = evaluate(&TestModel, uniform(4, 6, seed).as_ref()).unwrap();
        let y = gllim::faer::MatRef::from_column_major_slice(&y, 9, 6);
        let training = Training { n_samples: 5000, ..Training::default() }.seed(seed);
        let refining = RefineSettings { seed, ..RefineSettings::default() };
        let job = || gllim::invert(&TestModel, y, Noise::Uniform(0.01), &training, refining, &Silent).unwrap();
        let results = on_threads(1, job);
        prop_assert!(results.iter().all(|result| result.chi2 < 0.1));
        prop_assert!(results == on_threads(2, job));
    }
}
