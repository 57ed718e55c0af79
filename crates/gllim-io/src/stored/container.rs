//! The envelope of every stored file: magic, version, kind, length, payload and checksum.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::payload::{self, append_payload};
use super::version_1;
use crate::limits;
use tables::{Error, Result, check_limit};

const MAGIC: [u8; 8] = *b"\x89GLLIM\r\n";
/// The version of the format that is written, and the newest that is read.
pub const FORMAT_VERSION: u32 = 2;
const HEADER_LEN: usize = 24;
const CHECKSUM_LEN: usize = 4;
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
    let start = [&MAGIC[..], &version, &kind_len, &[0; 8], kind.as_bytes()].concat();
    let mut bytes = append_payload(start, value)?;
    let len = bytes.len() - HEADER_LEN - kind.len();
    bytes[HEADER_LEN - 8..HEADER_LEN].copy_from_slice(&(len as u64).to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    Ok(bytes)
}

pub fn check_size(kind: &str, len: u64) -> Result<()> {
    let limit = match kind {
        super::RESULTS => limits::RESULT_BYTES,
        _ => limits::STORED_BYTES,
    };
    check_limit(len, limit, "the stored size in bytes")
}

struct Header {
    version: u64,
    kind_len: usize,
    /// Of the whole file.
    size: u64,
}

impl Header {
    fn of(start: &[u8]) -> Result<Self> {
        if !start.starts_with(&MAGIC) {
            return Err(Error::malformed("not a file that gllim saved"));
        }
        let header = start.get(..HEADER_LEN).ok_or_else(wrong_length)?;
        let [version, kind, payload] = [8..12, 12..16, 16..24].map(|field| {
            header[field]
                .iter()
                .rfold(0, |number, &byte| number << 8 | u64::from(byte))
        });
        if !(1..=u64::from(FORMAT_VERSION)).contains(&version) {
            return Err(Error::mismatch(format!(
                "the file has format version {version}, and this gllim reads up to version {FORMAT_VERSION}: it is newer, or damaged"
            )));
        }
        if kind > LONGEST_KIND {
            return Err(wrong_length());
        }
        Ok(Self {
            version,
            kind_len: kind as usize,
            size: payload.saturating_add(kind + (HEADER_LEN + CHECKSUM_LEN) as u64),
        })
    }
}

fn wrong_length() -> Error {
    Error::malformed("the file is cut short or damaged: it is not of the length that it states")
}

/// Reads a file or a pipe that holds one container.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = read_next(&file)?;
    // One byte too many is enough to refuse it.
    file.take(1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads one container, and no further than an unsound header.
pub fn read_next(file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(HEADER_LEN as u64).read_to_end(&mut bytes)?;
    let (Header { size, kind_len, .. }, metadata) = (Header::of(&bytes)?, file.metadata()?);
    if metadata.is_file() && metadata.len() < size {
        return Err(wrong_length());
    }
    file.take(kind_len as u64).read_to_end(&mut bytes)?;
    check_size(&String::from_utf8_lossy(&bytes[HEADER_LEN..]), size)?;
    bytes
        .try_reserve_exact(metadata.len().min(size) as usize)
        .map_err(std::io::Error::from)?;
    file.take(size - bytes.len() as u64)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Stored bytes whose checksum is right.
pub struct Contents<'a> {
    pub kind: Cow<'a, str>,
    version: u64,
    payload: &'a [u8],
}

impl<'a> Contents<'a> {
    pub fn of(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::of(bytes)?;
        if header.size != bytes.len() as u64 {
            return Err(wrong_length());
        }
        let (content, checksum) = bytes.split_at(bytes.len() - CHECKSUM_LEN);
        if crc32fast::hash(content).to_le_bytes() != checksum {
            return Err(Error::malformed(
                "the file is damaged: its checksum is wrong",
            ));
        }
        let (kind, payload) = content[HEADER_LEN..].split_at(header.kind_len);
        Ok(Self {
            kind: String::from_utf8_lossy(kind),
            version: header.version,
            payload,
        })
    }

    pub fn decode<T: DeserializeOwned>(&self, kind: &str) -> Result<T> {
        payload::decode(&self.current_payload(kind)?)
    }

    fn current_payload(&self, kind: &str) -> Result<Cow<'a, [u8]>> {
        if self.kind != kind {
            return Err(Error::mismatch(format!(
                "the file holds a {}, not a {kind}",
                self.kind.escape_debug()
            )));
        }
        Ok(match self.version {
            1 => version_1::migrate(kind, self.payload)?.into(),
            _ => self.payload.into(),
        })
    }
}

pub fn has_magic(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(|file| starts_with_magic(&file))
}

pub fn starts_with_magic(mut file: &File) -> bool {
    let mut start = [0; MAGIC.len()];
    file.read_exact(&mut start).is_ok() && start == MAGIC
}
