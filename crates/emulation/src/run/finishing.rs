//! Sampling on the emulator, and the fresh calls that check it.

use faer::MatRef;
use forward_models::{Effort, Refined, Refiner};
use inverse_problem::{ModelError, Observations, Status};
use run_control::{Observer, Stage, map_blocks};
use vecmath::order::quantile;

use super::Run;
use crate::accuracy::{Check, DRAWS, calibration};
use crate::carried::Carried;
use crate::emulator::Emulator;
use crate::error::Error;
use crate::settings::Sampling;
use crate::stand_in::StandIn;
use crate::survey::{GROUP, Survey};
use crate::training::has_failed;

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
        let count = self.n_checks(rows.len()).min(self.ledger.remaining());
        // The checks go round the observations, or are spread evenly over them.
        let owners = Vec::from_iter((0..count).map(|check| {
            if count > rows.len() {
                check % rows.len()
            } else {
                check * rows.len() / count
            }
        }));
        let mut found = self.refine(emulator, rows, count.div_ceil(rows.len()), seed)?;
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
        let before = self.calibration.unwrap_or(1.0);
        self.calibration = calibration(&checks.concat()).or(self.calibration);
        // A posterior that carried an error which the checks refute is too wide.
        let factors = [before, self.calibration.unwrap_or(1.0).min(before)];
        let is_too_wide = |owner: &usize| {
            let expected = &found[*owner].1.expected;
            expected.tells_apart(factors.map(|factor| factor * expected.mean_variance()))
        };
        let too_wide = Vec::from_iter((0..rows.len()).filter(is_too_wide));
        if !too_wide.is_empty() {
            let again = Vec::from_iter(too_wide.iter().map(|&owner| rows[owner]));
            for (owner, new) in too_wide
                .into_iter()
                .zip(self.refine(emulator, &again, 0, seed)?)
            {
                found[owner] = new;
            }
        }

        for (&at, (refined, survey)) in rows.iter().zip(&found) {
            self.subjects[at].is_ambiguous = survey.n_solutions > 1;
            self.subjects[at].model_error = Some(refined.model_error);
        }
        let (mut failed, rivals) = (Vec::new(), self.rivals(emulator, rows)?);
        for (owner, (refined, survey)) in found.into_iter().enumerate() {
            let at = rows[owner];
            let may_be_lost = (rivals[owner].as_ref())
                .is_some_and(|own| self.is_contested(at, own))
                || self.may_have_more(at)
                || self.may_be_lost(emulator, at, &refined, &survey)?;
            let subject = &mut self.subjects[at];
            subject.variance = Some(survey.expected.mean_variance());
            subject.shift = (self.calibration).map_or(f64::INFINITY, |factor| {
                survey.expected.shift(factor, &checks[owner])
            });
            // Where failures lie together, a posterior that reaches into them is too wide.
            let strays = emulator.failed.is_some()
                && failures[owner] * 5 > failures[owner] + checks[owner].len();
            if subject.shift.is_nan() || subject.shift > TOLERANCE || strays || may_be_lost {
                failed.push(at);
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
                .collect::<Result<Vec<_>, _>>()?,
            0.5,
        );
        Ok(gauge.chi2(&surveyor.predict(&survey.best_fit))? > POOR_SHARE * usual)
    }

    /// Each observation's posterior, and the emulator's error over it with `kept` of its draws.
    fn refine(
        &self,
        emulator: &Emulator,
        rows: &[usize],
        kept: usize,
        seed: u64,
    ) -> Result<Vec<(Refined, Survey)>, Error> {
        let function = |coordinates: MatRef<f64>| Ok(emulator.predict(coordinates));
        let model = StandIn {
            inputs: &self.inputs,
            given_names: self.job.model.given_names(),
            n_bands: self.is_used.len(),
            function: &function,
        };
        let (effort, draws) = match self.subjects.len() > THOROUGH_ROWS {
            true => (Effort::Lean, DRAWS),
            false => (Effort::Thorough, 4 * DRAWS),
        };
        let sampling: Box<Sampling> = match self.job.amortiser {
            Some(prepare) if rows.len() > THOROUGH_ROWS => {
                prepare(&model, self.observations, &self.job.settings, &self.quiet)
                    .map_err(|cause| self.failure(cause))?
            }
            _ => {
                let some = (self.observations).rows(0..self.observations.len().min(THOROUGH_ROWS));
                let (model, quiet) = (&model, &self.quiet);
                let tester = Refiner::new(model, self.job.settings)?.observer(quiet);
                let shared_misfit = tester.share_a_misfit(&some)?;
                Box::new(move |observations, settings| {
                    let refiner = Refiner::new(model, settings)?.observer(quiet);
                    Ok((refiner.effort(effort).shared_misfit(shared_misfit))
                        .refine_observations(observations, &|_| Ok(None))?)
                })
            }
        };
        let (surveyor, factor) = (self.surveyor(emulator), self.calibration.unwrap_or(1.0));
        let stage = Stage::begin(self.job.observer, "refining", rows.len())?;
        let describe = |rows: &[usize], found: &[Refined]| {
            let each = (rows.iter().zip(found))
                .map(|(&at, refined)| (self.row(at), refined.model_error, &refined.physical));
            surveyor.describe(&Vec::from_iter(each), draws, seed)
        };
        let groups = map_blocks(rows.len(), GROUP, |group| {
            let rows = &rows[group];
            let guess =
                |i: usize| (self.subjects[rows[i]].variance).unwrap_or(self.typical_variance);
            let sample = |i: usize, variance: f64| {
                self.sample(emulator, &*sampling, rows[i], factor * variance)
            };
            let mut found = map_blocks(rows.len(), 1, |one| sample(one.start, guess(one.start)))?;
            let mut surveys = describe(rows, &found)?;
            for (i, survey) in surveys.iter_mut().enumerate() {
                // It is sampled again if the error that it carried was off by enough to matter.
                let (variance, guess) = (survey.expected.mean_variance(), guess(i));
                if (survey.expected).tells_apart([factor * variance, factor * guess]) {
                    found[i] = sample(i, variance)?;
                    *survey = describe(&rows[i..=i], &found[i..=i])?.swap_remove(0);
                    survey.expected.carried = variance;
                }
                survey.draws.truncate(kept);
            }
            stage.advance(rows.len())?;
            Ok::<_, Error>(Vec::from_iter(found.into_iter().zip(surveys)))
        })?;
        Ok(groups.into_iter().flatten().collect())
    }

    /// One observation's posterior, with the emulator's error at this σ² in its likelihood.
    fn sample(
        &self,
        emulator: &Emulator,
        sampling: &Sampling,
        at: usize,
        variance: f64,
    ) -> Result<Refined, Error> {
        let place = self.subjects[at].place;
        let own = self.observations.rows(place..place + 1);
        let law = Carried {
            law: own.likelihood(),
            emulator,
            variance,
            usual_error: (!self.subjects[at].is_stated && self.job.settings.model_error.is_none())
                .then(|| self.model_error(at)),
        };
        let observation = Observations::new(
            own.values(),
            own.noise(),
            &law,
            own.given(),
            own.first_row(),
        )?;
        // Draws cannot be found again later, as they can when the model is cheap.
        let mut settings = self.job.settings;
        let by_default = (self.subjects.len() > MANY_ROWS).then_some(FEW_DRAWS);
        settings.kept_draws = (settings.kept_draws.map(|kept| kept.max(FEW_DRAWS))).or(by_default);
        let found = sampling(&observation, settings).map_err(|cause| self.failure(cause));
        Ok(found?.swap_remove(0))
    }

    /// The sampler's error, in its own type if it has one.
    fn failure(&self, cause: ModelError) -> Error {
        match (
            self.quiet.check(),
            cause.downcast::<forward_models::Error>(),
        ) {
            (Err(cancelled), _) => cancelled.into(),
            (_, Ok(error)) => (*error).into(),
            (_, Err(cause)) => Error::Call(cause),
        }
    }
}
