//! CSV, TSV and JSON. Numbers take the fewest digits that read back exactly.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use run_control::map_blocks;

use super::{Sink, TableLayout};
use crate::atomic::AtomicFile;
use crate::error::{Error, Result};
use crate::format::{is_gzipped, is_standard_stream};
use crate::rows::Rows;

const CELLS_PER_TASK: usize = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Separated(u8),
    /// A list with one object per row.
    Json,
}

pub struct TextWriter {
    /// `None` for standard output.
    file: Option<AtomicFile>,
    /// Writes to `file`, if its name ends in `.gz`.
    gzip: Option<GzEncoder<File>>,
    layout: TableLayout,
    style: Style,
    /// What goes before each cell of a row.
    prefixes: Vec<Vec<u8>>,
    /// Held back, so that a run that fails early prints nothing.
    opening: Vec<u8>,
    rows_written: usize,
}

impl TextWriter {
    pub fn create(path: &Path, layout: TableLayout, style: Style) -> Result<Self> {
        let labels = layout.labels.iter().map(|label| &label.name);
        let names = labels.chain(layout.values.iter().map(|field| &field.name));
        let (mut opening, mut prefixes) = (Vec::new(), Vec::new());
        for (at, name) in names.enumerate() {
            let mut prefix = Vec::new();
            if let Style::Separated(separator) = style {
                prefix.extend((at > 0).then_some(separator));
                opening.extend(&prefix);
                style.text(name, &mut opening);
            } else {
                prefix.extend(if at > 0 { b", " } else { b" {" });
                style.text(name, &mut prefix);
                prefix.extend(b": ");
            }
            prefixes.push(prefix);
        }
        opening.push(if style == Style::Json { b'[' } else { b'\n' });
        let file = (!is_standard_stream(path))
            .then(|| AtomicFile::create(path))
            .transpose()?;
        let gzip = match &file {
            Some(file) if is_gzipped(path) => Some(GzEncoder::new(
                file.file().try_clone()?,
                Compression::default(),
            )),
            _ => None,
        };
        Ok(Self {
            file,
            gzip,
            layout,
            style,
            prefixes,
            opening,
            rows_written: 0,
        })
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        let opening = std::mem::take(&mut self.opening);
        [&opening, bytes]
            .into_iter()
            .try_for_each(|bytes| match (&mut self.gzip, &self.file) {
                (Some(gzip), _) => gzip.write_all(bytes),
                (_, Some(file)) => file.file().write_all(bytes),
                _ => io::stdout().write_all(bytes),
            })
    }

    fn format_row(&self, rows: &Rows, row: usize, out: &mut Vec<u8>) {
        let TableLayout { labels, values, .. } = &self.layout;
        let is_json = self.style == Style::Json;
        if is_json {
            out.extend(if self.rows_written + row > 0 {
                &b",\n"[..]
            } else {
                b"\n"
            });
        }
        let (label_prefixes, value_prefixes) = self.prefixes.split_at(labels.len());
        for ((column, prefix), label) in labels
            .iter()
            .zip(label_prefixes)
            .zip(&rows.labels[row * labels.len()..])
        {
            out.extend(prefix);
            if is_json && column.is_numeric() && is_plain_number(label) {
                out.extend(label.as_bytes());
            } else {
                self.style.text(label, out);
            }
        }
        let mut digits = zmij::Buffer::new();
        for ((field, prefix), &value) in values
            .iter()
            .zip(value_prefixes)
            .zip(&rows.values[row * values.len()..])
        {
            out.extend(prefix);
            if let Some(name) = field.category(value) {
                self.style.text(name, out);
            } else if is_json && !value.is_finite() {
                out.extend(b"null");
            } else {
                let text = digits.format(value);
                out.extend(text.strip_suffix(".0").unwrap_or(text).as_bytes());
            }
        }
        out.push(if is_json { b'}' } else { b'\n' });
    }
}

/// Whether `label` loses nothing as a number, as `007` and a 20-digit serial number would.
pub fn is_plain_number(label: &str) -> bool {
    let digits = label.trim_start_matches('-');
    let is_long_integer = digits.len() > 15 && digits.bytes().all(|byte| byte.is_ascii_digit());
    !is_long_integer && label.parse::<serde_json::Number>().is_ok()
}

impl Style {
    fn text(self, text: &str, out: &mut Vec<u8>) {
        if self == Self::Json {
            return out.extend(serde_json::Value::from(text).to_string().as_bytes());
        }
        // A spreadsheet would run these as formulas. An apostrophe makes them text.
        let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
            && !text.parse().is_ok_and(f64::is_finite);
        // A spreadsheet may split at any of these, whichever the file uses. `#` starts a comment.
        let needs_quotes =
            text.contains([',', ';', '\t', '"', '\n', '\r']) || text.starts_with(['#', '%']);
        out.extend(needs_quotes.then_some(b'"'));
        out.extend(is_formula.then_some(b'\''));
        match needs_quotes {
            true => out.extend(text.replace('"', "\"\"").as_bytes()),
            false => out.extend(text.as_bytes()),
        }
        out.extend(needs_quotes.then_some(b'"'));
    }
}

impl Sink for TextWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        let parts = map_blocks(
            rows.len,
            CELLS_PER_TASK / self.prefixes.len().max(1),
            |part| {
                let mut out = Vec::with_capacity(24 * part.len() * self.prefixes.len());
                part.for_each(|row| self.format_row(rows, row, &mut out));
                Ok::<_, Error>(out)
            },
        )?;
        self.rows_written += rows.len;
        Ok(parts.iter().try_for_each(|part| self.put(part))?)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.put(if self.style == Style::Json {
            b"\n]\n"
        } else {
            b""
        })?;
        self.gzip.map(GzEncoder::finish).transpose()?;
        self.file
            .map_or_else(|| Ok(io::stdout().flush()?), AtomicFile::commit)
    }
}
