//! Results without draws, in one flat array.

use serde::{Deserialize, Serialize};

use super::estimate::standard_deviations;
use super::{Estimate, Refined, Solution};
use crate::Status;
use crate::error::{Error, require};

/// Flags that one value holds.
const FLAGS: usize = 32;

/// Many [`Refined`] rows that kept no draws, in under half the memory. They come back bit for bit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct PackedRows {
    dim: usize,
    values: Vec<f64>,
    /// Where each row's values end. A row with no data has none.
    ends: Vec<usize>,
    /// The rows whose errors follow the signal, in order.
    follow_signal: Vec<usize>,
}

#[derive(Deserialize)]
struct Unchecked {
    dim: usize,
    values: Vec<f64>,
    ends: Vec<usize>,
    #[serde(default)]
    follow_signal: Vec<usize>,
}

impl TryFrom<Unchecked> for PackedRows {
    type Error = &'static str;

    fn try_from(
        Unchecked {
            dim,
            values,
            ends,
            follow_signal,
        }: Unchecked,
    ) -> Result<Self, Self::Error> {
        let rows = Self {
            dim,
            values,
            ends,
            follow_signal,
        };
        let is_sound = |row| {
            rows.values_of(row)
                .is_some_and(|values| values.is_empty() || unpack(values, dim).is_some())
        };
        let valid = (1..1 << 12).contains(&dim) && (0..rows.len()).all(is_sound);
        valid.then_some(rows).ok_or("the packed rows are not whole")
    }
}

impl PackedRows {
    /// No rows yet, of `dim` parameters.
    pub fn new(dim: usize) -> Self {
        Self {
            dim,
            values: Vec::new(),
            ends: Vec::new(),
            follow_signal: Vec::new(),
        }
    }

    /// Adds a row that was refined with `kept_draws` 0.
    pub fn push(&mut self, row: &Refined) -> Result<(), Error> {
        if row.status != Status::NoData {
            let sizes = [
                row.cube.mean.len(),
                row.narrowing.len(),
                row.against_bound.len(),
            ];
            let valid = sizes == [self.dim; 3] && row.physical.dropped_draws();
            require(
                valid,
                "a packed row's size",
                "that of the others, with no draws",
                sizes,
            )?;
            pack(row, &mut self.values);
            self.follow_signal
                .extend(row.errors_follow_signal.then_some(self.ends.len()));
        }
        self.ends.push(self.values.len());
        Ok(())
    }

    /// Gives back the room that was reserved for more rows.
    pub fn shrink_to_fit(&mut self) {
        self.values.shrink_to_fit();
        self.ends.shrink_to_fit();
    }

    /// The number of parameters.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// One row. Panics if there is no such row.
    pub fn row(&self, row: usize) -> Refined {
        let unpacked = self
            .values_of(row)
            .and_then(|values| unpack(values, self.dim));
        Refined {
            errors_follow_signal: self.follow_signal.binary_search(&row).is_ok(),
            ..unpacked.unwrap_or_else(|| Refined::no_data(self.dim))
        }
    }

    fn values_of(&self, row: usize) -> Option<&[f64]> {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.values.get(start..self.ends[row])
    }
}

fn pack(row: &Refined, out: &mut Vec<f64>) {
    let Refined {
        status,
        cube,
        physical,
        chi2,
        model_error,
        error_correlation,
        errors_follow_signal: _,
        errors_overstated,
        against_bound,
        narrowing,
        log_evidence,
        ess,
        pareto_k,
        n_evaluations,
        n_finite_draws,
        largest_weight,
    } = row;
    out.extend([
        f64::from(*status as u8),
        *chi2,
        *model_error,
        *error_correlation,
        *log_evidence,
        *ess,
        pareto_k.unwrap_or(f64::NAN),
        *n_evaluations as f64,
        *n_finite_draws as f64,
        *largest_weight,
    ]);
    let flags = [&against_bound[..], &[*errors_overstated]].concat();
    let bits = |flags: &[bool]| {
        flags
            .iter()
            .rfold(0_u32, |bits, &flag| bits << 1 | u32::from(flag))
    };
    out.extend(flags.chunks(FLAGS).map(|flags| f64::from(bits(flags))));
    out.extend(narrowing);
    pack_estimate(cube, out);
    pack_estimate(physical, out);
    out.extend(&physical.summary);
}

