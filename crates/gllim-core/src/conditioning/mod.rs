//! What the inverse and the forward density share: noise, weights, and Gaussians with added noise.

pub(crate) mod formulas;
pub(crate) mod lanewise_cholesky;
mod large_factor;
pub(crate) mod noise;
pub(crate) mod weights;
