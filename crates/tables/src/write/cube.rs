//! Writes a table of pixels as a band-sequential cube of 64-bit floats.

use std::fmt::Write as _;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use super::{Sink, TableLayout};
use crate::arrays::{little_endian, transpose};
use crate::atomic::AtomicFile;
use crate::envi::files_written;
use crate::error::{Error, Result};
use crate::format::extension;
use crate::rows::{Grid, Rows};

pub(crate) struct CubeWriter {
    headers: Vec<AtomicFile>,
    header_text: String,
    data: AtomicFile,
    pixels: usize,
    bands: usize,
    written: usize,
}

impl CubeWriter {
    pub fn create(path: &Path, layout: &TableLayout) -> Result<Self> {
        let Some(grid) = layout.grid.as_ref().filter(|_| extension(path) != "sli") else {
            return Err(Error::mismatch(
                "only the results of an image cube can be written as ENVI, and only as a cube",
            ));
        };
        let (headers, data) = files_written(path);
        Ok(Self {
            headers: Result::from_iter(headers.iter().map(|it| AtomicFile::create(it)))?,
            header_text: header_text(grid, layout),
            data: AtomicFile::create(&data)?,
            pixels: grid.samples * grid.lines,
            bands: layout.values.len(),
            written: 0,
        })
    }
}

fn header_text(grid: &Grid, layout: &TableLayout) -> String {
    // A list in a header has no way to quote these.
    let plain = |name: &str| name.replace([',', '{', '}', '\n', '\r'], "_");
    let names: Vec<_> = layout
        .values
        .iter()
        .map(|field| plain(&field.name))
        .collect();
    let mut description = "Written by gllim".to_owned();
    for field in layout
        .values
        .iter()
        .filter(|field| !field.categories.is_empty())
    {
        let codes = field
            .categories
            .iter()
            .enumerate()
            .map(|(code, name)| format!("{code} {name}"));
        let _ = write!(
            description,
            ". {}: {}",
            field.name,
            codes.collect::<Vec<_>>().join("; ")
        );
    }
    let mut text = format!(
        "ENVI\ndescription = {{{description}}}\nsamples = {}\nlines = {}\nbands = {}\nheader offset = 0\n\
         file type = ENVI Standard\ndata type = 5\ninterleave = bsq\nbyte order = 0\nband names = {{{}}}\n",
        grid.samples,
        grid.lines,
        names.len(),
        names.join(", "),
    );
    for (key, value) in &grid.map_entries {
        let _ = writeln!(text, "{key} = {value}");
    }
    text.lines().map(wrapped).collect()
}

/// A line of the header, broken after commas: GDAL gives up at a line of 10,000 characters.
fn wrapped(line: &str) -> String {
    const LONGEST: usize = 2000;
    let (mut text, mut start) = (String::new(), 0);
    for item in line.split_inclusive(',') {
        if text.len() - start > LONGEST {
            text.push('\n');
            start = text.len();
        }
        text += item;
    }
    text + "\n"
}

impl Sink for CubeWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        let mut file = self.data.file();
        let mut bands = vec![0.0; rows.values.len()];
        transpose(&rows.values, self.bands, &mut bands, rows.len);
        for (band, values) in bands.chunks(rows.len.max(1)).enumerate() {
            file.seek(SeekFrom::Start(
                8 * (band * self.pixels + self.written) as u64,
            ))?;
            file.write_all(&little_endian(values))?;
        }
        self.written += rows.len;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        if self.written != self.pixels {
            return Err(Error::mismatch(format!(
                "{} rows cannot fill {} pixels",
                self.written, self.pixels
            )));
        }
        // All drafts are whole before any takes its place.
        for header in &self.headers {
            header.file().write_all(self.header_text.as_bytes())?;
            header.file().sync_all()?;
        }
        self.data.commit()?;
        self.headers.into_iter().try_for_each(AtomicFile::commit)
    }
}
