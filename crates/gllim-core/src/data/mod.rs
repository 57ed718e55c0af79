//! What a fit asks of its data, wherever they are.

mod source;
mod streamed;

use covariance::{AnyCovariance, Covariance};
use faer::MatRef;
use run_control::Observer;

pub(crate) use source::{Erased, Source};
pub use streamed::{BlockSource, Streamed};

use crate::samples::check_paired;
use crate::{Error, Expectation, Gllim, OutlierTest, Rows, Summary, Sums};

/// Samples are copied this many at a time, at most.
const COPIED_SAMPLES: usize = 1 << 14;

/// Takes one block: x (L, n) and y (D, n).
pub type VisitBlock<'a> = dyn FnMut(MatRef<'_, f64>, MatRef<'_, f64>) -> Result<(), Error> + 'a;

/// The questions that a fit asks. Each can be answered chunk by chunk, on any machine, and the
/// answers added up.
///
/// Three are required. The others, about outliers, are answered through [`rows`](Self::rows) unless
/// a source knows better. Each of those is told the number of samples, `n_samples`.
pub trait TrainingData<G: Covariance = AnyCovariance, S: Covariance = AnyCovariance> {
    /// The sum of [`Summary::of`] over the chunks. Asked first, and once.
    fn summary(&mut self, observer: &dyn Observer) -> Result<Summary, Error>;

    /// The samples with these numbers, which rise.
    fn rows(&mut self, numbers: &[usize], observer: &dyn Observer) -> Result<Rows, Error>;

    /// The sum of [`Gllim::sums`] over the chunks. Asked once for each iteration.
    fn sums(&mut self, model: &Gllim<G, S>, observer: &dyn Observer) -> Result<Sums, Error>;

    /// Hands every sample to `visit`, in order.
    fn visit_blocks(
        &mut self,
        n_samples: usize,
        visit: &mut VisitBlock<'_>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        for first in (0..n_samples).step_by(COPIED_SAMPLES) {
            let numbers = Vec::from_iter(first..n_samples.min(first + COPIED_SAMPLES));
            let rows = self.rows(&numbers, observer)?;
            visit(rows.x(), rows.y())?;
        }
        Ok(())
    }

    /// The rising numbers of the samples that [`OutlierTest::failures`] names.
    fn outliers(
        &mut self,
        n_samples: usize,
        test: &OutlierTest,
        observer: &dyn Observer,
    ) -> Result<Vec<usize>, Error> {
        let (mut found, mut seen) = (Vec::new(), 0);
        let visit: &mut VisitBlock<'_> = &mut |x, y| {
            found.extend(test.failures(x, y, observer)?.iter().map(|n| seen + n));
            seen += x.ncols();
            Ok(())
        };
        self.visit_blocks(n_samples, visit, observer)?;
        Ok(found)
    }

    /// [`summary`](Self::summary), without the samples whose rising numbers are `left_out`.
    fn summary_without(
        &mut self,
        n_samples: usize,
        left_out: &[usize],
        observer: &dyn Observer,
    ) -> Result<Summary, Error> {
        let mut total = None;
        let add: &mut VisitBlock<'_> = &mut |x, y| Summary::extend(&mut total, x, y);
        self.visit_blocks(n_samples, &mut without(left_out, add), observer)?;
        total.ok_or(Error::Empty("samples"))
    }

    /// [`sums`](Self::sums), without the samples whose rising numbers are `left_out`.
    fn sums_without(
        &mut self,
        n_samples: usize,
        left_out: &[usize],
        model: &Gllim<G, S>,
        observer: &dyn Observer,
    ) -> Result<Sums, Error> {
        let expectation = Expectation::new(model)?;
        let mut total = expectation.no_sums();
        let add: &mut VisitBlock<'_> = &mut |x, y| total.add(&expectation.sums(x, y, observer)?);
        self.visit_blocks(n_samples, &mut without(left_out, add), observer)?;
        Ok(total)
    }
}

/// Takes every block in turn, and passes on the samples that are not `left_out`.
fn without<'a>(left_out: &'a [usize], visit: &'a mut VisitBlock<'_>) -> Box<VisitBlock<'a>> {
    let mut seen = 0;
    Box::new(move |x, y| {
        for first in (0..x.ncols()).step_by(COPIED_SAMPLES) {
            let numbers = seen + first..seen + x.ncols().min(first + COPIED_SAMPLES);
            let kept = Vec::from_iter(numbers.filter(|n| left_out.binary_search(n).is_err()));
            let mut rows = Rows::new(x.nrows(), y.nrows());
            rows.pick(x, y, seen, &kept)?;
            visit(rows.x(), rows.y())?;
        }
        seen += x.ncols();
        Ok(())
    })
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

    fn visit_blocks(
        &mut self,
        _: usize,
        visit: &mut VisitBlock<'_>,
        _: &dyn Observer,
    ) -> Result<(), Error> {
        visit(self.x, self.y)
    }
}
