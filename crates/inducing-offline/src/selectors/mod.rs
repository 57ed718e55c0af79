//! The selectors.

mod cover_tree;
mod determinantal;
mod greedy;
mod greedy_variance;
mod k_means;
mod random_subset;
mod rp_cholesky;

pub use cover_tree::CoverTree;
pub use determinantal::{KDpp, StdDpp};
pub use greedy::{Greedy, GreedyStep};
pub use greedy_variance::GreedyVarSelection;
pub use k_means::KMeans;
pub use random_subset::RandomSubset;
pub use rp_cholesky::RpCholesky;
