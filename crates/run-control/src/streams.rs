//! Independent random streams from one seed.

use rand::{Rng, SeedableRng};

/// The generator behind every seeded call.
pub type Stream = rand_chacha::ChaCha8Rng;

/// The stream of work item `item` (a row, a block, a start) under `seed`.
pub fn stream(seed: u64, item: u64) -> Stream {
    let mut rng = Stream::seed_from_u64(seed);
    rng.set_stream(item);
    rng
}

/// A seed for part `part` of a call, when that part needs streams of its own.
pub fn child_seed(seed: u64, part: u64) -> u64 {
    // Counting down keeps clear of the streams that the caller's own items use.
    stream(seed, u64::MAX - part).next_u64()
}
