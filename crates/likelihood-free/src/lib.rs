//! Posteriors for random simulators that have no likelihood. `gllim::infer` is the usual way in.
//!
//! Each round simulates where the posterior seems to lie, and learns p(y | x) from the pairs
//! (after SeMPLE; Häggström et al. 2024). A likelihood needs no correction for where the
//! simulations were placed. The posterior is then drawn by importance sampling.
//!
//! Matrices that cross this interface hold one sample per column. Inside, each sample is a **row**,
//! so that vector lanes run over samples.

mod algebra;
mod checks;
mod coordinates;
mod learnt;
mod likelihood;
mod outputs;
mod proposal;
mod rounds;
mod sampler;

pub use checks::Doubt;
pub use learnt::{Draws, Learnt};
pub use rounds::{InferSettings, Simulate, learn};
