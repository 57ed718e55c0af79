use std::hint::black_box;

use crate::data::uniform;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    let values = uniform(4096, 1, 0);
    let values = values.col_as_slice(0);
    let mut buffer = values.to_vec();
    for (name, function) in [
        ("exp", vecmath::exp_in_place as fn(&mut [f64])),
        ("ln", vecmath::ln_in_place),
    ] {
        timer.time(name, || {
            buffer.copy_from_slice(values);
            function(black_box(&mut buffer));
        });
    }
    timer.time("log_sum_exp", || vecmath::log_sum_exp(black_box(values)));
    let matrix = uniform(512, 512, 1);
    timer.time("matmul_512", || {
        vecmath::dense::product(matrix.as_ref(), matrix.as_ref())
    });
}
