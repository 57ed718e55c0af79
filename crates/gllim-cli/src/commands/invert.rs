//! `gllim invert`

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use gllim::forward_models::RefineSettings;
use gllim::inverse_problem::{Likelihood, numbered};
use gllim::{Inversion, Noise, Pilot, Trained, Training};
use gllim_io::{
    AtomicFile, ReadOptions, Table, Wanted, geometries_of, load_model, model_to_bytes, open_table,
};

use super::{Context, check_paths};
use crate::job::{Job, Method};
use crate::observations::{Observations, Survey};
use crate::options::{
    Budgeting, ChosenModel, Errors, Fitting, Forward, Reading, Refining, say_if_slow,
};
use crate::pipes::Copies;
use crate::resuming::{Unfinished, fingerprint};
use crate::text::abridged;
use crate::{Outcome, is_closed_pipe};

const EXAMPLES: &str = "Examples:
  Simulate, train, invert and refine, from a laboratory file:
    gllim invert measurements.json --model hapke -o result.csv --report result.html
  The same for a table with one column per geometry:
    gllim invert obs.csv --model hapke --geometries g.csv --noise 0.002 -o result.csv
  Your own model, under Rician noise, with one parameter fixed:
    gllim invert obs.csv --model ivim.py:model --likelihood rician --noise 0.02 --prior s0=1
  A slow model, in at most 2,000 calls that are kept:
    gllim invert obs.csv --model slow.py:model --noise 0.01 --budget 2000 --store calls.npz
  With a trained model:
    gllim invert obs.csv --trained model.gllim --noise sd.csv -o result.csv
  An image cube, without refinement:
    gllim invert cube.hdr --trained model.gllim --noise 0.01 --no-refine -o maps.hdr

A run that is stopped goes on from there when the same command is given again.";

/// Estimate parameters, with error bars, from measurements
#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Invert {
    /// The observations: CSV, TSV, NPY, NPZ, laboratory JSON or an ENVI cube; - is standard input
    file: PathBuf,
    /// A model file from `gllim train` or Python
    #[arg(long, value_name = "FILE", required_unless_present = "model", conflicts_with_all = ["Fitting", "samples"])]
    trained: Option<PathBuf>,
    /// Each observation's known inputs, or its geometries: a table or a cube [default: the observations' own columns]
    #[arg(long, value_name = "FILE")]
    given: Option<PathBuf>,
    /// The results: .csv, .tsv, .json, .npz, .npy, or .hdr for a cube; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Also write an HTML page with charts
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Also write the model, to use again with --trained
    #[arg(long, value_name = "FILE")]
    save_model: Option<PathBuf>,
    /// Give GLLiM's own posterior, which is far quicker and less exact
    #[arg(long)]
    no_refine: bool,
    /// The number of simulations to train on [default: as many as the observations repay]
    #[arg(short = 'n', long, value_name = "N")]
    samples: Option<usize>,
    #[command(flatten)]
    pub errors: Errors,
    #[command(flatten)]
    pub forward: Forward,
    #[command(flatten)]
    refining: Refining,
    #[command(flatten)]
    pub budgeting: Budgeting,
    #[command(flatten)]
    fitting: Fitting,
    #[command(flatten)]
    reading: Reading,
}

/// What the observations are inverted with. It has at least one of the two.
struct Models<'a> {
    trained: Option<Trained>,
    forward: Option<ChosenModel<'a>>,
}

impl Models<'_> {
    /// The names of the parameters, and of the bands.
    fn names(&self) -> Outcome<(Vec<String>, Vec<String>)> {
        Ok(
            match (
                &self.trained,
                self.forward.as_ref().map(ChosenModel::as_dyn),
            ) {
                (Some(trained), None) => (
                    trained.parameter_names().to_vec(),
                    trained.band_names().to_vec(),
                ),
                (Some(trained), Some(forward)) => {
                    (forward.parameter_names(), trained.band_names().to_vec())
                }
                (None, Some(forward)) => (forward.parameter_names(), forward.band_names()),
                (None, None) => return Err("give --model or --trained".into()),
            },
        )
    }
}

