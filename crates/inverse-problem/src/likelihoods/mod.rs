//! The likelihoods that come with the crate.
//!
//! Below, y is the measured value, f the prediction, and σ the value's [level](crate::Noise).

mod any;
mod correlated;
mod counts;
mod custom;
mod gaussian;
mod independent;
mod rician;
mod student;

pub use any::AnyLikelihood;
pub use correlated::Correlated;
pub use counts::{Binomial, Poisson};
pub use custom::CustomLikelihood;
pub use gaussian::{Gaussian, LogNormal, Relative};
pub use rician::Rician;
pub use student::Student;

use run_control::Stream;

/// Calls `change(value, level, z)` on points that lie end to end, with a standard normal z.
fn with_normals(
    values: &mut [f64],
    levels: &[f64],
    rng: &mut Stream,
    change: impl Fn(&mut f64, f64, f64),
) {
    let mut normals = vec![0.0; values.len().min(32 * levels.len())];
    for values in values.chunks_mut(32 * levels.len()) {
        vecmath::variates::fill_normal(rng, &mut normals[..values.len()]);
        for (point, normals) in values
            .chunks_mut(levels.len())
            .zip(normals.chunks(levels.len()))
        {
            for ((value, &level), &z) in point.iter_mut().zip(levels).zip(normals) {
                change(value, level, z);
            }
        }
    }
}
