//! `gllim select`

use std::path::{Path, PathBuf};

use clap::Args;
use gllim::faer::{Mat, MatRef};
use gllim::inducing_offline::{Problem, Quality, Selection};
use gllim::inducing_online::OnlineState;
use gllim::inverse_problem::numbered;
use gllim::kernels::AnyKernel;
use gllim::select::{Algorithm, AnySelector, AnyState, FittedTargets, Scaling};
use gllim::vecmath::packed_columns;
use gllim_io::{
    AtomicFile, Column, Field, NamedState, Role, Rows, Side, TableLayout, TableWriter, Wanted,
};

use super::{Context, check_paths, read_all, say_left_out};
use crate::Outcome;
use crate::options::{AlgorithmParser, KernelOptions, Reading, SelectorOptions, naming_options};
use crate::text::{abridged, aligned, count, destination, short};

const DEFAULT_POINTS: usize = 100;
/// Beyond this many rows times points, greedy takes too long to be a default.
const MOST_GREEDY_VALUES: usize = 1 << 25;

const EXAMPLES: &str = "Examples:
  gllim select points.csv -m 100 -o z.csv
  gllim select points.csv --algorithm kmeans -m 100 --scale -o z.csv
  gllim select points.csv --algorithm greedy-var-selection -m 100 --lengthscale 0.2 -o z.csv
  gllim select table.csv -m 50 --target y -o z.csv
  An online algorithm, one file after another:
    gllim select monday.csv --algorithm oips --rho 0.8 --save-state z.state -o z.csv
    gllim select tuesday.csv --resume z.state --save-state z.state -o z.csv";

/// Choose inducing points, and measure how well they stand for the data
#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Select {
    /// The points, one in each row
    file: PathBuf,
    /// The algorithm; the last five are online [default: rp-cholesky; greedy with --target, kmeans
    /// with --weights; -m is then 100 unless given]
    #[arg(short, long, value_name = "NAME", value_parser = AlgorithmParser)]
    algorithm: Option<Algorithm>,
    /// The chosen points: .csv, .tsv, .json, .npz or .npy; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// The columns of the coordinates [default: every numeric one]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The column of the values to regress on, for greedy and the ELBO
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// The variance of the target's noise [default: fitted, with the kernel if it has no lengthscale]
    #[arg(long, value_name = "VARIANCE", requires = "target")]
    noise_variance: Option<f64>,
    /// The column of the points' weights, for kmeans and random-subset
    #[arg(long, value_name = "NAME")]
    weights: Option<String>,
    /// Divide each column by its standard deviation first. Lengthscales, --eps and the measures
    /// are then in those units, and the points are written in their own
    #[arg(long, conflicts_with = "resume")]
    scale: bool,
    /// Also write each chosen point's row, counted from 1, if the algorithm picks rows
    #[arg(long)]
    rows: bool,
    #[command(flatten)]
    selector: SelectorOptions,
    #[command(flatten)]
    kernel: KernelOptions,
    #[command(flatten)]
    online: Online,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "Online algorithms")]
#[group(conflicts_with = "weights")]
struct Online {
    /// Write the state, to go on from later
    #[arg(long, value_name = "FILE")]
    save_state: Option<PathBuf>,
    /// Go on from a state, which knows its algorithm and settings
    #[arg(long, value_name = "FILE", conflicts_with_all = ["SelectorOptions", "KernelOptions", "start_from"])]
    resume: Option<PathBuf>,
    /// Start from these inducing points
    #[arg(long, value_name = "FILE")]
    start_from: Option<PathBuf>,
    /// The rows in a batch [default: all]
    #[arg(long, value_name = "N")]
    batch_size: Option<std::num::NonZeroUsize>,
}

/// The coordinates come first in each row, then any target, then any weight.
struct Points {
    rows: Rows,
    dimension: usize,
    names: Option<Vec<String>>,
    labels: Vec<Column>,
}

struct Chosen {
    points: Mat<f64>,
    indices: Option<Vec<usize>>,
    approximate: bool,
}

