use criterion::Criterion;
use dpp::{Given, sample, sample_given, sample_k};
use kernels::{Kernel, SqExponential};
use run_control::Silent;

use crate::data::uniform;

pub fn benches(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("dpp");
    let kernel = SqExponential.with_lengthscale(0.3).unwrap();
    let (few, many) = (uniform(4, 1000, 0), uniform(4, 50_000, 1));
    let given = Given::new(&kernel, uniform(4, 200, 2).as_ref()).unwrap();
    group.bench_function("any_size", |bencher| {
        bencher.iter(|| sample(&kernel, few.as_ref(), 0, &Silent).unwrap())
    });
    group.bench_function("given", |bencher| {
        bencher.iter(|| sample_given(&kernel, &given, few.as_ref(), 0, &Silent).unwrap())
    });
    // The attempts that a draw takes depend on its seed, so several are timed together.
    group.bench_function("fixed_size", |bencher| {
        let draw = |seed| sample_k(&kernel, few.subcols(0, 400), 50, seed, &Silent).unwrap();
        bencher.iter(|| Vec::from_iter((0..16).map(draw)))
    });
    group.bench_function("fixed_size_walk", |bencher| {
        bencher.iter(|| sample_k(&kernel, many.as_ref(), 80, 0, &Silent).unwrap())
    });
}
