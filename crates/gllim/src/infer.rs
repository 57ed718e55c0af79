//! Inference for a random simulator, within a budget of simulations.

use faer::{Mat, MatMut, MatRef};
use forward_models::Refined;
use inverse_problem::{ModelError, Priors, Simulator};
use likelihood_free::{Doubt, InferSettings, Learnt};
use run_control::{Cancelled, Observer, Stage, child_seed, map_blocks, stream};

use crate::Error;
use crate::calls::{Budget, Call, CallStore, Done, Fingerprint, Ledger, Signature};
use crate::error::expect_len;

/// A round of a [`Simulator`] is cut into this many batches, on any number of threads.
const BATCHES: usize = 16;
/// The draws that all the results keep together, and the limits for each.
const KEPT_DRAWS: usize = 2_000_000;
const KEPT_RANGE: [usize; 2] = [100, 20_000];

/// The results of [`infer`].
#[derive(Clone, Debug)]
pub struct Inferred {
    /// Each observation's posterior. Its fit and its evidence are NaN.
    pub posteriors: Vec<Refined>,
    /// For each, why its status is not `ok`.
    pub doubts: Vec<Option<Doubt>>,
}

/// Simulations that share one random stream.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The physical points end to end, with any fixed values in their places.
    pub points: Vec<f64>,
    /// The stream's seed.
    pub seed: u64,
}

/// A simulator that shares out its own work, such as one in another language.
pub trait BatchSimulator: Sync {
    /// How many batches a round should be cut into. Results depend on it.
    fn n_batches(&self) -> usize {
        BATCHES
    }

    /// Simulates every batch. As each ends, `done` takes its place and its outputs, end to end.
    fn run(&self, batches: Vec<Batch>, done: &Done) -> Result<(), ModelError>;
}

struct OnThreads<'a>(&'a dyn Simulator);

impl BatchSimulator for OnThreads<'_> {
    fn run(&self, batches: Vec<Batch>, done: &Done) -> Result<(), ModelError> {
        let (inputs, outputs) = (self.0.n_parameters(), self.0.n_bands());
        let run = |place: std::ops::Range<usize>| {
            let Batch { points, seed } = &batches[place.start];
            let count = points.len() / inputs;
            let mut values = vec![0.0; count * outputs];
            let x = MatRef::from_column_major_slice(points, inputs, count);
            let y = MatMut::from_column_major_slice_mut(&mut values, outputs, count);
            self.0.simulate_into(x, y, &mut stream(*seed, 0))?;
            done(place.start, &values)
        };
        map_blocks(batches.len(), 1, run).map(drop)
    }
}

/// The posterior of each column of `y` (D, n), for a simulator that has no likelihood.
///
/// The simulator gets all the prior's parameters, the fixed ones too. A `store` keeps every
/// simulation: what it holds for these observations counts towards the budget, and the rest is free.
pub fn infer(
    simulator: &dyn Simulator,
    prior: &Priors,
    y: MatRef<'_, f64>,
    settings: InferSettings,
    store: Option<&dyn CallStore>,
    observer: &dyn Observer,
) -> Result<Inferred, Error> {
    let what = "parameters in the prior, as in the simulator";
    expect_len(what, simulator.n_parameters(), prior.all_names().len())?;
    expect_len("values in each observation", simulator.n_bands(), y.nrows())?;
    infer_in_batches(&OnThreads(simulator), prior, y, settings, store, observer)
}

/// [`infer`] for a [`BatchSimulator`].
pub fn infer_in_batches(
    simulator: &dyn BatchSimulator,
    prior: &Priors,
    y: MatRef<'_, f64>,
    settings: InferSettings,
    store: Option<&dyn CallStore>,
    observer: &dyn Observer,
) -> Result<Inferred, Error> {
    let bands = y.nrows();
    settings.check(prior, bands)?;
    let signature = Signature {
        kind: "simulator",
        inputs: prior.all_names(),
        outputs: bands,
    };
    let problem = Fingerprint::default()
        .matrix(y)
        .matrix(landmarks(prior).as_ref());
    let run = Fingerprint::default()
        .count(settings.seed)
        .count(simulator.n_batches() as u64);
    let budget = Budget {
        calls: settings.budget,
        store,
    };
    let mut ledger = Ledger::open(budget, &signature, problem, run).map_err(failure)?;

    let [x, outputs] = as_matrices(ledger.earlier(), prior, bands);
    // The stored simulations may have had this seed, and must not be repeated.
    let seed = child_seed(settings.seed, ledger.earlier().len() as u64);
    let settings = InferSettings {
        budget: ledger.remaining(),
        seed,
    };
    let stage = Stage::begin(observer, "simulating", settings.budget)?;
    let mut simulate = |x: Mat<f64>| {
        let all = prior.complete(x.as_ref());
        let points = Vec::from_iter(all.chunks(signature.inputs.len()).map(<[f64]>::to_vec));
        let round = Round {
            points: &points,
            seed: child_seed(seed, u64::MAX - ledger.used() as u64),
            bands,
        };
        let calls = ledger.call(&points, &|missing, done| {
            round.run(simulator, missing, done, &stage)
        });
        Ok(as_matrices(&calls.map_err(failure)?, prior, bands))
    };
    let earlier = [x.as_ref(), outputs.as_ref()];
    let learnt = likelihood_free::learn(&mut simulate, earlier, prior, y, settings, observer)?;
    summarise(
        &learnt,
        prior,
        [y.ncols(), x.ncols() + ledger.used()],
        seed,
        observer,
    )
}

