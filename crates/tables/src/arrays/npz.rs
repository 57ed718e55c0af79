//! Zip archives of NPY arrays.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use zip::{CompressionMethod, ZipArchive};

use super::npy::{NpyArray, NpyHeader};
use super::raw::Storage;
use crate::error::{Error, Result, check_limit};
use crate::limits;

/// Larger compressed members are unpacked to a temporary file.
const IN_MEMORY_BYTES: u64 = 32 << 20;

pub(crate) struct Npz {
    path: PathBuf,
    archive: ZipArchive<BufReader<File>>,
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub name: String,
    pub header: NpyHeader,
    index: usize,
}

impl Npz {
    pub fn open(path: &Path) -> Result<Self> {
        let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
        let mut members = Vec::new();
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            if let Some(name) = entry.name()?.strip_suffix(".npy").map(str::to_owned) {
                let size = entry.size();
                let header = NpyHeader::read(&mut entry, size)?;
                members.push(Member {
                    name,
                    header,
                    index,
                });
            }
        }
        Ok(Self {
            path: path.to_owned(),
            archive,
            members,
        })
    }

    /// The member with the first of `names` that is there, in any letter case.
    pub fn find(&self, names: &[&str]) -> Option<Member> {
        let named = |name: &&str| {
            self.members
                .iter()
                .find(|member| member.name.eq_ignore_ascii_case(name))
        };
        names.iter().find_map(named).cloned()
    }

    /// Reads the member through once, which checks its checksum.
    pub fn array(&mut self, member: &Member) -> Result<NpyArray> {
        let entry = self.archive.by_index(member.index)?;
        let size = entry.size();
        let in_place = entry
            .data_start()
            .filter(|_| entry.compression() == CompressionMethod::Stored);
        let mut content = BufReader::with_capacity(1 << 18, entry.take(size.saturating_add(1)));
        let (copied, storage) = if in_place.is_some() {
            (
                io::copy(&mut content, &mut io::sink())?,
                Storage::File(File::open(&self.path)?),
            )
        } else if size <= IN_MEMORY_BYTES {
            let mut bytes = Vec::new();
            (io::copy(&mut content, &mut bytes)?, Storage::Memory(bytes))
        } else {
            check_limit(
                size,
                limits::UNPACKED_BYTES,
                "a compressed array's size in bytes",
            )?;
            let mut file = tempfile::tempfile()?;
            (io::copy(&mut content, &mut file)?, Storage::File(file))
        };
        if copied != size {
            return Err(Error::malformed(
                "an array is not of the size that the archive states",
            ));
        }
        Ok(NpyArray {
            header: member.header.clone(),
            storage,
            start: in_place.unwrap_or(0),
        })
    }

    pub fn strings(&mut self, name: &str) -> Result<Option<Vec<String>>> {
        let member = self.find(&[name]);
        member
            .map(|member| self.array(&member)?.into_strings())
            .transpose()
    }
}
