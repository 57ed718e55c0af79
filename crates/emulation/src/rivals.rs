//! Optima of the emulated fit that the emulator's error could turn into solutions.
//!
//! A narrow solution that the emulator has slightly wrong gets no weight in a posterior, so no draw
//! leads a call there. It still shows as an optimum, which a few calls confirm or refute.

use faer::{Mat, MatRef};
use inverse_problem::{Design, Row, repeated_column};
use vecmath::order::{quantile, sort_by_key};
use vecmath::{add_scaled, cholesky, dot, squared_distance};

use crate::accuracy::{Expected, Gauge};
use crate::error::Error;
use crate::survey::{Survey, Surveyor};

/// Each descent starts from the best of so many points of the prior, and takes at most so many steps.
const CANDIDATES_PER_START: usize = 8;
const MOST_STEPS: usize = 20;
/// Descents keep this far inside the unit cube, and those that come this near each other are one.
const MARGIN: f64 = 1e-4;
const SAME: f64 = 0.01;
/// An optimum whose χ² is this much above the best has no weight, and one within this has much.
const NO_WEIGHT: f64 = 10.0;
const REAL_WEIGHT: f64 = 4.0;
/// With a squared error under this, a solution shows in the posterior.
const KNOWN: f64 = 1.0;
/// For a rival, and for a likely one: the error that would make it a solution, and how far its χ²
/// may lie from the best towards the prior's median.
const ERROR_SDS: [f64; 2] = [3.0, 0.5];
const POOR_SHARES: [f64; 2] = [0.3, 0.03];
const MOST_RIVALS: usize = 6;

/// The optima that could be solutions of one observation, and at which the emulator is too unsure to tell.
pub(crate) struct Rivals {
    /// They are its draws, the best first.
    pub survey: Survey,
    /// Whether one fits well within the emulator's error.
    pub is_likely: bool,
}

/// How hard one observation's rivals are looked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hunt {
    pub starts: usize,
    /// The factor on σ².
    pub calibration: f64,
    /// A log-likelihood that no fit will pass, for a likelihood that has no residuals.
    pub ceiling: f64,
    pub seed: u64,
}

/// A descent by Levenberg and Marquardt's method, in the prior's unit cube.
struct Descent {
    at: Vec<f64>,
    chi2: f64,
    damping: f64,
    has_ended: bool,
}

/// The residuals (bands, n) at points of the unit cube, end to end.
type Residuals<'a> = dyn Fn(&[f64]) -> Result<Mat<f64>, Error> + 'a;

impl Surveyor<'_> {
    /// `None` if there are none.
    pub fn rivals(&self, row: &Row, gauge: &Gauge, hunt: Hunt) -> Result<Option<Rivals>, Error> {
        let (priors, size) = (&self.inputs.priors, self.inputs.priors.n_parameters());
        let physical = |unit: &[f64]| {
            let count = unit.len() / size;
            let mut points = MatRef::from_column_major_slice(unit, size, count).to_owned();
            priors.to_physical(points.as_mut());
            points
        };
        let coordinates = |unit: &[f64]| {
            let given = repeated_column(&row.given, unit.len() / size);
            self.inputs.coordinates(physical(unit).as_ref(), given)
        };
        let residuals = |unit: &[f64]| {
            let predicted = self.emulator.predict(coordinates(unit).as_ref());
            let found = gauge.residuals(predicted.as_ref(), hunt.ceiling)?;
            Ok(found.transpose().to_owned())
        };
        let mut candidates =
            Design::Sobol.points(CANDIDATES_PER_START * hunt.starts, size, hunt.seed)?;
        (candidates.iter_mut()).for_each(|unit| *unit = unit.clamp(MARGIN, 1.0 - MARGIN));
        let squares = chi2s(&residuals(&candidates)?);
        // Points that follow each other in the sequence lie far apart, so a strided group is local.
        let start = |group: usize| {
            let members = (group..squares.len()).step_by(hunt.starts);
            let best = members.min_by(|&a, &b| squares[a].total_cmp(&squares[b]))?;
            squares[best].is_finite().then(|| Descent {
                at: candidates[best * size..][..size].to_vec(),
                chi2: squares[best],
                damping: 0.1,
                has_ended: false,
            })
        };
        let ends = descend(&residuals, (0..hunt.starts).filter_map(start).collect())?;
        self.observer.check()?;
        let typical = quantile(
            squares.iter().copied().filter(|square| square.is_finite()),
            0.5,
        );

        let least = ends.first().map_or(0.0, |end| end.chi2);
        let is_within =
            |end: &Descent, share: f64| end.chi2 < least + NO_WEIGHT + share * (typical - least);
        let (mut best, mut is_likely) = (f64::INFINITY, false);
        let (mut open, mut draws) = (Vec::new(), Vec::new());
        for end in ends.iter().filter(|end| is_within(end, POOR_SHARES[0])) {
            let x = (self.inputs).point(physical(&end.at).col_as_slice(0), &row.given);
            let expected = self.expected(gauge, &x)?;
            let error = hunt.calibration * expected.squared_error(expected.mean_variance());
            // χ² without the part that an error of this many sds could have made.
            let hoped = |sds: f64| match gauge.likelihood.has_residuals() {
                true => end.chi2 - sds * sds * error,
                false => end.chi2 - 2.0 * sds * error.sqrt(),
            };
            if error <= KNOWN {
                best = best.min(end.chi2);
            } else if hoped(ERROR_SDS[0]) < best + NO_WEIGHT {
                is_likely |=
                    hoped(ERROR_SDS[1]) < best + REAL_WEIGHT && is_within(end, POOR_SHARES[1]);
                open.extend_from_slice(&end.at);
                draws.push(x);
            }
            if draws.len() == MOST_RIVALS {
                break;
            }
        }
        let Some(best_fit) = draws.first().cloned() else {
            return Ok(None);
        };
        let open = coordinates(&open);
        let uncertainty = self.emulator.uncertainty(open.as_ref())?;
        let survey = Survey {
            expected: Expected::new(self.emulator, gauge, open.as_ref(), (&uncertainty, 0))?,
            n_solutions: 0,
            draws,
            best_fit,
        };
        Ok(Some(Rivals { survey, is_likely }))
    }
}

