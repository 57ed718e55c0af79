//! One inversion: a first design, rounds of calls where the posteriors lie, then sampling and checks.

mod finishing;
mod learning;

use std::collections::HashSet;
use vecmath::order::quantile;

use faer::Mat;
use forward_models::Refined;
use inverse_problem::{Design, ModelError, Observations, Row, Status, priors_of};
use run_control::{Progress, Quiet, child_seed, map_blocks};

use crate::accuracy::{Check, calibration};
use crate::calls::{Call, Done, Fingerprint, Ledger, Signature};
use crate::emulator::Emulator;
use crate::error::Error;
use crate::inputs::Inputs;
use crate::metric::Metric;
use crate::settings::Emulation;
use crate::survey::Surveyor;
use crate::training::{Purpose, has_failed, train};

/// The observations that stand for all when the emulator is fitted.
const WATCHED_ROWS: usize = 256;
/// How often the observations that fail their check are given more calls.
const MOST_PASSES: usize = 4;

/// What [`Emulation::invert`] finds.
#[derive(Clone, Debug)]
pub struct Emulated {
    /// Each observation's posterior. Their `n_evaluations` share out the calls.
    pub results: Vec<Refined>,
    /// The emulator's D values at each best fit, end to end.
    pub fitted: Vec<f64>,
    /// About how many standard deviations each posterior may be off through the emulator.
    pub shifts: Vec<f64>,
    /// The calls that count against the budget in this run, those answered by the store included.
    pub calls: usize,
    /// The calls that the model made.
    pub new_calls: usize,
}

/// What is known of one observation that has data.
#[derive(Clone, Copy, Debug)]
struct Subject {
    /// Its place among all observations.
    place: usize,
    /// Whether its noise is given in full.
    is_stated: bool,
    model_error: Option<f64>,
    /// The emulator's σ² at its posterior, and the shift that it causes, when last seen.
    variance: Option<f64>,
    shift: f64,
    /// Whether some little-known place could still explain it.
    is_unexplored: bool,
    /// Whether it has shown several solutions, so that further ones are to be expected.
    is_ambiguous: bool,
}

struct Run<'a> {
    job: &'a Emulation<'a>,
    observations: &'a Observations<'a>,
    quiet: Quiet<'a>,
    inputs: Inputs,
    is_used: Vec<bool>,
    subjects: Vec<Subject>,
    ledger: Ledger<'a>,
    calls: Vec<Call>,
    /// The bits of every x so far.
    called: HashSet<Vec<u64>>,
    /// The factor on the emulator's σ², once fresh calls have measured it.
    calibration: Option<f64>,
    /// Stand in for the observations that have not been seen.
    typical_variance: f64,
    typical_model_error: f64,
    seeds: u64,
}

impl Emulation<'_> {
    /// The posterior of each observation, all from one emulator.
    ///
    /// It stops short of the budget once the emulator is good enough. One seed gives one result on
    /// any number of threads.
    pub fn invert(&self, observations: &Observations) -> Result<Emulated, Error> {
        self.check(observations)?;
        let mut run = Run::new(self, observations)?;
        let mut results = vec![Refined::no_data(self.model.n_parameters()); observations.len()];
        let mut shifts = vec![f64::NAN; observations.len()];
        let mut fitted = vec![f64::NAN; observations.len() * observations.n_bands()];
        let mut pending = Vec::from_iter(0..run.subjects.len());
        if !pending.is_empty() {
            let mut emulator = run.begin()?;
            for pass in 0..MOST_PASSES {
                emulator = run.learn(emulator, &pending, pass)?;
                pending = run.finish(&emulator, &pending, &mut results)?;
                let is_worth_it =
                    run.ledger.remaining() >= run.n_checks(pending.len()) + run.inputs.dimension();
                if pending.is_empty() || !is_worth_it {
                    break;
                }
                emulator = run.train(&emulator.metric, &pending)?;
            }
            for at in 0..run.subjects.len() {
                let (place, given) = (run.subjects[at].place, run.row(at).given);
                let best = run.inputs.point(results[place].physical.best_fit(), &given);
                let values = run
                    .surveyor(&emulator)
                    .predict(&best)
                    .into_iter()
                    .zip(&run.is_used);
                for (out, (value, &is_used)) in
                    fitted[place * run.is_used.len()..].iter_mut().zip(values)
                {
                    *out = if is_used { value } else { f64::NAN };
                }
            }
            for &at in &pending {
                results[run.subjects[at].place].status = Status::Unreliable;
            }
        }
        let (calls, count) = (run.ledger.used(), run.subjects.len());
        for (at, subject) in run.subjects.iter().enumerate() {
            results[subject.place].n_evaluations = calls / count + usize::from(at < calls % count);
            shifts[subject.place] = subject.shift;
        }
        Ok(Emulated {
            results,
            fitted,
            shifts,
            calls,
            new_calls: run.ledger.made(),
        })
    }
}

