//! NPY and NPZ files whose number of rows is known only at the end.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::text::is_plain_number;
use super::{Sink, TableLayout};
use crate::arrays::{little_endian, npy_header};
use crate::atomic::AtomicFile;
use crate::error::Result;
use crate::numpy::FORWARD_MODEL;
use crate::rows::Rows;

/// One matrix of the values, with one sample per row.
pub struct NpyWriter {
    file: AtomicFile,
    shape: [usize; 2],
}

impl NpyWriter {
    pub fn create(path: &Path, layout: &TableLayout) -> Result<Self> {
        let writer = Self {
            file: AtomicFile::create(path)?,
            shape: [0, layout.values.len()],
        };
        writer.write_header()?;
        Ok(writer)
    }

    fn write_header(&self) -> Result<()> {
        self.file.file().rewind()?;
        Ok(self
            .file
            .file()
            .write_all(&npy_header("<f8", false, &self.shape))?)
    }
}

impl Sink for NpyWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        self.shape[0] += rows.len;
        Ok(self.file.file().write_all(&little_endian(&rows.values))?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.write_header()?;
        self.file.commit()
    }
}

/// One array per column or matrix. The blocks wait in a scratch file.
pub struct NpzWriter {
    file: AtomicFile,
    scratch: File,
    layout: TableLayout,
    members: Vec<Member>,
    rows: usize,
}

struct Member {
    content: Content,
    /// The member's blocks in the scratch file.
    pieces: Vec<Range<u64>>,
}

enum Content {
    /// In the scratch file, each string ends with a NUL, which NumPy's strings cannot keep anyway.
    Text {
        source: TextSource,
        longest: usize,
        all_numbers: bool,
        /// Whether they fit in 64 bits, which may keep digits that floats would lose.
        all_integers: bool,
    },
    Numbers(Range<usize>),
}

#[derive(Clone, Copy)]
enum TextSource {
    Label(usize),
    Category(usize),
}

impl NpzWriter {
    pub fn create(path: &Path, layout: TableLayout) -> Result<Self> {
        let text = |source, all_numbers| Content::Text {
            source,
            longest: 1,
            all_numbers,
            all_integers: all_numbers,
        };
        let labels = layout.labels.iter().enumerate();
        let mut contents: Vec<_> = labels
            .map(|(at, label)| text(TextSource::Label(at), label.is_numeric()))
            .collect();
        let mut at = 0;
        for group in layout
            .values
            .chunk_by(|a, b| a.matrix.is_some() && a.matrix == b.matrix)
        {
            contents.push(match group[0].categories[..] {
                [] => Content::Numbers(at..at + group.len()),
                _ => text(TextSource::Category(at), false),
            });
            at += group.len();
        }
        let members = contents
            .into_iter()
            .map(|content| Member {
                content,
                pieces: Vec::new(),
            })
            .collect();
        let file = AtomicFile::create(path)?;
        Ok(Self {
            scratch: file.scratch()?,
            file,
            layout,
            members,
            rows: 0,
        })
    }

    fn write_member(&self, member: &Member, archive: &mut Archive) -> Result<()> {
        match &member.content {
            Content::Numbers(fields) => {
                let (fields, rows) = (&self.layout.values[fields.clone()], self.rows);
                let header = match fields[0].matrix {
                    Some("X" | "Y") => npy_header("<f8", true, &[fields.len(), rows]),
                    Some(_) => npy_header("<f8", false, &[rows, fields.len()]),
                    None => npy_header("<f8", false, &[rows]),
                };
                if let Some(matrix) = fields[0].matrix {
                    let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
                    archive.strings(
                        &format!("{}_names", matrix.to_lowercase()),
                        &[names.len()],
                        &names,
                    )?;
                }
                archive.start(fields[0].matrix.unwrap_or(&fields[0].name), &header)?;
            }
            &Content::Text {
                source,
                longest,
                all_numbers,
                all_integers,
            } => {
                let name = match source {
                    TextSource::Label(at) => &self.layout.labels[at].name,
                    TextSource::Category(at) => &self.layout.values[at].name,
                };
                let descr = if all_numbers {
                    "<f8".to_owned()
                } else if all_integers {
                    "<i8".to_owned()
                } else {
                    format!("<U{longest}")
                };
                archive.start(name, &npy_header(&descr, false, &[self.rows]))?;
            }
        }
        let mut bytes = Vec::new();
        for piece in &member.pieces {
            bytes.resize((piece.end - piece.start) as usize, 0);
            (&self.scratch).seek(SeekFrom::Start(piece.start))?;
            (&self.scratch).read_exact(&mut bytes)?;
            let Content::Text {
                longest,
                all_numbers,
                all_integers,
                ..
            } = member.content
            else {
                archive.zip.write_all(&bytes)?;
                continue;
            };
            let text = String::from_utf8_lossy(&bytes);
            let mut strings = text.split_terminator('\0');
            if all_numbers {
                let numbers = strings.map(|label| label.parse().unwrap_or(f64::NAN));
                archive
                    .zip
                    .write_all(&little_endian(&Vec::from_iter(numbers)))?;
            } else if all_integers {
                let integers = strings.flat_map(|it| it.parse().unwrap_or(0_i64).to_le_bytes());
                archive.zip.write_all(&Vec::from_iter(integers))?;
            } else {
                strings.try_for_each(|string| archive.string(string, longest))?;
            }
        }
        Ok(())
    }
}

