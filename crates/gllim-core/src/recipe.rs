//! Everything that decides one run of EM, whatever the types of its covariances.

use covariance::{Covariance, CovarianceKind, Floor, ScatterSum};
use faer::Mat;

use crate::error::in_covariance;
use crate::maximisation::{Family, Maximiser};
use crate::model::Choice;
use crate::{EmSettings, Error, FitSettings, Gllim, Start, Summary, Tails, Tied};

/// What the caller left open, besides L_w.
#[derive(Clone, Copy)]
pub(crate) struct Open {
    pub components: bool,
    pub sigma: bool,
    pub models: bool,
}

#[derive(Clone)]
pub(crate) struct Recipe {
    pub components: usize,
    /// `None` leaves the choice to the first start.
    pub hidden: Option<usize>,
    /// Whether the caller left L_w to the fit, which may then add factors as it sees fit.
    pub free_factors: bool,
    pub gamma: Family,
    pub sigma: Family,
    pub tails: Tails,
    pub tied: Tied,
    pub start: Start,
    pub n_init: usize,
    pub n_models: usize,
    pub seed: u64,
    pub em: EmSettings,
    /// Nothing, or what the fit chose: for all the members, or for each.
    pub choices: Vec<Choice>,
}

impl Recipe {
    /// With one component, if the settings leave K open.
    pub fn of<G: Covariance, S: Covariance>(settings: &FitSettings<G, S>) -> Self {
        Self {
            components: settings.given_components().unwrap_or(1),
            hidden: settings.n_hidden,
            free_factors: settings.n_hidden.is_none(),
            gamma: Family::of::<G>(&settings.gamma),
            sigma: Family::of::<S>(&settings.sigma),
            tails: settings.tails,
            tied: settings.tied,
            start: settings.start.clone(),
            n_init: settings.n_init,
            n_models: settings.n_models,
            seed: settings.seed,
            em: settings.em,
            choices: Vec::new(),
        }
    }

    /// What would give a model like this one after more EM, which undoes any smoothing.
    pub fn like(model: &Gllim, (gamma, sigma): (Family, Family), em: &EmSettings) -> Self {
        let recipe = Self {
            components: model.member_sizes()[0],
            hidden: Some(model.n_hidden()),
            free_factors: false,
            gamma,
            sigma,
            tails: model.tails(),
            tied: model.tied(),
            n_models: model.n_models(),
            em: *em,
            ..Self::of(&<FitSettings>::default())
        };
        let unsmoothed = |choice: &Choice| Choice {
            smoothing: 0.0,
            ..*choice
        };
        let choices = model.attributes().choices.iter();
        recipe.with_choices(&Vec::from_iter(choices.map(unsmoothed)))
    }

    /// The same with one choice for every member, or with a member for each of several. An
    /// ensemble of those has the K of its largest member.
    pub fn with_choices(&self, choices: &[Choice]) -> Self {
        let chosen = match choices {
            [] => self.clone(),
            [only] => self.with_choice(only),
            _ => Self {
                components: choices.iter().fold(1, |most, it| most.max(it.components)),
                n_models: choices.len(),
                ..self.clone()
            },
        };
        Self {
            choices: choices.to_vec(),
            ..chosen
        }
    }

    fn with_choice(&self, choice: &Choice) -> Self {
        let mut chosen = Self {
            components: choice.components,
            hidden: choice.hidden.or(self.hidden),
            ..self.clone()
        };
        if choice.isotropic {
            chosen.sigma = CovarianceKind::Iso.into();
        }
        if let (true, &Start::KMeans { iterations }) = (choice.joint_start, &self.start) {
            chosen.start = Start::Joint { iterations };
        }
        chosen
    }

    pub fn has_unlike_members(&self) -> bool {
        self.choices.len() > 1
    }

    /// What member number `index` is fitted by.
    pub fn member(&self, index: usize) -> Self {
        match self.choices.get(index) {
            Some(choice) if self.has_unlike_members() => self.with_choice(choice),
            _ => self.clone(),
        }
    }

    pub fn smooths(&self) -> bool {
        self.choices.iter().any(|choice| choice.smoothing > 0.0)
    }

    /// What a smoothing of 1 adds to each band's variance, if the bands have these `variances`.
    pub fn smoothing_units(&self, variances: &[f64]) -> Vec<f64> {
        let mean = variances.iter().sum::<f64>() / variances.len() as f64;
        match self.sigma.kind {
            CovarianceKind::Iso => vec![mean; variances.len()],
            _ => variances.to_vec(),
        }
    }

    /// The model of the `members` that EM gave, on samples with this `summary`. Each is smoothed,
    /// and takes the widest type of Σ and the most factors among them.
    pub fn join(&self, mut members: Vec<Gllim>, summary: &Summary) -> Result<Gllim, Error> {
        let [_, variances] = summary.variances()?;
        let hidden = members.iter().map(Gllim::n_hidden).max().unwrap_or(0);
        let all_isotropic = self.choices.iter().all(|choice| choice.isotropic);
        let each = members.iter_mut().zip(self.choices.iter().cycle());
        for (index, (member, choice)) in each.enumerate() {
            let own = self.member(index);
            let mut added = own.smoothing_units(&variances);
            (added.iter_mut()).for_each(|variance| *variance *= choice.smoothing);
            let family = if all_isotropic {
                &own.sigma
            } else {
                &self.sigma
            };
            let idle = Mat::zeros(added.len(), hidden - member.n_hidden());
            let mut components = member.components().to_vec();
            for (k, component) in components.iter_mut().enumerate() {
                if choice.smoothing > 0.0 || choice.isotropic {
                    let scatter = ScatterSum::of(&component.sigma);
                    let sigma = family.estimate(scatter.scatter(), Floor::Add(&added));
                    component.sigma = sigma.map_err(in_covariance("Sigma", k))?;
                }
                component.add_factors(idle.as_ref());
            }
            *member = Gllim::with_attributes(components, member.attributes().clone())?;
        }
        let mut model = Gllim::ensemble(&members)?;
        model.attributes_mut().choices.clone_from(&self.choices);
        Ok(model)
    }

    pub fn maximiser(&self, summary: &Summary) -> Result<Maximiser, Error> {
        let families = (self.gamma.clone(), self.sigma.clone());
        Maximiser::new(families, self.em.floor, summary)
    }

    /// Whether Σ has blocks that are still to be found.
    pub fn finds_blocks(&self) -> bool {
        self.sigma.kind == CovarianceKind::Blocks && self.sigma.is_built_in()
    }

    /// The same for part of the samples: one start, and none that names samples or needs them all.
    pub fn for_a_fold(&self, components: usize) -> Self {
        let scaled = |choice: &Choice| Choice {
            components: (choice.components.saturating_mul(components)).div_ceil(self.components),
            ..*choice
        };
        Self {
            components,
            choices: self.choices.iter().map(scaled).collect(),
            start: match self.start {
                Start::Joint { .. } => self.start.clone(),
                _ => Start::default(),
            },
            n_init: 1,
            ..self.clone()
        }
    }
}
