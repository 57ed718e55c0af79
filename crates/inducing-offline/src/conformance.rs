//! Checks for people who implement [`Selector`].

use faer::{Mat, MatRef};
use kernels::{Kernel, Matern52};
use rand::RngExt;
use run_control::{Cancelled, Progress, stream};

use crate::{Error, Problem, Selection, Selector};

/// Panics, with the reason, unless `selector` keeps the promises of the trait.
///
/// It is given 60 points in the unit square with a kernel and targets, so it should ask for fewer.
pub fn check(selector: &dyn Selector) {
    let kernel = Matern52
        .with_lengthscale(0.3)
        .expect("a positive lengthscale");
    check_with(selector, &kernel);
}

/// [`check`] with a kernel of your own, which must take points of two dimensions.
pub fn check_with(selector: &dyn Selector, kernel: &dyn Kernel) {
    let mut rng = stream(1, 0);
    let points = Mat::from_fn(2, 60, |_, _| rng.random::<f64>());
    let y: Vec<f64> = points.row(0).iter().map(|x| (6.0 * x).sin()).collect();
    let select = |points: MatRef<f64>, seed| {
        let problem = Problem::new(points).kernel(kernel).seed(seed);
        selector.select(&problem.targets(&y[..points.ncols()], 0.1))
    };

    for seed in 0..5 {
        let chosen = select(points.as_ref(), seed).expect("valid points must be accepted");
        check_selection(points.as_ref(), &chosen);
        let by_rows = points.transpose().to_owned();
        let again = select(by_rows.transpose(), seed);
        assert_eq!(
            Ok(chosen),
            again,
            "one seed must give one result, with any strides"
        );
    }

    for bad in [f64::NAN, f64::INFINITY] {
        let mut points = points.clone();
        points[(1, 59)] = bad;
        let message = select(points.as_ref(), 0).expect_err("non-finite points must be refused");
        assert!(
            message.to_string().contains("59"),
            "the error must name the point"
        );
    }
    assert!(
        select(points.subcols(0, 0), 0).is_err(),
        "no points must be an error"
    );
    assert!(
        select(points.subrows(0, 0), 0).is_err(),
        "no dimensions must be an error"
    );

    let problem = Problem::new(points.as_ref())
        .kernel(kernel)
        .targets(&y, 0.1);
    let cancelled = selector.select(&problem.observer(&Impatient));
    assert_eq!(
        cancelled,
        Err(Error::Cancelled(Cancelled)),
        "the observer must be able to cancel"
    );
}

fn check_selection(data: MatRef<f64>, chosen: &Selection) {
    let points = chosen.points.as_ref();
    assert_eq!(
        points.nrows(),
        data.nrows(),
        "the dimension must be the data's"
    );
    assert!(points.ncols() > 0, "there must be a point");
    assert!(
        vecmath::first_non_finite_entry(points).is_none(),
        "the points must be finite"
    );
    for j in 0..points.ncols() {
        assert!(
            (0..j).all(|i| points.col(i) != points.col(j)),
            "the points must be distinct"
        );
    }
    if let Some(indices) = &chosen.indices {
        let indexed = Selection::from_indices(data, indices.clone());
        assert_eq!(
            indexed.points, points,
            "the indices must be those of the points"
        );
    }
}

struct Impatient;

impl run_control::Observer for Impatient {
    fn observe(&self, _: Progress) -> Result<(), Cancelled> {
        Err(Cancelled)
    }

    fn check(&self) -> Result<(), Cancelled> {
        Err(Cancelled)
    }
}
