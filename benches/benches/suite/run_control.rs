use std::hint::black_box;

use run_control::{Cancelled, reduce_blocks};

use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    let count = |block: std::ops::Range<usize>| Ok::<_, Cancelled>(block.len());
    timer.time("reduce_1000_blocks", || {
        reduce_blocks(black_box(1000), 1, count, |a, b| a + b)
    });
}
