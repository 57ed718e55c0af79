//! Writes tables a block at a time.

mod arrays;
mod cube;
mod text;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result, about};
use crate::format::Format;
use crate::rows::{Column, Grid, Rows};
use cube::CubeWriter;
use text::{Style, TextWriter};

/// A column of numbers to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// The column's name.
    pub name: String,
    /// If not empty, each value is an index into these, and the name is written where it can be.
    pub categories: Vec<&'static str>,
    /// In an NPZ file, neighbours with the same matrix form one array of that name. As in xllim,
    /// `X` and `Y` have one sample per column; other matrices have one per row.
    pub matrix: Option<&'static str>,
}

impl Field {
    /// A plain column.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            categories: Vec::new(),
            matrix: None,
        }
    }

    /// The columns of one NPZ matrix.
    pub fn matrix(matrix: &'static str, names: &[String]) -> Vec<Self> {
        names
            .iter()
            .map(|name| Self {
                matrix: Some(matrix),
                ..Self::new(name)
            })
            .collect()
    }

    fn category(&self, code: f64) -> Option<&'static str> {
        self.categories.get(code as usize).copied()
    }
}

/// The columns of a table to write.
#[derive(Clone, Debug, Default)]
pub struct TableLayout {
    /// Columns of text, which come first. NPY files and cubes cannot hold them.
    pub labels: Vec<Column>,
    /// Columns of numbers.
    pub values: Vec<Field>,
    /// The image that the rows are pixels of.
    pub grid: Option<Grid>,
    /// The model that simulated the rows, as JSON, which an NPZ file keeps.
    pub forward: Option<String>,
}

pub(crate) trait Sink: Send {
    fn write(&mut self, rows: &Rows) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Writes CSV, TSV, JSON, NPY, NPZ or ENVI, by the path's extension. `-` is CSV on standard output.
///
/// The file appears only when [`finish`](Self::finish) succeeds.
pub struct TableWriter {
    path: PathBuf,
    sink: Box<dyn Sink>,
    widths: (usize, usize),
    keeps_labels: bool,
}

impl TableWriter {
    /// Starts the table. A label that shares its name with another column gets `input_` before it.
    pub fn create(path: &Path, mut layout: TableLayout) -> Result<Self> {
        let mut taken: HashSet<_> = layout
            .values
            .iter()
            .map(|field| field.name.clone())
            .collect();
        for (at, label) in layout.labels.iter_mut().enumerate() {
            if taken.contains(&label.name) {
                label.name.insert_str(0, "input_");
            }
            while !taken.insert(label.name.clone()) {
                label.name += &format!("_{}", at + 1);
            }
        }
        let widths = (layout.labels.len(), layout.values.len());
        let format = about(path, || Format::for_output(path, layout.grid.is_some()))?;
        let sink = about(path, || -> Result<Box<dyn Sink>> {
            Ok(match format {
                Format::Csv => Box::new(TextWriter::create(path, layout, Style::Separated(b','))?),
                Format::Tsv => Box::new(TextWriter::create(path, layout, Style::Separated(b'\t'))?),
                Format::Json => Box::new(TextWriter::create(path, layout, Style::Json)?),
                Format::Npy => Box::new(arrays::NpyWriter::create(path, &layout)?),
                Format::Npz => Box::new(arrays::NpzWriter::create(path, layout)?),
                Format::Envi => Box::new(CubeWriter::create(path, &layout)?),
            })
        })?;
        Ok(Self {
            path: path.to_owned(),
            sink,
            widths,
            keeps_labels: !matches!(format, Format::Npy | Format::Envi),
        })
    }

    /// Whether the format holds labels. If it does not, rows may come without them.
    pub fn keeps_labels(&self) -> bool {
        self.keeps_labels
    }

    /// Appends rows.
    pub fn write(&mut self, rows: &Rows) -> Result<()> {
        let (labels, values) = self.widths;
        about(&self.path, || {
            let labels_fit = !self.keeps_labels || rows.labels.len() == rows.len * labels;
            if !labels_fit || rows.values.len() != rows.len * values {
                return Err(Error::mismatch(format!(
                    "each row must have {labels} labels and {values} values"
                )));
            }
            self.sink.write(rows)
        })
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        about(&self.path, || self.sink.finish())
    }
}
