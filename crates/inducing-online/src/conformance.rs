//! Checks for an implementation of [`OnlineSelector`], to call from its tests.

use faer::{Mat, MatRef};
use rand::RngExt;
use run_control::{Cancelled, Progress, stream};

use crate::points::Points;
use crate::{OnlineSelector, OnlineState};

/// Panics, with the reason, unless `selector` keeps the promises of both traits on points of the
/// unit cube in this dimension.
pub fn check<S: OnlineSelector<State: Clone>>(selector: &S, dimension: usize) {
    let mut rng = stream(0, 0);
    let data = Mat::from_fn(dimension, 1500, |_, _| rng.random::<f64>());
    let (first, rest) = data.as_ref().split_at_col(200);
    let start = |batch| selector.start(batch, 1).expect("it starts");

    let mut state = start(first);
    let before = listed(&state);
    assert!(before.ncols() > 0, "a batch gives points");
    assert_eq!(listed(&start(first)), before, "one seed gives one result");
    assert_eq!(
        selector.select(first, 1).as_ref(),
        Ok(&before),
        "`select` is `start`"
    );
    let by_rows = first.transpose().to_owned();
    assert_eq!(
        listed(&start(by_rows.transpose())),
        before,
        "strides change nothing"
    );

    let copy = state.updated(rest).expect("it updates a copy");
    check_refusals(&mut state, rest);
    state
        .update(rest.subcols(0, 0))
        .expect("an empty batch is no error");
    assert_eq!(
        (listed(&state), state.seen()),
        (before.clone(), 200),
        "only a good batch changes a state"
    );
    state.update(rest).expect("it updates");
    assert_eq!(
        listed(&state),
        listed(&copy),
        "`updated` is `update` on a copy"
    );
    assert_eq!((state.dimension(), state.seen()), (dimension, 1500));

    let mut state = start(first.subcols(0, 0));
    assert_eq!(listed(&state).ncols(), 0, "no data give no points");
    for j in (0..100).chain(0..100) {
        state
            .update(first.subcols(j, 1))
            .expect("it takes batches of one");
    }
    assert!(listed(&state).ncols() > 0, "batches of one give points");

    let same = MatRef::from_repeated_ref(&0.5, dimension, 10);
    assert_eq!(listed(&start(same)).ncols(), 1, "equal points give one");

    let extended = selector
        .start_from(before.as_ref(), 1)
        .expect("it starts from its own points");
    assert_eq!(
        listed(&extended),
        before,
        "`start_from` keeps the given points"
    );
    listed(
        &extended
            .updated(rest)
            .expect("it goes on from given points"),
    );
}

fn check_refusals(state: &mut dyn OnlineState, batch: MatRef<'_, f64>) {
    let mut spoilt = batch.to_owned();
    for value in [f64::NAN, f64::INFINITY] {
        spoilt[(0, batch.ncols() - 1)] = value;
        assert!(state.update(spoilt.as_ref()).is_err(), "{value} is refused");
    }
    let wider = Mat::zeros(batch.nrows() + 1, 3);
    assert!(
        state.update(wider.as_ref()).is_err(),
        "another dimension is refused"
    );
    let outcome = state.update_observed(batch, &|_: Progress| Err(Cancelled));
    assert_eq!(outcome, Err(Cancelled.into()), "an observer can cancel");
}

fn listed(state: &dyn OnlineState) -> Mat<f64> {
    let points = state.points().expect("it lists its points");
    assert_eq!(points.nrows(), state.dimension());
    let distinct = Points::distinct(points.as_ref()).expect("its points are finite");
    assert_eq!(distinct.len(), points.ncols(), "no two points are alike");
    points
}
