//! Standard deviations for a table of observations: in `NAME_sd` columns, or in a table of their own.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::arrays::{ArrayReader, RawArray};
use crate::error::{Error, Result, quoted};
use crate::names::name_key;
use crate::options::{Header, ReadOptions, Wanted};
use crate::rows::Role;
use crate::table::{RowReader, Table};

const SD_SUFFIX: &str = "_sd";

impl RowReader {
    /// Opens a file of standard deviations, with its columns in step with this reader's.
    ///
    /// They are matched by name, with or without a mark such as `_sd`, and otherwise by their
    /// order in the two files. A single column with a value for each band is read as one row. A
    /// cube of one band is read as it is: its one value is for all the bands of a pixel.
    pub fn open_companion(&self, path: &Path, options: &ReadOptions) -> Result<Self> {
        let (names, width) = (self.value_names().unwrap_or_default(), self.width());
        let known = if names.is_empty() {
            &self.model_names
        } else {
            &names
        };
        let wanted = Wanted {
            names: known,
            width: Some(width),
            ..Wanted::default()
        };
        let options = ReadOptions {
            decimal: options.decimal,
            header: if path == self.table.path {
                options.header
            } else {
                Header::Detect
            },
            ..ReadOptions::default()
        };
        let mut table = Table::open(path, &wanted, &options)?;
        let size = |table: &Table| table.grid.as_ref().map(|grid| [grid.lines, grid.samples]);
        if let Some((own, other)) = size(&self.table).zip(size(&table))
            && own != other
        {
            return Err(Error::mismatch(format!(
                "the image has {other:?} lines and samples, and the observations' has {own:?}"
            ))
            .in_file(path));
        }
        if table.grid.is_some() && table.value_columns().len() == 1 {
            let selection = table.selection(table.value_columns(), true);
            return table.read(selection);
        }
        let labels: HashSet<_> = self
            .labels()
            .iter()
            .map(|label| name_key(&label.name))
            .collect();
        for column in &mut table.columns {
            if column.role == Role::Value && labels.contains(&name_key(&column.name)) {
                column.role = Role::Label { numeric: true };
            }
        }
        // Beside more than two bands, two columns are a band's name and its value.
        let pair = table.by_position(2).ok().filter(|_| width > 2);
        if width > 1
            && let Some(column) = table.by_position(1).ok().or(pair.map(|pair| vec![pair[1]]))
        {
            table = table.column_as_row(column, known, width)?;
        }
        let places = &self.selection.values[..width];
        let columns = table.match_noise(&[&names, &self.model_names], places)?;
        let mut selection = table.selection(columns, true);
        selection
            .labels
            .retain(|&at| table.columns[at].role != Role::Value);
        table.read(selection)
    }

    /// Reads the covariance of this reader's bands, row by row in the order of its values.
    ///
    /// The file's columns are matched by name, and otherwise are in that order already. Its rows
    /// are in the order of its columns.
    pub fn read_covariance(&self, path: &Path) -> Result<Vec<f64>> {
        let (names, width) = (self.value_names().unwrap_or_default(), self.width());
        let wanted = Wanted {
            names: if names.is_empty() {
                &self.model_names
            } else {
                &names
            },
            width: Some(width),
            ..Wanted::default()
        };
        let table = Table::open(path, &wanted, &ReadOptions::default())?;
        let columns = table.match_noise(&[&names, &self.model_names], &Vec::from_iter(0..width))?;
        let (ranks, selection) = (ranks(&columns), table.selection(columns, false));
        match table.read(selection)?.next_block(width + 1)? {
            Some(rows) if rows.len == width => {
                let row = |rank: usize| &rows.values[rank * width..][..width];
                Ok(ranks.into_iter().flat_map(row).copied().collect())
            }
            _ => {
                let message = format!("a covariance needs a row for each of the {width} bands");
                Err(Error::mismatch(message).in_file(path))
            }
        }
    }
}

impl Table {
    /// Starts reading observations: the columns `bands`, any `NAME_sd` columns, and the labels.
    ///
    /// `names` are the model's for those bands, or empty if there is no model.
    pub fn read_bands(self, bands: Vec<usize>, names: &[String]) -> Result<RowReader> {
        let (width, sds) = (bands.len(), self.sd_columns(&bands)?.unwrap_or_default());
        let selection = self.selection([bands, sds].concat(), true);
        Ok(RowReader {
            width,
            model_names: names.to_vec(),
            ..self.read(selection)?
        })
    }

    /// The `NAME_sd` column of each of `bands`, or `None` if none has one. Only some is an error.
    pub fn sd_columns(&self, bands: &[usize]) -> Result<Option<Vec<usize>>> {
        let sds = self.sds_beside(bands);
        let present = Vec::from_iter(sds.iter().flatten().copied());
        match sds.iter().position(Option::is_none) {
            _ if present.is_empty() => Ok(None),
            None => Ok(Some(present)),
            Some(absent) => Err(Error::mismatch(format!(
                "there is {} but no {}: give every band its standard deviation, or {}",
                self.names_at(&present),
                quoted(&(self.columns[bands[absent]].name.clone() + SD_SUFFIX)),
                self.advice("name those in --labels", "drop those columns")
            ))
            .in_file(&self.path)),
        }
    }

