//! Finds a model's columns in a table.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::arrays::{ArrayReader, RawArray};
use crate::error::{Error, Result, about, listed, quoted};
use crate::geometry::Angles;
use crate::table::{Header, ReadOptions, Role, RowReader, Table, Wanted};

/// What two spellings of one name share: `B1` and `b1`, or `400` and `400.0`.
pub(crate) fn name_key(name: &str) -> String {
    match name.trim().replace(',', ".").parse::<f64>() {
        Ok(number) if number.is_finite() => format!("{number:e}"),
        _ => name.trim().to_lowercase(),
    }
}

/// Whether a column called `name` says which row it is, as `wavelength (nm)` does.
pub(crate) fn is_label_name(name: &str) -> bool {
    const NAMES: [&str; 12] = [
        "wavelength",
        "wavelengths",
        "lambda",
        "wavenumber",
        "frequency",
        "time",
        "id",
        "index",
        "row",
        "sample",
        "label",
        "name",
    ];
    let first_word = name.split([' ', '_', '(', '[']).next().unwrap_or_default();
    !name.ends_with(char::is_numeric)
        && NAMES
            .iter()
            .any(|known| first_word.eq_ignore_ascii_case(known))
}

/// A name without its number: `band` for `Band12`.
fn stem(name: &str) -> String {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        .to_lowercase()
}

/// Whether `names` are `x1, x2…` or `y1, y2…`, which a model has when its data had none.
fn are_placeholders(names: &[String]) -> bool {
    ["x", "y"].iter().any(|letter| {
        (1..)
            .zip(names)
            .all(|(at, name): (usize, _)| *name == format!("{letter}{at}"))
    })
}

