//! Training data as the stages of a fit see them: summarised, and without their outliers.

use covariance::Covariance;
use rand::RngExt;
use run_control::Observer;

use super::{InMemory, TrainingData};
use crate::error::expect_len;
use crate::outliers::FillValues;
use crate::{Error, Gllim, OutlierTest, Rows, Summary, Sums, Tails};

/// A subsample holds at most this many values, unless it is told to have more.
const MOST_VALUES: usize = 1 << 22;
/// The outlier test learns again, if it fails so many samples, with at most so many of them added.
const SECOND_LOOK: [usize; 2] = [8, 128];
/// Thin regions are sought among at most this many failed samples, since every pair is compared.
const MOST_GROUPED: usize = 4096;

/// Samples are numbered as if the outliers had never been there.
pub(crate) struct Source<'a> {
    data: &'a mut dyn TrainingData,
    /// Of all the samples.
    pub whole: Summary,
    /// Of those that are kept.
    pub summary: Summary,
    /// The outliers' numbers in `data`.
    pub left_out: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(data: &'a mut dyn TrainingData, observer: &dyn Observer) -> Result<Self, Error> {
        let summary = data.summary(observer)?;
        Ok(Self {
            whole: summary.clone(),
            summary,
            data,
            left_out: Vec::new(),
        })
    }

    /// Lends `rows` to `work` as a source.
    pub fn of<T>(
        rows: &Rows,
        observer: &dyn Observer,
        work: impl FnOnce(&mut Source<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let data = &mut InMemory::new(rows.x(), rows.y())?;
        work(&mut Source::new(data, observer)?)
    }

    pub fn len(&self) -> usize {
        self.summary.n_samples()
    }

    /// Finds the fill values, and the gross errors unless these `tails` can take them. No seed has a
    /// say, so every fit finds the same.
    pub fn leave_out_outliers(
        &mut self,
        tails: Tails,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let total = self.len();
        if total == 0 {
            return Ok(());
        }
        let rows = self.subsample(OutlierTest::SAMPLES, 0, 0, observer)?;
        let fills = FillValues::of(rows.x());
        let found = self.outliers(rows, tails, observer)?;
        if !found.is_empty() && OutlierTest::is_minority(found.len(), total) {
            self.summary = self.data.summary_without(total, &found, observer)?;
            expect_len("samples that are kept", total - found.len(), self.len())?;
            self.left_out = found;
        }
        fills.map_or(Ok(()), |fills| {
            fills.check(self.left_out.len() as f64 / total as f64)
        })
    }

    /// The samples that fail a test which is learnt from `rows`.
    fn outliers(
        &mut self,
        mut rows: Rows,
        tails: Tails,
        observer: &dyn Observer,
    ) -> Result<Vec<usize>, Error> {
        let total = self.len();
        let Some(test) = OutlierTest::learn(&rows, tails, observer)? else {
            return Ok(Vec::new());
        };
        let mut found = self.failures(&test, observer)?;
        if (3..=MOST_GROUPED).contains(&found.len()) {
            let failed = self.data.rows(&found, observer)?;
            expect_len("rows that failed", found.len(), failed.len())?;
            for at in test.thin_regions(&failed, &rows, total)?.into_iter().rev() {
                found.remove(at);
            }
        }
        // A small region that the subsample missed fails as a whole, but then vouches for itself.
        if rows.len() < total && found.len() >= SECOND_LOOK[0] {
            let some = found.iter().step_by(found.len().div_ceil(SECOND_LOOK[1]));
            let more = self.data.rows(&Vec::from_iter(some.copied()), observer)?;
            // A copy of a known sample would be its own neighbour.
            let is_new = |&n: &usize| (0..rows.len()).all(|at| rows.sample(at) != more.sample(n));
            let new = Vec::from_iter((0..more.len()).filter(is_new));
            rows.pick(more.x(), more.y(), 0, &new)?;
            let again = match OutlierTest::learn(&rows, tails, observer)? {
                Some(test) => self.failures(&test, observer)?,
                None => Vec::new(),
            };
            found.retain(|number| again.binary_search(number).is_ok());
        }
        Ok(found)
    }

    fn failures(
        &mut self,
        test: &OutlierTest,
        observer: &dyn Observer,
    ) -> Result<Vec<usize>, Error> {
        let found = self.data.outliers(self.len(), test, observer)?;
        if !found.is_sorted_by(|a, b| a < b) || found.last() >= Some(&self.len()) {
            return Err(Error::Mismatch("the numbers of the outliers must rise"));
        }
        Ok(found)
    }

    pub fn sums(&mut self, model: &Gllim, observer: &dyn Observer) -> Result<Sums, Error> {
        let (total, left_out) = (self.len() + self.left_out.len(), &self.left_out);
        let sums = match left_out.is_empty() {
            true => self.data.sums(model, observer)?,
            false => self.data.sums_without(total, left_out, model, observer)?,
        };
        if sums.n_samples() != self.len() {
            return Err(Error::Mismatch(
                "the number of samples changed between passes",
            ));
        }
        Ok(sums)
    }

    /// About `wanted` samples as far as memory allows, and at least `least` if there are so many:
    /// one at random from each of many equal runs, so that sorted data are fairly covered.
    pub fn subsample(
        &mut self,
        wanted: usize,
        least: usize,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Rows, Error> {
        let (samples, width) = (self.len(), self.summary.width());
        if samples == 0 {
            return Err(Error::Empty("samples"));
        }
        let size = wanted.min(MOST_VALUES / width.max(1));
        let size = size.max(least).clamp(1, samples);
        let mut rng = run_control::stream(seed, 0);
        let edge = |run: usize| (run as u128 * samples as u128 / size as u128) as usize;
        let mut passed = 0;
        let pick = |run| {
            let kept = rng.random_range(edge(run)..edge(run + 1));
            while (self.left_out.get(passed)).is_some_and(|number| *number <= kept + passed) {
                passed += 1;
            }
            kept + passed
        };
        let numbers: Vec<usize> = (0..size).map(pick).collect();
        // They may come from anywhere, so they are checked.
        let rows = self.data.rows(&numbers, observer)?;
        expect_len("rows in the subsample", size, rows.len())?;
        (self.summary).check_widths(rows.x().nrows(), rows.y().nrows())?;
        Ok(rows)
    }

    /// Enough samples to start so many `components`.
    pub fn subsample_for(
        &mut self,
        components: usize,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Rows, Error> {
        let least = components.saturating_mul(32 + 4 * self.summary.n_observed());
        // Large data support more factors than a small subsample would show.
        let ample = Rows::ample_for(components);
        let wanted = (self.len() / 25).clamp(ample, ample.saturating_mul(3));
        self.subsample(wanted, least, seed, observer)
    }
}

/// Data for covariances of any type, as data for the built-in ones. The fit is compiled for those alone.
pub(crate) struct Erased<'a, G: Covariance, S: Covariance> {
    pub data: &'a mut dyn TrainingData<G, S>,
    pub structures: (G::Structure, S::Structure),
}

impl<G: Covariance, S: Covariance> TrainingData for Erased<'_, G, S> {
    fn summary(&mut self, observer: &dyn Observer) -> Result<Summary, Error> {
        self.data.summary(observer)
    }

    fn rows(&mut self, numbers: &[usize], observer: &dyn Observer) -> Result<Rows, Error> {
        self.data.rows(numbers, observer)
    }

    fn sums(&mut self, model: &Gllim, observer: &dyn Observer) -> Result<Sums, Error> {
        let typed = model.typed(&self.structures)?;
        Ok(self.data.sums(&typed, observer)?.credited_to(&typed, model))
    }

    fn outliers(
        &mut self,
        n_samples: usize,
        test: &OutlierTest,
        observer: &dyn Observer,
    ) -> Result<Vec<usize>, Error> {
        self.data.outliers(n_samples, test, observer)
    }

    fn summary_without(
        &mut self,
        n_samples: usize,
        left_out: &[usize],
        observer: &dyn Observer,
    ) -> Result<Summary, Error> {
        self.data.summary_without(n_samples, left_out, observer)
    }

    fn sums_without(
        &mut self,
        n_samples: usize,
        left_out: &[usize],
        model: &Gllim,
        observer: &dyn Observer,
    ) -> Result<Sums, Error> {
        let typed = model.typed(&self.structures)?;
        let sums = (self.data).sums_without(n_samples, left_out, &typed, observer)?;
        Ok(sums.credited_to(&typed, model))
    }
}