impl Invert {
    pub fn run(mut self, context: &Context) -> Outcome {
        let started = Instant::now();
        let noise_file = self.errors.noise_file().cloned();
        check_paths(
            &[
                Some(&self.output),
                self.report.as_deref(),
                self.save_model.as_deref(),
                self.budgeting.store.as_deref(),
            ],
            &[
                Some(&self.file),
                self.trained.as_deref(),
                noise_file.as_deref(),
                self.errors.covariance.as_deref(),
                self.given.as_deref(),
                self.forward.geometries.as_deref(),
                self.forward.python_file(),
            ],
        )?;
        let is_cube = |path: &mut PathBuf| {
            let open = || Table::open(path, &Wanted::default(), &ReadOptions::default());
            path.is_file() && open().is_ok_and(|table| table.grid.is_some())
        };
        if self.forward.is_photometric() && self.given.is_none() {
            self.given = self.forward.geometries.take_if(is_cube);
        }
        let trained = self.trained.as_deref().map(load_model).transpose()?;
        let has_own_forward = trained.as_ref().is_some_and(|it| it.forward().is_some());
        let refines = !self.no_refine && (self.forward.is_chosen() || has_own_forward);
        // GLLiM alone is as quick as a check would be, and so reads its input once.
        let reads_twice = refines || trained.is_none();
        let mut copies = Copies::default();
        let read_again = [
            reads_twice.then_some(&mut self.file),
            self.errors.noise_file(),
            self.given.as_mut(),
            self.forward.geometries.as_mut(),
        ];
        for path in read_again.into_iter().flatten() {
            copies.make_rereadable(path, context.console)?;
        }
        self.invert(trained, refines, started, context)
            .map_err(|failure| copies.failure_as_given(failure))?;
        let written = [Some(self.output), self.report, self.save_model];
        for path in written.iter().flatten().filter(|path| path.is_file()) {
            AtomicFile::remove_abandoned(path);
        }
        Ok(())
    }

