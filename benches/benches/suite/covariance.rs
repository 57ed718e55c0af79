use covariance::{Covariance, Floor, Full, Scatter};
use criterion::Criterion;
use vecmath::dense::product;

use crate::data::uniform;

pub fn benches(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("covariance");
    for (name, dim, rank) in [
        ("estimate_6", 6, 20),
        ("estimate_71", 71, 200),
        ("clamp_71", 71, 30),
    ] {
        let root = uniform(dim, rank, 0);
        let (scatter, floors) = (product(root.as_ref(), root.transpose()), vec![1e-6; dim]);
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                Full::estimate(&(), Scatter::Dense(scatter.as_ref()), Floor::Clamp(&floors))
                    .unwrap()
            })
        });
    }
}
