//! Seeded properties that cross the boundaries between crates.

mod circles;
mod inducing;
mod inversion;
mod layering;
mod support;
