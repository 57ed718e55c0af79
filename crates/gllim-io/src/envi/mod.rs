//! ENVI image cubes: a text header beside a flat binary file.

mod header;
mod read;
mod write;

pub(crate) use read::{files_read, find_header, open};
pub(crate) use write::{CubeWriter, files_written};

/// An image's size and place. Its pixels are the rows of a table, line after line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Pixels in a line.
    pub samples: usize,
    /// Lines in the image.
    pub lines: usize,
    /// The header entries that place the image on a map, as they were written.
    pub map_entries: Vec<(String, String)>,
}
