use dpp::{Given, sample, sample_given, sample_k};
use kernels::{Kernel, SqExponential};
use run_control::Silent;

use crate::data::uniform;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    let kernel = SqExponential.with_lengthscale(0.3).unwrap();
    let (few, many) = (uniform(4, 1000, 0), uniform(4, 50_000, 1));
    let given = Given::new(&kernel, uniform(4, 200, 2).as_ref()).unwrap();
    timer.time("any_size", || {
        sample(&kernel, few.as_ref(), 0, &Silent).unwrap()
    });
    let short = SqExponential.with_lengthscale(0.05).unwrap();
    timer.time("any_size_in_blocks", || {
        sample(&short, few.as_ref(), 0, &Silent).unwrap()
    });
    timer.time("given", || {
        sample_given(&kernel, &given, few.as_ref(), 0, &Silent).unwrap()
    });
    // The attempts that a draw takes depend on its seed, so several are timed together.
    let draw = |seed| sample_k(&kernel, few.subcols(0, 400), 50, seed, &Silent).unwrap();
    timer.time("fixed_size", || Vec::from_iter((0..16).map(draw)));
    timer.time("fixed_size_walk", || {
        sample_k(&kernel, many.as_ref(), 80, 0, &Silent).unwrap()
    });
}
