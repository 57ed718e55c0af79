//! NumPy's array format. Nothing is allocated on the header's word: the data must be there first.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::element::{Element, Scalar};
use super::raw::{RawArray, Storage};
use crate::error::{Error, Result, check_limit, quoted};
use crate::limits;

const MAGIC: &[u8] = b"\x93NUMPY";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Dtype {
    Number(Element),
    /// Strings of `len` units of `unit` bytes.
    Text {
        len: usize,
        unit: Element,
    },
    Other(String),
}

#[derive(Clone, Debug)]
pub(crate) struct NpyHeader {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    fortran_order: bool,
    /// Bytes before the data.
    len: u64,
}

impl NpyHeader {
    /// Reads the header of an array that takes `size` bytes in all.
    pub fn read(input: &mut dyn Read, size: u64) -> Result<Self> {
        let mut start = [0; 8];
        input.read_exact(&mut start)?;
        let field_len = match (start.starts_with(MAGIC), start[6]) {
            (true, 1) => 2,
            (true, 2 | 3) => 4,
            _ => return Err(Error::malformed("not an NPY array")),
        };
        let mut field = [0; 8];
        input.read_exact(&mut field[..field_len])?;
        let text_len = u64::from_le_bytes(field);
        check_limit(
            text_len,
            limits::NPY_HEADER_BYTES,
            "the NPY header's size in bytes",
        )?;
        let mut text = vec![0; text_len as usize];
        input.read_exact(&mut text)?;
        let header = Self::parse(
            &String::from_utf8_lossy(&text),
            8 + field_len as u64 + text_len,
        )
        .ok_or_else(|| Error::malformed("the NPY header is damaged"))?;
        let item_size = match header.dtype {
            Dtype::Number(element) => element.size(),
            Dtype::Text { len, unit } => len.saturating_mul(unit.size()),
            Dtype::Other(_) => return Ok(header),
        };
        let needed = header.shape.iter().fold(item_size as u64, |bytes, &len| {
            bytes.saturating_mul(len as u64)
        });
        let found = size.saturating_sub(header.len);
        if needed != found {
            return Err(Error::malformed(format!(
                "an array of shape {:?} takes {needed} bytes, but {found} are there: the file is cut short or damaged",
                header.shape
            )));
        }
        Ok(header)
    }

    /// From text such as `{'descr': '<f8', 'fortran_order': False, 'shape': (3, 2), }`.
    fn parse(text: &str, len: u64) -> Option<Self> {
        let text: String = text.replace('"', "'").split_whitespace().collect();
        let entries = text.strip_prefix('{')?.strip_suffix('}')?;
        let value = |key: &str| Some(entries.split_once(&format!("'{key}':"))?.1);
        let sizes = value("shape")?
            .strip_prefix('(')?
            .split_once(')')?
            .0
            .split_terminator(',');
        let descr = value("descr")?;
        Some(Self {
            dtype: match descr.strip_prefix('\'') {
                Some(descr) => Dtype::parse(descr.split_once('\'')?.0),
                None => Dtype::Other("structured".to_owned()),
            },
            shape: sizes
                .map(|size| size.trim_end_matches('L').parse().ok())
                .collect::<Option<_>>()?,
            fortran_order: match value("fortran_order")?.split(',').next()? {
                "True" => true,
                "False" => false,
                _ => return None,
            },
            len,
        })
    }
}

impl Dtype {
    fn parse(descr: &str) -> Self {
        let other = || Self::Other(descr.to_owned());
        let Some((order @ ("<" | ">" | "|"), code)) = descr.split_at_checked(1) else {
            return other();
        };
        let element = |scalar| Element {
            scalar,
            big_endian: order == ">",
        };
        let text = |len: &str, unit| match len.parse() {
            Ok(len @ 1..) => Self::Text {
                len,
                unit: element(unit),
            },
            _ => other(),
        };
        Self::Number(element(match code {
            "b1" | "u1" => Scalar::U8,
            "u2" => Scalar::U16,
            "u4" => Scalar::U32,
            "u8" => Scalar::U64,
            "i1" => Scalar::I8,
            "i2" => Scalar::I16,
            "i4" => Scalar::I32,
            "i8" => Scalar::I64,
            "f2" => Scalar::F16,
            "f4" => Scalar::F32,
            "f8" => Scalar::F64,
            "f16" if cfg!(target_arch = "x86_64") => Scalar::Extended,
            _ if code.starts_with('U') => return text(&code[1..], Scalar::U32),
            _ if code.starts_with('S') => return text(&code[1..], Scalar::U8),
            _ => return other(),
        }))
    }
}

