//! Inversion of a slow model, with many observations amortised on its emulator.

use emulation::calls::Budget;
use emulation::{Emulation, Sampling};
use forward_models::{ForwardModel, ModelError, RefineSettings};
use inverse_problem::Observations;
use run_control::Observer;

use crate::{Pilot, amortise};

/// An [`Emulation`] that trains a GLLiM on its emulator, if the observations are many enough to
/// repay it. That takes no call of the model.
pub fn within_budget<'a>(
    model: &'a dyn ForwardModel,
    settings: RefineSettings,
    budget: Budget<'a>,
) -> Emulation<'a> {
    Emulation::new(model, settings, budget).amortised(guided)
}

fn guided<'a>(
    emulator: &'a dyn ForwardModel,
    observations: &Observations,
    settings: &RefineSettings,
    observer: &'a dyn Observer,
) -> Result<Box<Sampling<'a>>, ModelError> {
    let (pilot, likelihood) = (Pilot::of(observations), observations.likelihood());
    let proposal = amortise::proposal(emulator, &pilot, likelihood, settings, None, observer)?;
    Ok(Box::new(move |rows, settings| {
        Ok(amortise::refine(
            emulator,
            proposal.as_ref(),
            rows,
            settings,
            observer,
        )?)
    }))
}
