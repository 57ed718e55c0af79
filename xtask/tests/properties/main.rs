//! Seeded properties that cross the boundaries between crates.

mod inducing;
mod inversion;
mod layering;
mod support;
