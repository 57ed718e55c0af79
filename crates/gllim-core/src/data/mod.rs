//! What a fit asks of its data, wherever they are.

mod rows;
mod streamed;
mod summary;

use covariance::{AnyCovariance, Covariance};
use faer::MatRef;
use rand::RngExt;
use run_control::Observer;

pub use rows::{Fold, Rows};
pub use streamed::{BlockSource, Streamed, VisitBlock};
pub use summary::Summary;

use crate::error::expect_len;
use crate::{Error, Expectation, Gllim, Sums};

/// The three questions that a fit asks. Each can be answered chunk by chunk, on any machine, and
/// the answers added up.
pub trait TrainingData<G = AnyCovariance, S = AnyCovariance> {
    /// The sum of [`Summary::of`] over the chunks. Asked first, and once.
    fn summary(&mut self, observer: &dyn Observer) -> Result<Summary, Error>;

    /// The samples with these numbers, which rise.
    fn rows(&mut self, numbers: &[usize], observer: &dyn Observer) -> Result<Rows, Error>;

    /// The sum of [`Gllim::sums`] over the chunks. Asked once for each iteration.
    fn sums(&mut self, model: &Gllim<G, S>, observer: &dyn Observer) -> Result<Sums, Error>;
}

/// Training data in memory: x (L, N) and y (D, N).
#[derive(Clone, Copy, Debug)]
pub struct InMemory<'a> {
    x: MatRef<'a, f64>,
    y: MatRef<'a, f64>,
}

impl<'a> InMemory<'a> {
    /// Pairs each column of `x` with that of `y`.
    pub fn new(x: MatRef<'a, f64>, y: MatRef<'a, f64>) -> Result<Self, Error> {
        check_paired(x, y)?;
        Ok(Self { x, y })
    }
}

impl<G: Covariance, S: Covariance> TrainingData<G, S> for InMemory<'_> {
    fn summary(&mut self, _: &dyn Observer) -> Result<Summary, Error> {
        Summary::of(self.x, self.y, 0)
    }

    fn rows(&mut self, numbers: &[usize], _: &dyn Observer) -> Result<Rows, Error> {
        let mut rows = Rows::new(self.x.nrows(), self.y.nrows());
        rows.pick(self.x, self.y, 0, numbers)?;
        Ok(rows)
    }

    fn sums(&mut self, model: &Gllim<G, S>, observer: &dyn Observer) -> Result<Sums, Error> {
        Expectation::new(model)?.sums(self.x, self.y, observer)
    }
}

/// Enough samples to start `components` components: one at random from each of many equal runs,
/// so that sorted data are fairly covered.
pub(crate) fn subsample<G, S>(
    data: &mut dyn TrainingData<G, S>,
    summary: &Summary,
    components: usize,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Rows, Error> {
    const MOST_VALUES: usize = 1 << 22;
    let (samples, observed) = (summary.n_samples(), summary.n_observed());
    let ample = components.saturating_mul(200).max(4096);
    let least = components.saturating_mul(32 + 4 * observed);
    let size = ample
        .min(MOST_VALUES / (observed + summary.n_bands()))
        .max(least)
        .min(samples);
    let mut rng = run_control::stream(seed, 0);
    let edge = |run: usize| (run as u128 * samples as u128 / size as u128) as usize;
    let pick = |run| rng.random_range(edge(run)..edge(run + 1));
    fetch(
        data,
        summary,
        &(0..size).map(pick).collect::<Vec<_>>(),
        observer,
    )
}

/// The numbered samples, checked, for they may come from anywhere.
pub(crate) fn fetch<G, S>(
    data: &mut dyn TrainingData<G, S>,
    summary: &Summary,
    numbers: &[usize],
    observer: &dyn Observer,
) -> Result<Rows, Error> {
    let rows = data.rows(numbers, observer)?;
    expect_len("rows in the subsample", numbers.len(), rows.len())?;
    summary.check_widths(rows.x().nrows(), rows.y().nrows())?;
    Ok(rows)
}

pub(crate) fn check_paired(x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<(), Error> {
    expect_len("samples in y, as in x", x.ncols(), y.ncols())
}

/// Checks that the samples pair up, and have these numbers of values.
pub(crate) fn check_shapes(
    x: MatRef<'_, f64>,
    y: MatRef<'_, f64>,
    observed: usize,
    bands: usize,
) -> Result<(), Error> {
    check_paired(x, y)?;
    expect_len("values in each sample of x", observed, x.nrows())?;
    expect_len("values in each sample of y", bands, y.nrows())
}

/// Names the first NaN or infinity, for samples numbered from `first_sample`.
pub(crate) fn check_finite(
    x: MatRef<'_, f64>,
    y: MatRef<'_, f64>,
    first_sample: usize,
) -> Result<(), Error> {
    for (array, values) in [("x", x), ("y", y)] {
        if let Some((column, sample)) = vecmath::first_non_finite_entry(values) {
            return Err(Error::NotFinite {
                array,
                sample: first_sample + sample,
                column,
            });
        }
    }
    Ok(())
}