impl Sink for NpzWriter {
    fn write(&mut self, rows: &Rows) -> Result<()> {
        let TableLayout { labels, values, .. } = &self.layout;
        for member in &mut self.members {
            let mut numbers = Vec::new();
            let bytes = match &mut member.content {
                Content::Numbers(fields) if fields.len() == values.len() => {
                    little_endian(&rows.values)
                }
                Content::Numbers(fields) => {
                    numbers.reserve(rows.len * fields.len());
                    for row in rows.values.chunks(values.len()) {
                        numbers.extend_from_slice(&row[fields.clone()]);
                    }
                    little_endian(&numbers)
                }
                Content::Text {
                    source,
                    longest,
                    all_numbers,
                    all_integers,
                } => {
                    let mut bytes = Vec::new();
                    for row in 0..rows.len {
                        let text = match *source {
                            TextSource::Label(at) => &rows.labels[row * labels.len() + at],
                            TextSource::Category(at) => values[at]
                                .category(rows.values[row * values.len() + at])
                                .unwrap_or_default(),
                        };
                        *longest = text.chars().count().max(*longest);
                        *all_numbers = *all_numbers && (text.is_empty() || is_plain_number(text));
                        *all_integers = *all_integers
                            && text.parse().is_ok_and(|it: i64| it.to_string() == text);
                        bytes.extend(text.bytes().filter(|&byte| byte != 0).chain([0]));
                    }
                    bytes.into()
                }
            };
            let start = self.scratch.stream_position()?;
            self.scratch.write_all(&bytes)?;
            member.pieces.push(start..start + bytes.len() as u64);
        }
        self.rows += rows.len;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let mut archive = Archive {
            zip: ZipWriter::new(BufWriter::new(self.file.file())),
        };
        for member in &self.members {
            self.write_member(member, &mut archive)?;
        }
        if let Some(forward) = &self.layout.forward {
            archive.strings(FORWARD_MODEL, &[], &[forward])?;
        }
        archive.finish()?;
        self.file.commit()
    }
}

struct Archive<'a> {
    zip: ZipWriter<BufWriter<&'a File>>,
}

impl Archive<'_> {
    fn finish(self) -> Result<()> {
        Ok(self.zip.finish()?.flush()?)
    }

    fn start(&mut self, name: &str, header: &[u8]) -> Result<()> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        // A column's name must not become a path when the archive is unpacked.
        self.zip
            .start_file(format!("{}.npy", name.replace(['/', '\\'], "_")), options)?;
        Ok(self.zip.write_all(header)?)
    }

    fn string(&mut self, text: &str, len: usize) -> Result<()> {
        let mut units: Vec<_> = text.chars().map(|c| u32::from(c).to_le_bytes()).collect();
        units.resize(len, [0; 4]);
        Ok(self.zip.write_all(units.as_flattened())?)
    }

    fn strings(&mut self, name: &str, shape: &[usize], texts: &[&str]) -> Result<()> {
        let longest = texts
            .iter()
            .map(|text| text.chars().count())
            .fold(1, usize::max);
        self.start(name, &npy_header(&format!("<U{longest}"), false, shape))?;
        texts.iter().try_for_each(|text| self.string(text, longest))
    }
}
