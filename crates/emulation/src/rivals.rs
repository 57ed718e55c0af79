//! Optima of the emulated fit that the emulator's error could turn into solutions.
//!
//! A narrow solution that the emulator has slightly wrong gets no weight in a posterior, so no draw
//! leads a call there. It still shows as an optimum, which a few calls confirm or refute.

use faer::{Mat, MatRef};
use forward_models::{LocalFit, RefineSettings, Refiner};
use inverse_problem::{Design, Row};
use vecmath::order::quantile;

use crate::accuracy::{Expected, Gauge};
use crate::error::Error;
use crate::survey::{Survey, Surveyor, in_place_of};

/// Each descent starts from the best of so many points of the prior.
const CANDIDATES_PER_START: usize = 8;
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

impl Surveyor<'_> {
    /// `None` if there are none.
    pub fn rivals(&self, row: &Row, gauge: &Gauge, hunt: Hunt) -> Result<Option<Rivals>, Error> {
        let (ends, typical) = self.optima(row, gauge, hunt)?;
        let least = ends.first().map_or(0.0, |end| end.chi2);
        let is_within =
            |end: &LocalFit, share: f64| end.chi2 < least + NO_WEIGHT + share * (typical - least);
        let (mut best, mut is_likely) = (f64::INFINITY, false);
        let mut draws = Vec::new();
        for end in ends.iter().filter(|end| is_within(end, POOR_SHARES[0])) {
            let x = self.inputs.point(&end.x, &row.given);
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
                draws.push(x);
            }
            if draws.len() == MOST_RIVALS {
                break;
            }
        }
        let Some(best_fit) = draws.first().cloned() else {
            return Ok(None);
        };
        let open = (self.inputs).of_points(&Vec::from_iter(draws.iter().map(|x| &x[..])));
        let uncertainty = self.emulator.uncertainty(open.as_ref())?;
        let survey = Survey {
            expected: Expected::new(self.emulator, gauge, open.as_ref(), (&uncertainty, 0))?,
            n_solutions: 0,
            draws,
            best_fit,
        };
        Ok(Some(Rivals { survey, is_likely }))
    }

    /// The optima of the emulated fit, the best first, and the prior's median χ².
    fn optima(&self, row: &Row, gauge: &Gauge, hunt: Hunt) -> Result<(Vec<LocalFit>, f64), Error> {
        let residuals = |coordinates: MatRef<f64>| {
            gauge.residuals(self.emulator.predict(coordinates).as_ref(), hunt.ceiling)
        };
        let (size, count) = (
            self.inputs.priors.n_parameters(),
            CANDIDATES_PER_START * hunt.starts,
        );
        let candidates = Design::Sobol.points(count, size, hunt.seed)?;
        let candidates = MatRef::from_column_major_slice(&candidates, size, count);
        let mut physical = candidates.to_owned();
        self.inputs.priors.to_physical(physical.as_mut());
        let found = residuals(
            (self.inputs)
                .coordinates(physical.as_ref(), row.given_for(count))
                .as_ref(),
        )?;
        // `min` takes NaN to infinity, where the model has no value.
        let chi2 = |j: usize| {
            found
                .row(j)
                .iter()
                .map(|r| r * r)
                .sum::<f64>()
                .min(f64::INFINITY)
        };
        let squares = Vec::from_iter((0..count).map(chi2));
        // Points that follow each other in the sequence lie far apart, so a strided group is local.
        let best_of = |group: usize| {
            let members = (group..count).step_by(hunt.starts);
            members.min_by(|&a, &b| squares[a].total_cmp(&squares[b]))
        };
        let chosen = Vec::from_iter((0..hunt.starts).filter_map(best_of));
        let starts = Mat::from_fn(size, chosen.len(), |i, j| candidates[(i, chosen[j])]);

        let model = self.stand_in(found.ncols(), &residuals);
        let zeros = Mat::zeros(model.n_bands, 1);
        let mut ends = Refiner::new(&model, RefineSettings::default())?
            .observer(self.observer)
            .local_fits(&in_place_of(row, zeros.as_ref(), 1.0)?, starts.as_ref())?;
        let finite = squares.iter().copied().filter(|square| square.is_finite());
        Ok((ends.swap_remove(0), quantile(finite, 0.5)))
    }
}
