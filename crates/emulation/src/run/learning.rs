//! Rounds of calls where the posteriors lie and the emulator is unsure.

use faer::Mat;
use run_control::{child_seed, map_blocks};
use vecmath::order::quantile;

use super::Run;
use crate::accuracy::{Check, DRAWS, Gauge, calibration};
use crate::design::{CANDIDATES_PER_CALL, least_known};
use crate::emulator::Emulator;
use crate::error::Error;
use crate::order::largest;
use crate::rivals::{Hunt, Rivals};
use crate::survey::{GROUP, Outlook, Survey};
use crate::training::has_failed;

/// The rounds end once this share of the widened posteriors has a shift under `AIM`.
const AIM: f64 = 0.15;
const SHARE: f64 = 0.97;
/// Up to this many observations are all surveyed in each round. Of more, `ROUND_ROWS` are.
const ALL_ROWS: usize = 200;
const ROUND_ROWS: usize = 128;
/// While the shifts are above `ROUGH`, so many observations show well enough where to call.
const ROUGH: f64 = 1.5;
const ROUGH_ROWS: usize = 64;
/// Up to this many observations are each searched for in little-known places.
const FEW_ROWS: usize = 4;
/// That search goes on for at most this many calls for each coordinate.
const SEARCH_CALLS: usize = 150;
/// Up to this M² times observations, a search is affordable: it takes the error at each point.
const SEARCH_COST: usize = 8_000_000;
/// A place is little known if the squared error there is above this.
const LITTLE_KNOWN: f64 = 4.0;
/// The factors on the noise in a round, in a search, and in the last look at the tails.
const WIDENING: f64 = 1.4;
const SEARCH_WIDENING: f64 = 2.0;
const TAIL_WIDENING: f64 = 3.0;
/// The descents that look for rival solutions: for all observations together, and the limits for each.
const ALL_STARTS: usize = 4096;
const STARTS: [usize; 2] = [8, 128];
/// A run that would end with fewer calls for each coordinate first spreads the rest over the prior.
const LEAST_CALLS: usize = 60;
const CLEAR_FAILURES: usize = 30;
const MOST_BATCH: usize = 1000;

