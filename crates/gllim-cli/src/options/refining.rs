//! How posteriors are refined.

use clap::Args;
use gllim::forward_models::{AnySampler, Error, RefineSettings};

use super::OrAuto;

#[derive(Args)]
#[command(next_help_heading = "Refinement (needs a forward model)")]
#[group(conflicts_with = "no_refine")]
pub struct Refining {
    /// The sd by which the model may miss the data, or auto
    #[arg(long, value_name = "SD", default_value = "auto")]
    model_error: OrAuto<f64>,
    /// The effective sample size to reach
    #[arg(long, value_name = "N", default_value_t = RefineSettings::default().target_ess)]
    target_ess: f64,
    /// The most evaluations of the model for one observation
    #[arg(long, value_name = "N", default_value_t = RefineSettings::default().max_evaluations)]
    max_evaluations: usize,
    /// adaptive, plain or imis
    #[arg(long, value_name = "NAME", default_value = AnySampler::default().name())]
    sampler: AnySampler,
}

impl Refining {
    pub fn settings(&self, seed: u64) -> Result<RefineSettings, Error> {
        let settings = RefineSettings {
            sampler: self.sampler,
            model_error: self.model_error.0,
            target_ess: self.target_ess,
            max_evaluations: self.max_evaluations,
            seed,
            ..RefineSettings::default()
        };
        settings.check()?;
        Ok(settings)
    }
}
