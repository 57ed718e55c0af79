//! Any data file as rows under named columns, read a block at a time.

use std::path::{Path, PathBuf};

use vecmath::try_zero_vec;

use crate::angles::Angles;
use crate::arrays::{ArrayReader, RawArray};
use crate::error::{Error, Result, about, quoted};
use crate::rows::{Column, Grid, Role, Rows, Selection, grow};
use crate::text::TextReader;

pub(crate) enum Source {
    Text(TextReader),
    Array(Box<ArrayReader>),
}

/// An open data file, whose columns are known and whose rows are still to be read.
pub struct Table {
    /// The file. Empty for [`Table::of_names`].
    pub path: PathBuf,
    /// Every column, in the file's order.
    pub columns: Vec<Column>,
    /// Whether the file names its columns of values.
    pub named: bool,
    /// The image's shape, if the rows are pixels.
    pub grid: Option<Grid>,
    /// The geometry of each column of values, if the file has them.
    pub geometries: Option<Vec<Angles>>,
    /// The model that simulated an NPZ file, as JSON. `X` is then in that model's unit cube.
    pub forward: Option<String>,
    /// What was skipped or assumed, for the user to see.
    pub notes: Vec<String>,
    pub(crate) by_position: bool,
    pub(crate) source: Source,
}

impl Table {
    pub(crate) fn new(path: &Path, columns: Vec<Column>, source: Source) -> Self {
        Self {
            path: path.to_owned(),
            columns,
            named: false,
            grid: None,
            geometries: None,
            forward: None,
            notes: Vec::new(),
            by_position: false,
            source,
        }
    }

    pub(crate) fn of_array(
        path: &Path,
        mut columns: Vec<Column>,
        names: Option<Vec<String>>,
        reader: ArrayReader,
    ) -> Self {
        let named = names.is_some();
        let names = names.unwrap_or_else(|| vec![String::new(); reader.values.width]);
        columns.extend(names.into_iter().map(|name| Column {
            name,
            role: Role::Value,
        }));
        Self {
            named,
            ..Self::new(path, columns, Source::Array(Box::new(reader)))
        }
    }

    /// A table with no rows, by which a data frame's columns are matched as a file's are.
    ///
    /// If every name is empty, the columns have none.
    pub fn of_names(names: Vec<String>) -> Self {
        let empty = ArrayReader::new(RawArray::from_values(&[], names.len()));
        let names = names.iter().any(|name| !name.is_empty()).then_some(names);
        Self::of_array(Path::new(""), Vec::new(), names, empty)
    }

    /// The number of rows, if it is known before they are read.
    pub fn row_count(&self) -> Option<usize> {
        match &self.source {
            Source::Text(_) => None,
            Source::Array(reader) => Some(reader.values.rows),
        }
    }

    /// Whether the values come with standard deviations.
    pub fn has_sd(&self) -> bool {
        matches!(&self.source, Source::Array(reader) if reader.sd.is_some())
    }

    /// The selection of `values`, with every other column in use as a label.
    pub fn selection(&self, values: Vec<usize>, allows_missing: bool) -> Selection {
        let mut is_label: Vec<_> = self
            .columns
            .iter()
            .map(|column| column.role != Role::Ignored)
            .collect();
        values.iter().for_each(|&at| is_label[at] = false);
        let labels = (0..is_label.len()).filter(|&at| is_label[at]).collect();
        Selection {
            values,
            labels,
            allows_missing,
        }
    }

    /// Starts reading the rows.
    ///
    /// # Panics
    /// If the selection has an index past the last column.
    pub fn read(self, selection: Selection) -> Result<RowReader> {
        let mut is_taken = vec![false; self.columns.len()];
        for (slot, &at) in selection.values.iter().chain(&selection.labels).enumerate() {
            let is_text = matches!(&self.source, Source::Array(reader) if at < reader.labels.len());
            let problem = if std::mem::replace(&mut is_taken[at], true) {
                "is asked for twice"
            } else if is_text && slot < selection.values.len() {
                "holds labels, not values"
            } else {
                continue;
            };
            let message = format!("the column {} {problem}", quoted(&self.columns[at].name));
            return Err(Error::mismatch(message).in_file(&self.path));
        }
        Ok(RowReader {
            table: self,
            width: selection.values.len(),
            selection,
            model_names: Vec::new(),
        })
    }
}

/// Reads the chosen columns of a [`Table`].
pub struct RowReader {
    pub(crate) table: Table,
    /// Its values may be followed by as many standard deviations.
    pub(crate) selection: Selection,
    pub(crate) width: usize,
    /// What the model calls the values, if that is known.
    pub(crate) model_names: Vec<String>,
}

