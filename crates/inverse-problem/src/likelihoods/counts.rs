//! Counts: of events, and of successes among trials.

use std::f64::consts::TAU;

use libm::lgamma;
use rand::RngExt;
use rand_distr::Distribution;
use run_control::Stream;
use vecmath::{Simd, Vector, ln};

use super::AnyLikelihood;
use super::independent::{Independent, Term};
use crate::{Band, Error, Likelihood, Row, RowLikelihood, normal};

/// Above this variance the deviance residual is standard normal to within 0.01.
const NORMAL_VARIANCE: f64 = 400.0;

fn check_count(count: f64) -> Result<(), &'static str> {
    match (count >= 0.0, count.fract() == 0.0) {
        (false, _) => Err("a count cannot be negative"),
        (_, false) => Err("a count must be a whole number"),
        _ => Ok(()),
    }
}

/// The log-probability of a count when the Poisson rate equals it.
fn log_peak(count: f64) -> f64 {
    match count {
        0.0 => 0.0,
        ..1e4 => count * count.ln() - count - lgamma(count + 1.0),
        // Stirling's series, where the terms above would cancel.
        _ => -0.5 * (TAU * count).ln() - 1.0 / (12.0 * count),
    }
}

/// Half the Poisson deviance of a count at these rates: rate − count − count · ln(rate / count).
#[derive(Clone, Copy)]
struct Count {
    count: f64,
    reciprocal: f64,
}

impl Count {
    fn new(count: f64) -> Self {
        let reciprocal = 1.0 / count;
        Self { count, reciprocal }
    }

    #[inline(always)]
    fn half_deviance<S: Simd>(self, simd: S, rate: S::F64) -> S::F64 {
        if self.count == 0.0 {
            return rate.keep(simd.zero().le(rate), simd.splat(f64::NAN));
        }
        let ratio = rate * self.reciprocal;
        (ratio - 1.0 - ln(simd, ratio)) * self.count
    }

    fn log_probability(self, rate: f64) -> f64 {
        match self.count {
            0.0 => -rate,
            count => log_peak(count) + count - rate + count * (rate / count).ln(),
        }
    }
}

/// The randomised quantile residual of a count that has this probability. `ratio(k)` is
/// P(k + 1) / P(k). It sums the tail on the far side from the mean, where the terms fall.
fn count_score(
    (count, probability): (f64, f64),
    mean: f64,
    ratio: impl Fn(f64) -> f64,
    rng: &mut Stream,
) -> f64 {
    let (above, mut k, mut term) = (count > mean, count, probability);
    let mut tail = probability * rng.random::<f64>();
    while term > 1e-12 * probability && (above || k > 0.0) {
        (term, k) = match above {
            true => (term * ratio(k), k + 1.0),
            false => (term / ratio(k - 1.0), k - 1.0),
        };
        tail += term;
    }
    normal::quantile(tail) * if above { 1.0 } else { -1.0 }
}

/// y is a Poisson count with the rate f. Levels are not used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Poisson;

impl Term for Count {
    #[inline(always)]
    fn parts<S: Simd>(&self, simd: S, rate: S::F64) -> (S::F64, S::F64) {
        (self.half_deviance(simd, rate), simd.splat(1.0))
    }

    fn peak(&self) -> f64 {
        self.count
    }

    fn normal_score(&self, rate: f64, rng: &mut Stream) -> Option<f64> {
        let observed = (self.count, self.log_probability(rate).exp());
        (rate < NORMAL_VARIANCE).then(|| count_score(observed, rate, |k| rate / (k + 1.0), rng))
    }
}

impl Likelihood for Poisson {
    fn condition(&self, row: &Row, _: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        Independent::boxed(row, |band| (Count::new(band.value), log_peak(band.value)))
    }

    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        check_count(band.value)
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        [band.value + 0.5, (band.value + 1.0).sqrt()]
    }

    fn simulate(&self, values: &mut [f64], _: &[f64], rng: &mut Stream) -> Result<(), Error> {
        for y in values.iter_mut().filter(|rate| **rate != 0.0) {
            *y = rand_distr::Poisson::new(*y).map_or(f64::NAN, |law| law.sample(rng));
        }
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Poisson)
    }
}

/// y is the number of successes, each of probability f. The level is the number of trials.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Binomial;

/// A binomial count is two Poisson counts, given their sum.
struct Trials {
    successes: Count,
    failures: Count,
    trials: f64,
}

impl Term for Trials {
    #[inline(always)]
    fn parts<S: Simd>(&self, simd: S, p: S::F64) -> (S::F64, S::F64) {
        let successes = self.successes.half_deviance(simd, p * self.trials);
        let failures = self.failures.half_deviance(simd, (-p + 1.0) * self.trials);
        (successes + failures, simd.splat(1.0))
    }

    fn peak(&self) -> f64 {
        self.successes.count / self.trials.max(1.0)
    }

    fn normal_score(&self, p: f64, rng: &mut Stream) -> Option<f64> {
        let (n, q) = (self.trials, 1.0 - p);
        let both = self.successes.log_probability(n * p) + self.failures.log_probability(n * q);
        let observed = (self.successes.count, (both - log_peak(n)).exp());
        let ratio = |k: f64| {
            if k < n {
                (n - k) * p / ((k + 1.0) * q)
            } else {
                0.0
            }
        };
        (n * p * q < NORMAL_VARIANCE).then(|| count_score(observed, n * p, ratio, rng))
    }
}

impl Likelihood for Binomial {
    fn condition(&self, row: &Row, _: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        Independent::boxed(row, |band| {
            let (successes, trials) = (band.value, band.level);
            let term = Trials {
                successes: Count::new(successes),
                failures: Count::new(trials - successes),
                trials,
            };
            (
                term,
                log_peak(successes) + log_peak(trials - successes) - log_peak(trials),
            )
        })
    }

    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        check_count(band.value)?;
        check_count(band.level).map_err(|_| "its number of trials must be a whole number")?;
        match band.value <= band.level {
            true => Ok(()),
            false => Err("a count cannot exceed its number of trials"),
        }
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        // The mean and sd under Jeffreys' prior.
        let p = (band.value + 0.5) / (band.level + 1.0);
        [p, (p * (1.0 - p) / (band.level + 2.0)).sqrt()]
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        for &trials in levels {
            let whole = check_count(trials).is_ok() && trials < 1e15;
            crate::checks::require(whole, "the number of trials", "a whole number", trials)?;
        }
        for (y, &trials) in values.iter_mut().zip(levels.iter().cycle()) {
            let law = rand_distr::Binomial::new(trials as u64, *y);
            *y = law.map_or(f64::NAN, |law| law.sample(rng) as f64);
        }
        Ok(())
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(AnyLikelihood::Binomial)
    }
}
