//! Several models as one.

use std::ops::Range;

use covariance::{AnyCovariance, Covariance};

use crate::model::Attributes;
use crate::{Error, Gllim};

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
            fitted_gammas: joined_gammas(&members, |of| &of.fitted_gammas),
            widened_gammas: joined_gammas(&members, |of| &of.widened_gammas),
            choices: Vec::new(),
            ..first.attributes().clone()
        };
        let mut components = Vec::new();
        for member in &members {
            if (member.tails(), member.tied()) != (first.tails(), first.tied()) {
                return Err(Error::Mismatch("an ensemble's models must be of one kind"));
            }
            let degrees = member.degrees_of_freedom().unwrap_or_default();
            attributes.degrees_of_freedom.extend(degrees);
            components.extend_from_slice(member.components());
        }
        (components.iter_mut()).for_each(|component| component.weight /= members.len() as f64);
        Self::with_attributes(components, attributes)
    }

    /// The same components as an ensemble whose members have these numbers of them, as
    /// [`member_sizes`](Self::member_sizes) gave. Each member's weights must have the same total.
    pub fn with_member_sizes(&self, members: Vec<usize>) -> Result<Self, Error> {
        let attributes = Attributes {
            members,
            ..self.attributes().clone()
        };
        Self::with_attributes(self.components().to_vec(), attributes)
    }

    /// The number of models in an ensemble, and otherwise 1.
    pub fn n_models(&self) -> usize {
        self.attributes().members.len().max(1)
    }

    /// The number of components in each of those models.
    pub fn member_sizes(&self) -> Vec<usize> {
        self.member_ranges().iter().map(Range::len).collect()
    }

    /// Whether it is an ensemble that the fit chose to make, of members that may differ in size.
    pub fn is_chosen_ensemble(&self) -> bool {
        self.attributes().choices.len() > 1
    }

    /// The models of an ensemble, and otherwise this one.
    pub fn members(&self) -> Vec<Self> {
        if self.n_models() == 1 {
            return vec![self.clone()];
        }
        let member = |range: Range<usize>| {
            let mut components = self.components()[range.clone()].to_vec();
            (components.iter_mut()).for_each(|each| each.weight *= self.n_models() as f64);
            let all = self.attributes();
            let attributes = Attributes {
                members: Vec::new(),
                degrees_of_freedom: part(&all.degrees_of_freedom, &range),
                fitted_gammas: part(&all.fitted_gammas, &range),
                widened_gammas: part(&all.widened_gammas, &range),
                choices: Vec::new(),
                // One member alone leaves observations farther away.
                distance_allowance: None,
                usual_distances: None,
                ..*all
            };
            Self::with_attributes(components, attributes).expect("the ensemble was valid")
        };
        self.member_ranges().into_iter().map(member).collect()
    }

    /// The ensemble of its own `members`, after more training.
    pub(crate) fn with_members(&self, members: &[Self]) -> Result<Self, Error> {
        let mut joined = Self::ensemble(members)?;
        (joined.attributes_mut().choices).clone_from(&self.attributes().choices);
        Ok(joined)
    }
}

/// Some of a list that has a value for each component, or is empty.
fn part<T: Clone>(all: &[T], range: &Range<usize>) -> Vec<T> {
    all.get(range.clone()).unwrap_or_default().to_vec()
}

/// The members' `lists` end to end. A member that has none gives its own Γs, unless none has one.
fn joined_gammas<G: Covariance, S: Covariance>(
    members: &[Gllim<G, S>],
    list: fn(&Attributes) -> &[AnyCovariance],
) -> Vec<AnyCovariance> {
    let mut joined = Vec::new();
    if members.iter().any(|it| !list(it.attributes()).is_empty()) {
        for member in members {
            let listed = list(member.attributes());
            let own = member.components()[listed.len()..].iter();
            joined.extend_from_slice(listed);
            joined.extend(own.map(|component| AnyCovariance::copy_of(&component.gamma)));
        }
    }
    joined
}
