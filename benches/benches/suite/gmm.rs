use covariance::Full;
use criterion::Criterion;
use gmm::{Em, Mixture};
use run_control::{Silent, stream};

use crate::data::uniform;

/// Fifty correlated components in the unit cube.
fn mixture(dim: usize, variance: f64) -> Mixture {
    let covariance = Full::from_lower(dim, |i, j| variance * 0.5f64.powi((i - j) as i32)).unwrap();
    Mixture::new(
        vec![1.0; 50],
        uniform(dim, 50, 0).as_ref(),
        vec![covariance; 50],
    )
    .unwrap()
}

pub fn benches(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("gmm");
    for dim in [13, 77] {
        let mixture = mixture(dim, 0.005);
        let points = mixture.sample(8192, &mut stream(1, 0));
        let em = Em::<Full>::new(50, ()).max_iterations(1);
        group.bench_function(format!("em_{dim}"), |bencher| {
            bencher.iter(|| {
                em.resume(mixture.clone(), points.as_ref(), &Silent)
                    .unwrap()
            })
        });
    }
    let (mixture, points) = (mixture(6, 0.02), uniform(6, 8192, 1));
    group.bench_function("log_density", |bencher| {
        bencher.iter(|| mixture.log_density(points.as_ref()).unwrap())
    });
    group.bench_function("sample", |bencher| {
        bencher.iter(|| mixture.sample(8192, &mut stream(1, 0)))
    });
    group.bench_function("quantile", |bencher| {
        bencher.iter(|| mixture.marginal(0).quantile(0.05))
    });
    group.bench_function("merge", |bencher| {
        bencher.iter(|| mixture.merge(2, 0.0).unwrap())
    });
}
