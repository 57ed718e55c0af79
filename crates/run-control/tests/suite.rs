//! Results must not depend on the number of threads.

use std::sync::Mutex;

use rand::RngExt;
use run_control::{
    Cancelled, Progress, Stage, child_seed, for_each_chunk, map_blocks, reduce_blocks, stream,
};

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build().unwrap().install(work)
}

#[test]
fn a_sum_has_the_same_bits_on_any_number_of_threads() {
    let sum = || {
        let draw = |block: std::ops::Range<usize>| {
            Ok::<f64, Cancelled>(stream(3, block.start as u64).random::<f64>().powi(-9))
        };
        reduce_blocks(10_001, 7, draw, |a, b| a + b)
            .unwrap()
            .to_bits()
    };
    assert_eq!(on_threads(1, sum), on_threads(2, sum));
    assert_eq!(on_threads(1, sum), on_threads(5, sum));
    assert_eq!(on_threads(1, sum), run_control::on_pool(sum));
}

#[test]
fn blocks_cover_the_range_in_order() {
    assert_eq!(map_blocks(7, 3, Ok::<_, ()>), Ok(vec![0..3, 3..6, 6..7]));
    assert_eq!(map_blocks(0, 3, Ok::<_, ()>), Ok(vec![]));
    let mut out = [9; 5];
    let number = |i, chunk: &mut [usize]| {
        chunk.fill(i);
        Ok::<(), ()>(())
    };
    for_each_chunk(&mut out, 2, number).unwrap();
    assert_eq!(out, [0, 0, 1, 1, 2]);
}

#[test]
fn the_leftmost_error_is_returned() {
    for threads in [1, 2, 5] {
        let fail_late = |block: std::ops::Range<usize>| match block.start {
            0..400 => Ok(()),
            start => Err(start),
        };
        assert_eq!(
            on_threads(threads, || map_blocks(1000, 1, fail_late)),
            Err(400)
        );
    }
}

#[test]
fn an_observer_sees_progress_and_cancels() {
    let seen = Mutex::new(Vec::new());
    let observer = |progress: Progress| {
        seen.lock().unwrap().push(progress.done);
        if progress.done < 4 {
            Ok(())
        } else {
            Err(Cancelled)
        }
    };
    let stage = Stage::begin(&observer, "counting", 10).unwrap();
    let result = on_threads(1, || map_blocks(10, 2, |block| stage.advance(block.len())));
    assert_eq!(result, Err(Cancelled));
    assert_eq!(*seen.lock().unwrap(), [0, 2, 4]);
}

#[test]
fn streams_repeat_and_differ() {
    let first = |seed, item| stream(seed, item).random::<u64>();
    assert_eq!(first(1, 2), first(1, 2));
    assert_ne!(first(1, 2), first(2, 1));
    assert_ne!(child_seed(1, 0), first(1, 0));
}
