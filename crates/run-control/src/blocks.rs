//! Parallel loops over fixed blocks, on the current rayon pool.
//!
//! Block boundaries and the order of merging depend only on the lengths given. A single block, or
//! a pool of one thread, runs on the calling thread. After an error no further block is begun.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Maps each block of `0..len` and merges the results, left with right, along a fixed binary tree.
///
/// With `len = 0`, `map` sees one empty block. Of several errors the leftmost is returned.
pub fn reduce_blocks<T: Send, E: Send>(
    len: usize,
    block_len: usize,
    map: impl Fn(Range<usize>) -> Result<T, E> + Sync,
    merge: impl Fn(T, T) -> T + Sync,
) -> Result<T, E> {
    let block_len = block_len.max(1);
    let count = len.div_ceil(block_len).max(1);
    let map = |block: usize| map(block * block_len..len.min((block + 1) * block_len));
    let tree = Tree {
        map: &map,
        merge: &merge,
        parallel: count > 1 && rayon::current_num_threads() > 1,
        first_failure: AtomicUsize::new(usize::MAX),
    };
    tree.reduce(0..count)
        .expect("only blocks to the right of an error are skipped")
}

/// The result of each block of `0..len`, in order.
pub fn map_blocks<T: Send, E: Send>(
    len: usize,
    block_len: usize,
    map: impl Fn(Range<usize>) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    if len == 0 {
        return Ok(Vec::new());
    }
    let append = |mut left: Vec<T>, right| {
        left.extend(right);
        left
    };
    reduce_blocks(len, block_len, |block| Ok(vec![map(block)?]), append)
}

/// `map` of each of `0..len`, in order. One task takes `block_len` of them.
pub fn map_items<T: Send>(len: usize, block_len: usize, map: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let of_block = |block: Range<usize>| Ok::<Vec<T>, Infallible>(block.map(&map).collect());
    let Ok(blocks) = map_blocks(len, block_len, of_block);
    blocks.into_iter().flatten().collect()
}

/// Calls `fill(i, chunk)` on the `i`-th chunk of `out`, for every `i`.
pub fn for_each_chunk<T: Send, E: Send>(
    out: &mut [T],
    chunk_len: usize,
    fill: impl Fn(usize, &mut [T]) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let chunks: Vec<_> = out
        .chunks_mut(chunk_len.max(1))
        .map(std::sync::Mutex::new)
        .collect();
    let fill_one = |block: Range<usize>| match chunks.get(block.start) {
        Some(chunk) => fill(
            block.start,
            &mut chunk.lock().expect("each chunk is locked once"),
        ),
        None => Ok(()),
    };
    reduce_blocks(chunks.len(), 1, fill_one, |(), ()| ())
}

struct Tree<'a, T, E> {
    map: &'a (dyn Fn(usize) -> Result<T, E> + Sync),
    merge: &'a (dyn Fn(T, T) -> T + Sync),
    parallel: bool,
    first_failure: AtomicUsize,
}

impl<T: Send, E: Send> Tree<'_, T, E> {
    /// `None` when the blocks were skipped because an earlier one failed.
    fn reduce(&self, blocks: Range<usize>) -> Option<Result<T, E>> {
        if self.first_failure.load(Ordering::Relaxed) < blocks.start {
            return None;
        }
        if blocks.len() == 1 {
            return Some((self.map)(blocks.start).inspect_err(|_| {
                self.first_failure
                    .fetch_min(blocks.start, Ordering::Relaxed);
            }));
        }
        let middle = blocks.start + blocks.len() / 2;
        let (mut left, mut right) = (None, None);
        run_both(
            self.parallel,
            &mut || left = self.reduce(blocks.start..middle),
            &mut || right = self.reduce(middle..blocks.end),
        );
        Some(match left? {
            Ok(left) => right?.map(|right| (self.merge)(left, right)),
            failure => failure,
        })
    }
}

/// Not generic, so that rayon's join is compiled once.
fn run_both(parallel: bool, left: &mut (dyn FnMut() + Send), right: &mut (dyn FnMut() + Send)) {
    if parallel {
        rayon::join(left, right);
    } else {
        left();
        right();
    }
}

/// Runs `work` on one of the pool's threads.
///
/// A caller outside the pool sleeps and wakes around each parallel loop, which adds up when a call
/// runs many short ones.
pub fn on_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    fn enter(work: &mut (dyn FnMut() + Send)) {
        rayon::scope(|_| work());
    }

    if rayon::current_num_threads() == 1 {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    enter(&mut || result = work.take().map(|work| work()));
    result.expect("the scope ran the work")
}