fn failure(error: ModelError) -> inverse_problem::Error {
    match error.downcast::<Cancelled>() {
        Ok(cancelled) => (*cancelled).into(),
        Err(error) => inverse_problem::Error::Model(error),
    }
}

/// A few points that tell this prior from another, rounded so that every machine finds the same.
fn landmarks(prior: &Priors) -> Mat<f64> {
    let mut points = Mat::from_fn(prior.n_parameters(), 3, |_, j| j as f64 - 0.7);
    prior.scores_to_physical(points.as_mut());
    let all = prior.complete(points.as_ref());
    Mat::from_fn(all.len(), 1, |i, _| f64::from(all[i] as f32))
}

/// The points (L, n) and the outputs (D, n) of the calls that have the prior's fixed values.
fn as_matrices(calls: &[Call], prior: &Priors, bands: usize) -> [Mat<f64>; 2] {
    let places = Vec::from_iter((0..prior.n_parameters()).map(|parameter| prior.column(parameter)));
    let template = prior.complete(Mat::full(places.len(), 1, f64::NAN).as_ref());
    let agrees = |call: &&Call| {
        call.x
            .iter()
            .zip(&template)
            .all(|(x, fixed)| fixed.is_nan() || x == fixed)
    };
    let calls = Vec::from_iter(calls.iter().filter(agrees));
    [
        Mat::from_fn(places.len(), calls.len(), |i, j| calls[j].x[places[i]]),
        Mat::from_fn(bands, calls.len(), |i, j| calls[j].y[i]),
    ]
}

struct Round<'a> {
    points: &'a [Vec<f64>],
    seed: u64,
    bands: usize,
}

impl Round<'_> {
    /// Simulates the whole of each batch that has a `missing` point, so that its stream is the same
    /// as in a run that was never interrupted.
    fn run(
        &self,
        simulator: &dyn BatchSimulator,
        missing: &[usize],
        done: &Done,
        stage: &Stage,
    ) -> Result<(), ModelError> {
        let count = self.points.len();
        let len = count.div_ceil(simulator.n_batches().max(1));
        let mut starts = Vec::from_iter(missing.iter().map(|point| point / len * len));
        starts.dedup();
        let rows = |start: usize| start..count.min(start + len);
        let batch = |&start: &usize| Batch {
            points: self.points[rows(start)].concat(),
            seed: child_seed(self.seed, start as u64),
        };
        stage.advance(count - missing.len())?;
        simulator.run(starts.iter().map(batch).collect(), &|place, outputs| {
            let rows = rows(starts[place]);
            expect_len(
                "values from the simulator",
                rows.len() * self.bands,
                outputs.len(),
            )?;
            let mut made = 0;
            for (point, y) in rows.zip(outputs.chunks(self.bands)) {
                if let Ok(at) = missing.binary_search(&point) {
                    done(at, y)?;
                    made += 1;
                }
            }
            Ok(stage.advance(made)?)
        })
    }
}

fn summarise(
    learnt: &Learnt,
    prior: &Priors,
    [rows, simulations]: [usize; 2],
    seed: u64,
    observer: &dyn Observer,
) -> Result<Inferred, Error> {
    let stage = Stage::begin(observer, "sampling", rows)?;
    let kept = (KEPT_DRAWS / rows.max(1)).clamp(KEPT_RANGE[0], KEPT_RANGE[1]);
    let results = map_blocks(rows, 1, |row| {
        let mut draws = learnt.posterior(row.start, observer)?;
        let mut posterior = Refined::no_data(prior.n_parameters());
        if !draws.weights.is_empty() {
            prior.scores_to_physical(draws.scores.as_mut());
            let rng = &mut stream(seed, row.start as u64);
            posterior =
                Refined::from_draws(prior, draws.scores.as_ref(), &draws.weights, kept, rng)?;
        }
        posterior.status = draws.doubt.map_or(posterior.status, Doubt::status);
        posterior.n_evaluations = simulations;
        stage.advance(1)?;
        Ok::<_, Error>((posterior, draws.doubt))
    })?;
    let (posteriors, doubts) = results.into_iter().unzip();
    Ok(Inferred { posteriors, doubts })
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/simulators.md")]
struct Manual;
