//! Columns, and blocks of rows.

use vecmath::faer::MatRef;

use crate::error::Result;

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

/// An image's size and place. Its pixels are the rows of a table, line after line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Pixels in a line.
    pub samples: usize,
    /// Lines in the image.
    pub lines: usize,
    /// The header entries that place the image on a map, as they were written.
    pub map_entries: Vec<(String, String)>,
}
