//! The law and the size of the observations' errors.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use gllim::inverse_problem::likelihoods::{AnyLikelihood, Correlated};
use gllim_io::{ReadOptions, Table, Wanted};

use crate::Outcome;

#[derive(Args, Default)]
#[command(next_help_heading = "Noise")]
pub struct Errors {
    /// The standard deviation, or the likelihood's own level: a number, or a file with one row or a row for each observation
    #[arg(long, value_name = "SD|FILE")]
    pub noise: Option<NoiseOption>,
    /// gaussian, relative:FRACTION, log-normal, student[:DF], rician, poisson or binomial [default: gaussian]
    #[arg(long, value_name = "NAME")]
    likelihood: Option<AnyLikelihood>,
    /// The covariance matrix of Gaussian errors that are correlated between bands
    #[arg(long, value_name = "FILE", conflicts_with = "likelihood")]
    pub covariance: Option<PathBuf>,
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
            Err(_) => Ok(Self::File(text.into())),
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

    /// For a model with this many bands.
    pub fn likelihood(&self, bands: usize) -> Outcome<AnyLikelihood> {
        let Some(path) = &self.covariance else {
            return Ok(self.likelihood.clone().unwrap_or_default());
        };
        let wanted = Wanted {
            width: Some(bands),
            ..Wanted::default()
        };
        let table = Table::open(path, &wanted, &ReadOptions::default())?;
        let selection = table.selection(table.by_position(bands)?, false);
        let rows = table
            .read(selection)?
            .next_block(bands + 1)?
            .unwrap_or_default();
        if rows.len != bands {
            let path = path.display();
            return Err(
                format!("{path}: a covariance needs a row for each of the {bands} bands").into(),
            );
        }
        Ok(AnyLikelihood::Correlated(Correlated::new(rows.values)?))
    }
}