/// Infinite where the model has no value.
fn chi2s(residuals: &Mat<f64>) -> Vec<f64> {
    let of_point = |j| dot(residuals.col_as_slice(j), residuals.col_as_slice(j)).min(f64::INFINITY);
    (0..residuals.ncols()).map(of_point).collect()
}

/// Runs the descents side by side, and returns their separate ends, the best first.
fn descend(residuals: &Residuals, mut descents: Vec<Descent>) -> Result<Vec<Descent>, Error> {
    const STEP: f64 = 0.5 * MARGIN;
    for _ in 0..MOST_STEPS {
        let mut running = Vec::from_iter(descents.iter_mut().filter(|one| !one.has_ended));
        let Some(size) = running.first().map(|one| one.at.len()) else {
            break;
        };
        let mut stencils = Vec::new();
        for one in &running {
            for moved in 0..=size {
                stencils.extend((0..size).map(|i| one.at[i] + STEP * f64::from(i == moved)));
            }
        }
        let (around, mut trials) = (residuals(&stencils)?, Vec::new());
        for (first, one) in (0..).step_by(size + 1).zip(&running) {
            let own = around.col_as_slice(first + size);
            let slopes = Mat::from_fn(own.len(), size, |band, i| {
                (around[(band, first + i)] - own[band]) / STEP
            });
            trials.extend(one.trial(own, slopes));
        }
        let found = chi2s(&residuals(&trials)?);
        for ((one, trial), chi2) in running.iter_mut().zip(trials.chunks(size)).zip(found) {
            one.has_ended = (one.chi2 - chi2).abs() < 0.1 + 1e-3 * one.chi2;
            one.damping *= if chi2 < one.chi2 { 0.1 } else { 20.0 };
            if chi2 < one.chi2 {
                (one.at, one.chi2) = (trial.to_vec(), chi2);
            }
        }
        sort_by_key(&mut descents, |one| one.chi2);
        for one in std::mem::take(&mut descents) {
            let is_apart = |other: &Descent| squared_distance(&one.at, &other.at) > SAME * SAME;
            if descents.iter().all(is_apart) {
                descents.push(one);
            }
        }
    }
    Ok(descents)
}

impl Descent {
    /// The next point to try. An axis that is pressed against a face is held.
    fn trial(&self, residuals: &[f64], mut slopes: Mat<f64>) -> Vec<f64> {
        let (size, mut step) = (self.at.len(), Vec::new());
        for (i, &at) in self.at.iter().enumerate() {
            let downhill = -dot(slopes.col_as_slice(i), residuals);
            let is_free = (downhill > 0.0 && at < 1.0 - MARGIN) || (downhill < 0.0 && at > MARGIN);
            step.push(if is_free { downhill } else { 0.0 });
            if !is_free {
                slopes.col_as_slice_mut(i).fill(0.0);
            }
        }
        let entry = |i, j| dot(slopes.col_as_slice(i), slopes.col_as_slice(j));
        let mut normal = Vec::from_iter((0..size * size).map(|at| entry(at / size, at % size)));
        for diagonal in normal.iter_mut().step_by(size + 1) {
            *diagonal += self.damping * *diagonal + 1.0;
        }
        let mut trial = self.at.clone();
        if cholesky::factor(&mut normal, size).is_ok() {
            cholesky::solve(&normal, size, &mut step);
            add_scaled(&mut trial, 1.0, &step);
        }
        // Slopes are not finite beside a place where the model has no value.
        if vecmath::first_non_finite(&trial).is_some() {
            return self.at.clone();
        }
        (trial.iter().map(|unit| unit.clamp(MARGIN, 1.0 - MARGIN))).collect()
    }
}
