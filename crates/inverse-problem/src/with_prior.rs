//! A model under another prior.

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::{Error, ForwardModel, ModelError, Priors, check_call, evaluate_under, priors_of};

/// A model with some parameters fixed, or given other priors. The rest keep theirs.
///
/// It has a unit cube of its own, and hands physical values to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored<M>")]
#[serde(bound(deserialize = "M: ForwardModel + Deserialize<'de>"))]
pub struct WithPrior<M> {
    model: M,
    prior: Priors,
    /// Where each of the model's own parameters comes from.
    #[serde(skip)]
    sources: Vec<Source>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Fixed(f64),
    Parameter(usize),
}

#[derive(Deserialize)]
struct Stored<M> {
    model: M,
    prior: Priors,
}

impl<M: ForwardModel> TryFrom<Stored<M>> for WithPrior<M> {
    type Error = Error;

    fn try_from(stored: Stored<M>) -> Result<Self, Error> {
        Self::new(stored.model, &stored.prior)
    }
}

impl<M: ForwardModel> WithPrior<M> {
    /// `model`, with `changes` in place of the priors of the same names.
    pub fn new(model: M, changes: &Priors) -> Result<Self, Error> {
        let own = priors_of(&model)?;
        let prior = own.replaced(changes)?;
        let (names, fixed) = (prior.names(), prior.fixed());
        if let Some((name, _)) = own.fixed().iter().find(|own| !fixed.contains(own)) {
            return Err(Error::prior(format!("{name:?} is fixed inside the model")));
        }
        if names.is_empty() {
            return Err(Error::prior("at least one parameter must not be fixed"));
        }
        let source = |name: &String| {
            let value = fixed.iter().find(|(fixed, _)| fixed == name);
            let place = || {
                names
                    .iter()
                    .position(|free| free == name)
                    .map(Source::Parameter)
            };
            value.map(|&(_, value)| Source::Fixed(value)).or_else(place)
        };
        Ok(Self {
            sources: own.names().iter().filter_map(source).collect(),
            model,
            prior,
        })
    }

    /// The model, under its own prior.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// The model's own parameters, with a row for each point.
    fn own_points(&self, x: MatRef<f64>) -> Mat<f64> {
        let mut points = Mat::zeros(x.ncols(), self.sources.len());
        for (mut values, source) in points.col_iter_mut().zip(&self.sources) {
            match *source {
                Source::Fixed(value) => values.fill(value),
                Source::Parameter(i) => values.copy_from(x.row(i).transpose()),
            }
        }
        points
    }
}

impl<M: ForwardModel> ForwardModel for WithPrior<M> {
    fn n_parameters(&self) -> usize {
        self.prior.n_parameters()
    }

    fn n_bands(&self) -> usize {
        self.model.n_bands()
    }

    fn band_names(&self) -> Vec<String> {
        self.model.band_names()
    }

    fn prior(&self) -> Option<&Priors> {
        Some(&self.prior)
    }

    fn given_names(&self) -> &[String] {
        self.model.given_names()
    }

    fn check_given(&self, given: &[f64]) -> Result<(), Error> {
        self.model.check_given(given)
    }

    fn band_positions(&self) -> Option<Mat<f64>> {
        self.model.band_positions()
    }

    fn prefers_large_batches(&self) -> bool {
        self.model.prefers_large_batches()
    }

    fn evaluate_into(&self, x: MatRef<f64>, y: MatMut<f64>) -> Result<(), ModelError> {
        evaluate_under(&self.prior, self, x, y)
    }

    fn evaluate_physical_into(
        &self,
        x: MatRef<f64>,
        given: MatRef<f64>,
        y: MatMut<f64>,
    ) -> Result<(), ModelError> {
        check_call(self, x, given, y.as_ref())?;
        (self.model).evaluate_physical_into(self.own_points(x).transpose(), given, y)
    }

    fn physical_jacobian_into(
        &self,
        x: &[f64],
        given: &[f64],
        mut jacobian: MatMut<f64>,
    ) -> Option<Result<(), ModelError>> {
        let point = self.own_points(MatRef::from_column_major_slice(x, x.len(), 1));
        let point: Vec<f64> = point.row(0).iter().copied().collect();
        let mut own = Mat::zeros(self.n_bands(), point.len());
        let outcome = (self.model).physical_jacobian_into(&point, given, own.as_mut())?;
        for (slopes, source) in own.col_iter().zip(&self.sources) {
            if let Source::Parameter(i) = *source {
                jacobian.as_mut().col_mut(i).copy_from(slopes);
            }
        }
        Some(outcome)
    }
}
