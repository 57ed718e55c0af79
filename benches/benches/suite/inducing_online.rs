use inducing_online::{
    Oips, OnlineSelector, OnlineState, SeqDpp, StreamKMeans, UniGrid, UniformGrid, Webscale,
};
use kernels::{Kernel, SqExponential};

use crate::data::uniform;
use crate::timer::Timer;

/// Times a stream of `batches` batches of `size` points.
fn stream(
    timer: &mut Timer,
    name: &str,
    selector: impl OnlineSelector,
    [dimension, batches, size]: [usize; 3],
) {
    let points = uniform(dimension, batches * size, 0);
    timer.time(name, || {
        let mut state = selector.start(points.subcols(0, size), 0).unwrap();
        for batch in 1..batches {
            state.update(points.subcols(batch * size, size)).unwrap();
        }
        state.points().unwrap()
    });
}

pub fn benches(timer: &mut Timer) {
    let kernel = SqExponential.with_lengthscale(0.3).unwrap();
    let oips = Oips::new(kernel.clone());
    let (webscale, stream_k_means) = (Webscale::new(500).unwrap(), StreamKMeans::new(500).unwrap());
    stream(timer, "oips", oips.clone(), [4, 100, 1000]);
    stream(timer, "oips_kmax", oips.kmax(300).unwrap(), [4, 100, 1000]);
    stream(timer, "seq_dpp", SeqDpp::new(kernel.clone()), [4, 10, 500]);
    stream(timer, "uni_grid", UniGrid::new(10).unwrap(), [3, 100, 1000]);
    stream(timer, "webscale", webscale, [8, 100, 1000]);
    stream(timer, "webscale_one_by_one", webscale, [8, 10_000, 1]);
    stream(timer, "stream_k_means", stream_k_means, [8, 100, 1000]);

    let grid = UniformGrid::new(&[0.0; 3], &[1.0; 3], 11).unwrap();
    timer.time("grid_kernel_matrix", || {
        grid.kernel_matrix(&kernel).unwrap()
    });
}