/// An array whose header has been read.
pub(crate) struct NpyArray {
    pub header: NpyHeader,
    pub storage: Storage,
    /// Where the header starts in the storage.
    pub start: u64,
}

impl NpyArray {
    pub fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self {
            header: NpyHeader::read(&mut file, size)?,
            storage: Storage::File(file),
            start: 0,
        })
    }

    /// The shape as a matrix: a vector is one column.
    pub fn matrix_shape(&self) -> Result<(usize, usize)> {
        match self.header.shape[..] {
            [] => Ok((1, 1)),
            [len] => Ok((len, 1)),
            [rows, width] => Ok((rows, width)),
            ref shape => Err(Error::mismatch(format!(
                "the array has shape {shape:?}, and a table has two dimensions"
            ))),
        }
    }

    pub fn into_matrix(self, transposed: bool) -> Result<RawArray> {
        let (first, second) = self.matrix_shape()?;
        let (rows, width) = if transposed {
            (second, first)
        } else {
            (first, second)
        };
        check_limit(width as u64, limits::COLUMNS, "the number of columns")?;
        if width == 0 {
            return Err(Error::mismatch("the array has no columns"));
        }
        Ok(RawArray {
            element: match &self.header.dtype {
                Dtype::Number(element) => *element,
                Dtype::Text { .. } => {
                    return Err(Error::mismatch("the array holds text, not numbers"));
                }
                Dtype::Other(name) => {
                    return Err(Error::mismatch(format!(
                        "the array's dtype is {}, not real numbers",
                        quoted(name)
                    )));
                }
            },
            storage: self.storage,
            offset: self.start + self.header.len,
            rows,
            width,
            run: if self.header.fortran_order == transposed {
                1
            } else {
                rows
            },
        })
    }

    /// Every entry of a vector or a scalar, as text.
    pub fn into_strings(self) -> Result<Vec<String>> {
        let count = self
            .header
            .shape
            .iter()
            .fold(1_usize, |count, &len| count.saturating_mul(len));
        let (len, unit) = match self.header.dtype {
            Dtype::Text { len, unit } => (len, unit),
            Dtype::Number(element) => (1, element),
            Dtype::Other(_) => {
                return Err(Error::mismatch("the array holds neither text nor numbers"));
            }
        };
        // A string costs at least this much memory, however short it is.
        let cost = len.saturating_mul(unit.size()).max(size_of::<String>());
        check_limit(
            count.saturating_mul(cost) as u64,
            limits::TEXT_ARRAY_BYTES,
            "a label array's size in bytes",
        )?;
        let mut bytes = vec![0; count * len * unit.size()];
        self.storage
            .read_at(self.start + self.header.len, &mut bytes)?;
        let to_string = |item: &[u8]| {
            let mut units = vec![0.0; len];
            unit.decode(item, &mut units);
            let text: String = match (&self.header.dtype, unit.scalar) {
                (Dtype::Number(_), Scalar::F32) => (units[0] as f32).to_string(),
                (Dtype::Number(_), _) => units[0].to_string(),
                (_, Scalar::U8) => String::from_utf8_lossy(item).into_owned(),
                _ => units
                    .iter()
                    .filter_map(|&unit| char::from_u32(unit as u32))
                    .collect(),
            };
            text.trim_end_matches('\0').to_owned()
        };
        Ok(bytes
            .chunks(len.saturating_mul(unit.size()))
            .map(to_string)
            .collect())
    }
}

/// The header of an array to write. Its length never varies, so it can be filled in last.
pub(crate) fn npy_header(descr: &str, fortran_order: bool, shape: &[usize]) -> Vec<u8> {
    const TEXT_LEN: usize = 118;
    let order = if fortran_order { "True" } else { "False" };
    let shape: String = shape.iter().map(|len| format!("{len}, ")).collect();
    let text = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    let padded = format!("{text:<0$}\n", TEXT_LEN - 1);
    [MAGIC, &[1, 0, TEXT_LEN as u8, 0], padded.as_bytes()].concat()
}
