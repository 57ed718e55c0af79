//! Work with a function that is too slow to call freely.

pub mod calls;
