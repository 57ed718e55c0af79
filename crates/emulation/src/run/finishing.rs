//! Sampling on the emulator, and the fresh calls that check it.

use faer::MatRef;
use forward_models::{Effort, RefineSettings, Refined, Refiner};
use inverse_problem::{Observations, Status};
use run_control::{Stage, map_blocks};

use super::Run;
use crate::accuracy::{Check, DRAWS, calibration};
use crate::carried::Carried;
use crate::emulator::Emulator;
use crate::error::Error;
use crate::stand_in::StandIn;
use crate::survey::Survey;
use crate::training::{has_failed, quantile};

/// An observation passes with a shift up to this. Only part of it lies along any one parameter.
const TOLERANCE: f64 = 0.3;
/// Beyond this many observations, each is sampled only to its target.
const THOROUGH_ROWS: usize = 256;
/// Beyond this many, each keeps few draws.
const MANY_ROWS: usize = 2000;
const FEW_DRAWS: usize = 200;

impl Run<'_> {
    /// Writes the results of the observations in `rows`, and returns those that fail their check.
    pub(super) fn finish(
        &mut self,
        emulator: &Emulator,
        rows: &[usize],
        results: &mut [Refined],
    ) -> Result<Vec<usize>, Error> {
        let seed = self.seed();
        let stage = Stage::begin(self.job.observer, "refining", rows.len())?;
        let count = self.n_checks(rows.len()).min(self.ledger.remaining());
        // The checks go round the observations, or are spread evenly over them.
        let owners = Vec::from_iter((0..count).map(|check| {
            if count > rows.len() {
                check % rows.len()
            } else {
                check * rows.len() / count
            }
        }));
        let found = map_blocks(rows.len(), 1, |block| {
            let (refined, mut survey) = self.refine(emulator, rows[block.start], seed)?;
            survey.draws.truncate(count.div_ceil(rows.len()));
            stage
                .advance(1)
                .map(|()| (refined, survey))
                .map_err(Error::from)
        })?;

        let draw_of = |check: usize| check / rows.len();
        let points = (0..count)
            .map(|check| found[owners[check]].1.draws[draw_of(check)].clone())
            .collect();
        let calls = self.call(points)?;
        let surveyor = self.surveyor(emulator);
        let (mut checks, mut failures) = (vec![Vec::new(); rows.len()], vec![0; rows.len()]);
        for (check, call) in &calls {
            let owner = owners[*check];
            let (refined, Survey { expected, .. }) = &found[owner];
            if has_failed(call, &self.is_used) {
                failures[owner] += 1;
                continue;
            }
            let gauge = surveyor.gauge(&self.row(rows[owner]), refined.model_error)?;
            checks[owner].push(Check {
                found: gauge.squared_error(&surveyor.predict(&call.x), &call.y)?,
                expected: expected.squared_error(expected.variances[draw_of(*check)]),
            });
        }
        self.calibration = calibration(&checks.concat()).or(self.calibration);

        let mut failed = Vec::new();
        for (owner, (refined, survey)) in found.into_iter().enumerate() {
            let may_be_lost = self.may_be_lost(emulator, rows[owner], &refined, &survey)?;
            let subject = &mut self.subjects[rows[owner]];
            subject.variance = Some(survey.expected.mean_variance());
            subject.shift = (self.calibration).map_or(f64::INFINITY, |factor| {
                survey.expected.shift(factor, &checks[owner])
            });
            // Where failures lie together, a posterior that reaches into them is too wide.
            let strays = emulator.failed.is_some()
                && failures[owner] * 5 > failures[owner] + checks[owner].len();
            if subject.shift.is_nan() || subject.shift > TOLERANCE || strays || may_be_lost {
                failed.push(rows[owner]);
            }
            results[subject.place] = refined;
        }
        Ok(failed)
    }

    /// Whether the best fit may be a poor optimum: it misses the data by more than any stated noise,
    /// is not far better than the first calls, and a better one could still hide somewhere.
    fn may_be_lost(
        &self,
        emulator: &Emulator,
        at: usize,
        refined: &Refined,
        survey: &Survey,
    ) -> Result<bool, Error> {
        const POOR_SHARE: f64 = 0.03;
        const FIRST_CALLS: usize = 32;
        let subject = self.subjects[at];
        if !subject.is_unexplored || (subject.is_stated && refined.status != Status::Misfit) {
            return Ok(false);
        }
        let surveyor = self.surveyor(emulator);
        let gauge = surveyor.gauge(&self.row(at), refined.model_error)?;
        let first = self
            .calls
            .iter()
            .filter(|call| !has_failed(call, &self.is_used))
            .take(FIRST_CALLS);
        let usual = quantile(
            first
                .map(|call| gauge.chi2(&call.y))
                .collect::<Result<_, _>>()?,
            0.5,
        );
        Ok(gauge.chi2(&surveyor.predict(&survey.best_fit))? > POOR_SHARE * usual)
    }

    /// One observation's posterior, and the emulator's error over it.
    fn refine(
        &self,
        emulator: &Emulator,
        at: usize,
        seed: u64,
    ) -> Result<(Refined, Survey), Error> {
        let (row, place, surveyor) = (
            self.row(at),
            self.subjects[at].place,
            self.surveyor(emulator),
        );
        let own = self.observations.rows(place..place + 1);
        let function = |coordinates: MatRef<f64>| Ok(emulator.predict(coordinates));
        let model = StandIn {
            inputs: &self.inputs,
            given: &row.given,
            n_bands: row.n_bands,
            function: &function,
        };
        // Draws cannot be found again later, as they can when the model is cheap.
        let by_default = (self.subjects.len() > MANY_ROWS).then_some(FEW_DRAWS);
        let kept_draws = self
            .job
            .settings
            .kept_draws
            .map(|kept| kept.max(FEW_DRAWS))
            .or(by_default);
        let refiner = Refiner::new(
            &model,
            RefineSettings {
                kept_draws,
                ..self.job.settings
            },
        )?
        .observer(&self.quiet);
        let refiner = refiner.effort(if self.subjects.len() > THOROUGH_ROWS {
            Effort::Lean
        } else {
            Effort::Thorough
        });
        let factor = self.calibration.unwrap_or(1.0);
        let with_variance = |variance: f64| {
            let law = Carried {
                law: own.likelihood(),
                emulator,
                variance: factor * variance,
            };
            let observation = Observations::new(own.values(), own.noise(), &law, None, row.number)?;
            let refined = refiner
                .refine_observations(&observation, &|_| Ok(None))?
                .swap_remove(0);
            let gauge = surveyor.gauge(&row, refined.model_error)?;
            let draws = if self.subjects.len() > THOROUGH_ROWS {
                DRAWS
            } else {
                4 * DRAWS
            };
            let survey = surveyor.describe(&row, &gauge, &refined.physical, draws, seed)?;
            Ok::<_, Error>((refined, survey))
        };
        let guess = self.subjects[at].variance.unwrap_or(self.typical_variance);
        let (refined, survey) = with_variance(guess)?;
        // It is sampled again if the error that it carried was off by enough to matter.
        let variance = survey.expected.mean_variance();
        let is_off = factor * survey.expected.gain * (variance - guess).abs() > 0.25
            && variance.max(guess) > 2.0 * variance.min(guess);
        if is_off {
            with_variance(variance)
        } else {
            Ok((refined, survey))
        }
    }
}
