use forward_models::faer::{Mat, MatRef};
use forward_models::{AnyLikelihood, Likelihood, Noise, Observations, Priors};

use crate::timer::Timer;

const POINTS: usize = 520;
const BANDS: usize = 32;

pub fn benches(timer: &mut Timer) {
    let predicted = Mat::from_fn(POINTS, BANDS, |i, j| 0.1 + 0.001 * (i + j) as f64);
    let y = MatRef::from_column_major_slice(&[3.0; BANDS], BANDS, 1);
    let row = Observations::gaussian(y, Noise::Uniform(8.0))
        .unwrap()
        .row(0);
    for name in [
        "gaussian",
        "relative:0.1",
        "log-normal",
        "student",
        "rician",
        "poisson",
        "binomial",
    ] {
        let likelihood: AnyLikelihood = name.parse().unwrap();
        let likelihood = likelihood.condition(&row, 0.0).unwrap();
        timer.time(name, || {
            let mut out = [0.0; POINTS];
            (likelihood.log_likelihood(predicted.as_ref(), &mut out)).unwrap();
            out
        });
    }
    for name in ["log-uniform:1,9", "log-normal:0,1", "beta:2,5"] {
        let prior = Priors::default()
            .with_stored(["x"], name.parse().unwrap())
            .unwrap();
        timer.time(name, || {
            prior.physical_points(predicted.subcols(0, 1).transpose())
        });
    }
}
