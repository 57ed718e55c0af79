//! Training a GLLiM on simulations of a forward model, in the model's unit cube.

use faer::{Mat, MatRef};
use forward_models::{ForwardModel, SimulationSettings, simulate};
use gllim_core::{Fit, FitSettings, Gllim, Noise};
use run_control::{Observer, Quiet, child_seed};

use crate::error::expect_len;
use crate::{Calibration, Error};

/// How much to simulate, and how to fit it.
#[derive(Clone, Debug)]
pub struct Training {
    /// The number of simulated pairs. Default 32,768.
    pub n_samples: usize,
    /// Default a Sobol design with no noise, since each observation brings its own.
    pub simulation: SimulationSettings,
    /// Default 50 components, and otherwise those of [`FitSettings`].
    pub fit: FitSettings,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            n_samples: 1 << 15,
            simulation: SimulationSettings::default(),
            fit: FitSettings {
                n_components: Some(50),
                ..FitSettings::default()
            },
        }
    }
}

impl Training {
    /// Uses `seed` for both the simulation and the fit.
    pub fn seed(mut self, seed: u64) -> Self {
        (self.simulation.seed, self.fit.seed) = (seed, seed);
        self
    }

    /// Simulates, and fits.
    pub fn fit(&self, forward: &dyn ForwardModel, observer: &dyn Observer) -> Result<Fit, Error> {
        self.fit.check()?;
        let pairs = simulate(forward, self.n_samples, &self.simulation, observer)?;
        Ok(self.fit.fit(pairs.x(), pairs.y(), observer)?)
    }

    /// Checks a model from [`fit`](Self::fit) on fresh simulations.
    pub fn calibrate(
        &self,
        model: &Gllim,
        forward: &dyn ForwardModel,
        observer: &dyn Observer,
    ) -> Result<Calibration, Error> {
        let fresh = SimulationSettings {
            design: forward_models::Design::Random,
            seed: child_seed(self.simulation.seed, 7),
            ..self.simulation.clone()
        };
        let pairs = simulate(forward, Calibration::MOST_PAIRS, &fresh, &Quiet(observer))?;
        Calibration::measure(
            model,
            Some(forward),
            pairs.x(),
            pairs.y(),
            Noise::None,
            observer,
        )
    }
}

/// Points of the unit cube (L, n) in the model's physical units.
pub fn to_physical(forward: &dyn ForwardModel, x: MatRef<f64>) -> Result<Mat<f64>, Error> {
    expect_len("parameters in each row", forward.n_parameters(), x.nrows())?;
    Ok(Mat::from_fn(x.nrows(), x.ncols(), |i, row| {
        forward.to_physical(i, x[(i, row)])
    }))
}

/// Physical parameters (L, n) as points of the unit cube. They must lie in the model's range.
///
/// Errors number the rows from `first_row`.
pub fn to_unit(
    forward: &dyn ForwardModel,
    x: MatRef<f64>,
    first_row: usize,
) -> Result<Mat<f64>, Error> {
    // A value on a face may have been rounded on its way through a file.
    const SLACK: f64 = 1e-6;
    expect_len("parameters in each row", forward.n_parameters(), x.nrows())?;
    let range = |i| {
        let (a, b) = (forward.to_physical(i, 0.0), forward.to_physical(i, 1.0));
        (a.min(b), a.max(b))
    };
    let ranges: Vec<_> = (0..x.nrows()).map(range).collect();
    let mut unit = Mat::zeros(x.nrows(), x.ncols());
    for row in 0..x.ncols() {
        for (i, &(lower, upper)) in ranges.iter().enumerate() {
            let (value, slack) = (x[(i, row)], SLACK * (upper - lower));
            if !(lower - slack..=upper + slack).contains(&value) {
                let (row, name) = (first_row + row, forward.parameter_names().swap_remove(i));
                return Err(Error::OutOfRange {
                    row,
                    name,
                    value,
                    lower,
                    upper,
                });
            }
            unit[(i, row)] = forward
                .to_unit(i, value.clamp(lower, upper))
                .clamp(0.0, 1.0);
        }
    }
    Ok(unit)
}

pub(crate) fn check_sizes(model: &Gllim, forward: &dyn ForwardModel) -> Result<(), Error> {
    let (parameters, bands) = (forward.n_parameters(), forward.n_bands());
    expect_len(
        "parameters in the GLLiM, as in the forward model",
        parameters,
        model.n_observed(),
    )?;
    expect_len(
        "bands in the GLLiM, as in the forward model",
        bands,
        model.n_bands(),
    )
}
