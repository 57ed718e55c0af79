use std::hint::black_box;

use criterion::Criterion;

use crate::data::uniform;

pub fn benches(criterion: &mut Criterion) {
    let values = uniform(4096, 1, 0);
    let values = values.col_as_slice(0);
    let mut buffer = values.to_vec();
    let mut group = criterion.benchmark_group("vecmath");
    for (name, function) in [
        ("exp", vecmath::exp_in_place as fn(&mut [f64])),
        ("ln", vecmath::ln_in_place),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                buffer.copy_from_slice(values);
                function(black_box(&mut buffer));
            })
        });
    }
    group.bench_function("log_sum_exp", |bencher| {
        bencher.iter(|| vecmath::log_sum_exp(black_box(values)))
    });
    let matrix = uniform(512, 512, 1);
    group.bench_function("matmul_512", |bencher| {
        bencher.iter(|| vecmath::dense::product(matrix.as_ref(), matrix.as_ref()))
    });
}
