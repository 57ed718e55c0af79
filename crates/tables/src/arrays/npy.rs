//! NumPy's array format. Nothing is allocated on the header's word: the data must be there first.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use npyz::{DType, Endianness, Order, TimeUnits, TypeChar};

use super::element::{Element, Scalar};
use super::labels::{number_label, text_label, time_label};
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
    /// `datetime64`, or `timedelta64` if it is a span.
    Time {
        count: Element,
        unit: TimeUnits,
        is_span: bool,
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
        // npyz would allocate whatever length the header states.
        let mut bytes = vec![0; 12];
        input.read_exact(&mut bytes)?;
        let len = match (bytes.starts_with(MAGIC), &bytes[6..]) {
            (true, &[1, _, a, b, ..]) => 10 + u64::from(u16::from_le_bytes([a, b])),
            (true, &[2 | 3, _, a, b, c, d]) => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
            _ => return Err(Error::malformed("not an NPY array")),
        };
        check_limit(
            len,
            limits::NPY_HEADER_BYTES,
            "the NPY header's size in bytes",
        )?;
        bytes.resize((len as usize).max(12), 0);
        input.read_exact(&mut bytes[12..])?;
        let header = Self::parse(&bytes)?;
        let item_size = match header.dtype {
            Dtype::Number(element) | Dtype::Time { count: element, .. } => element.size(),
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

    fn parse(bytes: &[u8]) -> Result<Self> {
        let (len, text) = (bytes.len() as u64, String::from_utf8_lossy(&bytes[10..]));
        // npyz recurses into brackets, which only a structured array has more of.
        if text.matches(['(', '[', '{']).count() > 4 {
            let dtype = Dtype::Other("structured".to_owned());
            return Ok(Self {
                dtype,
                shape: Vec::new(),
                fortran_order: false,
                len,
            });
        }
        // It also multiplies the sizes unchecked.
        let mut sizes = text
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|it| it.parse().ok());
        let product = sizes.try_fold(1, |product: u64, size: u64| {
            product.checked_mul(size.max(1))
        });
        let header = product.and_then(|_| npyz::NpyHeader::from_reader(bytes).ok());
        let header = header.ok_or_else(|| Error::malformed("the NPY header is damaged"))?;
        Ok(Self {
            dtype: Dtype::of(&header.dtype()),
            shape: header.shape().iter().map(|&len| len as usize).collect(),
            fortran_order: header.order() == Order::Fortran,
            len,
        })
    }
}

impl Dtype {
    fn of(dtype: &DType) -> Self {
        let DType::Plain(plain) = dtype else {
            return Self::Other("structured".to_owned());
        };
        let element = |scalar| Element {
            scalar,
            big_endian: plain.endianness() == Endianness::Big,
        };
        let (kind, size) = (plain.type_char(), plain.size_field() as usize);
        let text = |unit| Self::Text {
            len: size,
            unit: element(unit),
        };
        if let Some(unit) = plain.time_units() {
            let (count, is_span) = (element(Scalar::I64), kind == TypeChar::TimeDelta);
            return Self::Time {
                count,
                unit,
                is_span,
            };
        }
        Self::Number(element(match (kind, size) {
            (TypeChar::Bool | TypeChar::Uint, 1) => Scalar::U8,
            (TypeChar::Uint, 2) => Scalar::U16,
            (TypeChar::Uint, 4) => Scalar::U32,
            (TypeChar::Uint, 8) => Scalar::U64,
            (TypeChar::Int, 1) => Scalar::I8,
            (TypeChar::Int, 2) => Scalar::I16,
            (TypeChar::Int, 4) => Scalar::I32,
            (TypeChar::Int, 8) => Scalar::I64,
            (TypeChar::Float, 2) => Scalar::F16,
            (TypeChar::Float, 4) => Scalar::F32,
            (TypeChar::Float, 8) => Scalar::F64,
            (TypeChar::Float, 16) if cfg!(target_arch = "x86_64") => Scalar::Extended,
            (TypeChar::UnicodeStr, 1..) => return text(Scalar::U32),
            (TypeChar::ByteStr, 1..) => return text(Scalar::U8),
            _ => return Self::Other(plain.to_string()),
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
                Dtype::Time { .. } => {
                    return Err(Error::mismatch("the array holds times, not numbers"));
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
            Dtype::Number(element) | Dtype::Time { count: element, .. } => (1, element),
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
        let to_string = |item: &[u8]| match self.header.dtype {
            Dtype::Time {
                count,
                unit,
                is_span,
            } => time_label(count, item, unit, is_span),
            Dtype::Text { .. } => text_label(unit, item),
            _ => number_label(unit, item),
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
