//! Posteriors for random simulators that have no likelihood. `gllim::infer` is the usual way in.
//!
//! Each round simulates where the posterior seems to lie, and learns p(y | x) from the pairs
//! (after SeMPLE; Häggström et al. 2024). A likelihood needs no correction for where the
//! simulations were placed. The posterior is then drawn by importance sampling.
//!
//! Matrices that cross this interface hold one sample per column. Inside, each sample is a **row**,
//! so that vector lanes run over samples.
//!
//! ```
//! use likelihood_free::faer::Mat;
//! use likelihood_free::inverse_problem::Priors;
//! use likelihood_free::run_control::rand::RngExt;
//! use likelihood_free::run_control::{Silent, stream};
//! use likelihood_free::{InferSettings, learn};
//!
//! // One parameter, seen through uniform noise.
//! let (priors, mut rng) = (Priors::uniform(["level"], &[[-3.0, 3.0]])?, stream(0, 0));
//! let mut simulate = |x: Mat<f64>| {
//!     let y = Mat::from_fn(1, x.ncols(), |_, j| x[(0, j)] + rng.random::<f64>() - 0.5);
//!     Ok([x, y])
//! };
//! let (none, y) = (Mat::zeros(1, 0), Mat::full(1, 1, 1.0));
//! let settings = InferSettings { budget: 1000, seed: 0 };
//! let learnt = learn(&mut simulate, [none.as_ref(); 2], &priors, y.as_ref(), settings, &Silent)?;
//!
//! let mut draws = learnt.posterior(0, &Silent)?;
//! priors.scores_to_physical(draws.scores.as_mut());
//! let mean: f64 = draws.scores.row(0).iter().zip(&draws.weights).map(|(x, w)| x * w).sum();
//! assert!((mean - 1.0).abs() < 0.2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod algebra;
mod checks;
mod coordinates;
mod learnt;
mod likelihood;
mod outputs;
mod proposal;
mod rounds;
mod sampler;
mod strays;

pub use checks::Doubt;
pub use learnt::{Draws, Learnt};
pub use rounds::{InferSettings, Simulate, learn};
pub use {faer, inverse_problem, run_control};
