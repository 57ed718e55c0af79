//! A choice of model at run time.

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::{Geometry, Hapke, Shkuratov, TestModel};
use crate::{ForwardModel, ModelError};

/// Any of the models that can be saved and loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BuiltIn {
    /// See [`TestModel`].
    Test(TestModel),
    /// See [`Hapke`].
    Hapke(Hapke),
    /// See [`Shkuratov`].
    Shkuratov(Shkuratov),
}

impl BuiltIn {
    /// `test`, `hapke` or `shkuratov`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Test(_) => "test",
            Self::Hapke(_) => "hapke",
            Self::Shkuratov(_) => "shkuratov",
        }
    }

    /// The geometry of each band, for the models that have them.
    pub fn geometries(&self) -> Option<&[Geometry]> {
        match self {
            Self::Test(_) => None,
            Self::Hapke(model) => Some(model.geometries()),
            Self::Shkuratov(model) => Some(model.geometries()),
        }
    }

    fn inner(&self) -> &dyn ForwardModel {
        match self {
            Self::Test(model) => model,
            Self::Hapke(model) => model,
            Self::Shkuratov(model) => model,
        }
    }
}

impl From<TestModel> for BuiltIn {
    fn from(model: TestModel) -> Self {
        Self::Test(model)
    }
}

impl From<Hapke> for BuiltIn {
    fn from(model: Hapke) -> Self {
        Self::Hapke(model)
    }
}

impl From<Shkuratov> for BuiltIn {
    fn from(model: Shkuratov) -> Self {
        Self::Shkuratov(model)
    }
}

impl ForwardModel for BuiltIn {
    fn n_parameters(&self) -> usize {
        self.inner().n_parameters()
    }

    fn n_bands(&self) -> usize {
        self.inner().n_bands()
    }

    fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError> {
        self.inner().evaluate_into(x, y)
    }

    fn jacobian_into(&self, x: &[f64], jacobian: MatMut<f64>) -> Option<Result<(), ModelError>> {
        self.inner().jacobian_into(x, jacobian)
    }

    fn parameter_names(&self) -> Vec<String> {
        self.inner().parameter_names()
    }

    fn to_physical(&self, parameter: usize, unit: f64) -> f64 {
        self.inner().to_physical(parameter, unit)
    }

    fn to_unit(&self, parameter: usize, physical: f64) -> f64 {
        self.inner().to_unit(parameter, physical)
    }

    fn to_physical_in_place(&self, parameter: usize, values: &mut [f64]) {
        self.inner().to_physical_in_place(parameter, values);
    }
}
