//! Whether many observations' residuals share a pattern that is too faint to see in any one.
//!
//! With few bands, one observation's residuals nearly always pass for noise.

mod faults;
mod residuals;
mod statistics;

use inverse_problem::{Observations, Row};
use run_control::stream;

use super::model_error::{first_errors, is_stated};
use crate::error::Error;
use crate::target::{Problem, Target, map_rows};
use residuals::RowResiduals;
use statistics::Test;

/// Fewer observations are not tested: with no noise given, and with one.
const LEAST_ROWS: [usize; 2] = [10, 30];
/// They are fitted so many at a time, until the answer is clear.
const WAVE: usize = 12;
/// The evaluations that each may take.
pub(super) const MOST_EVALUATIONS: usize = 40_000;

/// The distinct observations that have bands to spare, unless they are too few.
pub(super) fn testable_rows(problem: &Problem, observations: &Observations) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for row in (0..observations.len()).map(|index| observations.row(index)) {
        let is_copy = |other: &Row| values(other).eq(values(&row));
        if row.bands.len() > problem.coordinates.n_free && !rows.iter().any(is_copy) {
            rows.push(row);
        }
    }
    let stated = rows.iter().all(|row| is_stated(problem.likelihood, row));
    if rows.len() < LEAST_ROWS[usize::from(stated)] {
        Vec::new()
    } else {
        rows
    }
}

fn values(row: &Row) -> impl Iterator<Item = f64> {
    row.bands.iter().map(|band| band.value)
}

/// If `together`, the observations share the model's calls.
pub(super) fn share_a_misfit(
    problem: &Problem,
    rows: &[Row],
    together: bool,
    seed: u64,
) -> Result<bool, Error> {
    let residuals = async |row: Row, exchange| {
        let errors = first_errors(problem.likelihood, &row, problem.coordinates.n_free, None);
        let rng = &mut stream(seed, row.number);
        let mut target = Target::new(problem, row, errors.unwrap_or_default(), exchange)?;
        RowResiduals::find(&mut target, rng).await
    };
    let fit = |rows: &[Row]| {
        let job = |at: usize, exchange| residuals(rows[at].clone(), exchange);
        let found = map_rows(&problem.coordinates, rows.len(), together, job)?;
        Ok::<Vec<RowResiduals>, Error>(found.into_iter().flatten().collect())
    };
    let waves = rows.len().div_ceil(WAVE);
    let (mut found, mut controls, mut unfitted) = (Vec::new(), Vec::new(), Vec::new());
    for wave in 0..waves {
        let new = fit(&Vec::from_iter(
            rows.iter().skip(wave).step_by(waves).cloned(),
        ))?;
        if new.is_empty() {
            break;
        }
        unfitted.extend(new.iter().map(|row| row.control.clone()));
        found.extend(new);
        let mut answers = Test::ALL.map(|test| test.answer(&found));
        if answers.contains(&Some(true)) {
            // A pattern that simulated noise shows as well comes from the model's curves and bounds.
            controls.extend(fit(&std::mem::take(&mut unfitted))?);
            for (answer, test) in answers.iter_mut().zip(Test::ALL) {
                if *answer == Some(true) {
                    *answer = test.answer(&controls).map(|also| !also);
                }
            }
        }
        if answers.contains(&Some(true)) || !answers.contains(&None) {
            return Ok(answers.contains(&Some(true)));
        }
    }
    Ok(false)
}
