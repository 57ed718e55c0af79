//! A choice of prior at run time.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{
    Albedo, AnyPrior, Beta, Dirichlet, Gamma, LogNormal, LogUniform, MultivariateNormal, Normal,
    Periodic, Tabulated, TruncatedNormal, Uniform,
};
use crate::{Error, Prior};

const FORMS: &str = "a number, LOW:HIGH, uniform:LOW,HIGH, log-uniform:LOW,HIGH, \
    periodic:LOW,HIGH, normal:MEAN,SD, truncated-normal:MEAN,SD,LOW,HIGH, log-normal:MU,SIGMA, \
    beta:A,B[,LOW,HIGH], gamma:SHAPE,SCALE, dirichlet:ALPHA,… or \
    multivariate-normal:MEAN,…,COVARIANCE,…";

impl AnyPrior {
    /// From a kind, such as `log-normal`, and its arguments end to end.
    pub fn from_numbers(kind: &str, numbers: &[f64]) -> Result<Self, Error> {
        // k + k² numbers have the whole square root k.
        let size = numbers.len().isqrt();
        Ok(
            match (
                kind.to_lowercase().replace(['-', '_'], "").as_str(),
                numbers,
            ) {
                ("fixed", &[value]) => Self::Fixed(value),
                ("uniform", &[low, high]) => Self::Uniform { low, high },
                ("loguniform", &[low, high]) => Self::LogUniform { low, high },
                ("periodic", &[low, high]) => Self::Periodic { low, high },
                ("normal", &[mean, sd]) => Self::Normal { mean, sd },
                ("truncatednormal", &[mean, sd, low, high]) => Self::TruncatedNormal {
                    mean,
                    sd,
                    low: (low != f64::NEG_INFINITY).then_some(low),
                    high: (high != f64::INFINITY).then_some(high),
                },
                ("lognormal", &[mu, sigma]) => Self::LogNormal { mu, sigma },
                ("beta", &[a, b]) => return Self::from_numbers(kind, &[a, b, 0.0, 1.0]),
                ("beta", &[a, b, low, high]) => Self::Beta { a, b, low, high },
                ("gamma", &[shape, scale]) => Self::Gamma { shape, scale },
                ("dirichlet", alpha) => Self::Dirichlet {
                    alpha: alpha.to_vec(),
                },
                ("multivariatenormal", _) => Self::MultivariateNormal {
                    mean: numbers[..size].to_vec(),
                    covariance: numbers[size..].to_vec(),
                },
                _ => {
                    let found = format_args!("{kind} with {} numbers", numbers.len());
                    return Err(Error::setting("a prior", FORMS, found));
                }
            },
        )
    }

    /// Its kind, and its arguments end to end. A table has none.
    pub fn to_numbers(&self) -> (&'static str, Vec<f64>) {
        match self.clone() {
            Self::Fixed(value) => ("fixed", vec![value]),
            Self::Uniform { low, high } => ("uniform", vec![low, high]),
            Self::Linear { start, end } => ("uniform", vec![start.min(end), start.max(end)]),
            Self::LogUniform { low, high } => ("log-uniform", vec![low, high]),
            Self::Periodic { low, high } => ("periodic", vec![low, high]),
            Self::Albedo => ("beta", vec![1.0, 0.5]),
            Self::Normal { mean, sd } => ("normal", vec![mean, sd]),
            Self::TruncatedNormal {
                mean,
                sd,
                low,
                high,
            } => {
                let [low, high] = open_bounds(low, high);
                ("truncated-normal", vec![mean, sd, low, high])
            }
            Self::LogNormal { mu, sigma } => ("log-normal", vec![mu, sigma]),
            Self::Beta { a, b, low, high } => ("beta", vec![a, b, low, high]),
            Self::Gamma { shape, scale } => ("gamma", vec![shape, scale]),
            Self::MultivariateNormal { mean, covariance } => {
                ("multivariate-normal", [mean, covariance].concat())
            }
            Self::Dirichlet { alpha } => ("dirichlet", alpha),
            Self::Tabulated(_) => ("tabulated", Vec::new()),
        }
    }

    /// The prior itself. A fixed value is not one: see [`Priors::with_stored`](crate::Priors::with_stored).
    pub fn build(self) -> Result<Arc<dyn Prior>, Error> {
        Ok(match self {
            Self::Fixed(_) => return Err(Error::prior("a fixed value is not a distribution")),
            Self::Uniform { low, high } => Arc::new(Uniform::new(low, high)?),
            Self::Linear { start, end } => Arc::new(Uniform::linear(start, end)?),
            Self::LogUniform { low, high } => Arc::new(LogUniform::new(low, high)?),
            Self::Periodic { low, high } => Arc::new(Periodic::new(low, high)?),
            Self::Albedo => Arc::new(Albedo),
            Self::Normal { mean, sd } => Arc::new(Normal::new(mean, sd)?),
            Self::TruncatedNormal {
                mean,
                sd,
                low,
                high,
            } => {
                let [low, high] = open_bounds(low, high);
                Arc::new(TruncatedNormal::new(mean, sd, low, high)?)
            }
            Self::LogNormal { mu, sigma } => Arc::new(LogNormal::new(mu, sigma)?),
            Self::Beta { a, b, low, high } => Arc::new(Beta::new(a, b, low, high)?),
            Self::Gamma { shape, scale } => Arc::new(Gamma::new(shape, scale)?),
            Self::MultivariateNormal { mean, covariance } => {
                Arc::new(MultivariateNormal::new(mean, covariance)?)
            }
            Self::Dirichlet { alpha } => Arc::new(Dirichlet::new(alpha)?),
            Self::Tabulated(table) => Arc::new(Tabulated::try_from(table)?),
        })
    }
}

fn open_bounds(low: Option<f64>, high: Option<f64>) -> [f64; 2] {
    [
        low.unwrap_or(f64::NEG_INFINITY),
        high.unwrap_or(f64::INFINITY),
    ]
}

impl FromStr for AnyPrior {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (kind, numbers) = match text.split_once(':') {
            None => ("fixed", text),
            Some((low, _)) if low.trim().parse::<f64>().is_ok() => ("uniform", text),
            Some(named) => named,
        };
        let numbers = numbers.split([',', ':']).map(|part| part.trim().parse());
        let numbers: Result<Vec<f64>, _> = numbers.collect();
        let numbers = numbers.map_err(|_| Error::setting("a prior", FORMS, text))?;
        Self::from_numbers(kind.trim(), &numbers)
    }
}

impl fmt::Display for AnyPrior {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (kind, numbers) = self.to_numbers();
        let numbers: Vec<String> = numbers.iter().map(f64::to_string).collect();
        match kind {
            "fixed" | "uniform" => formatter.write_str(&numbers.join(":")),
            _ if numbers.is_empty() => formatter.write_str(kind),
            _ => write!(formatter, "{kind}:{}", numbers.join(",")),
        }
    }
}
