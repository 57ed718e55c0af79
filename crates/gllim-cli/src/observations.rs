//! Observations, their noise and their known inputs, matched to a model and read in step.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use gllim::faer::MatRef;
use gllim::inverse_problem::likelihoods::{AnyLikelihood, Gaussian};
use gllim::inverse_problem::{self, ForwardModel, Likelihood, Noise};
use gllim::{Pilot, check_observations};
use gllim_io::{Angles, Column, ReadOptions, Role, RowReader, Rows, Table};

use crate::Outcome;
use crate::block_rows;
use crate::console::Console;
use crate::options::NoiseOption;
use crate::resuming::hash_values;
use crate::text::grouped;

pub struct Observations {
    pub reader: RowReader,
    pub likelihood: Arc<dyn Likelihood>,
    /// What was assumed in finding the bands.
    pub note: Option<String>,
    /// Each band's level, if all rows share them.
    shared_sd: Option<Vec<f64>>,
    /// Where the levels come from.
    noise_source: String,
    sd_file: Option<RowReader>,
    given_file: Option<RowReader>,
    rows_read: usize,
}

/// Some observations, with their own noise levels unless those are shared.
pub struct Block {
    /// The number of its first row.
    pub first: usize,
    pub rows: Rows,
    /// The known inputs, row after row.
    pub given: Vec<f64>,
}

/// What a first pass over the whole input finds.
pub struct Survey {
    pub pilot: Pilot,
    /// Those with no data included.
    pub n_rows: usize,
    /// Of every value that a result depends on.
    pub hash: u64,
}

impl Observations {
    /// Finds the bands called `names`: by their `geometries`, if both sides have them.
    pub fn new(table: Table, names: &[String], geometries: Option<&[Angles]>) -> Outcome<Self> {
        let by_geometry = geometries
            .map(|geometries| table.match_geometries(geometries))
            .transpose()?;
        let columns = by_geometry
            .flatten()
            .map_or_else(|| table.match_columns(names), Ok)?;
        let (has_own_sd, note) = (table.has_sd(), table.note_on_order(&columns, names));
        let reader = table.read_bands(columns, names)?;
        let noise_source = match (has_own_sd, reader.has_sd()) {
            (true, _) => "the file's own standard deviations",
            (_, true) => "the file's _sd columns",
            _ => "none given",
        };
        Ok(Self {
            reader,
            likelihood: Arc::new(Gaussian),
            note,
            shared_sd: None,
            noise_source: noise_source.to_owned(),
            sd_file: None,
            given_file: None,
            rows_read: 0,
        })
    }

    /// Takes `noise` in place of any that the file has, such as a `NAME_sd` column for each band.
    pub fn set_noise(&mut self, noise: Option<&NoiseOption>, options: &ReadOptions) -> Outcome {
        let bands = self.reader.width();
        let path = match noise {
            None => return Ok(()),
            Some(NoiseOption::Level(sd)) => {
                (self.shared_sd, self.noise_source) = (Some(vec![*sd; bands]), format!("sd {sd}"));
                return Ok(());
            }
            Some(NoiseOption::File(path)) => path,
        };
        let open = || self.reader.open_companion(path, options);
        match open()?.next_block(2)? {
            Some(only) if only.len == 1 => {
                self.shared_sd = Some(self.for_every_band(only.values, 1))
            }
            _ => self.sd_file = Some(open()?),
        }
        let name = path.file_name().unwrap_or_default().display();
        self.noise_source = format!("standard deviations from {name}");
        Ok(())
    }

    /// The levels of some `rows`, which a cube of one band gives once for each.
    fn for_every_band(&self, levels: Vec<f64>, rows: usize) -> Vec<f64> {
        let repeated = |&level: &f64| std::iter::repeat_n(level, self.reader.width());
        match levels.len() == rows {
            true => levels.iter().flat_map(repeated).collect(),
            false => levels,
        }
    }

    /// Takes each observation's known inputs from these `columns` of `table`.
    pub fn set_given(&mut self, table: Table, columns: Vec<usize>) -> Outcome {
        let size = |table: &Table| table.grid.as_ref().map(|grid| [grid.lines, grid.samples]);
        if let Some((own, other)) = size(self.reader.table()).zip(size(&table))
            && own != other
        {
            let path = table.path.display();
            return Err(format!(
                "{path}: the image has {other:?} lines and samples, and the observations' has {own:?}"
            )
            .into());
        }
        let selection = table.selection(columns, true);
        self.given_file = Some(table.read(selection)?);
        Ok(())
    }

    pub fn describe_noise(&self) -> String {
        match self.likelihood.stored() {
            Some(AnyLikelihood::Gaussian) => self.noise_source.clone(),
            Some(other) => format!("{other}; level: {}", self.noise_source),
            None => "a likelihood of your own".to_owned(),
        }
    }