impl Points {
    fn coordinates(&self) -> MatRef<'_, f64> {
        self.rows.matrix().subrows(0, self.dimension)
    }

    fn column(&self, at: usize) -> Vec<f64> {
        self.rows.matrix().row(at).iter().copied().collect()
    }
}

impl Select {
    pub fn run(self, context: &Context) -> Outcome {
        self.select(context).map_err(naming_options)
    }

    fn select(self, context: &Context) -> Outcome {
        let Online {
            save_state,
            resume,
            start_from,
            batch_size,
        } = &self.online;
        let inputs = [Some(&*self.file), start_from.as_deref()];
        check_paths(&[Some(&self.output), save_state.as_deref()], &inputs)?;
        check_paths(&[Some(&self.output)], &[resume.as_deref()])?;
        let state_file = save_state.as_deref().map(AtomicFile::create).transpose()?;
        let resumed = resume.as_deref().map(NamedState::load).transpose()?;
        if let Some((given, saved)) = self.algorithm.zip(resumed.as_ref())
            && given != saved.state.algorithm()
        {
            let own = saved.state.algorithm();
            return Err(format!("the state is of {own}, not of {given}").into());
        }
        let named = self.algorithm.filter(|_| resumed.is_none());
        let named = named
            .map(|algorithm| AnySelector::new(algorithm, self.selector.settings()))
            .transpose()?;
        let known = resumed.as_ref().map(|saved| {
            saved
                .names
                .clone()
                .unwrap_or_else(|| numbered('x', saved.state.dimension()))
        });
        context.console.busy("reading");
        let points = self.read(known.as_deref(), context)?;
        let names = points
            .names
            .clone()
            .unwrap_or_else(|| numbered('x', points.dimension));

        let selector = match (named, &resumed) {
            (None, None) => Some(self.default_selector(points.rows.len)?),
            (named, _) => named,
        };
        // A scaled state is taken apart, so that all below works in the scaled units.
        let (resumed, scaling) = match resumed.map(|saved| saved.state) {
            Some(AnyState::Scaled(scaled)) => (Some(scaled.state), Some(scaled.scaling)),
            state => (state, self.scale.then(|| Scaling::of(points.coordinates()))),
        };
        let scaled = scaling
            .as_ref()
            .map(|scaling| scaling.apply(points.coordinates()));
        let coordinates = scaled.as_ref().map_or(points.coordinates(), Mat::as_ref);
        let mut problem = Problem::new(coordinates)
            .seed(context.seed)
            .observer(context.console);

        let settings = self.kernel.settings();
        let is_open = resumed.is_none()
            && settings
                .as_ref()
                .is_none_or(|given| given.lengthscale.is_empty());
        let mut kernel = match &resumed {
            Some(state) => state.kernel().cloned(),
            None => settings
                .map(|settings| settings.build(coordinates))
                .transpose()?,
        };
        let targets = match (
            self.target
                .as_ref()
                .map(|_| points.column(points.dimension)),
            self.noise_variance,
        ) {
            (Some(y), None) => {
                let (is_open, m) = (
                    is_open || kernel.is_none(),
                    selector.and_then(|chosen| chosen.settings().m),
                );
                let fitted =
                    FittedTargets::new(&problem, &y, (kernel.unwrap_or_default(), is_open), m)?;
                context.console.say(format_args!(
                    "Fitted a noise variance of {}",
                    short(fitted.noise_variance)
                ));
                kernel = Some(fitted.kernel);
                Some((fitted.values, fitted.noise_variance))
            }
            (y, variance) => y.zip(variance),
        };
        if let Some(selector) = &selector {
            if is_open && save_state.is_some() {
                selector.check_guess(coordinates)?;
            }
            kernel = selector.kernel_for(kernel, coordinates)?;
        }
        let weights = self
            .weights
            .as_ref()
            .map(|_| points.column(points.rows.matrix().nrows() - 1));
        if let Some(kernel) = &kernel {
            problem = problem.kernel(kernel);
        }
        if let Some((targets, variance)) = &targets {
            problem = problem.targets(targets, *variance);
        }
        if let Some(weights) = &weights {
            problem = problem.weights(weights);
        }

        let keeps_state = save_state.is_some() || start_from.is_some() || batch_size.is_some();
        let (mut chosen, mut state) = match selector {
            Some(selector) if !keeps_state => {
                let Selection {
                    points,
                    indices,
                    approximate,
                    ..
                } = selector.select(&problem)?;
                (
                    Chosen {
                        points,
                        indices,
                        approximate,
                    },
                    None,
                )
            }
            selector => {
                let start = start_from
                    .as_deref()
                    .map(|path| read_start(path, &names, context))
                    .transpose()?;
                let start = start.map(|rows| match &scaling {
                    Some(scaling) => scaling.apply(rows.matrix()),
                    None => rows.matrix().to_owned(),
                });
                let state = self.feed(
                    selector,
                    resumed,
                    kernel.clone(),
                    coordinates,
                    start,
                    context,
                )?;
                (
                    Chosen {
                        points: state.points()?,
                        indices: None,
                        approximate: state.is_approximate(),
                    },
                    Some(state),
                )
            }
        };
        let summary = match context.console.is_quiet() {
            true => String::new(),
            false => quality_table(&Quality::measure(&problem, chosen.points.as_ref())?),
        };
        if let Some(scaling) = scaling {
            chosen.points = match chosen.indices.clone() {
                Some(indices) => Selection::from_indices(points.coordinates(), indices).points,
                None => scaling.undo(chosen.points.as_ref()),
            };
            state = state.map(|state| state.scaled(scaling));
        }
        let state_bytes = state
            .map(|state| {
                NamedState {
                    state,
                    names: known.or(points.names.clone()),
                }
                .to_bytes()
            })
            .transpose()?;
        self.write(&chosen, &points, &names)?;
        if let Some((file, bytes)) = state_file.zip(state_bytes) {
            file.finish(&bytes)?;
        }
        if chosen.approximate {
            context.console.say("note: with this many points, the draw comes from a Markov chain and is approximate");
        }
        context.console.say(format_args!(
            "Chose {} for {} of {}\n{summary}\nWrote {}",
            count(chosen.points.ncols(), "point"),
            count(points.rows.len, "row"),
            abridged(&names),
            destination(&self.output),
        ));
        Ok(())
    }

