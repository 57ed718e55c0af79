use criterion::Criterion;
use inducing_online::{
    Oips, OnlineSelector, OnlineState, SeqDpp, StreamKMeans, UniGrid, UniformGrid, Webscale,
};
use kernels::{Kernel, SqExponential};

use crate::data::uniform;

/// Times a stream of `batches` batches of `size` points.
fn stream(
    criterion: &mut Criterion,
    name: &str,
    selector: impl OnlineSelector,
    [dimension, batches, size]: [usize; 3],
) {
    let points = uniform(dimension, batches * size, 0);
    criterion.bench_function(&format!("inducing-online/{name}"), |bencher| {
        bencher.iter(|| {
            let mut state = selector.start(points.subcols(0, size), 0).unwrap();
            for batch in 1..batches {
                state.update(points.subcols(batch * size, size)).unwrap();
            }
            state.points().unwrap()
        })
    });
}

pub fn benches(criterion: &mut Criterion) {
    let kernel = SqExponential.with_lengthscale(0.3).unwrap();
    let oips = Oips::new(kernel.clone());
    let (webscale, stream_k_means) = (Webscale::new(500).unwrap(), StreamKMeans::new(500).unwrap());
    stream(criterion, "oips", oips.clone(), [4, 100, 1000]);
    stream(
        criterion,
        "oips_kmax",
        oips.kmax(300).unwrap(),
        [4, 100, 1000],
    );
    stream(
        criterion,
        "seq_dpp",
        SeqDpp::new(kernel.clone()),
        [4, 10, 500],
    );
    stream(
        criterion,
        "uni_grid",
        UniGrid::new(10).unwrap(),
        [3, 100, 1000],
    );
    stream(criterion, "webscale", webscale, [8, 100, 1000]);
    stream(criterion, "webscale_one_by_one", webscale, [8, 10_000, 1]);
    stream(criterion, "stream_k_means", stream_k_means, [8, 100, 1000]);

    let grid = UniformGrid::new(&[0.0; 3], &[1.0; 3], 11).unwrap();
    criterion.bench_function("inducing-online/grid_kernel_matrix", |bencher| {
        bencher.iter(|| grid.kernel_matrix(&kernel).unwrap())
    });
}
