//! Observations to posteriors, a block at a time.

use std::ops::Range;
use std::sync::Arc;

use faer::MatRef;
use forward_models::{ForwardModel, PackedRows, RefineSettings, Refined};
use gllim_core::Gllim;
use inverse_problem::likelihoods::Gaussian;
use inverse_problem::{Likelihood, Noise, Observations, check_given, priors_of};
use run_control::{Cancelled, Observer, Progress};

use crate::amortise::{self, Proposal};
use crate::error::expect_len;
use crate::marginals::PhysicalUnits;
use crate::summaries::row_of_mixture;
use crate::units::check_sizes;
use crate::{ClosedForm, Error, Pilot, Summaries, Training};

/// A way of inverting any number of blocks of observations: GLLiM alone, or sampling under a
/// forward model.
///
/// Results do not depend on how the rows are cut into blocks. A band is missing if its value or its
/// noise level is not finite.
pub struct Inversion<'a> {
    method: Method<'a>,
    /// For the calls that take bare matrices.
    noise: Noise<'a>,
}

enum Method<'a> {
    Alone {
        gllim: Box<ClosedForm>,
        units: PhysicalUnits,
        forward: Option<&'a dyn ForwardModel>,
    },
    Sampling {
        forward: &'a dyn ForwardModel,
        proposal: Option<Arc<Proposal>>,
        settings: RefineSettings,
    },
}

impl<'a> Inversion<'a> {
    /// Through a given GLLiM. With a forward model, the GLLiM's x is that model's unit cube. `noise`
    /// serves the blocks that bring no standard deviations of their own.
    pub fn new(
        model: &Gllim,
        forward: Option<&'a dyn ForwardModel>,
        noise: Noise<'a>,
        refining: Option<RefineSettings>,
    ) -> Result<Self, Error> {
        let units = PhysicalUnits::new(forward.map(priors_of).transpose()?);
        let gllim = ClosedForm::new(model.clone(), Vec::new());
        Self::through(gllim, units, forward, noise, refining)
    }

    pub(crate) fn through(
        gllim: ClosedForm,
        units: PhysicalUnits,
        forward: Option<&'a dyn ForwardModel>,
        noise: Noise<'a>,
        refining: Option<RefineSettings>,
    ) -> Result<Self, Error> {
        if let Some(forward) = forward {
            check_sizes(gllim.model(), forward)?;
        }
        if noise.per_observation().is_none() {
            noise.check(gllim.model().n_bands(), 0)?;
        }
        let method = match refining {
            Some(settings) => {
                let proposal = Some(Arc::new(Proposal::given(gllim)));
                Self::sampling(forward.ok_or(Error::NoForwardModel)?, proposal, settings)?.method
            }
            None => Method::Alone {
                gllim: Box::new(gllim),
                units,
                forward,
            },
        };
        Ok(Self { method, noise })
    }

    /// Sampling, after the training that `training` asks for, or else that the pilot's rows repay.
    pub fn automatic(
        forward: &'a dyn ForwardModel,
        pilot: &Pilot,
        likelihood: &dyn Likelihood,
        settings: RefineSettings,
        training: Option<&Training>,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        settings.check()?;
        let proposal =
            amortise::proposal(forward, pilot, likelihood, &settings, training, observer)?;
        Self::sampling(forward, proposal.map(Arc::new), settings)
    }

    /// Sampling with the [`proposal`](Self::proposal) of an earlier inversion, or with none.
    pub fn sampling(
        forward: &'a dyn ForwardModel,
        proposal: Option<Arc<Proposal>>,
        settings: RefineSettings,
    ) -> Result<Self, Error> {
        settings.check()?;
        Ok(Self {
            method: Method::Sampling {
                forward,
                proposal,
                settings,
            },
            noise: Noise::None,
        })
    }

    /// Fits the sampler's effort to the pilot's rows, as [`automatic`](Self::automatic) does, but
    /// keeps the GLLiM that it was given.
    pub fn suited_to(
        mut self,
        pilot: &Pilot,
        likelihood: &dyn Likelihood,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        if let Method::Sampling {
            forward,
            proposal: Some(proposal),
            settings,
        } = &mut self.method
        {
            *proposal = Arc::new(proposal.tried(*forward, pilot, likelihood, settings, observer)?);
        }
        Ok(self)
    }

    /// Whether its results are refined.
    pub fn refines(&self) -> bool {
        matches!(self.method, Method::Sampling { .. })
    }

    /// What guides its sampler. It can be stored, and sent to other processes.
    pub fn proposal(&self) -> Option<&Arc<Proposal>> {
        match &self.method {
            Method::Sampling { proposal, .. } => proposal.as_ref(),
            Method::Alone { .. } => None,
        }
    }

    /// The result table's rows for one block.
    pub fn table(
        &self,
        observations: &Observations,
        observer: &dyn Observer,
    ) -> Result<Summaries, Error> {
        match &self.method {
            Method::Sampling { forward, .. } => Summaries::of_refined(
                forward.n_parameters(),
                &self.posteriors(observations, observer)?,
            ),
            _ if !observations.likelihood().is_gaussian() => Err(Error::NeedsRefinement),
            Method::Alone { gllim, units, .. } => {
                let (y, noise) = (observations.values(), observations.noise());
                let first_row = observations.first_row() as usize;
                table_alone(gllim, units, first_row, y, noise, observer)
            }
        }
    }

