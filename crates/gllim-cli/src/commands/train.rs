//! `gllim train`

use std::path::{Path, PathBuf};

use clap::Args;
use gllim::faer::{Mat, MatRef};
use gllim::forward_models::{BuiltIn, ForwardModel};
use gllim::gllim_core::{Fit, InMemory, Streamed, TrainingData};
use gllim::inverse_problem::numbered;
use gllim::{Calibration, FitSettings, Trained, Training, to_unit};
use gllim_io::{
    AtomicFile, CheckpointFile, Column, PairsOnDisk, Role, RowReader, Rows, Side, Table, Wanted,
    save_model,
};

use super::{Context, check_paths, is_npz, read_all, say_left_out};
use crate::Outcome;
use crate::console::Console;
use crate::options::{Fitting, Forward, Reading};
use crate::text::{abridged, count};

/// Larger arrays stay on disk.
const MOST_VALUES_IN_MEMORY: usize = 1 << 25;

const EXAMPLES: &str = "Examples:
  gllim train train.npz -o model.gllim
  gllim train table.csv --params a,b -o model.gllim
  Arrays of any size, with a checkpoint to go on from if the run is stopped:
    gllim train x.npy y.npy -k 100 --checkpoint fit.checkpoint -o model.gllim

With --model the file keeps that forward model, so that `gllim invert` refines. The parameters
are then in physical units in a table, and in the model's unit cube in separate arrays.";

/// Train a model on pairs of parameters and measurements
#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Train {
    /// An NPZ file with X and Y; a table with both; or the parameters alone
    file: PathBuf,
    /// The measurements, if the first file has only the parameters
    y_file: Option<PathBuf>,
    /// The model file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The columns of the parameters, by name or else by number; other numeric ones are measurements
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    params: Vec<String>,
    /// Save the fit here as it goes, and go on from here if the file exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Hold arrays of any size in memory [default: up to 256 MiB]
    #[arg(long)]
    in_memory: bool,
    /// Skip the calibration check, which trains again on part of the data
    #[arg(long)]
    no_calibration: bool,
    #[command(flatten)]
    fitting: Fitting,
    #[command(flatten)]
    forward: Forward,
    #[command(flatten)]
    reading: Reading,
}

/// The training pairs, before they are read.
struct Pairs {
    readers: Readers,
    forward: Option<BuiltIn>,
}

enum Readers {
    /// This many parameters, and then the measurements.
    Together(Box<RowReader>, usize),
    Apart(Box<[RowReader; 2]>),
}

impl Train {
    pub fn run(self, context: &Context) -> Outcome {
        let console = context.console;
        let inputs = [
            Some(&*self.file),
            self.y_file.as_deref(),
            self.forward.geometries.as_deref(),
        ];
        check_paths(&[Some(&self.output), self.checkpoint.as_deref()], &inputs)?;
        // A long fit must not end at a file that cannot be written.
        AtomicFile::create(&self.output)?;
        let Pairs { readers, forward } = self.open(console)?;
        let base = if forward.is_some() {
            Training::default().fit
        } else {
            FitSettings::default()
        };
        let settings = self.fitting.settings(base, context.seed)?;
        let [parameters, bands] = readers.names();
        let parameters = forward
            .as_ref()
            .map_or(parameters, BuiltIn::parameter_names);
        if let Some(forward) = &forward
            && forward.n_bands() != bands.len()
        {
            return Err(format!(
                "the data have {}, and the forward model has {}",
                count(bands.len(), "band"),
                forward.n_bands()
            )
            .into());
        }
        console.say(format_args!(
            "Parameters: {}\nMeasurements: {}",
            abridged(&parameters),
            abridged(&bands)
        ));
        say_left_out(readers.all(), console);

        let fit =
            |data: &mut dyn TrainingData| self.fit(data, &settings, forward.as_ref(), console);
        console.busy("reading");
        let (mut trained, checkpoint) = match readers {
            Readers::Apart(readers) if !self.in_memory && are_large(&readers) => {
                let [x, y] = *readers;
                fit(&mut Streamed(PairsOnDisk::new(x, y)?))?
            }
            Readers::Apart(mut readers) => {
                let (x, y) = (
                    read(&mut readers[0], console)?,
                    read(&mut readers[1], console)?,
                );
                check_same_order(&readers, [&x, &y])?;
                fit(&mut InMemory::new(x.matrix(), y.matrix())?)?
            }
            Readers::Together(mut reader, count) => {
                let rows = read(&mut reader, console)?;
                let (x, y) = rows.matrix().split_at_row(count);
                let cube = forward
                    .as_ref()
                    .map(|forward| to_unit(forward, x, 0))
                    .transpose()?;
                fit(&mut InMemory::new(cube.as_ref().map_or(x, Mat::as_ref), y)?)?
            }
        };
        if let Some(forward) = forward {
            trained = trained.with_forward(forward)?;
        }
        let trained = trained.with_names(parameters, bands)?;
        save_model(&self.output, &trained)?;
        checkpoint.map(CheckpointFile::remove).transpose()?;
        console.say(format_args!("{trained}\nWrote {}", self.output.display()));
        Ok(())
    }