    fn invert(
        &self,
        trained: Option<Trained>,
        refines: bool,
        started: Instant,
        context: &Context,
    ) -> Outcome {
        let (seed, console) = (context.seed, context.console);
        // Whatever can be refused is refused before the training.
        let settings = self.refining.settings(seed)?;
        let mut training = self
            .samples
            .map_or_else(Training::default, Training::with_samples)
            .seed(seed);
        let usual_fit = format!("{:?}", training.fit);
        training.fit = self.fitting.settings(training.fit, seed)?;
        let is_training_given = self.samples.is_some()
            || self.fitting.has_components()
            || format!("{:?}", training.fit) != usual_fit;

        let table = self.open(trained.as_ref(), context)?;
        for note in &table.notes {
            console.say(format_args!("note: {}: {note}", self.file.display()));
        }
        let mut models = self.models(trained, &table, context)?;
        let observations = self.observations(table, &models, context)?;
        if let Some(note) = &observations.note {
            console.say(format_args!("note: {}: {note}", self.file.display()));
        }
        let likelihood = observations.likelihood.clone();
        if models.forward.is_none()
            && settings
                != (RefineSettings {
                    seed,
                    ..RefineSettings::default()
                })
        {
            return Err(gllim::Error::NoForwardModel.into());
        }
        let forward = models.forward.as_ref().map(ChosenModel::as_dyn);
        if !refines && (!likelihood.is_gaussian() || forward.is_some_and(|it| it.n_given() > 0)) {
            return Err("GLLiM alone takes only Gaussian noise and no given inputs: refine, with a forward model".into());
        }
        let refining = refines.then_some(settings);
        let job = Job::new(
            observations,
            &models.names()?.0,
            refining,
            Some(&self.output),
            self.report.as_deref(),
        )?;
        let model_file = self
            .save_model
            .as_deref()
            .map(AtomicFile::create)
            .transpose()?;

        let mut survey = None;
        if let Some(forward) = forward.filter(|_| refines || models.trained.is_none()) {
            let again = self.observations(
                self.open(models.trained.as_ref(), context)?,
                &models,
                context,
            )?;
            survey = Some(again.survey(forward, console)?);
        }
        let mut emulated = None;
        if let Some((chosen, Survey { pilot, n_rows, .. })) =
            models.forward.as_ref().zip(survey.as_ref())
        {
            if self.budgeting.budget.is_some() {
                let mut all = self.observations(self.open(None, context)?, &models, context)?;
                let block = all.next_block((*n_rows).max(1), false)?;
                let invert = |block| {
                    self.budgeting
                        .invert(chosen, &all.checked(block)?, settings, context)
                };
                emulated = block.as_ref().map(invert).transpose()?;
            } else if refines && let Some(some_rows) = pilot.observations(&*likelihood)? {
                say_if_slow(&some_rows, pilot.n_rows(), context)?;
            }
        }
        if let (None, Some(chosen), Some(survey)) = (&models.trained, &models.forward, &survey)
            && (!refines || model_file.is_some())
        {
            let trained = train(chosen, training.clone(), survey, &*likelihood, context)?;
            let parameters = trained.parameter_names().to_vec();
            let named = job
                .band_names()
                .and_then(|bands| trained.clone().with_names(parameters, bands).ok());
            models.trained = Some(named.unwrap_or(trained));
        }

        let mut unfinished = Unfinished::nothing(console);
        let trained = models.trained.as_ref();
        let inversion = match (forward, &survey) {
            // It is only a stand-in: the results are all there.
            (Some(forward), _) if self.budgeting.budget.is_some() => {
                Inversion::sampling(forward, None, settings)?
            }
            (Some(forward), Some(Survey { pilot, hash, .. })) if refines => {
                let settings = Pilot::sparing_memory(pilot.n_rows(), settings);
                let training = is_training_given.then_some(&training);
                let choices = format!("{settings:?} {training:?} {likelihood:?} {trained:?}");
                let fingerprint =
                    fingerprint(*hash, &choices, forward, pilot.observations(&*likelihood)?)?;
                unfinished = Unfinished::open(&self.output, fingerprint, console)?;
                match (trained, unfinished.earlier.take()) {
                    (Some(trained), _) => (trained.inversion_under(forward, Some(settings))?)
                        .suited_to(pilot, &*likelihood, console)?,
                    (None, Some(proposal)) => Inversion::sampling(forward, proposal, settings)?,
                    (None, None) => Inversion::automatic(
                        forward,
                        pilot,
                        &*likelihood,
                        settings,
                        training,
                        console,
                    )?,
                }
            }
            (Some(forward), _) => trained
                .ok_or("give --trained")?
                .inversion_under(forward, None)?,
            (None, _) => trained
                .ok_or("give --trained")?
                .inversion(Noise::None, None)?,
        };
        let method = Method {
            inversion: &inversion,
            emulated: emulated.as_ref(),
            forward: models.forward.as_ref(),
            trained,
            n_rows: survey.as_ref().map(|survey| survey.n_rows),
            seed,
        };
        let outcome = job.run(&method, unfinished, started, console);
        if let Some((file, trained)) = model_file.zip(trained)
            && outcome.as_ref().err().is_none_or(is_closed_pipe)
        {
            file.finish(&model_to_bytes(trained)?)?;
        }
        outcome.map(drop)
    }

    fn open(&self, trained: Option<&Trained>, context: &Context) -> Outcome<Table> {
        let (geometries, python_model) = (self.forward.geometries()?, context.python_model);
        let own_names = python_model
            .map(|model| model.band_names())
            .filter(|names| *names != numbered('y', names.len()))
            .unwrap_or_default();
        let wanted = Wanted {
            names: trained.map_or(&own_names[..], Trained::band_names),
            width: (trained.map(|trained| trained.model().n_bands()))
                .or(python_model.map(|model| model.n_bands()))
                .or(geometries.as_ref().map(Vec::len)),
            ..Wanted::default()
        };
        let mut options = self.reading.options();
        if let Some(model) = python_model.filter(|_| self.given.is_none()) {
            options.labels.extend_from_slice(model.given_names());
        }
        let mut table = open_table(&self.file, &wanted, &options).map_err(|error| {
            match python_model.filter(|model| model.n_given() > 0 && self.given.is_none()) {
                Some(model) => format!(
                    "{error}\nThe model is given {}: these must be columns of the observations, or in --given FILE",
                    model.given_names().join(", ")
                )
                .into(),
                None => crate::Failure::from(error),
            }
        })?;
        // Without --model, given geometries describe the observations, to be checked against the model.
        if !self.forward.is_chosen() {
            table.geometries = table.geometries.or(geometries);
        }
        Ok(table)
    }