impl<'a> Run<'a> {
    fn new(job: &'a Emulation<'a>, observations: &'a Observations<'a>) -> Result<Self, Error> {
        let (priors, law, given_error) = (
            priors_of(job.model)?,
            observations.likelihood(),
            job.settings.model_error,
        );
        let (mut subjects, mut is_used, mut has_values) =
            (Vec::new(), vec![false; observations.n_bands()], false);
        for place in 0..observations.len() {
            let bands = Vec::from_iter(observations.bands(place));
            let is_stated = !law.needs_level() || bands.iter().all(|band| band.level > 0.0);
            has_values |= !bands.is_empty();
            if !bands.is_empty()
                && (is_stated
                    || given_error.map_or(bands.len() > priors.n_free(), |error| error > 0.0))
            {
                bands.iter().for_each(|band| is_used[band.index] = true);
                let model_error = given_error.or((!law.takes_model_error()).then_some(0.0));
                subjects.push(Subject {
                    place,
                    is_stated,
                    model_error,
                    variance: None,
                    shift: f64::INFINITY,
                    is_unexplored: true,
                    is_ambiguous: false,
                });
            }
        }
        if has_values && subjects.is_empty() {
            return Err(inverse_problem::Error::NoiseNeeded.into());
        }
        let given = observations
            .given()
            .unwrap_or(inverse_problem::no_given(observations.len()));
        let known = Mat::from_fn(given.nrows(), subjects.len(), |i, j| {
            given[(i, subjects[j].place)]
        });
        let signature = Signature {
            kind: "forward model",
            inputs: [&priors.all_names()[..], job.model.given_names()].concat(),
            outputs: observations.n_bands(),
        };
        let fixed = format!("{:?}", priors.fixed());
        let problem = Fingerprint::default()
            .matrix(observations.values())
            .matrix(given)
            .bytes(fixed.as_bytes());
        let noise = observations.noise();
        let levels = Mat::from_fn(observations.n_bands(), observations.len(), |band, j| {
            noise.level(band, j)
        });
        let choices = format!(
            "{:?} {:?} {:?} {:?}",
            job.settings,
            law.stored(),
            priors.means(),
            priors.sds()
        );
        let choices = Fingerprint::default()
            .matrix(levels.as_ref())
            .bytes(choices.as_bytes());
        let inputs = Inputs::new(priors, known.as_ref())?;
        let ledger = Ledger::open(job.budget, &signature, problem, choices)
            .map_err(Error::Call)?
            .after_calls(job.spent);
        let calls = Vec::from_iter(
            ledger
                .earlier()
                .iter()
                .filter(|call| inputs.admits(&call.x))
                .cloned(),
        );
        let least = 4 * (inputs.dimension() + 2);
        if calls.len() + ledger.remaining() < least {
            let budget = job.budget.calls;
            let least = budget.max(job.spent) + least - calls.len() - ledger.remaining();
            return Err(Error::BudgetTooSmall {
                budget,
                least,
                usual: 100 * inputs.dimension(),
            });
        }
        Ok(Self {
            job,
            observations,
            quiet: Quiet(job.observer),
            called: calls.iter().map(|call| bits(&call.x)).collect(),
            inputs,
            is_used,
            subjects,
            ledger,
            calls,
            calibration: None,
            typical_variance: 0.0,
            typical_model_error: 0.0,
            seeds: 0,
        })
    }