impl RowReader {
    /// The table that is being read.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The names of the columns of values, if the file has them.
    pub fn value_names(&self) -> Option<Vec<String>> {
        let names = self.selection.values[..self.width]
            .iter()
            .map(|&at| self.table.columns[at].name.clone());
        let names: Vec<_> = names.collect();
        (!names.iter().any(String::is_empty)).then_some(names)
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether the rows come with standard deviations: the file's own, or its `NAME_sd` columns.
    pub fn has_sd(&self) -> bool {
        self.table.has_sd() || self.selection.values.len() > self.width
    }

    /// The label columns. One with no name is called after its place.
    pub fn labels(&self) -> Vec<Column> {
        let label = |&at: &usize| {
            let column = &self.table.columns[at];
            let name = match column.name.as_str() {
                "" => format!("column_{}", at + 1),
                name => name.to_owned(),
            };
            Column {
                name,
                role: Role::Label {
                    numeric: column.is_numeric(),
                },
            }
        };
        self.selection.labels.iter().map(label).collect()
    }

    /// The next `most` rows, or fewer at the end of the file, or `None` after it.
    pub fn next_block(&mut self, most: usize) -> Result<Option<Rows>> {
        let mut rows = Rows::default();
        self.append(most, &mut rows)?;
        Ok((rows.len > 0).then_some(rows))
    }

    /// Every remaining row.
    pub fn read_all(&mut self) -> Result<Rows> {
        let mut all = Rows::default();
        while self.read_more(&mut all)? {}
        Ok(all)
    }

    /// One step of [`read_all`](Self::read_all): appends some rows, and says if more may follow.
    pub fn read_more(&mut self, all: &mut Rows) -> Result<bool> {
        const BLOCK_VALUES: usize = 1 << 18;
        let most = (BLOCK_VALUES / self.table.columns.len().max(1)).max(256);
        // Room for all at once has large pages, and never moves. A text's first block tells its length.
        let expected = match (self.table.row_count(), self.fraction_read()) {
            (Some(rows), _) if all.len == 0 => rows,
            (None, Some(read)) if all.len == most => (1.1 * most as f64 / read) as usize,
            _ => 0,
        };
        if expected > 0
            && let Some(mut room) = try_zero_vec(expected.saturating_mul(self.width()))
        {
            room.clear();
            room.append(&mut all.values);
            all.values = room;
        }
        let before = all.len;
        self.append(most, all)?;
        Ok(all.len == before + most)
    }

    /// Fills `values` with whole rows from row `first` on, in any order of calls. Text cannot do so.
    pub fn read_values_at(&self, first: usize, values: &mut [f64]) -> Result<()> {
        about(&self.table.path, || match &self.table.source {
            Source::Array(array) => {
                let columns = &self.selection.values[..self.width];
                array.fill(&array.values, columns, first, values)
            }
            Source::Text(_) => Err(Error::mismatch("a text table is read only in order")),
        })
    }

    fn append(&mut self, most: usize, rows: &mut Rows) -> Result<()> {
        let width = self.width;
        if self.selection.values.len() == width {
            return self.append_selection(most, rows);
        }
        let mut both = Rows::default();
        self.append_selection(most, &mut both)?;
        let values = grow(&mut rows.values, both.len * width)?.chunks_mut(width);
        let sds = grow(rows.sd.get_or_insert_default(), both.len * width)?.chunks_mut(width);
        for ((values, sds), row) in values.zip(sds).zip(both.values.chunks(2 * width)) {
            values.copy_from_slice(&row[..width]);
            sds.copy_from_slice(&row[width..]);
        }
        rows.labels.append(&mut both.labels);
        rows.len += both.len;
        Ok(())
    }

    fn append_selection(&mut self, most: usize, rows: &mut Rows) -> Result<()> {
        let Table {
            path,
            columns,
            source,
            ..
        } = &mut self.table;
        about(path, || match source {
            Source::Array(reader) => reader.read(&self.selection, most, rows),
            Source::Text(reader) => reader.read(columns, &self.selection, most, rows),
        })
    }

    /// How much of the file has been read, from 0 to 1. A pipe's size is not known.
    pub fn fraction_read(&self) -> Option<f64> {
        match &self.table.source {
            Source::Text(reader) => reader.fraction_read(),
            Source::Array(reader) => {
                Some(reader.rows_read as f64 / reader.values.rows.max(1) as f64)
            }
        }
    }
}