impl Table {
    /// The columns whose role is [`Role::Value`].
    pub fn value_columns(&self) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|&at| self.columns[at].role == Role::Value)
            .collect()
    }

    fn names_at(&self, columns: &[usize]) -> String {
        listed(columns.iter().map(|&at| self.columns[at].name.as_str()))
    }

    /// Each name's column, if it has one. Letter case matters only between columns that it alone
    /// tells apart.
    fn look_up(&self, names: &[String]) -> Result<Vec<Option<usize>>> {
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        for (at, column) in self.columns.iter().enumerate() {
            by_key.entry(name_key(&column.name)).or_default().push(at);
        }
        let find = |name: &String| {
            let Some(alike) = by_key.get(&name_key(name)) else {
                return Ok(None);
            };
            let exact: Vec<_> = alike
                .iter()
                .filter(|&&at| self.columns[at].name == *name)
                .collect();
            match (&alike[..], &exact[..]) {
                (&[only], _) | (_, &[&only]) => Ok(Some(only)),
                _ => Err(Error::ambiguous(format!(
                    "this column and column {} are both named {}: rename one",
                    alike[0] + 1,
                    quoted(name)
                ))
                .in_column(alike[1])),
            }
        };
        about(&self.path, || names.iter().map(find).collect())
    }

    /// The columns called `names`.
    pub fn by_name(&self, names: &[String]) -> Result<Vec<usize>> {
        let found = self.look_up(names)?;
        found.iter().copied().collect::<Option<_>>().ok_or_else(|| {
            let absent = names.iter().zip(&found).filter(|(_, at)| at.is_none());
            let present = self
                .columns
                .iter()
                .map(|column| column.name.as_str())
                .filter(|name| !name.is_empty());
            Error::mismatch(format!(
                "no column is named {}; the file's names are {}",
                listed(absent.map(|(name, _)| name.as_str())),
                listed(present)
            ))
            .in_file(&self.path)
        })
    }

    /// As [`by_name`](Self::by_name); but where the file has no names, these count its columns from 1.
    pub fn by_name_or_number(&self, names: &[String]) -> Result<Vec<usize>> {
        if self.named {
            return self.by_name(names);
        }
        let width = self.columns.len();
        let place = |name: &String| match name.parse() {
            Ok(number) if (1..=width).contains(&number) => Ok(number - 1),
            _ => Err(Error::mismatch(format!(
                "the columns have no names, so give numbers from 1 to {width} and not {}",
                quoted(name)
            ))
            .in_file(&self.path)),
        };
        names.iter().map(place).collect()
    }

    /// The `count` columns of values. Spare ones with names such as `wavelength` are left out.
    pub fn by_position(&self, count: usize) -> Result<Vec<usize>> {
        let mut values = self.value_columns();
        values.retain(|&at| !is_label_name(&self.columns[at].name));
        if values.len() == count {
            return Ok(values);
        }
        let mut message = format!(
            "the file has {} columns of values, and the model has {count}",
            values.len()
        );
        if self.named {
            message += &format!("; they are {}", self.names_at(&values));
            if values.len() > count {
                message += ". Name any that are labels in --labels";
            }
        }
        Err(Error::mismatch(message).in_file(&self.path))
    }

    /// The columns for a model's `names`: by name where both have names, and otherwise in order.
    pub fn match_columns(&self, names: &[String]) -> Result<Vec<usize>> {
        if self.by_position || !self.named {
            return self.by_position(names.len());
        }
        if self.look_up(names)?.iter().all(Option::is_none) {
            let values = self.value_columns();
            let counts_columns = (0..)
                .zip(&values)
                .all(|(place, &at)| self.columns[at].name.parse() == Ok::<usize, _>(place));
            if counts_columns || are_placeholders(names) {
                return self
                    .by_position(names.len())
                    .map(|found| self.in_numbered_order(found));
            }
            return Err(Error::mismatch(format!(
                "the model's columns are {}, and the file's are {}: rename them, or give --by-position",
                listed(names.iter().map(String::as_str)),
                self.names_at(&values)
            )).in_file(&self.path));
        }
        let found = self.by_name(names)?;
        // A tenth band beside a model's nine is no label: this is another instrument.
        let stems: HashSet<_> = names
            .iter()
            .filter(|name| name.ends_with(char::is_numeric))
            .map(|name| stem(name))
            .collect();
        let mut spare = self.selection(found.clone(), true).labels;
        spare.retain(|&at| {
            let column = &self.columns[at];
            column.role == Role::Value
                && column.name.ends_with(char::is_numeric)
                && stems.contains(&stem(&column.name))
        });
        match spare.first() {
            Some(&first) => Err(Error::mismatch(format!(
                "the model was trained without {}: remove such columns, or name them in --labels",
                self.names_at(&spare)
            ))
            .in_file(&self.path)
            .in_column(first)),
            None => Ok(found),
        }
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

    /// Columns called `b2, b1, b3` are taken in the order of their numbers.
    fn in_numbered_order(&self, columns: Vec<usize>) -> Vec<usize> {
        let shared = columns
            .first()
            .map(|&at| stem(&self.columns[at].name))
            .unwrap_or_default();
        let number = |&at: &usize| {
            Some((
                self.columns[at]
                    .name
                    .to_lowercase()
                    .strip_prefix(&shared)?
                    .parse::<usize>()
                    .ok()?,
                at,
            ))
        };
        let mut numbered: Vec<_> = columns.iter().map_while(number).collect();
        numbered.sort_unstable();
        let counts = numbered.len() == columns.len()
            && (0..2).any(|first| {
                numbered
                    .iter()
                    .map(|&(number, _)| number)
                    .eq(first..first + columns.len())
            });
        if counts {
            numbered.into_iter().map(|(_, at)| at).collect()
        } else {
            columns
        }
    }

    /// The columns measured at each of a model's `geometries`; `None` if the file has no geometries.
    pub fn match_geometries(&self, geometries: &[Angles]) -> Result<Option<Vec<usize>>> {
        // Angles that were once stored in single precision still match.
        const TOLERANCE_DEGREES: f64 = 1e-4;
        let Some(own) = &self.geometries else {
            return Ok(None);
        };
        let differ = |how: String| {
            Error::mismatch(format!("the geometries differ from the model's: {how}"))
                .in_file(&self.path)
        };
        let columns = self.by_position(own.len())?;
        if own.len() != geometries.len() {
            return Err(differ(format!(
                "the file has {}, and the model {}",
                own.len(),
                geometries.len()
            )));
        }
        let mut unused: std::collections::VecDeque<_> = own.iter().zip(columns).collect();
        let take = |wanted: &Angles| {
            let is_same = |own: &Angles| {
                own.iter()
                    .zip(wanted)
                    .all(|(a, b)| (a - b).abs() <= TOLERANCE_DEGREES)
            };
            let found = unused
                .iter()
                .position(|(own, _)| is_same(own))
                .and_then(|at| unused.remove(at));
            found
                .map(|(_, column)| column)
                .ok_or_else(|| differ(format!("the file has none at {wanted:?}")))
        };
        geometries.iter().map(take).collect::<Result<_>>().map(Some)
    }
}

impl RowReader {
    /// Opens a file of standard deviations, with its columns in step with this reader's.
    ///
    /// They are matched by name, with or without a mark such as `_sd`, and otherwise by their order in the two
    /// files. A single column with a value for each band is read as one row.
    pub fn open_companion(&self, path: &Path, options: &ReadOptions) -> Result<Self> {
        let (names, width) = (self.value_names().unwrap_or_default(), self.width());
        let wanted = Wanted {
            names: &names,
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
            table = table.column_as_row(column, &names, width)?;
        }
        let decorated = table.decorated(&names).unwrap_or_default();
        let with_suffix: Vec<_> = names.iter().map(|name| format!("{name}_sd")).collect();
        let has_any = |names: &&Vec<String>| {
            table
                .look_up(names)
                .map_or(true, |found| found.iter().any(Option::is_some))
        };
        let columns = match [&with_suffix, &decorated, &names].into_iter().find(has_any) {
            Some(names) => table.by_name(names)?,
            None => {
                let (theirs, mut ours) = (table.by_position(width)?, self.selection.values.clone());
                ours.sort_unstable();
                self.selection
                    .values
                    .iter()
                    .map(|at| theirs[ours.partition_point(|other| other < at)])
                    .collect()
            }
        };
        let selection = table.selection(columns, true);
        table.read(selection)
    }
}
