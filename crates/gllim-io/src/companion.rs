//! A file of standard deviations beside a table of observations.

use std::collections::HashSet;
use std::path::Path;

use crate::arrays::{ArrayReader, RawArray};
use crate::error::{Error, Result};
use crate::matching::name_key;
use crate::table::{Header, ReadOptions, Role, RowReader, Table, Wanted};

impl RowReader {
    /// Opens a file of standard deviations, with its columns in step with this reader's.
    ///
    /// They are matched by name, with or without a mark such as `_sd`, and otherwise by their
    /// order in the two files. A single column with a value for each band is read as one row.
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
        let mut selection = table.selection(columns, true);
        selection
            .labels
            .retain(|&at| table.columns[at].role != Role::Value);
        table.read(selection)
    }
}

impl Table {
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
