//! Any data file as rows under named columns, read a block at a time.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use gllim::faer::MatRef;
use gllim::forward_models::BuiltIn;
use gllim::vecmath::try_zero_vec;

use crate::arrays::{self, ArrayReader};
use crate::envi::{self, Grid};
use crate::error::{Error, Result, about, quoted};
use crate::format::Format;
use crate::geometry::Angles;
use crate::laboratory;
use crate::text::{self, TextReader};

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `0.5`
    Point,
    /// `0,5`
    Comma,
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(Error::mismatch("the decimal mark must be point or comma")),
        }
    }
}

/// Where a text table has its column names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Header {
    /// Wherever they are found.
    #[default]
    Detect,
    /// Nowhere.
    Absent,
    /// On this line, counted from 1.
    Line(u64),
}

impl FromStr for Header {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("none", _) => Ok(Self::Absent),
            (_, Ok(line)) => Ok(Self::Line(line)),
            _ => Err(Error::mismatch("the header must be a line number or none")),
        }
    }
}

/// What the user says about a file. The default works it all out from the file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Where the column names are.
    pub header: Header,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// Columns that are labels although they hold numbers.
    pub labels: Vec<String>,
    /// Take the columns in their order, whatever their names.
    pub by_position: bool,
    /// The one sample to read from a laboratory file.
    pub sample: Option<String>,
}

/// One side of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// Parameters, or points.
    X,
    /// Measurements.
    #[default]
    Y,
}

/// What the caller hopes to find, which settles what a file leaves open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// Which array of an NPZ file to read.
    pub side: Side,
    /// Names that the columns may have.
    pub names: &'a [String],
    /// The number of values in a row.
    pub width: Option<usize>,
}

/// What a column is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Numbers to compute with.
    Value,
    /// Text that passes through to the results.
    Label {
        /// Whether the text is numbers, such as wavelengths.
        numeric: bool,
    },
    /// Row numbers, or nothing at all.
    Ignored,
}

/// A column of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Empty if the file gives none.
    pub name: String,
    /// What it is for.
    pub role: Role,
}

impl Column {
    /// A column called `name`.
    pub fn new(name: &str, role: Role) -> Self {
        Self {
            name: name.to_owned(),
            role,
        }
    }

    /// Whether it holds numbers, as values or as labels.
    pub fn is_numeric(&self) -> bool {
        matches!(self.role, Role::Value | Role::Label { numeric: true })
    }
}

/// The columns to read, as indices into [`Table::columns`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// Read as numbers, in this order.
    pub values: Vec<usize>,
    /// Read as text, in this order.
    pub labels: Vec<usize>,
    /// Whether a value may be missing (NaN) or infinite. If not, the error names its place.
    pub allows_missing: bool,
}

/// A block of rows. Each list holds one row after another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    /// The number of rows.
    pub len: usize,
    /// The numbers; NaN is missing.
    pub values: Vec<f64>,
    /// Their standard deviations, if the file has them.
    pub sd: Option<Vec<f64>>,
    /// The labels.
    pub labels: Vec<String>,
}

impl Rows {
    /// The values, with one sample per column.
    pub fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.values.len() / self.len.max(1), self.len)
    }

    /// Adds `len` rows, and returns their values and labels, to be filled.
    pub(crate) fn grow(
        &mut self,
        len: usize,
        width: usize,
        label_count: usize,
    ) -> Result<(&mut [f64], &mut [String])> {
        self.len += len;
        Ok((
            grow(&mut self.values, len * width)?,
            grow(&mut self.labels, len * label_count)?,
        ))
    }
}

/// Adds `len` items to `all`, and returns them. Too many are an error, and no abort.
pub(crate) fn grow<T: Clone + Default>(all: &mut Vec<T>, len: usize) -> Result<&mut [T]> {
    let start = all.len();
    all.try_reserve(len).map_err(std::io::Error::from)?;
    all.resize(start + len, T::default());
    Ok(&mut all[start..])
}

pub(crate) enum Source {
    Text(TextReader),
    Array(Box<ArrayReader>),
}

/// An open data file, whose columns are known and whose rows are still to be read.
pub struct Table {
    /// The file.
    pub path: PathBuf,
    /// Every column, in the file's order.
    pub columns: Vec<Column>,
    /// Whether the file names its columns of values.
    pub named: bool,
    /// The image's shape, if the rows are pixels.
    pub grid: Option<Grid>,
    /// The geometry of each column of values, if the file has them.
    pub geometries: Option<Vec<Angles>>,
    /// The model that simulated an NPZ file, whose `X` is then in that model's unit cube.
    pub forward: Option<BuiltIn>,
    /// What was skipped or assumed, for the user to see.
    pub notes: Vec<String>,
    pub(crate) by_position: bool,
    pub(crate) source: Source,
}

impl Table {
    /// Opens CSV, TSV, NPY, NPZ, laboratory JSON or ENVI, by its extension. `-` is standard input.
    pub fn open(path: &Path, wanted: &Wanted, options: &ReadOptions) -> Result<Self> {
        about(path, || {
            let format =
                Format::of(path)?.or_else(|| envi::find_header(path).map(|_| Format::Envi));
            let mut table = match format {
                Some(Format::Csv | Format::Tsv) | None => text::open(path, options, wanted.names),
                Some(Format::Json) => laboratory::open(path, options.sample.as_deref()),
                Some(Format::Npy) => arrays::open_npy(path, wanted),
                Some(Format::Npz) => arrays::open_npz(path, wanted),
                Some(Format::Envi) => envi::open(path, wanted.names),
            }?;
            table.by_position = options.by_position;
            for at in table.by_name_or_number(&options.labels)? {
                let numeric = table.columns[at].is_numeric();
                table.columns[at].role = Role::Label { numeric };
            }
            Ok(table)
        })
    }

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
            selection,
        })
    }
}

/// Reads the chosen columns of a [`Table`].
pub struct RowReader {
    pub(crate) table: Table,
    pub(crate) selection: Selection,
}

impl RowReader {
    /// The table that is being read.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The names of the columns of values, if the file has them.
    pub fn value_names(&self) -> Option<Vec<String>> {
        let names = self
            .selection
            .values
            .iter()
            .map(|&at| self.table.columns[at].name.clone());
        let names: Vec<_> = names.collect();
        (!names.iter().any(String::is_empty)).then_some(names)
    }

    /// The number of values in a row.
    pub fn width(&self) -> usize {
        self.selection.values.len()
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

    fn append(&mut self, most: usize, rows: &mut Rows) -> Result<()> {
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
