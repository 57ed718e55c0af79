//! Samples copied out of the training data.

use faer::MatRef;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::check_shapes;
use super::replicates::{are_classes, sets_of_repeats};
use crate::Error;

const FOLDS: usize = 5;
const ENOUGH_HELD_OUT: usize = 500;
/// With fewer sets than this, a fifth of them cannot be spared: there are twice the folds.
const FEW_SETS: usize = 40;

/// One split of the samples, from [`Rows::folds`].
#[derive(Clone, Debug, PartialEq)]
pub struct Fold {
    /// The samples to fit.
    pub training: Rows,
    /// The samples to test that fit on.
    pub held_out: Rows,
}

/// Pairs (x, y) that own their memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    observed: usize,
    bands: usize,
    len: usize,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Rows {
    /// No samples yet, of `observed` values in x and `bands` in y.
    pub fn new(observed: usize, bands: usize) -> Self {
        Self {
            observed,
            bands,
            len: 0,
            x: Vec::new(),
            y: Vec::new(),
        }
    }

    /// A copy of these samples.
    pub fn copy_of(x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<Self, Error> {
        let mut rows = Self::new(x.nrows(), y.nrows());
        rows.pick(x, y, 0, &(0..x.ncols()).collect::<Vec<_>>())?;
        Ok(rows)
    }

    /// Appends those of the rising `numbers` that lie in a chunk that starts at `first_sample`.
    pub fn pick(
        &mut self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        first_sample: usize,
        numbers: &[usize],
    ) -> Result<(), Error> {
        check_shapes(x, y, self.observed, self.bands)?;
        if !numbers.is_sorted() {
            return Err(Error::Mismatch("the numbers of the samples must rise"));
        }
        let numbers = &numbers[numbers.partition_point(|n| *n < first_sample)..];
        let numbers = &numbers[..numbers.partition_point(|n| *n < first_sample + x.ncols())];
        for (out, values) in [(&mut self.x, x), (&mut self.y, y)] {
            out.reserve(numbers.len() * values.nrows());
            for number in numbers {
                let sample = values.subcols(number - first_sample, 1);
                out.extend_from_slice(&vecmath::packed_columns(sample));
            }
        }
        self.len += numbers.len();
        Ok(())
    }

    /// The samples with these numbers, in any order.
    pub(crate) fn select(&self, numbers: impl IntoIterator<Item = usize>) -> Self {
        let (mut rows, numbers) = (Self::new(self.observed, self.bands), numbers.into_iter());
        let (least, most) = numbers.size_hint();
        rows.x.reserve(most.unwrap_or(least) * self.observed);
        rows.y.reserve(most.unwrap_or(least) * self.bands);
        for number in numbers {
            let (x, y) = self.sample(number);
            rows.x.extend_from_slice(x);
            rows.y.extend_from_slice(y);
            rows.len += 1;
        }
        rows
    }

    /// Puts the samples in a random order.
    pub(crate) fn shuffle(&mut self, seed: u64) {
        let mut rng = run_control::stream(seed, 1);
        for last in (1..self.len).rev() {
            let other = rng.random_range(0..=last);
            if other == last {
                continue;
            }
            for (values, width) in [(&mut self.x, self.observed), (&mut self.y, self.bands)] {
                let (earlier, own) = values.split_at_mut(last * width);
                earlier[other * width..][..width].swap_with_slice(&mut own[..width]);
            }
        }
    }

    /// At most `count` of them, evenly spaced.
    pub(crate) fn thinned(&self, count: usize) -> std::borrow::Cow<'_, Self> {
        match count < self.len {
            true => std::borrow::Cow::Owned(self.select((0..count).map(|i| i * self.len / count))),
            false => std::borrow::Cow::Borrowed(self),
        }
    }

    /// How many samples are enough to start so many `components`.
    pub(crate) fn ample_for(components: usize) -> usize {
        components.saturating_mul(200).max(4096)
    }

    /// The number of samples.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// One sample's x and y.
    pub(crate) fn sample(&self, number: usize) -> (&[f64], &[f64]) {
        let x = &self.x[number * self.observed..][..self.observed];
        (x, &self.y[number * self.bands..][..self.bands])
    }

    /// The samples' numbers in the sets that cross-validation must hold out whole: those with the
    /// same x, or nearly so, for a model that has seen one of them predicts the others too well.
    ///
    /// When x has too few values to spare any, or is a label of samples that differ in much else,
    /// each sample is a set of its own.
    pub fn replicates(&self) -> Vec<Vec<usize>> {
        let sets = sets_of_repeats(self.x());
        match sets.len() >= 2 * (self.observed + 2) && !are_classes(self.x(), self.y(), &sets) {
            true => sets,
            false => (0..self.len).map(|number| vec![number]).collect(),
        }
    }

    /// The folds of five-fold cross-validation (ten-fold for very few samples), as far as is
    /// needed to hold out 500 sets of [`replicates`](Self::replicates).
    pub fn folds(&self, seed: u64) -> Result<Vec<Fold>, Error> {
        self.folds_of(&self.replicates(), ENOUGH_HELD_OUT, seed)
    }

    /// The folds that hold out `enough` of these `sets`.
    pub(crate) fn folds_of(
        &self,
        sets: &[Vec<usize>],
        enough: usize,
        seed: u64,
    ) -> Result<Vec<Fold>, Error> {
        if self.len < 2 {
            return Err(Error::Empty("samples to hold out"));
        }
        let count = if sets.len() < FEW_SETS {
            2 * FOLDS
        } else {
            FOLDS
        };
        let mut of_sets: Vec<usize> = (0..sets.len()).map(|set| set % count).collect();
        of_sets.shuffle(&mut run_control::stream(seed, 1));
        let mut of_samples = vec![0; self.len];
        for (set, fold) in sets.iter().zip(of_sets) {
            set.iter().for_each(|&sample| of_samples[sample] = fold);
        }
        let fold = |fold| Fold {
            training: self.select((0..self.len).filter(|&n| of_samples[n] != fold)),
            held_out: self.select((0..self.len).filter(|&n| of_samples[n] == fold)),
        };
        let needed = (count * enough).div_ceil(sets.len());
        Ok((0..needed.min(count).min(sets.len())).map(fold).collect())
    }

    /// x (L, n).
    pub fn x(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.x, self.observed, self.len)
    }

    /// y (D, n).
    pub fn y(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.y, self.bands, self.len)
    }
}