    fn default_selector(&self, rows: usize) -> Outcome<AnySelector> {
        let (mut settings, online) = (self.selector.settings(), &self.online);
        if online.save_state.is_some() || online.start_from.is_some() || online.batch_size.is_some()
        {
            return Err("batches and states need an online --algorithm, such as oips".into());
        }
        let m = *settings.m.get_or_insert(DEFAULT_POINTS.min(rows));
        let algorithm = match (&self.weights, &self.target) {
            (Some(_), _) => Algorithm::KMeans,
            (None, Some(_)) if rows.saturating_mul(m) <= MOST_GREEDY_VALUES => Algorithm::Greedy,
            _ => Algorithm::RpCholesky,
        };
        Ok(AnySelector::new(algorithm, settings)?)
    }

    /// `known` are the coordinates of a state that is being resumed.
    fn read(&self, known: Option<&[String]>, context: &Context) -> Outcome<Points> {
        let wanted = Wanted {
            side: Side::X,
            names: known.unwrap_or(&self.columns),
            width: known.map(<[_]>::len),
        };
        let mut table = self.reading.open(&self.file, &wanted, context.console)?;
        let others: Vec<_> = self.target.iter().chain(&self.weights).cloned().collect();
        let others = table.by_name_or_number(&others)?;
        for &at in &others {
            table.columns[at].role = Role::Label { numeric: true };
        }
        let coordinates = match (&self.columns[..], known) {
            ([], Some(names)) => table.match_columns(names)?,
            ([], None) => table.value_columns(),
            (names, _) => table.by_name_or_number(names)?,
        };
        let dimension = coordinates.len();
        let selection = table.selection([coordinates, others].concat(), false);
        let mut reader = table.read(selection)?;
        say_left_out(std::slice::from_ref(&reader), context.console);
        let rows = read_all(&mut reader, context.console)?;
        if rows.len == 0 || dimension == 0 {
            return Err(format!(
                "{}: there are no points to choose from",
                self.file.display()
            )
            .into());
        }
        let names = reader
            .value_names()
            .map(|names| names[..dimension].to_vec());
        Ok(Points {
            rows,
            dimension,
            names: known.map(<[_]>::to_vec).or(names),
            labels: reader.labels(),
        })
    }

