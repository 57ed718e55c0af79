//! Delimited text: CSV, TSV and columns set apart by spaces.

mod cells;
mod header;
mod layout;
mod reader;
mod records;

pub(crate) use cells::is_missing;
pub(crate) use reader::{TextReader, open};
