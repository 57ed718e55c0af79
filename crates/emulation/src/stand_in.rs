//! A function of the emulator's coordinates, as a forward model.

use faer::{Mat, MatMut, MatRef};
use inverse_problem::{ForwardModel, ModelError, Priors};

use crate::error::Error;
use crate::inputs::Inputs;

/// From coordinates (d, n) to values (n, bands).
pub(crate) type OfCoordinates<'a> = dyn Fn(MatRef<f64>) -> Result<Mat<f64>, Error> + Sync + 'a;

pub(crate) struct StandIn<'a> {
    pub inputs: &'a Inputs,
    /// The names of the known inputs.
    pub given_names: &'a [String],
    pub n_bands: usize,
    pub function: &'a OfCoordinates<'a>,
}

impl ForwardModel for StandIn<'_> {
    fn n_parameters(&self) -> usize {
        self.inputs.priors.n_parameters()
    }

    fn n_bands(&self) -> usize {
        self.n_bands
    }

    fn given_names(&self) -> &[String] {
        self.given_names
    }

    fn prior(&self) -> Option<&Priors> {
        Some(&self.inputs.priors)
    }

    fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError> {
        inverse_problem::evaluate_under(&self.inputs.priors, self, x, y)
    }

    fn evaluate_physical_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        mut y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        let coordinates = self.inputs.coordinates(x, given);
        y.copy_from((self.function)(coordinates.as_ref())?.transpose());
        Ok(())
    }
}
