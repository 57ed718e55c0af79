//! Several models as one.

use std::ops::Range;

use covariance::{AnyCovariance, Covariance};

use crate::model::Attributes;
use crate::{Component, Error, Gllim};

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The ensemble of these models, which must agree in all but their numbers of components.
    ///
    /// Each of its densities, joint or conditional, is the mean of the members'. Its
    /// [`components`](Self::components) are theirs end to end, with weights divided by their number.
    pub fn ensemble(models: &[Self]) -> Result<Self, Error> {
        let members: Vec<Self> = models.iter().flat_map(Self::members).collect();
        let first = members.first().ok_or(Error::Empty("models"))?;
        if members.len() == 1 {
            return Ok(first.clone());
        }
        let mut attributes = Attributes {
            members: members.iter().map(Self::n_components).collect(),
            degrees_of_freedom: Vec::new(),
            fitted_gammas: Vec::new(),
            ..first.attributes().clone()
        };
        let is_calibrated = members
            .iter()
            .any(|it| !it.attributes().fitted_gammas.is_empty());
        let mut components = Vec::new();
        for member in &members {
            if (member.tails(), member.tied()) != (first.tails(), first.tied()) {
                return Err(Error::Mismatch("an ensemble's models must be of one kind"));
            }
            let degrees = member.degrees_of_freedom().unwrap_or_default();
            attributes.degrees_of_freedom.extend(degrees);
            components.extend_from_slice(member.components());
            if is_calibrated {
                let fitted = &member.attributes().fitted_gammas;
                let gamma = |(k, own): (usize, &Component<G, S>)| {
                    (fitted.get(k).cloned()).unwrap_or_else(|| AnyCovariance::copy_of(&own.gamma))
                };
                (attributes.fitted_gammas)
                    .extend(member.components().iter().enumerate().map(gamma));
            }
        }
        (components.iter_mut()).for_each(|component| component.weight /= members.len() as f64);
        Self::with_attributes(components, attributes)
    }

    /// The number of models in an ensemble, and otherwise 1.
    pub fn n_models(&self) -> usize {
        self.attributes().members.len().max(1)
    }

    /// The models of an ensemble, and otherwise this one.
    pub fn members(&self) -> Vec<Self> {
        let member = |range: Range<usize>| {
            let mut components = self.components()[range.clone()].to_vec();
            (components.iter_mut()).for_each(|each| each.weight *= self.n_models() as f64);
            let degrees = self
                .degrees_of_freedom()
                .map(|all| all[range.clone()].to_vec());
            let attributes = Attributes {
                members: Vec::new(),
                fitted_gammas: self
                    .attributes()
                    .fitted_gammas
                    .get(range)
                    .unwrap_or_default()
                    .to_vec(),
                degrees_of_freedom: degrees.unwrap_or_default(),
                ..self.attributes().clone()
            };
            Self::with_attributes(components, attributes).expect("the ensemble was valid")
        };
        self.member_ranges().into_iter().map(member).collect()
    }
}
