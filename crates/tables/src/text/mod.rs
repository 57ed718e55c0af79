//! Delimited text: CSV, TSV and columns set apart by spaces.

mod cells;
mod decimal;
mod header;
mod layout;
mod parser;
mod places;
mod reader;
mod records;

pub(crate) use cells::is_missing;
pub(crate) use reader::{TextReader, open};
