use covariance::Full;
use gmm::{Em, Mixture};
use run_control::{Silent, stream};

use crate::data::uniform;
use crate::timer::Timer;

/// Fifty correlated components in the unit cube.
fn mixture(dim: usize, variance: f64) -> Mixture {
    let covariance = Full::from_lower(dim, |i, j| variance * 0.5f64.powi((i - j) as i32)).unwrap();
    Mixture::new(
        vec![1.0; 50],
        uniform(dim, 50, 0).as_ref(),
        vec![covariance; 50],
    )
    .unwrap()
}

pub fn benches(timer: &mut Timer) {
    for dim in [13, 77] {
        let mixture = mixture(dim, 0.005);
        let points = mixture.sample(8192, &mut stream(1, 0));
        let em = Em::<Full>::new(50, ()).max_iterations(1);
        timer.time(format!("em_{dim}"), || {
            em.resume(mixture.clone(), points.as_ref(), &Silent)
                .unwrap()
        });
    }
    let (mixture, points) = (mixture(6, 0.02), uniform(6, 8192, 1));
    timer.time("log_density", || {
        mixture.log_density(points.as_ref()).unwrap()
    });
    timer.time("sample", || mixture.sample(8192, &mut stream(1, 0)));
    timer.time("quantile", || mixture.marginal(0).quantile(0.05));
    timer.time("merge", || mixture.merge(2, 0.0).unwrap());
}
