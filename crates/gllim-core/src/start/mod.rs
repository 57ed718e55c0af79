//! The model that EM starts from.

mod groups;

use covariance::Pattern;
use run_control::{Observer, Quiet, Stage};

use groups::{Group, Groups, Standardised};

use crate::data::Source;
use crate::error::require;
use crate::local_fit::{LocalFit, Spectrum, choose_hidden};
use crate::maximisation::{Maximiser, Repaired, Update};
use crate::model::Attributes;
use crate::recipe::Recipe;
use crate::student::FIRST_DEGREES;
use crate::{Component, Error, RepairKind, Rows, Start, Tails};

/// A model with more values than this is refused, before its memory is asked for.
const MOST_VALUES: f64 = (1 << 30) as f64;
/// The automatic choice of L_w looks at the residuals of at most this many groups.
const SURVEYED_GROUPS: usize = 10;
/// It refines the units of their bands at most this many times.
const REFINEMENTS: usize = 3;
/// It asks for this many samples in a component for each factor.
const SAMPLES_PER_FACTOR: f64 = 4.0;
/// It looks at this many directions, and at twice as many whenever it wants nearly all of them.
const FIRST_RANK: usize = 12;
const MOST_FACTORS: usize = 48;

/// Makes a start from a subsample of the data: its samples are shared out, and one M step follows.
pub(crate) struct Starter<'a> {
    recipe: &'a Recipe,
    maximiser: Maximiser,
    rows: Rows,
    points: Standardised,
}

impl<'a> Starter<'a> {
    pub fn new(
        recipe: &'a Recipe,
        source: &mut Source<'_>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (samples, bands) = (source.len(), source.summary.n_bands());
        let (components, given) = (recipe.components, recipe.hidden.unwrap_or(0));
        require(given <= bands, "n_hidden", "at most D", given as f64)?;
        if components > samples {
            return Err(Error::TooFewSamples {
                samples,
                components,
            });
        }
        let latent = (source.summary.n_observed() + given) as f64;
        let each = latent * bands as f64 + recipe.sigma.kind.n_values(bands) as f64;
        let values = components as f64 * recipe.n_models as f64 * each;
        let name = "the number of values in A and Sigma";
        let rule = "at most 2^30 (use fewer components, or a diagonal Sigma)";
        require(values <= MOST_VALUES, name, rule, values)?;
        Stage::begin(observer, "initialising", 1)?;
        let rows = match recipe.start {
            Start::Responsibilities(_) => source.subsample(samples, samples, 0, observer)?,
            _ => source.subsample_for(components, recipe.seed, observer)?,
        };
        Ok(Self {
            recipe,
            maximiser: recipe.maximiser(&source.summary)?,
            points: Standardised::new(&rows, recipe, &source.summary)?,
            rows,
        })
    }

    pub fn start(&self, seed: u64, observer: &dyn Observer) -> Result<Repaired, Error> {
        let (recipe, x, quiet) = (self.recipe, self.rows.x(), &Quiet(observer));
        let mut groups = Groups::new(
            &recipe.start,
            x,
            &self.points,
            recipe.components,
            seed,
            quiet,
        )?;
        let mut repairs = Vec::from_iter(groups.drop_empty().map(|k| (k, RepairKind::Dropped)));
        let hidden = match recipe.hidden {
            Some(hidden) => hidden,
            None => self.choose_hidden(&groups.0, seed, observer)?,
        };
        let needs = self.maximiser.needs(hidden, &self.pattern());
        let needed = if recipe.tied.sigma() {
            needs.map
        } else {
            needs.sigma
        };
        let widened = groups.widen(&self.points, needed);
        repairs.extend(widened.into_iter().map(|k| (k, RepairKind::Regularised)));
        let updates = run_control::map_blocks(groups.0.len(), 1, |k| {
            observer.check()?;
            self.component(k.start, &groups.0[k.start], hidden, seed)
        })?;
        let attributes = Attributes {
            tied: recipe.tied,
            ..Attributes::default()
        };
        Ok((self.maximiser.assemble(updates, &attributes)?, repairs))
    }

    fn component(
        &self,
        k: usize,
        group: &Group,
        hidden: usize,
        seed: u64,
    ) -> Result<Update, Error> {
        let (mut local, observed) = (self.local_fit(group), self.rows.x().nrows());
        if hidden > 0 {
            local.add_factors(&self.spectrum(&local, hidden, 0, seed), hidden);
        }
        let (of_x, map, tied) = (
            local.moments.of_x(observed),
            local.regression,
            self.recipe.tied,
        );
        let component = Component {
            weight: group.count,
            c: local.moments.mean[..observed].to_vec(),
            gamma: self.maximiser.gamma(k, &of_x)?,
            sigma: self.maximiser.sigma(k, &map.residual)?,
            a: vecmath::packed_columns(map.a.as_ref()).into_owned(),
            b: map.b,
        };
        Ok(Update {
            component,
            tied: (
                tied.gamma().then_some(of_x),
                tied.sigma().then_some(map.residual),
            ),
            degrees: (self.recipe.tails == Tails::Student).then_some(FIRST_DEGREES),
        })
    }

    /// Blocks are not known until a first Σ has been estimated.
    fn pattern(&self) -> Pattern {
        match self.recipe.sigma.kind.is_diagonal() {
            true => Pattern::Diagonal(self.rows.y().nrows()),
            false => Pattern::Dense(self.rows.y().nrows()),
        }
    }

    fn local_fit(&self, group: &Group) -> LocalFit {
        LocalFit::new(
            &self.rows,
            &group.members,
            self.pattern(),
            &self.maximiser.negligible,
        )
    }

    fn spectrum(&self, local: &LocalFit, rank: usize, refinements: usize, seed: u64) -> Spectrum {
        let floors = self.maximiser.sigma_floors.values();
        local.spectrum(rank, refinements, floors, self.recipe.sigma.kind, seed)
    }

    /// L_w, from the residuals of some of the groups.
    fn choose_hidden(
        &self,
        groups: &[Group],
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<usize, Error> {
        let (observed, bands) = (self.rows.x().nrows(), self.rows.y().nrows());
        // The size of the group that the average sample is in.
        let typical =
            groups.iter().map(|group| group.count.powi(2)).sum::<f64>() / self.rows.len() as f64;
        let most = most_factors(typical, observed, bands);
        if most == 0 || !self.recipe.sigma.kind.is_diagonal() {
            return Ok(0);
        }
        let large: Vec<&Group> = groups
            .iter()
            .filter(|group| group.count >= 0.75 * typical)
            .collect();
        let stride = large.len().div_ceil(SURVEYED_GROUPS);
        let mut rank = FIRST_RANK.min(most);
        loop {
            let spectra = run_control::map_blocks(large.len(), stride, |run| {
                observer.check()?;
                let group = large[run.start];
                let spectrum = self.spectrum(&self.local_fit(group), rank, REFINEMENTS, seed);
                Ok::<_, Error>((group.count - (observed + 1) as f64, spectrum))
            })?;
            let hidden = choose_hidden(&spectra, rank);
            if hidden + 1 < rank || rank == most {
                return Ok(hidden);
            }
            rank = (2 * rank).min(most);
        }
    }
}

/// The most factors that are chosen for components of `samples` samples each.
fn most_factors(samples: f64, observed: usize, bands: usize) -> usize {
    let supported = ((samples - (observed + 1) as f64) / SAMPLES_PER_FACTOR) as usize;
    supported.min(MOST_FACTORS).min(bands - 1)
}
