//! A choice of model at run time.

use faer::{MatMut, MatRef};
use inverse_problem::{Error, ForwardModel, ModelError, Priors, WithPrior};
use photometry::{Geometry, Hapke, Shkuratov};
use serde::{Deserialize, Serialize};

use super::TestModel;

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
    /// One of the others under another prior: see [`with_prior`](Self::with_prior).
    WithPrior(Box<WithPrior<Self>>),
}

impl BuiltIn {
    /// The same model, with `changes` in place of the priors or fixed values of the same names.
    pub fn with_prior(&self, changes: &Priors) -> Result<Self, Error> {
        let prior = inverse_problem::priors_of(self)?.replaced(changes)?;
        if let Self::Hapke(_) = self.base() {
            Hapke::check_prior(&prior)?;
        }
        if self.base().prior() == Some(&prior) {
            return Ok(self.base().clone());
        }
        Ok(Self::WithPrior(Box::new(WithPrior::new(
            self.base().clone(),
            &prior,
        )?)))
    }

    /// The model under its own prior.
    pub fn base(&self) -> &Self {
        match self {
            Self::WithPrior(model) => model.model().base(),
            _ => self,
        }
    }

    /// `test`, `hapke` or `shkuratov`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Test(_) => "test",
            Self::Hapke(_) => "hapke",
            Self::Shkuratov(_) => "shkuratov",
            Self::WithPrior(model) => model.model().name(),
        }
    }

    /// The geometry of each band, for the models in which all observations share them.
    pub fn geometries(&self) -> Option<&[Geometry]> {
        match self {
            Self::Test(_) => None,
            Self::Hapke(model) => Some(model.geometries()),
            Self::Shkuratov(model) => Some(model.geometries()),
            Self::WithPrior(model) => model.model().geometries(),
        }
        .filter(|geometries| !geometries.is_empty())
    }

    fn inner(&self) -> &dyn ForwardModel {
        match self {
            Self::Test(model) => model,
            Self::Hapke(model) => model,
            Self::Shkuratov(model) => model,
            Self::WithPrior(model) => &**model,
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

    fn prior(&self) -> Option<&Priors> {
        self.inner().prior()
    }

    fn band_positions(&self) -> Option<faer::Mat<f64>> {
        self.inner().band_positions()
    }

    fn given_names(&self) -> &[String] {
        self.inner().given_names()
    }

    fn check_given(&self, given: &[f64]) -> Result<(), Error> {
        self.inner().check_given(given)
    }

    fn evaluate_physical_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        self.inner().evaluate_physical_into(x, given, y)
    }

    fn evaluate_given_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        self.inner().evaluate_given_into(x, given, y)
    }
}
