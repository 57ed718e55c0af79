//! Checks for people who implement this crate's traits. Each panics with the rule that is broken.

mod likelihood;
mod model;
mod prior;

pub use likelihood::check_likelihood;
pub use model::{check_model, check_model_given};
pub use prior::check_prior;

fn close(a: f64, b: f64, tolerance: f64) -> bool {
    a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * a.abs().max(b.abs())
}
