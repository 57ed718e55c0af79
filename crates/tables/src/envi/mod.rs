//! ENVI image cubes: a text header beside a flat binary file.

mod files;
mod header;
mod read;

pub(crate) use files::{files_read, files_written, find_header};
pub(crate) use read::open;
