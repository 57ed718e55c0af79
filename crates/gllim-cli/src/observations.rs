//! Observations and their noise, matched to a model's bands and read in step.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use gllim_io::{Angles, Column, ReadOptions, Role, RowReader, Rows, Table};

use crate::Outcome;
use crate::text::grouped;

#[derive(Clone)]
pub enum NoiseOption {
    Level(f64),
    File(PathBuf),
}

impl FromStr for NoiseOption {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<f64>() {
            Ok(sd) if sd.is_finite() && sd >= 0.0 => Ok(Self::Level(sd)),
            Ok(_) => Err("a standard deviation is finite and not negative"),
            Err(_) => Ok(Self::File(text.into())),
        }
    }
}

impl NoiseOption {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Level(_) => None,
            Self::File(path) => Some(path),
        }
    }
}

pub struct Observations {
    pub reader: RowReader,
    /// Each band's standard deviation, if all rows share them.
    pub shared_sd: Option<Vec<f64>>,
    /// Where the standard deviations come from.
    pub noise_source: String,
    sd_file: Option<RowReader>,
    rows_read: usize,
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
        let has_own_sd = table.has_sd();
        let reader = table.read_bands(columns, names)?;
        let noise_source = match (has_own_sd, reader.has_sd()) {
            (true, _) => "the file's own standard deviations",
            (_, true) => "the file's _sd columns",
            _ => "none given",
        };
        Ok(Self {
            reader,
            shared_sd: None,
            noise_source: noise_source.to_owned(),
            sd_file: None,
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
        let (mut first_look, source) = (
            open()?,
            format!("standard deviations from {}", path.display()),
        );
        match first_look.next_block(2)? {
            Some(only) if only.len == 1 => self.shared_sd = Some(only.values),
            _ => self.sd_file = Some(open()?),
        }
        self.noise_source = source;
        Ok(())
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

    /// The next block, with its own standard deviations unless they are shared.
    ///
    /// A cube's labels are made only if the rows are to be `labelled`.
    pub fn next_block(&mut self, most: usize, labelled: bool) -> Outcome<Option<Rows>> {
        let mut rows = self.reader.next_block(most)?.unwrap_or_default();
        if self.shared_sd.is_some() {
            rows.sd = None;
        }
        if let Some(file) = &mut self.sd_file {
            let sds = file.next_block(most)?.unwrap_or_default();
            let fault = match sds.len.cmp(&rows.len) {
                std::cmp::Ordering::Less => Some(format!(
                    "it ends after {} rows",
                    grouped(self.rows_read + sds.len)
                )),
                std::cmp::Ordering::Greater => Some(format!(
                    "it goes on after {} rows",
                    grouped(self.rows_read + rows.len)
                )),
                _ if file.labels() != self.reader.labels() => None,
                _ => sds
                    .labels
                    .iter()
                    .zip(&rows.labels)
                    .find(|(a, b)| a != b)
                    .map(|(found, wanted)| {
                        format!("it has {found:?} where the observations have {wanted:?}")
                    }),
            };
            if let Some(fault) = fault {
                let path = file.table().path.display();
                return Err(format!("{path}: the noise needs one row, or one for each observation in order, but {fault}").into());
            }
            rows.sd = Some(sds.values);
        }
        if let Some(grid) = self.reader.table().grid.as_ref().filter(|_| labelled) {
            let pixels = self.rows_read..self.rows_read + rows.len;
            rows.labels = pixels
                .flat_map(|at| [at / grid.samples, at % grid.samples])
                .map(|at| (at + 1).to_string())
                .collect();
        }
        self.rows_read += rows.len;
        Ok((rows.len > 0).then_some(rows))
    }
}