    /// The sampled posteriors of one block, under default settings if none were given.
    pub fn posteriors(
        &self,
        observations: &Observations,
        observer: &dyn Observer,
    ) -> Result<Vec<Refined>, Error> {
        match &self.method {
            Method::Sampling {
                forward,
                proposal,
                settings,
            } => {
                check_observations(*forward, observations)?;
                match amortise::refine(
                    *forward,
                    proposal.as_deref(),
                    observations,
                    *settings,
                    observer,
                ) {
                    // Beside other rows these would have no data, so a later block is not refused.
                    Err(Error::Forward(forward_models::Error::NoiseNeeded))
                        if observations.first_row() > 0 =>
                    {
                        Ok(vec![
                            Refined::no_data(forward.n_parameters());
                            observations.len()
                        ])
                    }
                    refined => refined,
                }
            }
            Method::Alone { gllim, forward, .. } => {
                let forward = forward.ok_or(Error::NoForwardModel)?;
                let proposal = Some(Arc::new(Proposal::given(ClosedForm::clone(gllim))));
                Self::sampling(forward, proposal, RefineSettings::default())?
                    .posteriors(observations, observer)
            }
        }
    }

    /// [`posteriors`](Self::posteriors) of any number of observations in little memory. The settings'
    /// `kept_draws` must be 0.
    pub fn packed_posteriors(
        &self,
        observations: &Observations,
        observer: &dyn Observer,
    ) -> Result<PackedRows, Error> {
        const BLOCK_ROWS: usize = 1 << 14;
        let Method::Sampling { forward, .. } = &self.method else {
            return Err(Error::NoForwardModel);
        };
        let (mut packed, total) = (PackedRows::new(forward.n_parameters()), observations.len());
        for first in (0..total).step_by(BLOCK_ROWS) {
            let rows = first..total.min(first + BLOCK_ROWS);
            let block = observations.rows(rows.clone());
            for row in self.posteriors(
                &block,
                &Share {
                    observer,
                    rows,
                    total,
                },
            )? {
                packed.push(&row)?;
            }
        }
        Ok(packed)
    }

    /// [`table`](Self::table) for `y` (D, n) with Gaussian noise, whose first column is observation
    /// number `first_row`.
    pub fn summarise(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        sds: Option<MatRef<f64>>,
        observer: &dyn Observer,
    ) -> Result<Summaries, Error> {
        let noise = sds.map_or(self.noise, Noise::PerObservation);
        match &self.method {
            Method::Alone { gllim, units, .. } => {
                table_alone(gllim, units, first_row, y, noise, observer)
            }
            Method::Sampling { .. } => self.table(&gaussian(first_row, y, noise)?, observer),
        }
    }

    /// [`posteriors`](Self::posteriors) for `y` (D, n) with Gaussian noise.
    pub fn refine(
        &self,
        first_row: usize,
        y: MatRef<f64>,
        sds: Option<MatRef<f64>>,
        observer: &dyn Observer,
    ) -> Result<Vec<Refined>, Error> {
        let noise = sds.map_or(self.noise, Noise::PerObservation);
        self.posteriors(&gaussian(first_row, y, noise)?, observer)
    }
}

/// Reports a block's progress as that of the whole.
struct Share<'a> {
    observer: &'a dyn Observer,
    rows: Range<usize>,
    total: usize,
}

impl Observer for Share<'_> {
    fn observe(&self, Progress { stage, done, total }: Progress) -> Result<(), Cancelled> {
        self.observer.observe(Progress {
            stage,
            done: self.rows.start + self.rows.len() * done / total.max(1),
            total: self.total,
        })
    }

    fn check(&self) -> Result<(), Cancelled> {
        self.observer.check()
    }
}

fn table_alone(
    gllim: &ClosedForm,
    units: &PhysicalUnits,
    first_row: usize,
    y: MatRef<f64>,
    noise: Noise,
    observer: &dyn Observer,
) -> Result<Summaries, Error> {
    let rows = gllim.map_rows(first_row, y, noise, observer, |row| {
        row_of_mixture(units, row.components, row.status, row.log_evidence)
    })?;
    Ok(Summaries::alone(gllim.model().n_observed(), rows.concat()))
}

pub(crate) fn gaussian<'a>(
    first_row: usize,
    y: MatRef<'a, f64>,
    noise: Noise<'a>,
) -> Result<Observations<'a>, Error> {
    Ok(Observations::new(
        y,
        noise,
        &Gaussian,
        None,
        first_row as u64,
    )?)
}

/// Refuses observations that are not of the model's bands, or lack the inputs that it is given.
pub fn check_observations(
    forward: &dyn ForwardModel,
    observations: &Observations,
) -> Result<(), Error> {
    let bands = observations.n_bands();
    expect_len("values in each observation", forward.n_bands(), bands)?;
    Ok(check_given(
        forward,
        observations.given(),
        observations.first_row(),
    )?)
}
