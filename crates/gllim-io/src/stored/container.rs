//! The envelope of every stored file: magic, version, kind, length, payload and checksum.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bincode::config::{Configuration, Fixint, LittleEndian, standard};
use bincode::error::DecodeError;
use bincode::serde::decode_from_slice;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, check_limit};
use crate::limits;

const MAGIC: [u8; 8] = *b"\x89GLLIM\r\n";
/// The version of the format that is written, and the newest that is read.
pub const FORMAT_VERSION: u32 = 1;
const HEADER_LEN: usize = 24;
const CHECKSUM_LEN: usize = 4;
const ENCODING: Configuration<LittleEndian, Fixint> = standard().with_fixed_int_encoding();

const LONGEST_KIND: u64 = 64;

pub fn encode(kind: &str, value: &impl Serialize) -> Result<Vec<u8>> {
    check_limit(
        kind.len() as u64,
        LONGEST_KIND,
        "the length of the kind's name",
    )?;
    let (version, kind_len) = (
        FORMAT_VERSION.to_le_bytes(),
        (kind.len() as u32).to_le_bytes(),
    );
    let mut bytes = [&MAGIC[..], &version, &kind_len, &[0; 8], kind.as_bytes()].concat();
    let len = bincode::serde::encode_into_std_write(value, &mut bytes, ENCODING)
        .map_err(|cause| Error::mismatch(format!("this cannot be saved: {cause}")))?;
    bytes[HEADER_LEN - 8..HEADER_LEN].copy_from_slice(&(len as u64).to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub fn check_size(len: u64) -> Result<()> {
    check_limit(len, limits::STORED_BYTES, "the stored size in bytes")
}

/// Checks the header against the whole `size`, and returns the length of the kind.
fn check_header(start: &[u8], size: u64) -> Result<usize> {
    if !start.starts_with(&MAGIC) {
        return Err(Error::malformed("not a file that gllim saved"));
    }
    let wrong_length = || {
        Error::malformed("the file is cut short or damaged: it is not of the length that it states")
    };
    let header = start.get(..HEADER_LEN).ok_or_else(wrong_length)?;
    let [version, kind, payload] = [8..12, 12..16, 16..24].map(|field| {
        header[field]
            .iter()
            .rfold(0, |number, &byte| number << 8 | u64::from(byte))
    });
    if version != u64::from(FORMAT_VERSION) {
        return Err(Error::mismatch(format!(
            "the file has format version {version}, and this gllim reads version {FORMAT_VERSION}: it is newer, or damaged"
        )));
    }
    if kind > LONGEST_KIND
        || payload.saturating_add(kind + (HEADER_LEN + CHECKSUM_LEN) as u64) != size
    {
        return Err(wrong_length());
    }
    Ok(kind as usize)
}

/// Reads no further than the header, unless that is sound.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    (&file).take(HEADER_LEN as u64).read_to_end(&mut bytes)?;
    check_header(&bytes, size)?;
    check_size(size)?;
    bytes
        .try_reserve_exact(size as usize)
        .map_err(std::io::Error::from)?;
    file.take(size).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Stored bytes whose checksum is right.
pub struct Contents<'a> {
    pub kind: Cow<'a, str>,
    payload: &'a [u8],
}

impl<'a> Contents<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self> {
        let kind_len = check_header(bytes, bytes.len() as u64)?;
        let (content, checksum) = bytes.split_at(bytes.len() - CHECKSUM_LEN);
        if crc32fast::hash(content).to_le_bytes() != checksum {
            return Err(Error::malformed(
                "the file is damaged: its checksum is wrong",
            ));
        }
        let (kind, payload) = content[HEADER_LEN..].split_at(kind_len);
        Ok(Self {
            kind: String::from_utf8_lossy(kind),
            payload,
        })
    }

    /// bincode reserves whatever length a string states, up to a limit that must be a constant:
    /// `LIMIT`, or a far lower one for the usual small payload.
    pub fn decode<T: DeserializeOwned, const LIMIT: usize>(&self, kind: &str) -> Result<T> {
        const SMALL: usize = 16 << 20;
        if self.kind != kind {
            return Err(Error::mismatch(format!(
                "the file holds a {}, not a {kind}",
                self.kind.escape_debug()
            )));
        }
        let decoded = match self.payload.len() {
            ..=SMALL => decode_from_slice(self.payload, ENCODING.with_limit::<SMALL>()),
            _ => decode_from_slice(self.payload, ENCODING.with_limit::<LIMIT>()),
        };
        match decoded {
            Ok((value, used)) if used == self.payload.len() => Ok(value),
            Err(DecodeError::OtherString(cause)) => Err(invalid(cause)),
            _ => Err(invalid("it cannot be decoded")),
        }
    }
}

pub fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::malformed(format!("the file's content is not valid: {cause}"))
}

pub fn has_magic(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && File::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
        && start == MAGIC
}