fn unpack(mut values: &[f64], dim: usize) -> Option<Refined> {
    let values = &mut values;
    let &[
        status,
        chi2,
        model_error,
        error_correlation,
        log_evidence,
        ess,
        pareto_k,
        n_evaluations,
        n_finite_draws,
        largest_weight,
    ] = values.split_off(..10)?
    else {
        return None;
    };
    let bits = values.split_off(..(dim + 1).div_ceil(FLAGS))?;
    let flag = |at: usize| bits[at / FLAGS] as u32 >> (at % FLAGS) & 1 == 1;
    let narrowing = values.split_off(..dim)?.to_vec();
    let (cube, mut physical) = (unpack_estimate(values, dim)?, unpack_estimate(values, dim)?);
    physical.summary = values
        .split_off(..dim * Estimate::SUMMARY_PROBABILITIES.len())?
        .to_vec();
    Some(Refined {
        status: *Status::ALL.get(status as usize)?,
        cube,
        physical,
        chi2,
        model_error,
        error_correlation,
        errors_follow_signal: false,
        errors_overstated: flag(dim),
        against_bound: (0..dim).map(flag).collect(),
        narrowing,
        log_evidence,
        ess,
        pareto_k: Some(pareto_k).filter(|k| !k.is_nan()),
        n_evaluations: n_evaluations as usize,
        n_finite_draws: n_finite_draws as usize,
        largest_weight,
    })
}

/// The one solution of a posterior that has no separate ones.
fn whole(mean: &[f64], covariance: &[f64]) -> Solution {
    Solution {
        weight: 1.0,
        mean: mean.to_vec(),
        sd: standard_deviations(covariance, mean.len()),
    }
}

fn pack_estimate(estimate: &Estimate, out: &mut Vec<f64>) {
    let (mean, covariance) = (&estimate.mean, &estimate.covariance);
    out.extend(mean.iter().chain(&estimate.best_fit));
    for (column, values) in covariance.chunks(mean.len()).enumerate() {
        out.extend(&values[..=column]);
    }
    let is_whole = estimate.solutions == [whole(mean, covariance)];
    let separate = if is_whole {
        &[][..]
    } else {
        &estimate.solutions
    };
    out.push(separate.len() as f64);
    for solution in separate {
        out.extend(
            [solution.weight]
                .iter()
                .chain(&solution.mean)
                .chain(&solution.sd),
        );
    }
}

fn unpack_estimate(values: &mut &[f64], dim: usize) -> Option<Estimate> {
    let (mean, best_fit) = values.split_off(..2 * dim)?.split_at(dim);
    let triangle = values.split_off(..dim * (dim + 1) / 2)?;
    let entry = |at: usize| {
        let (low, high) = ((at / dim).min(at % dim), (at / dim).max(at % dim));
        triangle[high * (high + 1) / 2 + low]
    };
    let covariance: Vec<f64> = (0..dim * dim).map(entry).collect();
    let count = *values.split_off_first()? as usize;
    let separate = values.split_off(..count.checked_mul(2 * dim + 1)?)?;
    let solution = |values: &[f64]| Solution {
        weight: values[0],
        mean: values[1..=dim].to_vec(),
        sd: values[dim + 1..].to_vec(),
    };
    let solutions = match count {
        0 => vec![whole(mean, &covariance)],
        _ => separate.chunks(2 * dim + 1).map(solution).collect(),
    };
    Some(Estimate::without_draws(
        mean.to_vec(),
        covariance,
        best_fit.to_vec(),
        solutions,
    ))
}