    /// The first emulator, from the store and from calls that are spread over the prior.
    fn begin(&mut self) -> Result<Emulator, Error> {
        let (dimension, rows) = (self.inputs.dimension(), self.subjects.len());
        let least = dimension + 3;
        let wanted = ((self.calls.len() + self.ledger.remaining()) / 5)
            .clamp(least, least.max(15 * dimension + rows.min(500)));
        loop {
            let finite = self
                .calls
                .iter()
                .filter(|call| !has_failed(call, &self.is_used))
                .count();
            let lacking = if finite < least {
                wanted
            } else {
                wanted.saturating_sub(self.calls.len())
            };
            let count = lacking.min(self.ledger.remaining());
            if count == 0 && finite < least {
                return Err(Error::TooFewValues {
                    finite,
                    calls: self.calls.len(),
                });
            } else if count == 0 {
                break;
            }
            self.call_over_prior(count)?;
        }
        if self.subjects.iter().any(|subject| !subject.is_stated) {
            // Until a fit tells, noise that is not stated is a share of the observations' size.
            let sizes = (0..rows.min(WATCHED_ROWS))
                .flat_map(|at| self.row(at).bands)
                .map(|band| band.value.abs());
            self.typical_model_error = 0.1
                * Some(quantile(sizes, 0.9))
                    .filter(|&size| size > 0.0)
                    .unwrap_or(1.0);
        }
        let metric = Metric::new(&self.inputs.is_bounded);
        if self.ledger.remaining() < self.n_checks(1) {
            self.calibrate_on_stored_calls(&metric)?;
        }
        self.train(&metric, &[])
    }

    /// Calls the model at a Sobol design.
    fn call_over_prior(&mut self, count: usize) -> Result<(), Error> {
        let (parameters, rows) = (self.inputs.priors.n_parameters(), self.subjects.len());
        // The last coordinate picks the observation whose given inputs the point takes.
        let unit = Design::Sobol.points(count, parameters + 1, self.seed())?;
        let mut points = Vec::new();
        for unit in unit.chunks(parameters + 1) {
            let physical = self
                .inputs
                .priors
                .physical_points(inverse_problem::repeated_column(&unit[..parameters], 1))?;
            let row = self.row(((unit[parameters] * rows as f64) as usize).min(rows - 1));
            points.push(
                self.inputs
                    .point(&Vec::from_iter(physical.row(0).iter().copied()), &row.given),
            );
        }
        self.call(points).map(drop)
    }

    /// With no budget for fresh calls, the last ones are held out in their place.
    fn calibrate_on_stored_calls(&mut self, metric: &Metric) -> Result<(), Error> {
        let held = self
            .calls
            .split_off(self.calls.len() - self.calls.len() / 8);
        if self
            .calls
            .iter()
            .filter(|call| !has_failed(call, &self.is_used))
            .count()
            >= 2
        {
            let emulator = self.train(metric, &[])?;
            let surveyor = self.surveyor(&emulator);
            let gauge = surveyor.gauge(&self.row(0), self.model_error(0))?;
            let mut checks = Vec::new();
            for call in held.iter().filter(|call| !has_failed(call, &self.is_used)) {
                let expected = surveyor.expected(&gauge, &call.x)?;
                let found = gauge.squared_error(&surveyor.predict(&call.x), &call.y)?;
                checks.push(Check {
                    found,
                    expected: expected.squared_error(expected.mean_variance()),
                });
            }
            drop(gauge);
            self.calibration = calibration(&checks);
        }
        self.calls.extend(held);
        Ok(())
    }

    /// An emulator of all calls so far. It serves the observations in `focus`, and a spread of the rest.
    fn train(&self, metric: &Metric, focus: &[usize]) -> Result<Emulator, Error> {
        let step = |count: usize| count.div_ceil(WATCHED_ROWS).max(1);
        let count = self.subjects.len();
        let mut is_watched = Vec::from_iter((0..count).map(|at| at.is_multiple_of(step(count))));
        (focus.iter().step_by(step(focus.len()))).for_each(|&at| is_watched[at] = true);
        let rows = Vec::from_iter(
            (0..count)
                .filter(|&at| is_watched[at])
                .map(|at| (self.row(at), self.model_error(at))),
        );
        let purpose = Purpose {
            likelihood: self.observations.likelihood(),
            rows: &rows,
            is_used: &self.is_used,
        };
        train(&self.calls, &self.inputs, &purpose, metric, &self.quiet)
    }

