//! Binary arrays: NPY, NPZ, and the rows of any flat binary file.

mod element;
mod labels;
mod npy;
mod npz;
mod raw;

pub(crate) use element::{Element, Scalar, little_endian};
pub(crate) use npy::{Dtype, NpyArray, npy_header};
pub(crate) use npz::{Member, Npz};
pub(crate) use raw::{ArrayReader, Calibration, RawArray, Storage, transpose};
