use std::hint::black_box;

use criterion::Criterion;
use run_control::{Cancelled, reduce_blocks};

pub fn benches(criterion: &mut Criterion) {
    let count = |block: std::ops::Range<usize>| Ok::<_, Cancelled>(block.len());
    criterion.bench_function("run-control/reduce_1000_blocks", |bencher| {
        bencher.iter(|| reduce_blocks(black_box(1000), 1, count, |a, b| a + b))
    });
}