    /// A block's values as the model predicts them: successes are a share of their trials.
    pub fn as_predicted<'a>(&self, rows: &'a Rows) -> Cow<'a, [f64]> {
        match rows.sd.as_ref().or(self.shared_sd.as_ref()) {
            Some(trials) if self.likelihood.stored() == Some(AnyLikelihood::Binomial) => {
                let pairs = rows.values.iter().zip(trials.iter().cycle());
                pairs
                    .map(|(successes, trials)| successes / trials)
                    .collect()
            }
            _ => Cow::Borrowed(&rows.values),
        }
    }

    /// The number of values and known inputs in a row.
    pub fn width(&self) -> usize {
        self.reader.width() + self.given_file.as_ref().map_or(0, RowReader::width)
    }

    /// The columns that say which row is which. A cube's are its lines and samples.
    pub fn labels(&self) -> Vec<Column> {
        match self.reader.table().grid {
            Some(_) => ["line", "sample"]
                .map(|name| Column::new(name, Role::Label { numeric: true }))
                .into(),
            None => self.reader.labels(),
        }
    }

    /// The next block. A cube's labels are made only if the rows are to be `labelled`.
    pub fn next_block(&mut self, most: usize, labelled: bool) -> Outcome<Option<Block>> {
        let (first, mut rows) = (
            self.rows_read,
            self.reader.next_block(most)?.unwrap_or_default(),
        );
        let in_step = |file: &mut RowReader, rule: &str| -> Outcome<Vec<f64>> {
            let theirs = file.next_block(most)?.unwrap_or_default();
            let fault = match theirs.len.cmp(&rows.len) {
                Ordering::Less => Some(format!(
                    "it ends after {} rows",
                    grouped(first + theirs.len)
                )),
                Ordering::Greater => Some(format!(
                    "it goes on after {} rows",
                    grouped(first + rows.len)
                )),
                _ if file.labels() != self.reader.labels() => None,
                _ => (theirs.labels.iter().zip(&rows.labels))
                    .find(|(a, b)| a != b)
                    .map(|(found, wanted)| {
                        format!("it has {found:?} where the observations have {wanted:?}")
                    }),
            };
            match fault {
                Some(fault) => {
                    Err(format!("{}: {rule}, but {fault}", file.table().path.display()).into())
                }
                None => Ok(theirs.values),
            }
        };
        let given = (self.given_file.as_mut())
            .map(|file| {
                in_step(
                    file,
                    "the given inputs need a row for each observation in order",
                )
            })
            .transpose()?;
        let sds = (self.sd_file.as_mut())
            .map(|file| {
                in_step(
                    file,
                    "the noise needs one row, or one for each observation in order",
                )
            })
            .transpose()?;
        let sds = sds.map(|sds| self.for_every_band(sds, rows.len));
        rows.sd = sds.or(rows.sd).filter(|_| self.shared_sd.is_none());
        if let Some(grid) = self.reader.table().grid.as_ref().filter(|_| labelled) {
            rows.labels = (first..first + rows.len)
                .flat_map(|at| [at / grid.samples, at % grid.samples])
                .map(|at| (at + 1).to_string())
                .collect();
        }
        self.rows_read += rows.len;
        let given = given.unwrap_or_default();
        Ok((rows.len > 0).then_some(Block { first, rows, given }))
    }

    /// A block as an inversion takes it.
    pub fn checked<'a>(&'a self, block: &'a Block) -> Outcome<inverse_problem::Observations<'a>> {
        let Block { first, rows, given } = block;
        let matrix = |values: &'a [f64]| {
            MatRef::from_column_major_slice(values, values.len() / rows.len, rows.len)
        };
        let noise = match (&rows.sd, &self.shared_sd) {
            (Some(own), _) => Noise::PerObservation(matrix(own)),
            (None, Some(shared)) => Noise::PerBand(shared),
            (None, None) => match self.likelihood.stored() {
                Some(AnyLikelihood::Rician) => {
                    return Err("Rician noise needs its sd: give --noise".into());
                }
                Some(AnyLikelihood::Binomial) => {
                    return Err("binomial counts need their trials: give --noise".into());
                }
                _ => Noise::None,
            },
        };
        let given = (!given.is_empty()).then(|| matrix(given));
        Ok(inverse_problem::Observations::new(
            rows.matrix(),
            noise,
            &*self.likelihood,
            given,
            *first as u64,
        )?)
    }

    /// Reads and checks everything, so that no fault is met after long work.
    pub fn survey(mut self, forward: &dyn ForwardModel, console: &Console) -> Outcome<Survey> {
        let (mut pilot, mut hasher) = (Pilot::default(), DefaultHasher::new());
        hash_values(self.shared_sd.as_deref().unwrap_or_default(), &mut hasher);
        while let Some(block) = self.next_block(block_rows(self.width()), false)? {
            console.show_fraction("checking", self.reader.fraction_read())?;
            let observations = self.checked(&block)?;
            check_observations(forward, &observations)?;
            pilot = pilot.merged(&Pilot::of(&observations));
            let sds = block.rows.sd.as_deref().unwrap_or_default();
            for values in [&block.rows.values, sds, &block.given] {
                hash_values(values, &mut hasher);
            }
        }
        Ok(Survey {
            pilot,
            n_rows: self.rows_read,
            hash: hasher.finish(),
        })
    }
}