    /// Calls the model at each of these points that is new, as far as the budget goes. It returns
    /// the place of each call's point, and the call.
    fn call(&mut self, points: Vec<Vec<f64>>) -> Result<Vec<(usize, Call)>, Error> {
        let is_new = |(_, x): &(usize, Vec<f64>)| {
            vecmath::first_non_finite(x).is_none() && self.called.insert(bits(x))
        };
        let (places, points): (Vec<_>, Vec<_>) = points
            .into_iter()
            .enumerate()
            .filter(is_new)
            .take(self.ledger.remaining())
            .unzip();
        let (job, inputs) = (self.job, &self.inputs);
        let (before, total) = (
            self.ledger.used(),
            self.ledger.used() + self.ledger.remaining(),
        );
        let report = |done| {
            job.observer.observe(Progress {
                stage: "calling the model",
                done,
                total,
            })
        };
        report(before)?;
        let finished = std::sync::atomic::AtomicUsize::new(before + 1);
        let function = |missing: &[usize], done: &Done| {
            let points = Vec::from_iter(missing.iter().map(|&at| &points[at][..]));
            let done = |at: usize, y: &[f64]| {
                done(at, y)?;
                // A cancellation waits until every finished call is recorded.
                let _ = report(finished.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
                Ok(())
            };
            match job.function {
                Some(function) => function(&points, &done),
                None => evaluate_each(job, inputs, &points, &done),
            }
        };
        let calls = self.ledger.call(&points, &function);
        job.observer.check()?;
        let calls = calls.map_err(Error::Call)?;
        self.calls.extend_from_slice(&calls);
        Ok(places.into_iter().zip(calls).collect())
    }

    fn row(&self, subject: usize) -> Row {
        self.observations.row(self.subjects[subject].place)
    }

    fn model_error(&self, subject: usize) -> f64 {
        self.subjects[subject]
            .model_error
            .unwrap_or(self.typical_model_error)
    }

    fn surveyor<'s>(&'s self, emulator: &'s Emulator) -> Surveyor<'s> {
        Surveyor {
            emulator,
            inputs: &self.inputs,
            given_names: self.job.model.given_names(),
            law: self.observations.likelihood(),
            observer: &self.quiet,
        }
    }

    /// The fresh calls that check this many observations.
    fn n_checks(&self, rows: usize) -> usize {
        let budget = self.ledger.used() + self.ledger.remaining();
        rows.min(budget / 10).max((budget / 12).clamp(6, 20))
    }

    /// A seed that no other step has. It follows the stored calls, so that a run which begins with
    /// another's calls does not ask for the same points.
    fn seed(&mut self) -> u64 {
        self.seeds += 1;
        child_seed(
            child_seed(self.job.settings.seed, self.ledger.earlier().len() as u64),
            self.seeds,
        )
    }
}

fn evaluate_each(
    job: &Emulation,
    inputs: &Inputs,
    points: &[&[f64]],
    done: &Done,
) -> Result<(), ModelError> {
    let ([x, given], bands) = (inputs.split(points), job.model.n_bands());
    let batch = if job.model.prefers_large_batches() {
        points.len()
    } else {
        1
    };
    let of_batch = |batch: std::ops::Range<usize>| {
        job.observer.check()?;
        let mut y = Mat::zeros(bands, batch.len());
        (job.model).evaluate_physical_into(
            x.get(.., batch.clone()),
            given.get(.., batch.clone()),
            y.as_mut(),
        )?;
        batch
            .enumerate()
            .try_for_each(|(j, at)| done(at, y.col_as_slice(j)))
    };
    map_blocks(points.len(), batch, of_batch).map(drop)
}

fn bits(x: &[f64]) -> Vec<u64> {
    x.iter().map(|value| value.to_bits()).collect()
}
