//! The most that the readers accept. The number of rows has no limit.

pub use tables::limits::*;

/// Bytes in a model, checkpoint or state file.
pub const STORED_BYTES: u64 = 1 << 30;
/// Bytes in a result file.
pub const RESULT_BYTES: u64 = 64 << 30;
