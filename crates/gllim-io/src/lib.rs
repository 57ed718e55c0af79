//! Model files and data files for `gllim`.
//!
//! A [`Table`] is any data file: CSV or TSV as people save it, NPY, NPZ, laboratory JSON or an ENVI
//! cube. It is read in blocks, so its size does not matter. A [`TableWriter`] writes blocks, and
//! its file appears whole or not at all.
//!
//! ```
//! use gllim_io::{Field, ReadOptions, Table, TableLayout, TableWriter, Wanted};
//!
//! let folder = std::env::temp_dir();
//! let (untidy, tidy) = (folder.join("gllim-io-untidy.csv"), folder.join("gllim-io-tidy.csv"));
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

mod arrays;
mod atomic;
mod companion;
mod envi;
mod error;
mod format;
mod geometry;
mod json;
mod laboratory;
pub mod limits;
mod matching;
mod pairs;
mod stored;
mod table;
mod text;
mod write;

pub use atomic::AtomicFile;
pub use envi::Grid;
pub use error::{Error, ErrorKind, Result};
pub use format::{is_standard_stream, would_overwrite};
pub use geometry::{Angles, geometries_of, read_geometries};
pub use gllim;
pub use pairs::PairsOnDisk;
pub use stored::{
    CheckpointFile, FORMAT_VERSION, NamedState, Saved, from_bytes, load_model, load_state,
    model_from_bytes, model_to_bytes, save_model, save_state, state_from_bytes, state_to_bytes,
    to_bytes,
};
pub use table::{
    Column, Decimal, Header, ReadOptions, Role, RowReader, Rows, Selection, Side, Table, Wanted,
};
pub use write::{Field, TableLayout, TableWriter};
