//! Binary arrays: NPY, NPZ, and the rows of any flat binary file.

mod element;
mod npy;
mod npz;
mod raw;
mod tables;

pub(crate) use element::{Element, Scalar, little_endian};
pub(crate) use npy::npy_header;
pub(crate) use npz::Npz;
pub(crate) use raw::{ArrayReader, Calibration, RawArray, Storage, transpose};
pub(crate) use tables::{FORWARD_MODEL, open_npy, open_npz};
