//! The inverse and forward densities of `gllim-core`.

use faer::Mat;
use gllim_core::{CovarianceKind, FitSettings, Gllim, Noise};
use run_control::Silent;

use crate::data::{BANDS, curves, uniform};
use crate::timer::Timer;

fn trained(noise: f64, hidden: usize, sigma: CovarianceKind) -> Gllim {
    let (x, y) = curves(10_000, noise, 0);
    let mut settings = FitSettings {
        n_components: Some(50),
        n_hidden: Some(hidden),
        sigma,
        ..FitSettings::default()
    };
    settings.em.max_iter = 3;
    settings.fit(x.as_ref(), y.as_ref(), &Silent).unwrap().model
}

pub fn benches(timer: &mut Timer) {
    let sds = uniform(BANDS, 2048, 4);
    let sds = Mat::from_fn(BANDS, 2048, |i, j| 0.01 * (1.0 + sds[(i, j)]));
    for (name, noise, hidden, sigma, own_noise_rows) in [
        ("diag", 0.01, 0, CovarianceKind::Diag, 2048),
        ("hidden", 0.01, 6, CovarianceKind::Diag, 2048),
        ("swamped", 30.0, 0, CovarianceKind::Diag, 2048),
        ("full", 0.01, 0, CovarianceKind::Full, 64),
    ] {
        let inverter = trained(noise, hidden, sigma)
            .inverter(Noise::Uniform(0.01))
            .unwrap();
        let y = curves(2048, noise, 2).1;
        for (case, rows, own_noise) in [
            ("shared", 2048, false),
            ("own_noise", own_noise_rows, true),
            ("single", 1, false),
        ] {
            let (y, sds) = (y.subcols(0, rows), own_noise.then(|| sds.subcols(0, rows)));
            timer.time(format!("{case}_{name}"), || {
                inverter.invert(y, sds, &Silent).unwrap()
            });
        }
    }

    let (model, (x, y)) = (
        trained(0.01, 0, CovarianceKind::Diag),
        curves(1024, 0.01, 2),
    );
    let posterior = model
        .invert(y.as_ref(), Noise::Uniform(0.3), &Silent)
        .unwrap();
    timer.time("prepare", || {
        model.invert(y.subcols(0, 1), Noise::None, &Silent).unwrap()
    });
    timer.time("merge", || posterior.merge(2, 1e-10, &Silent).unwrap());
    timer.time("quantiles", || {
        posterior.quantiles(&[0.05, 0.95], &Silent).unwrap()
    });
    timer.time("sample", || posterior.sample(100, 0, 0, &Silent).unwrap());
    timer.time("forward", || {
        model
            .forward(x.as_ref(), Noise::None)
            .unwrap()
            .mean(&Silent)
            .unwrap()
    });
}
