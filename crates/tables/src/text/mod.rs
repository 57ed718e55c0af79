//! Delimited text: CSV, TSV and columns set apart by spaces.

mod cells;
mod columns;
mod comments;
mod content;
mod header;
mod layout;
mod line;
mod parser;
mod reader;
mod records;
mod separator;
mod top_row;
mod units;

pub(crate) use content::is_missing;
pub(crate) use reader::{TextReader, open};
