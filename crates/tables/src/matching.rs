//! Finds a model's columns in a table, be it a file or a data frame.

use std::collections::{HashMap, HashSet};

use crate::angles::Angles;
use crate::error::{Error, Result, about, listed, quoted};
use crate::names::{are_placeholders, is_label_name, name_key, number_in, stem};
use crate::rows::Role;
use crate::table::Table;

impl Table {
    /// The columns whose role is [`Role::Value`].
    pub fn value_columns(&self) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|&at| self.columns[at].role == Role::Value)
            .collect()
    }

    /// The columns of values, but for those with names such as `wavelength`.
    pub(crate) fn measured_columns(&self) -> Vec<usize> {
        let mut values = self.value_columns();
        values.retain(|&at| !is_label_name(&self.columns[at].name));
        values
    }

    /// Advice for a message: a file's is about options, and a data frame has none.
    pub(crate) fn advice(&self, for_file: &'static str, for_frame: &'static str) -> &'static str {
        match self.path.as_os_str().is_empty() {
            true => for_frame,
            false => for_file,
        }
    }

    /// Whether the names are 0, 1, 2…, which pandas gives to columns that have none.
    pub(crate) fn has_default_names(&self) -> bool {
        let mut places = (0..).zip(self.value_columns());
        places.all(|(place, at)| self.columns[at].name.parse() == Ok::<usize, _>(place))
    }

    pub(crate) fn names_at(&self, columns: &[usize]) -> String {
        listed(columns.iter().map(|&at| self.columns[at].name.as_str()))
    }

    /// Each name's column, if it has one. Letter case matters only between columns that it alone
    /// tells apart.
    pub(crate) fn look_up(&self, names: &[String]) -> Result<Vec<Option<usize>>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        for (at, column) in self.columns.iter().enumerate() {
            by_key.entry(name_key(&column.name)).or_default().push(at);
        }
        let find = |name: &String| {
            let Some(alike) = by_key.get(&name_key(name)) else {
                return Ok(None);
            };
            let is_exact = |own: &str| {
                own == name || number_in(own).is_some_and(|own| Some(own) == number_in(name))
            };
            let exact =
                Vec::from_iter(alike.iter().filter(|&&at| is_exact(&self.columns[at].name)));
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
                "no column is named {}; the table's names are {}",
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
        let values = self.measured_columns();
        if values.len() == count {
            return Ok(values);
        }
        let mut message = format!(
            "the table has {} columns of values, and the model has {count}",
            values.len()
        );
        if self.named {
            message += &format!("; they are {}", self.names_at(&values));
            if values.len() > count {
                message += self.advice(". Name any that are labels in --labels", "");
            }
        }
        Err(Error::mismatch(message).in_file(&self.path))
    }

    /// As [`by_position`](Self::by_position), for bands that may have their noise beside them.
    fn bands_by_position(&self, count: usize) -> Result<Vec<usize>> {
        self.by_position(count)
            .or_else(|error| match self.bands_with_sd() {
                Some([bands, _]) if bands.len() == count => Ok(bands),
                _ => Err(error),
            })
    }

    /// The columns for a model's `names`: by name where both have names, and otherwise in order.
    pub fn match_columns(&self, names: &[String]) -> Result<Vec<usize>> {
        if self.by_position || !self.named {
            return self.bands_by_position(names.len());
        }
        let found = self.look_up(names)?;
        let has_none = found.iter().all(Option::is_none);
        if has_none && are_placeholders(names) || found.contains(&None) && self.has_default_names()
        {
            return Ok(self.in_numbered_order(self.bands_by_position(names.len())?));
        }
        if found.contains(&None) && are_placeholders(names) {
            // The table may number the same columns from 0.
            let from_zero = (0..names.len()).map(|at| format!("{}{at}", &names[0][..1]));
            if let Some(columns) = self
                .look_up(&from_zero.collect::<Vec<_>>())?
                .into_iter()
                .collect()
            {
                return Ok(columns);
            }
        }
        if has_none {
            return Err(Error::mismatch(format!(
                "the model's columns are {}, and the table's are {}: rename them, or {}",
                listed(names.iter().map(String::as_str)),
                self.names_at(&self.value_columns()),
                self.advice("give --by-position", "pass a plain array to go by position")
            ))
            .in_file(&self.path));
        }
        let found = self.by_name(names)?;
        // A tenth band beside a model's nine is no label: this is another instrument.
        let stems: HashSet<_> = names
            .iter()
            .filter(|name| name.ends_with(char::is_numeric))
            .map(|name| stem(name))
            .collect();
        let sds = self.sds_beside(&found).into_iter().flatten();
        let mut spare = self
            .selection(sds.chain(found.clone()).collect(), true)
            .labels;
        spare.retain(|&at| {
            let column = &self.columns[at];
            column.role == Role::Value
                && column.name.ends_with(char::is_numeric)
                && stems.contains(&stem(&column.name))
        });
        match spare.first() {
            Some(&first) => Err(Error::mismatch(format!(
                "the model was trained without {}: remove such columns{}",
                self.names_at(&spare),
                self.advice(", or name them in --labels", "")
            ))
            .in_file(&self.path)
            .in_column(first)),
            None => Ok(found),
        }
    }

    /// As [`match_columns`](Self::match_columns); but in a table of results, the `NAME_mean` columns.
    pub fn match_parameters(&self, names: &[String]) -> Result<Vec<usize>> {
        let means = Vec::from_iter(names.iter().map(|name| format!("{name}_mean")));
        match self.by_name(names).or_else(|_| self.by_name(&means)) {
            Ok(found) if !self.by_position => Ok(found),
            _ => self.match_columns(names),
        }
    }

    /// What to tell the user if `columns` were put in order by their numbers, and not by `names`.
    pub fn note_on_order(&self, columns: &[usize], names: &[String]) -> Option<String> {
        let first = &self.columns[*columns.first()?].name;
        let is_guess = !columns.is_sorted()
            && self.geometries.is_none()
            && are_placeholders(names)
            && first.ends_with(char::is_numeric)
            && !["", &names[0][..1]].contains(&stem(first).as_str());
        is_guess.then(|| {
            format!(
                "the model's columns have no names, so these are taken in the order of their numbers: {}. To take them as they stand, {}",
                self.names_at(columns),
                self.advice("give --by-position", "pass a plain array")
            )
        })
    }

    /// Columns called `b2, b1, b3`, or pandas's `1, 0, 2`, are taken in the order of their numbers.
    pub(crate) fn in_numbered_order(&self, columns: Vec<usize>) -> Vec<usize> {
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
        // Bare numbers from 1 may be values on an axis, such as times.
        let firsts = if shared.is_empty() { 0..1 } else { 0..2 };
        let counts = numbered.len() == columns.len()
            && firsts.into_iter().any(|first| {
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
        let columns = self.bands_by_position(own.len())?;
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