impl Run<'_> {
    /// Improves the emulator for the observations in `focus`, until it suffices or only the calls
    /// for the checks are left.
    pub(super) fn learn(
        &mut self,
        mut emulator: Emulator,
        focus: &[usize],
        pass: usize,
    ) -> Result<Emulator, Error> {
        let dimension = self.inputs.dimension();
        // Observations that no round has seen may need calls of their own afterwards.
        let spare = if focus.len() > ALL_ROWS {
            self.ledger.remaining() / 5
        } else {
            0
        };
        let reserve = self.n_checks(focus.len()) + spare;
        let mut shift = if pass == 0 { f64::INFINITY } else { 0.0 };
        let mut has_looked_around = false;
        for round in 0.. {
            let growth = if focus.len() > FEW_ROWS { 3 } else { 8 };
            // Fewer than four calls could not calibrate the emulator.
            let batch = (self.calls.len() / growth)
                .min(MOST_BATCH)
                .max(2 * dimension.max(2));
            let batch = batch.min(self.ledger.remaining().saturating_sub(reserve));
            let (rows, n_fair) = self.round_rows(focus, round, shift > ROUGH && batch > 0);
            // The emulator's error widens a posterior, and calls all over a wide one are slow to
            // find its peak. So every other round all but ignores the error, as an optimiser would.
            let error_share = [1.0, 0.01][round % 2];
            let surveys = self.survey(&emulator, &rows, batch, WIDENING, Some(error_share))?;
            let is_steady = self.take_note(&emulator, &rows, &surveys)?;
            let open = self.search(&emulator, &rows, batch)?;
            shift = quantile(
                rows[..n_fair].iter().map(|&at| self.subjects[at].shift),
                SHARE,
            );
            // After a failed check, one round is made whatever the emulator thinks.
            let suffices =
                shift <= AIM && is_steady && self.calibration.is_some() && (round > 0 || pass == 0);
            let is_early = self.calls.len() < SEARCH_CALLS * dimension;
            let is_searching =
                !open.is_empty() && (is_early || rows.iter().any(|&at| self.may_have_more(at)));
            // A rough emulator has optima everywhere.
            let hunts = shift <= ROUGH && (suffices || is_early || rows.len() <= FEW_ROWS);
            let hunted = &rows[..if hunts && batch > 0 { rows.len() } else { 0 }];
            let (mut rivals, mut is_contested) = (Vec::new(), false);
            for (&at, own) in hunted.iter().zip(self.rivals(&emulator, hunted)?) {
                if let Some(own) = own {
                    // A few observations can afford to settle even their unlikely rivals.
                    is_contested |=
                        is_early || self.subjects.len() <= FEW_ROWS || self.is_contested(at, &own);
                    rivals.push(own.survey);
                }
            }
            // A few failures cannot tell whether they lie together.
            let failures = self
                .calls
                .iter()
                .filter(|call| has_failed(call, &self.is_used))
                .count();
            let is_unclear = (1..CLEAR_FAILURES).contains(&failures)
                && self.calls.len() < SEARCH_CALLS * dimension / 2;
            if batch == 0 {
                break;
            } else if suffices && !is_searching && !is_unclear && !is_contested {
                // An emulator can be sure only because no call has met a narrow feature.
                let spare = self.ledger.remaining().saturating_sub(reserve) / 2;
                let lacking = (LEAST_CALLS * dimension).saturating_sub(self.calls.len());
                if has_looked_around || lacking.min(spare) == 0 {
                    return self.learn_tails(emulator, &rows, batch);
                }
                self.call_over_prior(lacking.min(spare))?;
                (emulator, has_looked_around) = (self.train(&emulator.metric, &rows)?, true);
                continue;
            }

            // A rival is settled by a few calls in turn, so those rounds are small.
            let n_open: usize = rivals.iter().map(|rivals| rivals.draws.len()).sum();
            let batch = match suffices && n_open > 0 && rows.len() <= FEW_ROWS {
                true => batch.min(n_open.max(batch / 4).max(4)),
                false => batch,
            };
            let n_far = match (is_searching, suffices) {
                (false, _) => 0,
                (true, true) => batch * 3 / 4,
                (true, false) => batch / 8,
            };
            // Calls at the best fits are the steps of an optimiser.
            let takes_best = rows.len() <= FEW_ROWS && batch > 2 * rows.len() && !suffices;
            let best_fits = surveys
                .iter()
                .filter(|_| takes_best)
                .map(|survey| survey.best_fit.clone());
            let mut others = Vec::from_iter(best_fits);
            let n_rivals = if suffices { batch } else { batch.div_ceil(2) };
            for (surveys, count) in [(&rivals, n_rivals), (&open, n_far)] {
                let count = count.min(batch - others.len());
                let far = least_known(&self.surveyor(&emulator), surveys, count)?;
                others.extend(
                    far.iter()
                        .map(|&(at, draw)| surveys[at].draws[draw].clone()),
                );
            }
            if !self.call_at(&emulator, &rows, &surveys, batch - others.len(), others)? {
                break;
            }
            emulator = self.train(&emulator.metric, &rows)?;
        }
        Ok(emulator)
    }

    /// One round of calls far out in the posteriors, unless the emulator is sure there too. Where it
    /// is wrong it cuts a long tail off, which no draw of the posterior would then show.
    fn learn_tails(
        &mut self,
        emulator: Emulator,
        rows: &[usize],
        batch: usize,
    ) -> Result<Emulator, Error> {
        let step = rows.len().div_ceil(ROUGH_ROWS);
        let rows = Vec::from_iter(rows.iter().copied().step_by(step));
        let surveys = self.survey(&emulator, &rows, batch, TAIL_WIDENING, Some(1.0))?;
        let factor = self.calibration.unwrap_or(1.0);
        let is_sure = |survey: &Survey| survey.expected.shift(factor, &[]) <= AIM;
        if surveys.iter().all(is_sure)
            || !self.call_at(&emulator, &rows, &surveys, batch, vec![])?
        {
            return Ok(emulator);
        }
        self.train(&emulator.metric, &rows)
    }

    /// Searches for some of these observations, and returns the searches that end in little-known places.
    fn search(
        &mut self,
        emulator: &Emulator,
        rows: &[usize],
        batch: usize,
    ) -> Result<Vec<Survey>, Error> {
        let rows = self.rows_to_search(emulator, rows);
        let (factor, mut open) = (self.calibration.unwrap_or(1.0), Vec::new());
        for (&at, search) in
            rows.iter()
                .zip(self.survey(emulator, &rows, batch, SEARCH_WIDENING, None)?)
        {
            let error = search
                .expected
                .squared_error(search.expected.mean_variance());
            self.subjects[at].is_unexplored = factor * error > LITTLE_KNOWN;
            open.extend(self.subjects[at].is_unexplored.then_some(search));
        }
        Ok(open)
    }

    /// Calls the model at the `count` least known of the surveys' draws, which also calibrate the
    /// emulator, and at `others`. It returns whether any point was new.
    fn call_at(
        &mut self,
        emulator: &Emulator,
        rows: &[usize],
        surveys: &[Survey],
        count: usize,
        others: Vec<Vec<f64>>,
    ) -> Result<bool, Error> {
        let near = least_known(&self.surveyor(emulator), surveys, count)?;
        let draws = near
            .iter()
            .map(|&(at, draw)| surveys[at].draws[draw].clone());
        let calls = self.call(draws.chain(others).collect())?;
        let (surveyor, mut checks) = (self.surveyor(emulator), Vec::new());
        for (place, call) in &calls {
            if let Some(&(at, draw)) = near.get(*place)
                && !has_failed(call, &self.is_used)
            {
                let gauge = surveyor.gauge(&self.row(rows[at]), self.model_error(rows[at]))?;
                let expected = &surveys[at].expected;
                checks.push(Check {
                    found: gauge.squared_error(&surveyor.predict(&call.x), &call.y)?,
                    expected: expected.squared_error(expected.variances[draw]),
                });
            }
        }
        self.calibration = calibration(&checks).or(self.calibration);
        Ok(!calls.is_empty())
    }

    /// The observations of one round, and how many at its start are a fair sample. The rest are the
    /// worst so far.
    fn round_rows(&self, focus: &[usize], round: usize, is_rough: bool) -> (Vec<usize>, usize) {
        let [all, some] = if is_rough {
            [ROUGH_ROWS; 2]
        } else {
            [ALL_ROWS, ROUND_ROWS]
        };
        if focus.len() <= all {
            return (focus.to_vec(), focus.len());
        }
        let step = focus.len().div_ceil(some * 3 / 4);
        let mut rows = Vec::from_iter(focus.iter().copied().skip(round % step).step_by(step));
        let n_fair = rows.len();
        let is_known = |at: &usize| self.subjects[*at].shift.is_finite() && !rows.contains(at);
        let known = Vec::from_iter(focus.iter().copied().filter(is_known));
        rows.extend(largest(&known, &|at| self.subjects[at].shift, some / 4));
        (rows, n_fair)
    }

    /// All of a few observations. Of many, those with the largest model errors, as they may have
    /// found a poor optimum.
    fn rows_to_search(&self, emulator: &Emulator, rows: &[usize]) -> Vec<usize> {
        // Once searches draw no more calls, they serve only to clear a poor fit of suspicion.
        let draws_calls = self.calls.len() < SEARCH_CALLS * self.inputs.dimension();
        let is_suspect =
            |at: usize| self.model_error(at) > self.job.settings.model_error.unwrap_or(0.0);
        let is_open = |&at: &usize| {
            rows.len() <= FEW_ROWS
                || self.subjects[at].is_unexplored && (draws_calls || is_suspect(at))
        };
        let open = Vec::from_iter(rows.iter().copied().filter(is_open));
        let most = FEW_ROWS.min(SEARCH_COST / emulator.size().pow(2));
        largest(&open, &|at| self.model_error(at), most)
    }

    /// Widened posteriors that carry a share of the emulator's error. With `None` they are searches,
    /// which favour little-known places.
    fn survey(
        &mut self,
        emulator: &Emulator,
        rows: &[usize],
        batch: usize,
        widening: f64,
        error_share: Option<f64>,
    ) -> Result<Vec<Survey>, Error> {
        let (seed, is_search) = (self.seed(), error_share.is_none());
        let outlook = Outlook {
            widening,
            variance: None,
            calibration: self.calibration.unwrap_or(1.0).clamp(1.0, 10.0),
            draws: ((CANDIDATES_PER_CALL * batch).max(200) / rows.len().max(1)).max(DRAWS),
            max_evaluations: if rows.len() > FEW_ROWS { 6_000 } else { 20_000 },
        };
        let ceiling = |gauge: &Gauge| self.ceiling(gauge);
        let surveyor = self.surveyor(emulator);
        let posteriors = map_blocks(rows.len(), 1, |block| {
            let at = rows[block.start];
            let own = self.subjects[at].variance.unwrap_or(f64::INFINITY);
            let variance = error_share.map(|share| share * own.min(self.typical_variance));
            // A search hopes for a fit within the stated noise.
            let model_error = match self.job.settings.model_error {
                None if is_search && self.subjects[at].is_stated => 0.0,
                _ => self.model_error(at),
            };
            let outlook = Outlook {
                variance,
                ..outlook
            };
            surveyor.survey(&self.row(at), model_error, outlook, &ceiling, seed)
        })?;
        let groups = map_blocks(rows.len(), GROUP, |group| {
            let of_row = |i: usize| (self.row(rows[i]), self.model_error(rows[i]), &posteriors[i]);
            surveyor.describe(&Vec::from_iter(group.map(of_row)), outlook.draws, seed)
        })?;
        Ok(groups.into_iter().flatten().collect())
    }

    /// No log-likelihood at the posterior is far above the best call's, once calls have come near.
    fn ceiling(&self, gauge: &Gauge) -> Result<f64, Error> {
        if gauge.likelihood.has_residuals() {
            return Ok(0.0);
        }
        let values = Mat::from_fn(self.calls.len(), self.is_used.len(), |j, b| {
            self.calls[j].y[b]
        });
        let logs = gauge.response(values.as_ref())?;
        Ok(logs.col_as_slice(0).iter().copied().fold(-1e300, f64::max) + 50.0)
    }

    /// Whether these rivals are a reason to distrust an observation's posterior.
    pub(super) fn is_contested(&self, at: usize, rivals: &Rivals) -> bool {
        // What a quarter of the observations show is the model's nature.
        let some = self
            .subjects
            .iter()
            .step_by(self.subjects.len().div_ceil(ALL_ROWS));
        let ambiguous = some.clone().filter(|other| other.is_ambiguous).count();
        rivals.is_likely || self.subjects[at].is_ambiguous || 4 * ambiguous > some.count()
    }

    /// Whether an observation has several solutions, and its search still ends in little-known places.
    pub(super) fn may_have_more(&self, at: usize) -> bool {
        let subject = self.subjects[at];
        self.subjects.len() <= FEW_ROWS && subject.is_ambiguous && subject.is_unexplored
    }

    /// Each of these observations' open [rivals](crate::rivals), if it has any.
    pub(super) fn rivals(
        &self,
        emulator: &Emulator,
        rows: &[usize],
    ) -> Result<Vec<Option<Rivals>>, Error> {
        let surveyor = self.surveyor(emulator);
        let starts = (ALL_STARTS / self.subjects.len()).clamp(STARTS[0], STARTS[1]);
        map_blocks(rows.len(), 1, |block| {
            let (at, row) = (rows[block.start], self.row(rows[block.start]));
            let gauge = surveyor.gauge(&row, self.model_error(at))?;
            let hunt = Hunt {
                starts: starts.next_power_of_two(),
                calibration: self.calibration.unwrap_or(1.0).clamp(1.0, 10.0),
                ceiling: self.ceiling(&gauge)?,
                // With the same starts each time, the last look finds what the rounds found.
                seed: child_seed(self.job.settings.seed, row.number),
            };
            surveyor.rivals(&row, &gauge, hunt)
        })
    }

    /// Keeps what the surveys found. It returns whether the model errors have stopped changing.
    fn take_note(
        &mut self,
        emulator: &Emulator,
        rows: &[usize],
        surveys: &[Survey],
    ) -> Result<bool, Error> {
        let is_automatic = self.job.settings.model_error.is_none()
            && self.observations.likelihood().takes_model_error();
        let mut changed = 0;
        for (&at, survey) in rows.iter().zip(surveys) {
            if is_automatic {
                let (before, subject) = (self.model_error(at), self.subjects[at]);
                let error = self.surveyor(emulator).model_error(
                    &self.row(at),
                    &survey.best_fit,
                    subject.is_stated,
                )?;
                changed += usize::from(
                    subject.model_error.is_some() && error.max(before) > 1.5 * error.min(before),
                );
                self.subjects[at].model_error = Some(error);
            }
            let subject = &mut self.subjects[at];
            subject.is_ambiguous = survey.n_solutions > 1;
            subject.variance = Some(quantile(survey.expected.variances.clone(), 0.2));
            subject.shift = survey.expected.shift(self.calibration.unwrap_or(1.0), &[]);
        }
        self.typical_variance = quantile(
            rows.iter().filter_map(|&at| self.subjects[at].variance),
            0.5,
        );
        let errors = rows.iter().map(|&at| self.model_error(at));
        let typical = quantile(errors, 0.5);
        if typical > 0.0 || self.subjects.iter().all(|subject| subject.is_stated) {
            self.typical_model_error = typical;
        }
        Ok(changed * 10 <= rows.len())
    }
}
