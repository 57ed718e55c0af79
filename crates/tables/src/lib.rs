//! Tables of numbers in files, and the matching of their columns to a model's names.
//!
//! A [`Table`] is any data file: CSV or TSV as people save it, NPY, NPZ, laboratory JSON or an ENVI
//! cube. It is read in blocks, so its size does not matter. A [`TableWriter`] writes blocks, and
//! its file appears whole or not at all.
//!
//! ```
//! use tables::{Field, ReadOptions, Table, TableLayout, TableWriter, Wanted};
//!
//! let folder = std::env::temp_dir();
//! let (untidy, tidy) = (folder.join("tables-untidy.csv"), folder.join("tables-tidy.csv"));
//! std::fs::write(&untidy, "Field trip\r\n\r\nsite;NIR;Red\r\nmoor;0,41;0,05\r\nlake;0,02;NA\r\n")?;
//!
//! let bands = ["red".to_owned(), "nir".to_owned()];
//! let table = Table::open(&untidy, &Wanted::default(), &ReadOptions::default())?;
//! let selection = table.selection(table.match_columns(&bands)?, true);
//! let mut reader = table.read(selection)?;
//!
//! let layout = TableLayout {
//!     labels: reader.labels(),
//!     values: bands.iter().map(Field::new).collect(),
//!     ..TableLayout::default()
//! };
//! let mut writer = TableWriter::create(&tidy, layout)?;
//! while let Some(rows) = reader.next_block(4096)? {
//!     writer.write(&rows)?;
//! }
//! writer.finish()?;
//! assert_eq!(std::fs::read_to_string(&tidy)?, "site,red,nir\nmoor,0.05,0.41\nlake,NaN,0.02\n");
//! # std::fs::remove_file(untidy)?;
//! # std::fs::remove_file(tidy)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod angles;
mod arrays;
mod atomic;
mod envi;
mod error;
mod format;
mod geometry;
mod json;
mod laboratory;
pub mod limits;
mod matching;
mod names;
mod noise;
mod numpy;
mod open;
mod options;
mod rows;
mod table;
mod text;
mod write;

pub use angles::Angles;
pub use atomic::AtomicFile;
pub use error::{Error, ErrorKind, Result, about, check_limit};
pub use format::is_standard_stream;
pub use geometry::read_geometries;
pub use names::{is_identifier_name, is_index_name};
pub use open::would_overwrite;
pub use options::{Decimal, Header, ReadOptions, Side, Wanted};
pub use rows::{Column, Grid, Role, Rows, Selection};
pub use table::{RowReader, Table};
pub use write::{Field, TableLayout, TableWriter};
