//! Model, state and checkpoint files for `gllim`, and its training data on disk.
//!
//! Data files are the job of the [`tables`] crate, whose types are also found here.

mod call_file;
mod geometry;
pub mod limits;
mod pairs;
mod stored;

pub use call_file::CallFile;
pub use geometry::{forward_of, geometries_of, open_table};
pub use gllim;
pub use pairs::PairsOnDisk;
pub use stored::{
    CheckpointFile, FORMAT_VERSION, Journal, NamedState, Posteriors, Saved, SavedResults,
    from_bytes, load_model, load_regression, load_state, model_from_bytes, model_to_bytes,
    regression_to_bytes, save_model, save_regression, save_state, state_from_bytes, state_to_bytes,
    to_bytes,
};
pub use tables::{
    self, Angles, AtomicFile, Column, Decimal, Error, ErrorKind, Field, Grid, Header, ReadOptions,
    Result, Role, RowReader, Rows, Selection, Side, Table, TableLayout, TableWriter, Wanted,
    is_standard_stream, read_geometries, would_overwrite,
};
