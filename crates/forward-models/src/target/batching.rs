//! One call of the model for the points of many observations.
//!
//! The work on an observation is a future that waits whenever it needs the model's values. So it
//! is written as if it ran alone, and gives the same result whatever it is batched with.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use super::Coordinates;
use crate::draws::Points;
use crate::error::Error;

/// The most observations whose points go to the model together, on one thread.
const MAX_GROUP: usize = 1024;
/// Observations in progress at once. With more, their draws would leave the cache between calls.
const IN_PROGRESS: usize = 32;
/// A call takes waiting points until it has this many values, or at least this many points. A larger
/// one would push a NumPy function's temporary arrays out of the cache.
const CALL_VALUES: usize = 1 << 15;
const LEAST_CALL_POINTS: usize = 1024;

/// Where one observation leaves its points, and finds the model's values.
#[derive(Default)]
pub(crate) struct Exchange {
    /// The points, and their known inputs.
    request: Cell<Option<(Points, Vec<f64>)>>,
    /// The values of a whole call, and the position of the first that was asked for.
    reply: Cell<Option<(Rc<Points>, usize)>>,
}

impl Exchange {
    pub(super) async fn evaluate(&self, points: Points, given: Vec<f64>) -> (Rc<Points>, usize) {
        self.request.set(Some((points, given)));
        poll_fn(|_| self.reply.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

/// Runs work that calls the model itself, and so never waits.
pub(crate) fn run_alone<T>(work: impl Future<Output = T>) -> T {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("only an exchange waits"),
    }
}

struct Task<F> {
    index: usize,
    exchange: Rc<Exchange>,
    work: Pin<Box<F>>,
}

/// The results of `count` pieces of work, whose calls of the model are joined.
fn run_together<T, F: Future<Output = Result<T, Error>>>(
    coordinates: &Coordinates,
    count: usize,
    begin: impl Fn(usize, Rc<Exchange>) -> F,
) -> Result<Vec<T>, Error> {
    let (bands, n_given) = (coordinates.model.n_bands(), coordinates.model.n_given());
    let mut results: Vec<Option<T>> = (0..count).map(|_| None).collect();
    let mut unstarted = (0..count).map(|index| {
        let exchange = Rc::new(Exchange::default());
        let work = Box::pin(begin(index, exchange.clone()));
        Task {
            index,
            exchange,
            work,
        }
    });
    let mut resume = |mut task: Task<F>, waiting: &mut VecDeque<Task<F>>| {
        match (task.work.as_mut()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => results[task.index] = Some(result?),
            Poll::Pending => waiting.push_back(task),
        }
        Ok::<(), Error>(())
    };
    let (mut waiting, mut values) = (VecDeque::new(), Rc::new(Points::default()));
    loop {
        while waiting.len() < IN_PROGRESS
            && let Some(task) = unstarted.next()
        {
            resume(task, &mut waiting)?;
        }
        let (mut served, mut total) = (Vec::new(), 0);
        while total < (CALL_VALUES / bands).max(LEAST_CALL_POINTS)
            && let Some(task) = waiting.pop_front()
        {
            let (points, given) = (task.exchange.request.take()).expect("a waiting task has asked");
            total += points.len();
            served.push((task, total - points.len(), points, given));
        }
        if served.is_empty() {
            return Ok(results.into_iter().flatten().collect());
        }
        let mut given = Points::zeros(n_given, total);
        for (_, first, points, inputs) in &served {
            for (axis, &input) in inputs.iter().enumerate() {
                given.axis_mut(axis)[*first..][..points.len()].fill(input);
            }
        }
        let points = Points::joined(served.iter().map(|(_, _, points, _)| points));
        let y = Rc::make_mut(&mut values);
        y.reshape(bands, total);
        coordinates.evaluate(points.columns(), given.columns(), y.columns_mut())?;
        for (task, first, ..) in served {
            task.exchange.reply.set(Some((values.clone(), first)));
            resume(task, &mut waiting)?;
        }
    }
}

/// Does a job for each of `count` rows, on all threads. If `together`, they share the model's calls.
pub(crate) fn map_rows<T: Send, Job: Future<Output = Result<T, Error>>>(
    coordinates: &Coordinates,
    count: usize,
    together: bool,
    job: impl Fn(usize, Option<Rc<Exchange>>) -> Job + Sync,
) -> Result<Vec<T>, Error> {
    let group = if together {
        count.div_ceil(2).clamp(1, MAX_GROUP)
    } else {
        1
    };
    let groups = run_control::map_blocks(count, group, |rows| match rows.len() {
        1 => Ok(vec![run_alone(job(rows.start, None))?]),
        len => run_together(coordinates, len, |index, exchange| {
            job(rows.start + index, Some(exchange))
        }),
    })?;
    Ok(groups.into_iter().flatten().collect())
}