    fn open(&self, console: &Console) -> Outcome<Pairs> {
        let open = |path: &Path, side| {
            self.reading.open(
                path,
                &Wanted {
                    side,
                    names: &self.params,
                    width: None,
                },
                console,
            )
        };
        let first = open(&self.file, Side::X)?;
        let simulated_by = gllim_io::forward_of(&first)?;
        let geometries = simulated_by.as_ref().and_then(gllim_io::geometries_of);
        let forward = self.forward.build(geometries.as_deref())?.or(simulated_by);
        let y_file = self
            .y_file
            .as_ref()
            .or(is_npz(&self.file).then_some(&self.file));
        let x_columns = match (&self.params[..], &forward, y_file) {
            ([], _, Some(_)) => first.value_columns(),
            ([], Some(forward), None) => first.by_name(&forward.parameter_names())?,
            ([], None, None) => {
                let columns: Vec<_> = first
                    .columns
                    .iter()
                    .map(|column| column.name.clone())
                    .collect();
                let names = if first.named {
                    format!(", from {}", abridged(&columns))
                } else {
                    String::new()
                };
                return Err(format!(
                    "{}: say which columns are the parameters with --params{names}",
                    self.file.display()
                )
                .into());
            }
            (names, ..) => {
                in_model_order(&first, first.by_name_or_number(names)?, forward.as_ref())
            }
        };
        let select = |table: Table, values| {
            let mut selection = table.selection(values, false);
            selection
                .labels
                .retain(|&at| table.columns[at].role != Role::Value);
            table.read(selection)
        };
        let readers = match y_file {
            Some(path) => {
                let second = open(path, Side::Y)?;
                let y_columns = second.value_columns();
                let readers = [select(first, x_columns)?, select(second, y_columns)?];
                Readers::Apart(Box::new(readers))
            }
            None => {
                let mut y_columns = first.value_columns();
                y_columns.retain(|at| !x_columns.contains(at));
                let count = x_columns.len();
                if first.row_count().is_some() && forward.is_none() {
                    // An array can be read twice, and so can stay on disk.
                    Readers::Apart(Box::new([
                        select(first, x_columns)?,
                        select(open(&self.file, Side::Y)?, y_columns)?,
                    ]))
                } else {
                    Readers::Together(
                        Box::new(select(first, [x_columns, y_columns].concat())?),
                        count,
                    )
                }
            }
        };
        Ok(Pairs { readers, forward })
    }

    fn fit(
        &self,
        data: &mut dyn TrainingData,
        settings: &FitSettings,
        forward: Option<&BuiltIn>,
        console: &Console,
    ) -> Outcome<(Trained, Option<CheckpointFile>)> {
        if let Some(forward) = forward {
            check_in_cube(
                data.rows(&(0..256).collect::<Vec<_>>(), console)?.x(),
                forward,
            )?;
        }
        let (fit, file): (Fit, _) = match &self.checkpoint {
            Some(path) => {
                let (mut file, from) = CheckpointFile::open(path)?;
                if let Some(from) = &from {
                    let done = count(from.current().report.iterations(), "iteration");
                    console.say(format_args!(
                        "Going on from {}, after {done}",
                        path.display()
                    ));
                }
                (
                    settings.fit_with_checkpoints(
                        data,
                        from,
                        &mut |state| Ok(file.offer(state)?),
                        console,
                    )?,
                    Some(file),
                )
            }
            None => (settings.fit_data(data, console)?, None),
        };
        let forward = forward.map(|forward| forward as &dyn ForwardModel);
        let calibration = match self.no_calibration {
            true => None,
            false => Calibration::cross_validate(&fit, settings, forward, data, console)?,
        };
        Ok((Trained::from(fit).with_calibration(calibration)?, file))
    }
}

