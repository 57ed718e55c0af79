//! File formats, told by their names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result, check_limit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Tsv,
    Json,
    Npy,
    Npz,
    Envi,
}

impl Format {
    /// `Ok(None)` for an extension that says nothing.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        if is_gzipped(path) {
            return match Self::of(&path.with_extension("")) {
                Ok(text @ (Some(Self::Csv | Self::Tsv) | None)) => Ok(text.or(Some(Self::Csv))),
                _ => Err(Error::mismatch(
                    "only a text table may be compressed as .gz",
                )),
            };
        }
        Ok(Some(match extension(path).as_str() {
            "csv" | "txt" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "json" => Self::Json,
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "hdr" | "img" | "bsq" | "bil" | "bip" | "sli" => Self::Envi,
            other @ ("xls" | "xlsx" | "ods" | "h5" | "hdf5" | "nc" | "mat" | "parquet" | "bz2"
            | "xz" | "zst" | "zip" | "tif" | "tiff" | "fits" | "gllim" | "html") => {
                return Err(Error::mismatch(format!(
                    ".{other} is not a table format here: use CSV, TSV, JSON, NPY, NPZ or ENVI"
                )));
            }
            _ => return Ok(None),
        }))
    }

    /// The format to write. For an image, `.dat`, `.raw` and `.bin` mean a cube.
    pub fn for_output(path: &Path, is_image: bool) -> Result<Self> {
        let is_cube = is_image && ["dat", "raw", "bin"].contains(&extension(path).as_str());
        Ok(Self::of(path)?.unwrap_or(if is_cube { Self::Envi } else { Self::Csv }))
    }
}

/// In lower case.
pub(crate) fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

pub(crate) fn is_gzipped(path: &Path) -> bool {
    extension(path) == "gz"
}

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// A whole file of at most `limit` bytes.
pub(crate) fn read_whole(path: &Path, limit: u64, what: &'static str) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    check_limit(file.metadata()?.len(), limit, what)?;
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes)?;
    check_limit(bytes.len() as u64, limit, what)?;
    Ok(bytes)
}

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| Error::malformed("this is not UTF-8 text: save it as UTF-8"))
}
