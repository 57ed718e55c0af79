//! Viewing geometries, and what makes a list of them valid.

use crate::error::{Error, Result, check_limit};
use crate::limits;

/// Incidence, emergence and azimuth, in degrees.
pub type Angles = [f64; 3];

pub(crate) const NAMES: [&[&str]; 3] = [
    &["sza", "incidence", "inc", "i"],
    &["vza", "emergence", "emission", "eme", "e"],
    &["phi", "azimuth", "azi", "psi", "raa"],
];

pub(crate) fn check_count(count: usize) -> Result<()> {
    check_limit(count as u64, limits::COLUMNS, "the number of geometries")
}

pub(crate) fn from_triples(values: &[f64]) -> Result<Vec<Angles>> {
    check_count(values.len() / 3)?;
    match values.iter().position(|angle| !angle.is_finite()) {
        Some(at) => Err(Error::malformed(format!(
            "geometry {} has no finite {}",
            at / 3 + 1,
            NAMES[at % 3][1]
        ))),
        None if values.is_empty() => Err(Error::mismatch("the file has no geometries")),
        None if are_radians(values.as_chunks().0) => Err(Error::mismatch(
            "the angles are so small that they must be radians: give them in degrees",
        )),
        None => Ok(values.as_chunks().0.to_vec()),
    }
}

fn are_radians(geometries: &[Angles]) -> bool {
    let is_small = |[i, e, psi]: &Angles| i.abs().max(e.abs()) < 1.6 && psi.abs() < 6.3;
    geometries.iter().all(is_small)
        && geometries
            .as_flattened()
            .iter()
            .any(|angle| angle.fract() != 0.0)
}