    fn models<'a>(
        &self,
        trained: Option<Trained>,
        table: &Table,
        context: &Context<'a>,
    ) -> Outcome<Models<'a>> {
        let own_geometries = (self.given.as_deref())
            .filter(|_| self.forward.is_photometric() && self.forward.geometries.is_none())
            .map(geometries_in_a_row)
            .transpose()?;
        let chosen = self
            .forward
            .choose(table.geometries.as_deref(), own_geometries, context)?;
        let Some(mut trained) = trained else {
            return Ok(Models {
                trained: None,
                forward: chosen,
            });
        };
        let own = trained.forward().cloned().map(ChosenModel::BuiltIn);
        if let Some(chosen) = &chosen {
            if own.is_some() {
                return Err(
                    "the trained model has its own forward model: leave out --model".into(),
                );
            }
            let names = chosen.as_dyn().parameter_names();
            if names.len() != trained.parameter_names().len() {
                return Err(format!(
                    "--trained has the parameters {}, and --model has {}: give the same model and --prior as in its training, or leave out --trained",
                    abridged(trained.parameter_names()),
                    abridged(&names)
                )
                .into());
            }
            let priors = trained.check_prior_of(chosen.as_dyn())?;
            trained = match chosen.built_in() {
                Some(forward) => trained.with_forward(forward.clone())?,
                None => trained.with_priors(priors)?,
            };
        }
        Ok(Models {
            trained: Some(trained),
            forward: chosen.or(own),
        })
    }

    /// The observations of the models' bands, with their noise and their known inputs.
    fn observations(
        &self,
        table: Table,
        models: &Models,
        context: &Context,
    ) -> Outcome<Observations> {
        let (forward, bands) = (models.forward.as_ref(), models.names()?.1);
        let geometries = forward
            .and_then(ChosenModel::built_in)
            .and_then(geometries_of);
        let mut observations = Observations::new(table, &bands, geometries.as_deref())?;
        observations.set_noise(self.errors.noise.as_ref(), &self.reading.options())?;
        observations.likelihood = self.errors.likelihood(&observations.reader, context)?;
        let names = forward.map_or(&[][..], |forward| forward.as_dyn().given_names());
        let wanted = Wanted {
            names,
            width: Some(names.len()),
            ..Wanted::default()
        };
        match (&self.given, names) {
            (None, []) => {}
            (Some(_), []) => {
                return Err("the model takes no given inputs: leave out --given".into());
            }
            (None, _) => {
                let table = Table::open(
                    &self.file,
                    &Wanted {
                        width: None,
                        ..wanted
                    },
                    &self.reading.options(),
                )?;
                let columns = table.by_name(names)?;
                observations.set_given(table, columns)?;
            }
            (Some(path), _) => {
                let table = Table::open(path, &wanted, &ReadOptions::default())?;
                let columns = match self.forward.is_photometric() {
                    true => table
                        .by_name(names)
                        .or_else(|_| table.by_position(names.len()))?,
                    false => table.match_columns(names)?,
                };
                observations.set_given(table, columns)?;
            }
        }
        Ok(observations)
    }
}

/// The number of bands whose three angles each row of a file holds.
fn geometries_in_a_row(path: &Path) -> Outcome<usize> {
    let values = Table::open(path, &Wanted::default(), &ReadOptions::default())?
        .value_columns()
        .len();
    if values == 0 || values % 3 != 0 {
        return Err(format!(
            "{}: each row needs an incidence, an emergence and an azimuth for every band, but has {values} values",
            path.display()
        )
        .into());
    }
    Ok(values / 3)
}

/// A model to keep, or to use alone. It is trained with the noise that the observations have.
fn train(
    forward: &ChosenModel,
    mut training: Training,
    survey: &Survey,
    likelihood: &dyn Likelihood,
    context: &Context,
) -> Outcome<Trained> {
    let assumed_noise = training.assume_noise(&survey.pilot, likelihood)?;
    let trained = match forward {
        ChosenModel::BuiltIn(model) => {
            Trained::simulated(model.clone(), &training, context.console)
        }
        ChosenModel::Python(_, model) => Trained::of_function(*model, &training, context.console),
    };
    Ok(trained?.with_assumed_noise(assumed_noise)?)
}
