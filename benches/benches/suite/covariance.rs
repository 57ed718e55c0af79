use covariance::{Covariance, Floor, Full, Scatter};
use vecmath::dense::product;

use crate::data::uniform;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    for (name, dim, rank) in [
        ("estimate_6", 6, 20),
        ("estimate_71", 71, 200),
        ("clamp_71", 71, 30),
    ] {
        let root = uniform(dim, rank, 0);
        let (scatter, floors) = (product(root.as_ref(), root.transpose()), vec![1e-6; dim]);
        timer.time(name, || {
            Full::estimate(&(), Scatter::Dense(scatter.as_ref()), Floor::Clamp(&floors)).unwrap()
        });
    }
}
