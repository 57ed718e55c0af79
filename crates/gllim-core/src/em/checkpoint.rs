//! The state of an unfinished fit.

use covariance::{AnyCovariance, Covariance};
use serde::{Deserialize, Serialize};

use crate::model::Choice;
use crate::recipe::{Open, Recipe};
use crate::{Error, Fit, Gllim, Start, Summary};

/// An unfinished fit, from which [`fit_with_checkpoints`](crate::FitSettings::fit_with_checkpoints)
/// goes on to the same model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "Gllim<G, S>: Deserialize<'de>"))]
pub struct Checkpoint<G = AnyCovariance, S = AnyCovariance> {
    /// Of all the samples, outliers too.
    pub(super) summary: Summary,
    pub(super) seed: u64,
    #[serde(default)]
    pub(super) joint_start: bool,
    #[serde(default)]
    pub(super) choices: Vec<Choice>,
    /// The finished members of an ensemble.
    #[serde(default = "Vec::new")]
    pub(super) members: Vec<Fit<G, S>>,
    /// The final likelihood of each finished start.
    pub(super) finished: Vec<f64>,
    pub(super) best: Option<Fit<G, S>>,
    pub(super) current: Fit<G, S>,
}

impl<G, S> Checkpoint<G, S> {
    /// The start that is being run, as far as it has come.
    pub fn current(&self) -> &Fit<G, S> {
        &self.current
    }
}

impl<G: Covariance, S: Covariance> Checkpoint<G, S> {
    /// The same, with each fit converted.
    pub(crate) fn map<H, T>(
        self,
        convert: &dyn Fn(Fit<G, S>) -> Result<Fit<H, T>, Error>,
    ) -> Result<Checkpoint<H, T>, Error> {
        Ok(Checkpoint {
            summary: self.summary,
            seed: self.seed,
            joint_start: self.joint_start,
            choices: self.choices,
            members: self
                .members
                .into_iter()
                .map(convert)
                .collect::<Result<_, _>>()?,
            finished: self.finished,
            best: self.best.map(convert).transpose()?,
            current: convert(self.current)?,
        })
    }
}

impl Checkpoint {
    /// `recipe`, with what the fit had chosen for itself.
    pub(crate) fn recipe(
        &self,
        recipe: &Recipe,
        open: Open,
        summary: &Summary,
    ) -> Result<Recipe, Error> {
        let Fit { model, report } = &self.current;
        let components = model.n_components() + report.n_dropped();
        let mut resumed = recipe.with_choices(&self.choices);
        if !resumed.has_unlike_members() {
            (resumed.components, resumed.hidden) = (components, Some(model.n_hidden()));
        }
        // Older checkpoints do not list the choices.
        if self.choices.is_empty() {
            if open.sigma && model.sigma_structure().is_diagonal() {
                resumed.sigma = model.sigma_structure().into();
            }
            if let (true, &Start::KMeans { iterations }) = (self.joint_start, &recipe.start) {
                resumed.start = Start::Joint { iterations };
            }
        }
        let current = resumed.member(self.members.len());
        let same_settings = self.seed == recipe.seed
            && self.members.len() < resumed.n_models
            && model.gamma_structure() == current.gamma.kind
            && model.sigma_structure() == current.sigma.kind
            && (model.tails(), model.tied()) == (recipe.tails, recipe.tied)
            && (open.components || recipe.components == components)
            && (open.sigma || recipe.sigma.kind == current.sigma.kind)
            && (open.models || !resumed.has_unlike_members())
            && recipe.hidden.is_none_or(|given| given == model.n_hidden());
        if !same_settings {
            return Err(Error::Mismatch(
                "the checkpoint was made with other settings",
            ));
        }
        if !self.summary.resembles(summary) {
            return Err(Error::Mismatch("the checkpoint was made from other data"));
        }
        Ok(resumed)
    }
}
