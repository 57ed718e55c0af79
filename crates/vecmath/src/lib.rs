//! Lane-wise maths with run-time dispatch, register tiles, and single-threaded dense algebra.
//!
//! The slice functions pick the widest instruction set of the machine they run on:
//!
//! ```
//! let mut weights = [-1000.0, -1000.0, f64::NEG_INFINITY];
//! let total = vecmath::softmax_in_place(&mut weights);
//! assert_eq!(weights, [0.5, 0.5, 0.0]);
//! assert!((total - (2f64.ln() - 1000.0)).abs() < 1e-12);
//! ```
//!
//! A kernel of your own is written once, on vectors of [`LANES`] values, and dispatched with
//! [`with_simd!`]:
//!
//! ```
//! use vecmath::{LANES, Simd, Vector, with_simd};
//!
//! #[inline(always)]
//! fn gaussian<S: Simd>(simd: S, values: &mut [f64]) {
//!     for chunk in values.chunks_mut(LANES) {
//!         let x = simd.load_partial(chunk, 0.0);
//!         vecmath::exp(simd, x * x * -0.5).store_partial(chunk);
//!     }
//! }
//!
//! let mut values = [0.0, 2.0];
//! with_simd!(|simd| gaussian(simd, &mut values));
//! assert!((values[1] - (-2f64).exp()).abs() < 1e-16);
//! ```
//!
//! Every function that touches vectors must be `#[inline(always)]`, closures included. One that
//! is not inlined is compiled without the instruction set, and runs many times slower.

mod aligned;
mod backend;
pub mod cholesky;
mod columns;
pub mod dense;
mod elementary;
mod isa;
pub mod normal;
pub mod order;
mod pages;
pub mod panels;
mod slices;
pub mod variates;
mod vector;

pub use aligned::Aligned;
pub use columns::{first_non_finite_entry, packed_columns};
pub use elementary::{exp, ln, tangent_fraction};
pub use faer;
pub use isa::Isa;
pub use pages::{keep_freed_memory, try_zero_matrix, try_zero_vec};
pub use slices::{
    add_scaled, dot, exp_in_place, first_non_finite, ln_in_place, log_sum_exp, softmax_in_place,
    squared_distance,
};
pub use vector::{LANES, LANES_F32, Mask, Simd, Vector, padded};
