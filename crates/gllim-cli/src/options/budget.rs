//! The calls that a slow model may be asked for.

use std::path::PathBuf;

use clap::Args;
use gllim::calls::{Budget, CallStore};
use gllim::emulation::{Emulated, TimeEstimate};
use gllim::forward_models::RefineSettings;
use gllim::inverse_problem::Observations;
use gllim_io::CallFile;

use super::forward::ChosenModel;
use crate::text::{count, grouped};
use crate::{Context, Outcome};

#[derive(Args)]
#[command(next_help_heading = "Slow models")]
#[group(conflicts_with_all = ["no_refine", "trained", "save_model", "samples", "Fitting"])]
pub struct Budgeting {
    /// Call the model at most this often for all observations together, and sample an emulator of it
    #[arg(long, value_name = "CALLS")]
    pub budget: Option<usize>,
    /// Keep every call in this NPZ file, and use those that it holds
    #[arg(long, value_name = "FILE", requires = "budget")]
    pub store: Option<PathBuf>,
}

impl Budgeting {
    /// The posteriors of all observations, from one emulator.
    pub fn invert(
        &self,
        model: &ChosenModel,
        observations: &Observations,
        settings: RefineSettings,
        context: &Context,
    ) -> Outcome<Emulated> {
        let open = |path| CallFile::for_model(path, model.built_in());
        let file = self.store.as_deref().map(open).transpose()?;
        let budget = Budget {
            calls: self.budget.unwrap_or_default(),
            store: file.as_ref().map(|file| file as &dyn CallStore),
        };
        let mut emulation =
            gllim::within_budget(model.as_dyn(), settings, budget).observer(context.console);
        if let Some((function, spent)) = context.python_calls {
            emulation = emulation.through(function).after_calls(spent);
        }
        let found = emulation.invert(observations)?;
        file.map(CallFile::finish).transpose()?;
        let stored = match found.calls - found.new_calls {
            0 => String::new(),
            stored => format!(", {} of them from the store", grouped(stored)),
        };
        context.console.say(format_args!(
            "Emulated the model with {}{stored}",
            count(found.calls, "call")
        ));
        Ok(found)
    }
}

/// Times a Python model, and says at once if sampling `rows` observations will take long.
pub fn say_if_slow(observations: &Observations, rows: usize, context: &Context) -> Outcome {
    if let Some(model) = context.python_model
        && let Some(estimate) = TimeEstimate::of(model, observations, rows)?
    {
        let budget = estimate.budget;
        context.console.say(format_args!("note: {estimate}. With --budget {budget}, it is called at most that often, and emulated"));
    }
    Ok(())
}
