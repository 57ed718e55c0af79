//! The law and the size of the observations' errors.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use clap::Args;
use gllim::inverse_problem::Likelihood;
use gllim::inverse_problem::likelihoods::{AnyLikelihood, Correlated, Gaussian};
use gllim_io::RowReader;

use crate::{Context, NO_PYTHON, Outcome};

#[derive(Args, Default)]
#[command(next_help_heading = "Noise")]
pub struct Errors {
    /// The standard deviation, or the likelihood's own level: a number, or a file with one row or a row for each observation
    #[arg(long, value_name = "SD|FILE")]
    pub noise: Option<NoiseOption>,
    /// gaussian, relative:FRACTION, log-normal, student[:DF], rician, poisson, binomial or FILE.py:NAME [default: gaussian]
    #[arg(long, value_name = "NAME")]
    likelihood: Option<LikelihoodOption>,
    /// The covariance matrix of Gaussian errors that are correlated between bands
    #[arg(long, value_name = "FILE", conflicts_with = "likelihood")]
    pub covariance: Option<PathBuf>,
}

#[derive(Clone)]
enum LikelihoodOption {
    BuiltIn(AnyLikelihood),
    /// `FILE.py:NAME`
    Python(String),
}

impl FromStr for LikelihoodOption {
    type Err = gllim::inverse_problem::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.contains(".py:") {
            true => Ok(Self::Python(text.to_owned())),
            false => text.parse().map(Self::BuiltIn),
        }
    }
}

#[derive(Clone)]
pub enum NoiseOption {
    Level(f64),
    File(PathBuf),
}

impl FromStr for NoiseOption {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse::<f64>() {
            Ok(sd) if sd.is_finite() && sd >= 0.0 => Ok(Self::Level(sd)),
            Ok(_) => Err("a standard deviation is finite and not negative"),
            Err(_) if text == "-" || Path::new(text).exists() => Ok(Self::File(text.into())),
            Err(_) => Err("it is neither a number, such as 0.002, nor a file"),
        }
    }
}

impl Errors {
    pub fn noise_file(&mut self) -> Option<&mut PathBuf> {
        match &mut self.noise {
            Some(NoiseOption::File(path)) => Some(path),
            _ => None,
        }
    }

    pub fn python_likelihood(&self) -> Option<&str> {
        match &self.likelihood {
            Some(LikelihoodOption::Python(name)) => Some(name),
            _ => None,
        }
    }

    /// For the observations that `bands` reads.
    pub fn likelihood(&self, bands: &RowReader, context: &Context) -> Outcome<Arc<dyn Likelihood>> {
        let Some(path) = &self.covariance else {
            return Ok(match &self.likelihood {
                None => Arc::new(Gaussian),
                Some(LikelihoodOption::BuiltIn(likelihood)) => Arc::new(likelihood.clone()),
                Some(LikelihoodOption::Python(_)) => {
                    context.python_likelihood.clone().ok_or(NO_PYTHON)?
                }
            });
        };
        Ok(Arc::new(Correlated::new(bands.read_covariance(path)?)?))
    }
}
