use kmeans::{KMeans, NearestCentres, RadiusIndex};
use run_control::Silent;

use crate::data::uniform;
use crate::timer::Timer;

pub fn benches(timer: &mut Timer) {
    for (name, dimension, count, settings) in [
        ("seeding", 8, 50_000, KMeans::new(200).max_iterations(0)),
        ("fit", 8, 20_000, KMeans::new(100).max_iterations(20)),
        ("fit_small_clusters", 20, 2000, KMeans::new(200)),
    ] {
        let points = uniform(dimension, count, 0);
        timer.time(name, || settings.fit(points.as_ref(), &Silent).unwrap());
    }

    let centres = NearestCentres::from_centres(uniform(8, 500, 1).as_ref());
    let points = uniform(8, 1000, 2);
    timer.time("nearest_each", || centres.nearest_each(points.as_ref()));

    let points = uniform(3, 20_000, 3);
    timer.time("radius_index", || {
        let mut net = RadiusIndex::new(3, 0.07);
        for point in (0..points.ncols()).map(|j| points.col_as_slice(j)) {
            if !net.covers(point) {
                net.insert(point);
            }
        }
        net
    });
}