    /// The columns of the bands and of their standard deviations, if each `NAME` has a `NAME_sd`.
    pub fn bands_with_sd(&self) -> Option<[Vec<usize>; 2]> {
        let mut bands = self.measured_columns();
        bands.retain(|&at| band_of_sd(&self.columns[at].name).is_none());
        let sds = self.sd_columns(&bands).ok()??;
        (2 * bands.len() == self.measured_columns().len()).then_some([bands, sds])
    }

    /// For each of `bands`, the column of values named after it with `_sd`, unless that is a band.
    pub(crate) fn sds_beside(&self, bands: &[usize]) -> Vec<Option<usize>> {
        let taken: HashSet<_> = bands.iter().collect();
        let mut by_band: HashMap<_, Vec<_>> = HashMap::new();
        for at in self.value_columns() {
            if let Some(band) = band_of_sd(&self.columns[at].name).filter(|_| !taken.contains(&at))
            {
                by_band.entry(name_key(band)).or_default().push((band, at));
            }
        }
        let find = |&at: &usize| {
            let name = &self.columns[at].name;
            let alike = by_band.get(&name_key(name))?;
            let exact = alike.iter().find(|(band, _)| band == name);
            Some(exact.unwrap_or(&alike[0]).1)
        };
        bands.iter().map(find).collect()
    }

    /// In a table of standard deviations, the column of each band.
    ///
    /// `spellings` are lists of the bands' names, such as the observations' and the model's. A
    /// column has a band's name, maybe with a mark such as `_sd` or `_err`. Failing that, the
    /// columns are in the order that the bands have among the observations, at `places`.
    pub fn match_noise(&self, spellings: &[&[String]], places: &[usize]) -> Result<Vec<usize>> {
        for &names in spellings.iter().filter(|_| self.named) {
            let with_suffix = Vec::from_iter(names.iter().map(|name| name.clone() + SD_SUFFIX));
            let decorated = self.decorated(names).unwrap_or_default();
            for names in [&with_suffix[..], &decorated, names] {
                let found = self.look_up(names)?;
                let is_chance = found.contains(&None) && self.has_default_names();
                if found.iter().any(Option::is_some) && !is_chance {
                    return self.by_name(names);
                }
            }
        }
        let columns = self.by_position(places.len())?;
        let numbered = self.in_numbered_order(columns.clone());
        if numbered != columns {
            return Ok(numbered);
        }
        Ok(ranks(places)
            .into_iter()
            .map(|rank| columns[rank])
            .collect())
    }

    /// The `width` values of one column as a table of one row.
    ///
    /// A column beside it names them, if it holds text or any of the bands' `names`.
    fn column_as_row(self, column: Vec<usize>, names: &[String], width: usize) -> Result<Self> {
        let (path, selection) = (self.path.clone(), self.selection(column, true));
        let mut reader = self.read(selection)?;
        let (labels, rows) = (
            reader.labels(),
            reader.next_block(width + 2)?.unwrap_or_default(),
        );
        // pandas writes `0` above a series that has no name.
        let first = usize::from(rows.len == width + 1 && rows.values[0] == 0.0);
        if rows.len != first + width {
            return Err(Error::mismatch(format!(
                "a single column must have one value for each of the {width} bands"
            ))
            .in_file(&path));
        }
        let cells = |at: usize| {
            rows.labels
                .iter()
                .skip(first * labels.len() + at)
                .step_by(labels.len())
        };
        let keys: HashSet<_> = names.iter().map(|name| name_key(name)).collect();
        let naming = (0..labels.len())
            .find(|&at| cells(at).any(|cell| keys.contains(&name_key(cell))))
            .or_else(|| labels.iter().position(|label| !label.is_numeric()));
        Ok(Self::of_array(
            &path,
            Vec::new(),
            naming.map(|at| cells(at).cloned().collect()),
            ArrayReader::new(RawArray::from_values(&rows.values[first..], width)),
        ))
    }

    /// `names` with the prefix or suffix that the table gives them all, as in `red_err`.
    fn decorated(&self, names: &[String]) -> Option<Vec<String>> {
        let first = names.first()?.to_lowercase();
        let keys: HashSet<_> = self
            .columns
            .iter()
            .map(|column| name_key(&column.name))
            .collect();
        self.columns.iter().find_map(|column| {
            let own = column.name.to_lowercase();
            let (before, after) = own.split_once(&first)?;
            let all = names.iter().map(|name| format!("{before}{name}{after}"));
            let has_words = before.chars().chain(after.chars()).any(char::is_alphabetic);
            (has_words && all.clone().all(|name| keys.contains(&name_key(&name))))
                .then(|| all.collect())
        })
    }
}

/// How many of `places` come before each.
fn ranks(places: &[usize]) -> Vec<usize> {
    let mut sorted = places.to_vec();
    sorted.sort_unstable();
    let rank = |place| sorted.partition_point(|other| other < place);
    places.iter().map(rank).collect()
}

/// `red` for `red_sd` or `red_SD`.
fn band_of_sd(name: &str) -> Option<&str> {
    let (band, suffix) = name.split_at_checked(name.len().checked_sub(SD_SUFFIX.len())?)?;
    suffix.eq_ignore_ascii_case(SD_SUFFIX).then_some(band)
}