impl Readers {
    fn all(&self) -> &[RowReader] {
        match self {
            Self::Together(reader, _) => std::slice::from_ref(reader),
            Self::Apart(readers) => &readers[..],
        }
    }

    /// The names of the parameters and of the measurements.
    fn names(&self) -> [Vec<String>; 2] {
        match self {
            Self::Together(reader, count) => match reader.value_names() {
                Some(names) => [names[..*count].to_vec(), names[*count..].to_vec()],
                None => [numbered('x', *count), numbered('y', reader.width() - count)],
            },
            Self::Apart(readers) => [(0, 'x'), (1, 'y')].map(|(side, letter)| {
                readers[side]
                    .value_names()
                    .unwrap_or_else(|| numbered(letter, readers[side].width()))
            }),
        }
    }
}

/// Refuses two files that have the same labels, or the same row numbers, in different orders.
fn check_same_order(readers: &[RowReader; 2], rows: [&Rows; 2]) -> Outcome {
    let labels = readers.each_ref().map(RowReader::labels);
    let cells = |side: usize, name: &str| {
        let is_same = |label: &Column| label.name.eq_ignore_ascii_case(name);
        let at = labels[side].iter().position(is_same)?;
        let cells = rows[side].labels.iter().skip(at);
        Some(Vec::from_iter(cells.step_by(labels[side].len())))
    };
    // Row numbers that are in order are not read as labels.
    let has_row_numbers = |side: usize| readers[side].table().columns[0].role == Role::Ignored;
    let is_shuffled_count = |cells: Vec<&String>| {
        let mut numbers = Vec::from_iter(cells.iter().map_while(|it| it.parse::<usize>().ok()));
        let is_shuffled = !numbers.is_sorted();
        numbers.sort_unstable();
        is_shuffled && (0..2).any(|first| numbers.iter().copied().eq(first..first + cells.len()))
    };
    for Column { name, .. } in labels.iter().flatten() {
        let differ = match [0, 1].map(|side| cells(side, name)) {
            [Some(mut x), Some(mut y)] if x != y => {
                x.sort_unstable();
                y.sort_unstable();
                x == y
            }
            [None, Some(y)] => name == "index" && has_row_numbers(0) && is_shuffled_count(y),
            [Some(x), None] => name == "index" && has_row_numbers(1) && is_shuffled_count(x),
            _ => false,
        };
        if differ {
            let [x, y] = readers
                .each_ref()
                .map(|reader| reader.table().path.display());
            return Err(format!(
                "{x} and {y} have their rows in different orders: sort both by {name:?}, or remove that column if the rows are in step"
            )
            .into());
        }
    }
    Ok(())
}

fn are_large(readers: &[RowReader; 2]) -> bool {
    let values = readers
        .iter()
        .map(|reader| Some(reader.table().row_count()? * reader.width()));
    values
        .sum::<Option<usize>>()
        .is_some_and(|values| values > MOST_VALUES_IN_MEMORY)
}

fn read(reader: &mut RowReader, console: &Console) -> Outcome<Rows> {
    let rows = read_all(reader, console)?;
    match rows.values.is_empty() {
        true => Err(format!(
            "{}: there are no values to train on",
            reader.table().path.display()
        )
        .into()),
        false => Ok(rows),
    }
}

/// `columns`, in the order of the forward model's parameters if they have its names.
fn in_model_order(table: &Table, columns: Vec<usize>, forward: Option<&BuiltIn>) -> Vec<usize> {
    let own = forward.and_then(|forward| table.by_name(&forward.parameter_names()).ok());
    own.filter(|own| own.len() == columns.len() && own.iter().all(|at| columns.contains(at)))
        .unwrap_or(columns)
}

fn check_in_cube(x: MatRef<f64>, forward: &BuiltIn) -> Outcome {
    if x.nrows() != forward.n_parameters() {
        return Err(format!(
            "the data have {}, and the forward model has {}",
            count(x.nrows(), "parameter"),
            forward.n_parameters()
        )
        .into());
    }
    let mut values = x.col_iter().flat_map(|sample| sample.iter());
    match values.find(|&&value| !(-1e-6..=1.0 + 1e-6).contains(&value)) {
        Some(value) => Err(format!("with a forward model, an array of parameters must lie in its unit cube, and this one holds {value}").into()),
        None => Ok(()),
    }
}
