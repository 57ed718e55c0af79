//! What a first, cheap pass over the observations learns.

use faer::MatRef;
use forward_models::RefineSettings;
use inverse_problem::{Likelihood, Noise, Observations};
use serde::{Deserialize, Serialize};

use crate::Error;

/// 2⁶⁴ over the golden ratio. The rows at which its multiples are least are evenly spread, and keep
/// to no column of an image (Knuth's multiplicative hashing).
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The number of observations that have data, and an even sample of them.
///
/// It is the same however the observations are cut into blocks, and in whatever order those come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pilot {
    n_rows: usize,
    /// In the order of their numbers.
    numbers: Vec<u64>,
    /// Each of these holds the sampled rows end to end. A missing band has a NaN value.
    values: Vec<f64>,
    levels: Vec<f64>,
    given: Vec<f64>,
    has_levels: bool,
}

impl Pilot {
    /// The most rows in the sample.
    pub const MOST_ROWS: usize = 256;
    /// Results for more observations than this keep no draws, unless they are asked to.
    pub const MOST_ROWS_WITH_DRAWS: usize = 2000;

    /// The pilot of one block.
    pub fn of(observations: &Observations) -> Self {
        let first = observations.first_row();
        let has_data = |&row: &usize| observations.bands(row).next().is_some();
        let rows: Vec<usize> = (0..observations.len()).filter(has_data).collect();
        let mut pilot = Self {
            n_rows: rows.len(),
            has_levels: !matches!(observations.noise(), Noise::None),
            ..Self::default()
        };
        for at in sampled(rows, Self::MOST_ROWS, |&row| first.wrapping_add(row as u64)) {
            let (row, start) = (observations.row(at), pilot.values.len());
            pilot.values.resize(start + row.n_bands, f64::NAN);
            pilot.levels.resize(start + row.n_bands, 0.0);
            for band in row.bands {
                pilot.values[start + band.index] = band.value;
                pilot.levels[start + band.index] = band.level;
            }
            pilot.numbers.push(row.number);
            pilot.given.extend(row.given);
        }
        pilot
    }

    /// The pilot of both blocks, which are parts of one input.
    pub fn merged(&self, other: &Self) -> Self {
        Self::joined(&[self, other], Self::MOST_ROWS)
    }

    /// The same with an even sample of at most `count` rows.
    pub(crate) fn thinned(&self, count: usize) -> Self {
        Self::joined(&[self], count)
    }

    fn joined(parts: &[&Self], count: usize) -> Self {
        let mut pilot = Self {
            n_rows: parts.iter().map(|part| part.n_rows).sum(),
            has_levels: parts.iter().any(|part| part.has_levels),
            ..Self::default()
        };
        let rows = parts
            .iter()
            .flat_map(|part| (0..part.numbers.len()).map(move |at| (part, at)));
        for (part, at) in sampled(rows.collect(), count, |&(part, at)| part.numbers[at]) {
            pilot.numbers.push(part.numbers[at]);
            let row = |values| part.matrix(values).col(at).iter();
            pilot.values.extend(row(&part.values));
            pilot.levels.extend(row(&part.levels));
            pilot.given.extend(row(&part.given));
        }
        pilot
    }

    /// The number of observations that have a usable band.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The sampled rows, numbered from 0; `None` if no observation has data.
    pub fn observations<'a>(
        &'a self,
        likelihood: &'a dyn Likelihood,
    ) -> Result<Option<Observations<'a>>, Error> {
        if self.numbers.is_empty() {
            return Ok(None);
        }
        let noise = match self.has_levels {
            true => Noise::PerObservation(self.matrix(&self.levels)),
            false => Noise::None,
        };
        let given = (!self.given.is_empty()).then(|| self.matrix(&self.given));
        let values = self.matrix(&self.values);
        Ok(Some(Observations::new(
            values, noise, likelihood, given, 0,
        )?))
    }

    /// Each band's least standard deviation in the sample; `None` if no noise is known.
    pub fn least_noise(&self, likelihood: &dyn Likelihood) -> Result<Option<Vec<f64>>, Error> {
        let Some(sample) = self.observations(likelihood)? else {
            return Ok(None);
        };
        let mut least = vec![f64::NAN; sample.n_bands()];
        for band in (0..sample.len()).flat_map(|row| sample.bands(row)) {
            let [_, sd] = likelihood.gaussian_approximation(&band);
            least[band.index] = least[band.index].min(sd);
        }
        for sd in least.iter_mut().filter(|sd| !sd.is_finite()) {
            *sd = 0.0;
        }
        Ok(least.iter().any(|&sd| sd > 0.0).then_some(least))
    }

    /// `settings`, but keeping no draws if `n_rows` are many and `kept_draws` is not set.
    pub fn sparing_memory(n_rows: usize, settings: RefineSettings) -> RefineSettings {
        let none = (n_rows > Self::MOST_ROWS_WITH_DRAWS).then_some(0);
        RefineSettings {
            kept_draws: settings.kept_draws.or(none),
            ..settings
        }
    }

    fn matrix<'a>(&self, values: &'a [f64]) -> MatRef<'a, f64> {
        let rows = self.numbers.len();
        MatRef::from_column_major_slice(values, values.len() / rows, rows)
    }
}

/// Those of `rows` that the sample keeps, in the order of their numbers.
fn sampled<T>(mut rows: Vec<T>, count: usize, number: impl Fn(&T) -> u64) -> Vec<T> {
    if rows.len() > count {
        rows.select_nth_unstable_by_key(count, |row| number(row).wrapping_mul(GOLDEN));
        rows.truncate(count);
    }
    rows.sort_unstable_by_key(number);
    rows
}
