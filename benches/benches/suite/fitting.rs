//! The fits of `gllim-core`.

use gllim_core::CovarianceKind::{Diag, Full};
use gllim_core::{FitSettings, OnlineFit};
use run_control::Silent;

use crate::data::curves;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    for (name, samples, noise, n_hidden, sigma) in [
        ("pruned", 10_000, 0.01, Some(0), Diag),
        ("hidden", 10_000, 0.01, None, Diag),
        ("blocked", 5000, 30.0, Some(0), Diag),
        ("full", 3000, 0.01, Some(0), Full),
    ] {
        let (x, y) = curves(samples, noise, 0);
        let (x, y) = (x.as_ref(), y.as_ref());
        let mut settings = FitSettings {
            n_components: Some(if sigma == Full { 10 } else { 50 }),
            n_hidden,
            sigma,
            ..FitSettings::default()
        };
        settings.em.max_iter = 0;
        timer.time(format!("start_{name}"), || {
            settings.fit(x, y, &Silent).unwrap()
        });

        settings.em.max_iter = 2;
        let online = OnlineFit::start(&settings, x, y, &Silent).unwrap();
        timer.time(format!("iterations_{name}"), || {
            online.model().resume(x, y, &settings.em, &Silent).unwrap()
        });
        timer.time(format!("online_{name}"), || {
            online.clone().partial_fit(x, y, &Silent).unwrap()
        });
    }

    for (name, samples) in [("defaults", 500), ("defaults_wide", 100)] {
        let (x, y) = curves(samples, 0.3, 0);
        let settings = FitSettings::default();
        timer.time(name, || {
            settings.fit(x.as_ref(), y.as_ref(), &Silent).unwrap()
        });
    }
}
