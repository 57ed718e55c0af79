//! The law of an observation given the model's prediction, and the laws that come with the crate.
//!
//! In their formulas, y is the measured value, f the prediction, and σ the value's [level](crate::Noise).

mod any;
mod correlated;
mod counts;
mod custom;
mod gaussian;
mod independent;
mod rician;
mod student;

pub use correlated::Correlated;
pub use counts::{Binomial, Poisson};
pub use custom::CustomLikelihood;
pub use gaussian::{Gaussian, LogNormal, Relative};
pub use rician::Rician;
pub use student::Student;

use std::fmt::Debug;

use faer::{MatMut, MatRef};
use run_control::Stream;
use serde::{Deserialize, Serialize};

use crate::{Band, Error, Row};

/// A noise model. Each value's own level comes from [`Noise`](crate::Noise).
pub trait Likelihood: Debug + Send + Sync {
    /// Prepares the likelihood of one observation, whose values have passed
    /// [`check_value`](Self::check_value). `model_error` is the sd of a further independent
    /// error, and is 0 unless the likelihood [takes one](Self::takes_model_error).
    fn condition(&self, row: &Row, model_error: f64) -> Result<Box<dyn RowLikelihood + '_>, Error>;

    /// Refuses a number of bands that it cannot describe.
    fn check(&self, n_bands: usize) -> Result<(), Error> {
        let _ = n_bands;
        Ok(())
    }

    /// Says why a value cannot have been measured, such as "a count cannot be negative".
    fn check_value(&self, band: &Band) -> Result<(), &'static str> {
        let _ = band;
        Ok(())
    }

    /// Whether the noise is independent and Gaussian, with the level as its sd. GLLiM's closed
    /// form then applies.
    fn is_gaussian(&self) -> bool {
        false
    }

    /// Whether a model error can be added to the noise.
    fn takes_model_error(&self) -> bool {
        false
    }

    /// Whether the levels, or the model error in their place, are all that sets the size of the
    /// noise. If not, [`Noise::None`](crate::Noise::None) does not mean that it is unknown.
    fn needs_level(&self) -> bool {
        false
    }

    /// The mean and sd of a Gaussian in the *prediction* that resembles this band's likelihood.
    /// It only guides proposals.
    fn gaussian_approximation(&self, band: &Band) -> [f64; 2] {
        [band.value, band.level]
    }

    /// Replaces predictions by noisy measurements. `values` holds whole points end to end, and
    /// `levels` one level for each band. A prediction that the law cannot have gives NaN.
    fn simulate(&self, values: &mut [f64], levels: &[f64], rng: &mut Stream) -> Result<(), Error> {
        let _ = (values, levels, rng);
        Err(Error::CannotSimulate)
    }

    /// Its form in files, if it has one.
    fn stored(&self) -> Option<AnyLikelihood> {
        None
    }
}

/// The likelihood of one observation.
///
/// `predicted` is (n, D), with a **row** for each point and all D bands, missing or not. Any
/// strides work, and contiguous columns are fastest.
pub trait RowLikelihood: Send + Sync {
    /// Fills `out` (n) with ln p(y | prediction), constants included. It is −∞, never NaN, where
    /// a prediction is NaN or impossible.
    fn log_likelihood(&self, predicted: MatRef<f64>, out: &mut [f64]) -> Result<(), Error>;

    /// The constant c in ln p = c − ½ Σ r² over the [`residuals`](Self::residuals), which holds
    /// exactly. `None` if there are no residuals, and so no Gauss–Newton step or misfit test.
    fn saturated(&self) -> Option<f64> {
        None
    }

    /// Whether [`residuals`](Self::residuals) and [`normal_scores`](Self::normal_scores) exist.
    fn has_residuals(&self) -> bool {
        self.saturated().is_some()
    }

    /// Fills `out` (n, bands that are not missing) with whitened or deviance residuals, which
    /// rise with the prediction. They are not finite where the likelihood is zero.
    fn residuals(&self, predicted: MatRef<f64>, mut out: MatMut<f64>) {
        let _ = predicted;
        out.fill(f64::NAN);
    }

    /// For the misfit test: fills `out` (bands that are not missing) with values that are
    /// independent and standard normal if `predicted` (D) is the truth. Deviance residuals are
    /// not, for small counts or heavy tails; these are quantile residuals, which `rng` spreads
    /// over each count's share of probability (Dunn and Smyth 1996).
    fn normal_scores(&self, predicted: &[f64], rng: &mut Stream, out: &mut [f64]) {
        let _ = rng;
        let bands = out.len();
        self.residuals(
            MatRef::from_column_major_slice(predicted, 1, predicted.len()),
            MatMut::from_column_major_slice_mut(out, 1, bands),
        );
    }
}

/// Any of the likelihoods that can be saved and loaded.
///
/// As text it is `gaussian`, `relative:FRACTION`, `log-normal`, `student:DF`, `rician`, `poisson`
/// or `binomial`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum AnyLikelihood {
    #[default]
    Gaussian,
    Relative(Relative),
    Correlated(Correlated),
    LogNormal,
    Student(Student),
    Rician,
    Poisson,
    Binomial,
}
