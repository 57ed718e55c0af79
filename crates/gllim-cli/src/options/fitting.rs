//! How a GLLiM is fitted.

use clap::Args;
use gllim::FitSettings;
use gllim::gllim_core::{CovarianceKind, EmSettings, Tails, Tied, VarianceFloor};

use super::OrAuto;

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct Fitting {
    /// The number of components, or auto [default: auto; 50 with --model]
    #[arg(short = 'k', long, alias = "n-components", value_name = "K")]
    components: Option<OrAuto<usize>>,
    /// The number of hidden factors, or auto
    #[arg(long, alias = "n-hidden", value_name = "N", default_value = "auto")]
    hidden: OrAuto<usize>,
    /// The covariance of the parameters: full, diag or iso
    #[arg(long, value_name = "TYPE", default_value_t = FitSettings::default().gamma)]
    gamma: CovarianceKind,
    /// The covariance of the measurements: full, diag, iso, blocks, or auto (diag, or iso if K is chosen and it predicts better)
    #[arg(long, value_name = "TYPE", default_value = "auto")]
    sigma: OrAuto<CovarianceKind>,
    /// The law of each component: gaussian or student
    #[arg(long, value_name = "LAW", default_value_t = Tails::default())]
    tails: Tails,
    /// The covariances that all components share: none, gamma, sigma or both
    #[arg(long, value_name = "WHICH", default_value_t = Tied::default())]
    tied: Tied,
    /// The number of models whose posteriors are averaged, or auto (several if K is chosen from pairs and that predicts better)
    #[arg(long, alias = "models", value_name = "N", default_value = "auto")]
    n_models: OrAuto<usize>,
    /// Fit gross errors and rows with fill values too, which are otherwise left out and named
    #[arg(long)]
    keep_outliers: bool,
    /// The most iterations of EM
    #[arg(long, value_name = "N", default_value_t = EmSettings::default().max_iter)]
    max_iter: usize,
    /// Stop when the mean log-likelihood gains no more than this (a multiple of it for a large model or many rows); 0 runs every iteration, on every row
    #[arg(long, default_value_t = EmSettings::default().tol)]
    tol: f64,
    /// The number of starts, of which the best is kept
    #[arg(long, value_name = "N", default_value_t = FitSettings::default().n_init)]
    n_init: usize,
    /// The least variance [default: relative to each column's]
    #[arg(long, value_name = "VARIANCE")]
    floor: Option<f64>,
}

impl Fitting {
    pub fn has_components(&self) -> bool {
        self.components.is_some()
    }

    /// `base`, with these options.
    pub fn settings(&self, base: FitSettings, seed: u64) -> Result<FitSettings, gllim::Error> {
        let settings = FitSettings {
            n_components: self.components.map_or(base.n_components, |given| given.0),
            n_hidden: self.hidden.0,
            gamma: self.gamma,
            sigma: self.sigma.0.unwrap_or(base.sigma),
            choose_sigma: self.sigma.0.is_none(),
            tails: self.tails,
            tied: self.tied,
            n_models: self.n_models.0.unwrap_or(1),
            choose_models: base.choose_models && self.n_models.0.is_none(),
            keep_outliers: self.keep_outliers,
            n_init: self.n_init,
            seed,
            em: EmSettings {
                max_iter: self.max_iter,
                tol: self.tol,
                floor: self.floor.map_or(base.em.floor, VarianceFloor::Absolute),
            },
            ..base
        };
        settings.check()?;
        Ok(settings)
    }
}