    /// Gives `points` to an online algorithm, batch by batch.
    fn feed(
        &self,
        selector: Option<AnySelector>,
        resumed: Option<AnyState>,
        kernel: Option<AnyKernel>,
        points: MatRef<f64>,
        start: Option<Mat<f64>>,
        context: &Context,
    ) -> Outcome<AnyState> {
        let (total, console) = (points.ncols(), context.console);
        let size = self.online.batch_size.map_or(total, usize::from);
        let batch = |first: usize| points.subcols(first, size.min(total - first));
        let (mut state, taken) = match (selector, start) {
            (Some(selector), Some(start)) => (
                selector.start_from(start.as_ref(), kernel, context.seed)?,
                0,
            ),
            (Some(selector), None) => (
                selector.start(batch(0), kernel, context.seed, console)?,
                size,
            ),
            (None, _) => (resumed.ok_or("give --algorithm or --resume")?, 0),
        };
        for first in (taken..total).step_by(size) {
            let span = [first, first + batch(first).ncols()].map(|done| done as f64 / total as f64);
            state.update_observed(batch(first), &console.part("selecting", Some(span.into())))?;
        }
        Ok(state)
    }

    /// Points that are rows of the data keep their labels.
    fn write(&self, chosen: &Chosen, points: &Points, names: &[String]) -> Outcome {
        let mut layout = TableLayout {
            values: Field::matrix("x", names),
            ..TableLayout::default()
        };
        let mut rows = Rows {
            len: chosen.points.ncols(),
            values: packed_columns(chosen.points.as_ref()).into_owned(),
            ..Rows::default()
        };
        if let Some(indices) = &chosen.indices {
            layout.labels.extend(
                self.rows
                    .then(|| Column::new("row", Role::Label { numeric: true })),
            );
            layout.labels.extend_from_slice(&points.labels);
            for &index in indices {
                rows.labels
                    .extend(self.rows.then(|| (index + 1).to_string()));
                rows.labels.extend_from_slice(
                    &points.rows.labels[index * points.labels.len()..][..points.labels.len()],
                );
            }
        } else if self.rows {
            return Err("this algorithm makes new points, so they have no --rows".into());
        }
        let mut writer = TableWriter::create(&self.output, layout)?;
        match writer.write(&rows).and_then(|()| writer.finish()) {
            // The state must be saved even so.
            Err(error) if error.is_closed_pipe() => Ok(()),
            written => Ok(written?),
        }
    }
}

fn read_start(path: &Path, names: &[String], context: &Context) -> Outcome<Rows> {
    let wanted = Wanted {
        side: Side::X,
        names,
        width: Some(names.len()),
    };
    let table = Reading::default().open(path, &wanted, context.console)?;
    let selection = table.selection(table.match_columns(names)?, false);
    Ok(table.read(selection)?.read_all()?)
}

fn quality_table(quality: &Quality) -> String {
    let residual = quality.residual_variance;
    let measures = [
        ("mean squared distance", Some(quality.mean_squared_distance)),
        ("covering radius", Some(quality.covering_radius)),
        ("separation", Some(quality.separation)),
        ("mean residual variance", residual.map(|left| left.mean)),
        (
            "largest residual variance",
            residual.map(|left| left.largest),
        ),
        ("ELBO", quality.elbo),
    ];
    let rows = measures
        .into_iter()
        .filter_map(|(name, value)| Some(vec![name.to_owned(), short(value?)]));
    aligned(&rows.collect::<Vec<_>>())
}
