//! What was measured: values, their noise, and the inputs that are known.

use std::ops::Range;

use faer::MatRef;

use crate::checks::{require_count, require_non_negative};
use crate::likelihoods::Gaussian;
use crate::{Band, Error, Likelihood, Row};

/// The noise level of each value: its standard deviation, unless the [`Likelihood`] gives the
/// level another meaning. A NaN among several levels drops its band.
#[derive(Clone, Copy, Debug, Default)]
pub enum Noise<'a> {
    /// No level is given. GLLiM then adds no noise to that of its training data, and a sampler
    /// takes the model error as the whole error.
    #[default]
    None,
    /// One level for everything.
    Uniform(f64),
    /// One for each band, the same for all observations.
    PerBand(&'a [f64]),
    /// One for each band of each observation, (D, n). Entries at missing bands are ignored.
    PerObservation(MatRef<'a, f64>),
}

impl<'a> Noise<'a> {
    /// Another name for [`Noise::None`].
    #[allow(non_upper_case_globals)]
    pub const Unknown: Self = Self::None;

    /// The level of one value; 0 if none is given.
    #[inline]
    pub fn level(self, band: usize, observation: usize) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Uniform(level) => level,
            Self::PerBand(levels) => levels[band],
            Self::PerObservation(levels) => levels[(band, observation)],
        }
    }

    /// The matrix of [`Noise::PerObservation`].
    pub fn per_observation(self) -> Option<MatRef<'a, f64>> {
        match self {
            Self::PerObservation(levels) => Some(levels),
            _ => None,
        }
    }

    /// The noise of some of the observations.
    pub fn rows(self, rows: Range<usize>) -> Self {
        match self {
            Self::PerObservation(levels) => {
                Self::PerObservation(levels.subcols(rows.start, rows.len()))
            }
            shared => shared,
        }
    }

    /// Checks the shape, and any levels that the observations share.
    pub fn check(self, bands: usize, observations: usize) -> Result<(), Error> {
        match self {
            Self::None => Ok(()),
            Self::Uniform(level) => require_non_negative("noise", level),
            Self::PerBand(levels) => {
                require_count("noise levels, one for each band", bands, levels.len())?;
                let mut given = levels.iter().filter(|level| !level.is_nan());
                given.try_for_each(|&level| require_non_negative("noise", level))
            }
            Self::PerObservation(levels) => {
                require_count("noise levels in each observation", bands, levels.nrows())?;
                require_count("observations in the noise", observations, levels.ncols())
            }
        }
    }
}

/// A checked batch of observations, one in each column.
///
/// A band is missing if its value or its level is not finite. An observation with a known input
/// that is not finite has no bands at all.
#[derive(Clone, Copy, Debug)]
pub struct Observations<'a> {
    values: MatRef<'a, f64>,
    noise: Noise<'a>,
    likelihood: &'a dyn Likelihood,
    given: Option<MatRef<'a, f64>>,
    first_row: u64,
}

impl<'a> Observations<'a> {
    /// Values (D, n) with independent Gaussian noise, and no known inputs.
    pub fn gaussian(values: MatRef<'a, f64>, noise: Noise<'a>) -> Result<Self, Error> {
        Self::new(values, noise, &Gaussian, None, 0)
    }

    /// Values (D, n), with known inputs (G, n). `first_row` is the first one's number in the whole
    /// input, which messages and random streams follow.
    pub fn new(
        values: MatRef<'a, f64>,
        noise: Noise<'a>,
        likelihood: &'a dyn Likelihood,
        given: Option<MatRef<'a, f64>>,
        first_row: u64,
    ) -> Result<Self, Error> {
        noise.check(values.nrows(), values.ncols())?;
        likelihood.check(values.nrows())?;
        if let Some(given) = given {
            require_count("rows of given inputs", values.ncols(), given.ncols())?;
        }
        let observations = Self {
            values,
            noise,
            likelihood,
            given,
            first_row,
        };
        if noise.per_observation().is_some() || !likelihood.is_gaussian() {
            (0..values.ncols()).try_for_each(|index| observations.check_row(index))?;
        }
        Ok(observations)
    }

    fn check_row(&self, index: usize) -> Result<(), Error> {
        let row = self.first_row.wrapping_add(index as u64);
        self.bands(index).try_for_each(|found| {
            let (band, value) = (found.index, found.value);
            if found.level < 0.0 {
                let sd = found.level;
                return Err(Error::NegativeNoise { row, band, sd });
            }
            (self.likelihood.check_value(&found)).map_err(|problem| Error::Value {
                row,
                band,
                value,
                problem,
            })
        })
    }

    /// n.
    pub fn len(&self) -> usize {
        self.values.ncols()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// D.
    pub fn n_bands(&self) -> usize {
        self.values.nrows()
    }

    /// G.
    pub fn n_given(&self) -> usize {
        self.given.map_or(0, |given| given.nrows())
    }

    /// The values, (D, n).
    pub fn values(&self) -> MatRef<'a, f64> {
        self.values
    }

    /// Their noise levels.
    pub fn noise(&self) -> Noise<'a> {
        self.noise
    }

    /// The law of their noise.
    pub fn likelihood(&self) -> &'a dyn Likelihood {
        self.likelihood
    }

    /// The known inputs, (G, n).
    pub fn given(&self) -> Option<MatRef<'a, f64>> {
        self.given
    }

    /// The number of the first observation in the whole input.
    pub fn first_row(&self) -> u64 {
        self.first_row
    }

    /// The bands of one observation that are not missing.
    pub fn bands(&self, observation: usize) -> impl Iterator<Item = Band> + use<'a> {
        let Self { values, noise, .. } = *self;
        let known = (self.given).is_none_or(|given| given.col(observation).is_all_finite());
        let band = move |index| Band {
            index,
            value: values[(index, observation)],
            level: noise.level(index, observation),
        };
        let usable = |band: &Band| band.value.is_finite() && band.level.is_finite();
        let count = if known { values.nrows() } else { 0 };
        (0..count).map(band).filter(usable)
    }

    /// One observation.
    pub fn row(&self, observation: usize) -> Row {
        let mut bands = Vec::with_capacity(self.n_bands());
        bands.extend(self.bands(observation));
        let given = self.given.map(|given| given.col(observation).iter());
        Row {
            number: self.first_row.wrapping_add(observation as u64),
            n_bands: self.n_bands(),
            bands,
            given: given.into_iter().flatten().copied().collect(),
        }
    }

    /// Some of the observations, which keep their numbers.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        let part = |matrix: MatRef<'a, f64>| matrix.subcols(rows.start, rows.len());
        Self {
            values: part(self.values),
            noise: self.noise.rows(rows.clone()),
            likelihood: self.likelihood,
            given: self.given.map(part),
            first_row: self.first_row.wrapping_add(rows.start as u64),
        }
    }
}
