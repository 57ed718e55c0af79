//! A choice of likelihood at run time.

use std::fmt;
use std::str::FromStr;

use run_control::Stream;

use super::{
    AnyLikelihood, Binomial, Correlated, Gaussian, LogNormal, Poisson, Relative, Rician, Student,
};
use crate::{Band, Error, Likelihood, Row, RowLikelihood};

impl AnyLikelihood {
    /// From a kind, such as `student`, and its own numbers.
    pub fn from_numbers(kind: &str, numbers: &[f64]) -> Result<Self, Error> {
        Ok(
            match (
                kind.to_lowercase().replace(['-', '_'], "").as_str(),
                numbers,
            ) {
                ("gaussian" | "normal", []) => Self::Gaussian,
                ("relative", &[fraction]) => Self::Relative(Relative::new(fraction)?),
                ("correlated", [_, ..]) => Self::Correlated(Correlated::new(numbers.to_vec())?),
                ("lognormal", []) => Self::LogNormal,
                ("student", []) => Self::Student(Student::new(4.0)?),
                ("student", &[df]) => Self::Student(Student::new(df)?),
                ("rician", []) => Self::Rician,
                ("poisson", []) => Self::Poisson,
                ("binomial", []) => Self::Binomial,
                _ => {
                    return Err(unknown(format_args!(
                        "{kind} with {} numbers",
                        numbers.len()
                    )));
                }
            },
        )
    }

    fn inner(&self) -> &dyn Likelihood {
        match self {
            Self::Gaussian => &Gaussian,
            Self::Relative(noise) => noise,
            Self::Correlated(noise) => noise,
            Self::LogNormal => &LogNormal,
            Self::Student(noise) => noise,
            Self::Rician => &Rician,
            Self::Poisson => &Poisson,
            Self::Binomial => &Binomial,
        }
    }
}

fn unknown(found: impl fmt::Debug) -> Error {
    let forms =
        "gaussian, relative:FRACTION, log-normal, student[:DF], rician, poisson or binomial";
    Error::setting("the likelihood", forms, found)
}

impl FromStr for AnyLikelihood {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once(':') {
            None => Self::from_numbers(text, &[]),
            Some((kind, number)) => {
                Self::from_numbers(kind, &[number.trim().parse().map_err(|_| unknown(text))?])
            }
        }
    }
}

impl fmt::Display for AnyLikelihood {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Relative(noise) => return write!(formatter, "relative:{}", f64::from(*noise)),
            Self::Student(noise) => return write!(formatter, "student:{}", f64::from(*noise)),
            Self::Gaussian => "gaussian",
            Self::Correlated(_) => "correlated",
            Self::LogNormal => "log-normal",
            Self::Rician => "rician",
            Self::Poisson => "poisson",
            Self::Binomial => "binomial",
        })
    }
}

impl Likelihood for AnyLikelihood {
    fn condition(&self, row: &Row, model_error: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        self.inner().condition(row, model_error)
    }

    fn check(&self, n_bands: usize) -> Result<(), Error> {
        self.inner().check(n_bands)
    }

    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        self.inner().check_value(band)
    }

    fn is_gaussian(&self) -> bool {
        self.inner().is_gaussian()
    }

    fn takes_model_error(&self) -> bool {
        self.inner().takes_model_error()
    }

    fn needs_level(&self) -> bool {
        self.inner().needs_level()
    }

    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        self.inner().gaussian_approximation(band)
    }

    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        self.inner().simulate(values, levels, rng)
    }

    fn stored(&self) -> Option<AnyLikelihood> {
        Some(self.clone())
    }
}
