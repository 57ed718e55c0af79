//! What every long call shares: progress, cancellation, seeded streams, and parallel loops whose
//! result does not depend on the number of threads.
//!
//! ```
//! use run_control::rand::RngExt;
//! use run_control::{Cancelled, Silent, Stage, reduce_blocks, stream};
//!
//! let draws = 100_000;
//! let stage = Stage::begin(&Silent, "sampling", draws)?;
//! let total = reduce_blocks(
//!     draws,
//!     1024,
//!     |block| {
//!         // The stream follows the block, not the thread that happens to run it.
//!         let mut rng = stream(7, block.start as u64);
//!         let sum: f64 = block.clone().map(|_| rng.random::<f64>()).sum();
//!         stage.advance(block.len()).map(|()| sum)
//!     },
//!     |left, right| left + right,
//! )?;
//! assert!((total / draws as f64 - 0.5).abs() < 0.01);
//! # Ok::<(), Cancelled>(())
//! ```

mod blocks;
mod observer;
mod streams;

pub use blocks::{for_each_chunk, map_blocks, map_items, on_pool, reduce_blocks};
pub use observer::{Cancelled, Observer, Progress, Quiet, Silent, Stage};
pub use rand;
pub use streams::{Stream, child_seed, stream};
