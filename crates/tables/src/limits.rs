//! The most that the readers accept. The number of rows has no limit.

/// Columns of a table, or bands of a cube.
pub const COLUMNS: u64 = 100_000;
/// Bytes in one row of a text table.
pub const ROW_BYTES: u64 = 16 << 20;
/// Bytes in a JSON file, which is read whole.
pub const JSON_BYTES: u64 = 256 << 20;
/// Bytes in the header of an NPY array.
pub const NPY_HEADER_BYTES: u64 = 64 << 10;
/// Bytes that a compressed NPZ member may unpack to.
pub const UNPACKED_BYTES: u64 = 16 << 30;
/// Bytes in an NPZ member of text, which is read whole.
pub const TEXT_ARRAY_BYTES: u64 = 256 << 20;
/// Bytes in an ENVI header.
pub const ENVI_HEADER_BYTES: u64 = 8 << 20;
