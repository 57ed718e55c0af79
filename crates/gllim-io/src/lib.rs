//! Model, state and checkpoint files for `gllim`, and its training data on disk.
//!
//! Data files are the job of the [`tables`] crate, whose types are also found here.
//!
//! ```
//! use gllim_io::gllim::forward_models::TestModel;
//! use gllim_io::gllim::run_control::Silent;
//! use gllim_io::gllim::{Trained, Training};
//!
//! let fit = Training::with_samples(300).fit(&TestModel, &Silent)?;
//! let trained = Trained::new(fit.model).with_forward(TestModel.into())?;
//! let bytes = gllim_io::model_to_bytes(&trained)?;
//! assert_eq!(gllim_io::model_from_bytes(&bytes)?, trained);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
