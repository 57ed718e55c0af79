use faer::Mat;
use kernels::{AnyKernel, Kernel, Matern52, SqExponential, fill_matrix, median_distance};
use run_control::Silent;

use crate::data::uniform;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    let per_dimension = Matern52.with_lengthscales(vec![0.5; 20]).unwrap();
    let mut out = Mat::zeros(1000, 1000);
    for (name, dimension, kernel) in [
        ("sq_exponential", 4, AnyKernel::SqExponential),
        ("sq_exponential_wide", 100, AnyKernel::SqExponential),
        ("matern_per_dimension", 20, per_dimension.into()),
        ("sum", 4, SqExponential.plus(Matern52).into()),
    ] {
        let (a, b) = (uniform(dimension, 1000, 0), uniform(dimension, 1000, 1));
        timer.time(name, || {
            fill_matrix(&kernel, a.as_ref(), b.as_ref(), out.as_mut(), &Silent).unwrap()
        });
    }

    let points = uniform(8, 1000, 2);
    let points = points.as_ref();
    timer.time("symmetric", || {
        fill_matrix(&Matern52, points, points, out.as_mut(), &Silent).unwrap()
    });
    timer.time("median_distance", || median_distance(points).unwrap());
}
