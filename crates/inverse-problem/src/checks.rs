//! Checks of settings and sizes, for this crate and those that share its error.

use faer::Mat;

use crate::Error;

/// Refuses a setting unless `valid`.
pub fn require(
    valid: bool,
    name: &'static str,
    expected: &'static str,
    found: impl std::fmt::Debug,
) -> Result<(), Error> {
    if valid {
        return Ok(());
    }
    Err(Error::setting(name, expected, found))
}

/// Refuses a setting that is negative or not finite.
pub fn require_non_negative(name: &'static str, value: f64) -> Result<(), Error> {
    let valid = value.is_finite() && value >= 0.0;
    require(valid, name, "finite and not negative", value)
}

/// Refuses a count of `what` that is not the one expected.
pub fn require_count(what: &'static str, expected: usize, found: usize) -> Result<(), Error> {
    if expected == found {
        return Ok(());
    }
    Err(Error::Shape {
        what,
        expected,
        found,
    })
}

/// Zeros for `points` points, or an error where an allocation that large would abort.
pub fn allocate(points: usize, values: usize) -> Result<Vec<f64>, Error> {
    let zeros = points.checked_mul(values).and_then(vecmath::try_zero_vec);
    zeros.ok_or(Error::TooLarge { points, values })
}

/// Refuses a setting that is not finite and above zero.
pub fn require_positive(name: &'static str, value: f64) -> Result<(), Error> {
    let valid = value.is_finite() && value > 0.0;
    require(valid, name, "finite and above 0", value)
}

/// The Cholesky factor of a covariance matrix of this size, given row after row.
pub(crate) fn covariance_factor(entries: &[f64], size: usize) -> Result<Mat<f64>, Error> {
    // Loose enough for a matrix that was inverted, or kept in single precision.
    const ASYMMETRY: f64 = 1e-6;
    let refuse = |problem: String| Err(Error::Covariance(problem));
    if size.checked_mul(size) != Some(entries.len()) {
        let found = entries.len();
        return refuse(format!("must be {size} by {size}, but has {found} entries"));
    }
    if let Some(at) = vecmath::first_non_finite(entries) {
        return refuse(format!("is not finite at ({}, {})", at / size, at % size));
    }
    let entry = |i: usize, j: usize| entries[i * size + j];
    for (i, j) in (0..size).flat_map(|i| (0..i).map(move |j| (i, j))) {
        let scale = entry(i, i).abs().sqrt() * entry(j, j).abs().sqrt();
        if (entry(i, j) - entry(j, i)).abs() > ASYMMETRY * scale {
            return refuse(format!("is not symmetric at ({i}, {j})"));
        }
    }
    let mut factor = Mat::from_fn(size, size, entry);
    // A pivot at the level of rounding is a singular matrix that happened to pass.
    let lost = |factor: &Mat<f64>, i| factor[(i, i)].powi(2) < 4.0 * f64::EPSILON * entry(i, i);
    let failed = vecmath::dense::cholesky_in_place(factor.as_mut()).err();
    match failed.or_else(|| (0..size).find(|&i| lost(&factor, i))) {
        Some(row) => refuse(format!("is not positive definite, from row {row} on")),
        None => Ok(factor),
    }
}
