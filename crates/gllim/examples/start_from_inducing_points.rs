//! Starts a GLLiM from a selector's points, one component for each.

use gllim::FitSettings;
use gllim::faer::Mat;
use gllim::gllim_core::Start;
use gllim::inducing_offline::{CoverTree, KMeans, Problem, RpCholesky, Selector};
use gllim::kernels::{Kernel, SqExponential};
use gllim::run_control::{Silent, rand::RngExt, stream};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (x, y) = ripples(5000, 0);
    let (x_test, y_test) = ripples(1000, 1);

    let kernel = SqExponential.with_lengthscale(0.25)?;
    let problem = Problem::new(x.as_ref()).kernel(&kernel);
    let selectors: [(&str, &dyn Selector); 3] = [
        ("KMeans", &KMeans::new(30)?),
        ("RpCholesky", &RpCholesky::new(30)?),
        // Here the number of components follows from how far a linear map should reach.
        ("CoverTree", &CoverTree::new(0.15)?),
    ];

    for (name, selector) in selectors {
        let settings = FitSettings {
            start: Start::Centres(selector.select(&problem)?.points),
            n_hidden: Some(0),
            ..FitSettings::default()
        };
        let model = settings.fit(x.as_ref(), y.as_ref(), &Silent)?.model;
        let held_out = model.log_likelihood(x_test.as_ref(), y_test.as_ref())?;
        let mean = held_out.iter().sum::<f64>() / held_out.len() as f64;
        println!(
            "{name:10} {} components, held-out log-likelihood {mean:.2}",
            model.n_components()
        );
    }
    Ok(())
}

/// Pairs of an amplitude and a frequency, with ten noisy samples of their wave.
fn ripples(count: usize, seed: u64) -> (Mat<f64>, Mat<f64>) {
    let mut rng = stream(seed, 0);
    let x = Mat::from_fn(2, count, |_, _| rng.random::<f64>());
    let y = Mat::from_fn(10, count, |time, j| {
        let wave = (1.0 + x[(0, j)]) * (0.5 * x[(1, j)] * time as f64).sin();
        wave + rng.random_range(-0.01..0.01)
    });
    (x, y)
}
