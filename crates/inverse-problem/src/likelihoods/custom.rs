//! A closure as a likelihood.

use std::fmt;
use std::sync::Arc;

use faer::MatRef;

use super::independent::check_shape;
use crate::{Error, Likelihood, ModelError, Row, RowLikelihood};

type Function = dyn Fn(MatRef<f64>, &[f64], &mut [f64]) -> Result<(), ModelError> + Send + Sync;

/// A log-likelihood of your own. It has no residuals, so it has no misfit test, and it cannot
/// simulate. Implement [`Likelihood`] to have both.
#[derive(Clone)]
pub struct CustomLikelihood(Arc<Function>);

impl CustomLikelihood {
    /// `function(predicted, observed, out)` reads a row of predictions for each point (n, D) and
    /// one observation (D), with NaN in its missing bands. It writes n log-likelihoods.
    pub fn new(
        function: impl Fn(MatRef<f64>, &[f64], &mut [f64]) -> Result<(), ModelError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self(Arc::new(function))
    }
}

impl fmt::Debug for CustomLikelihood {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("CustomLikelihood")
    }
}

struct Conditioned<'a> {
    function: &'a Function,
    observed: Vec<f64>,
}

impl Likelihood for CustomLikelihood {
    fn condition(&self, row: &Row, _: f64) -> Result<Box<dyn RowLikelihood + '_>, Error> {
        let mut observed = vec![f64::NAN; row.n_bands];
        (row.bands.iter()).for_each(|band| observed[band.index] = band.value);
        let function = &*self.0;
        Ok(Box::new(Conditioned { function, observed }))
    }
}

impl RowLikelihood for Conditioned<'_> {
    fn log_likelihood(&self, predicted: MatRef<f64>, out: &mut [f64]) -> Result<(), Error> {
        check_shape(predicted, self.observed.len(), out)?;
        (self.function)(predicted, &self.observed, out).map_err(Error::Likelihood)?;
        // A function that skips missing bands, as `nansum` does, would skip failed predictions too.
        let bands = predicted.col_iter().zip(&self.observed);
        for (values, _) in bands.filter(|(_, observed)| !observed.is_nan()) {
            let failed = out
                .iter_mut()
                .zip(values.iter())
                .filter(|(_, f)| f.is_nan());
            failed.for_each(|(out, _)| *out = f64::NAN);
        }
        if out.contains(&f64::INFINITY) {
            return Err(Error::Likelihood("it returned +infinity".into()));
        }
        (out.iter_mut()).for_each(|value| *value = value.max(f64::NEG_INFINITY));
        Ok(())
    }
}
