//! Training a GLLiM on simulations of a forward model, in the model's unit cube.

use faer::MatRef;
use forward_models::{ForwardModel, SimulationNoise, SimulationSettings, simulate};
use gllim_core::{Fit, FitSettings, Gllim, InMemory, Noise};
use inverse_problem::Likelihood;
use run_control::{Observer, Quiet, child_seed};

use crate::{Calibration, Error, Pilot};

/// With fewer pairs than this, the fit chooses K, and all the pairs are needed to train on.
const MANY_PAIRS: usize = 10_000;
/// A fit squares its values, so they must lie well within the root of the range of a double.
const SQUARABLE: [f64; 2] = [1e-100, 1e100];

/// How much to simulate, and how to fit it.
#[derive(Clone, Debug)]
pub struct Training {
    /// The number of simulated pairs. Default 32,768.
    pub n_samples: usize,
    /// Default a Sobol design with no noise, since each observation brings its own.
    pub simulation: SimulationSettings,
    /// Default one model of 50 components, and otherwise those of [`FitSettings`].
    pub fit: FitSettings,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            n_samples: 1 << 15,
            simulation: SimulationSettings::default(),
            fit: FitSettings {
                n_components: Some(50),
                choose_models: false,
                ..FitSettings::default()
            },
        }
    }
}

impl Training {
    /// The defaults for this many pairs. Below 10,000 the fit chooses its number of components.
    pub fn with_samples(n_samples: usize) -> Self {
        let mut training = Self {
            n_samples,
            ..Self::default()
        };
        training
            .fit
            .n_components
            .take_if(|_| n_samples < MANY_PAIRS);
        training
    }

    /// Whether nothing but the seed differs from the defaults.
    pub(crate) fn is_default(&self) -> bool {
        format!("{:?}", self.clone().seed(0)) == format!("{:?}", Self::default())
    }

    /// Trains with the noise that all the pilot's observations have, unless the simulation has one
    /// of its own. Returns each band's standard deviation, or nothing if it added none.
    pub fn assume_noise(
        &mut self,
        pilot: &Pilot,
        likelihood: &dyn Likelihood,
    ) -> Result<Vec<f64>, Error> {
        let is_exact = [SimulationNoise::None, SimulationNoise::Absolute(0.0)]
            .contains(&self.simulation.noise);
        let Some(sds) = pilot.least_noise(likelihood)?.filter(|_| is_exact) else {
            return Ok(Vec::new());
        };
        self.simulation.noise = SimulationNoise::PerBand(sds.clone());
        Ok(sds)
    }

    /// Uses `seed` for both the simulation and the fit.
    pub fn seed(mut self, seed: u64) -> Self {
        (self.simulation.seed, self.fit.seed) = (seed, seed);
        self
    }

    /// Simulates, and fits. Points where the model has no value, or an enormous one, are left out.
    pub fn fit(&self, forward: &dyn ForwardModel, observer: &dyn Observer) -> Result<Fit, Error> {
        self.fit_pairs(&self.simulate(forward, observer)?, observer)
    }

    pub(crate) fn fit_pairs(&self, pairs: &Pairs, observer: &dyn Observer) -> Result<Fit, Error> {
        let settings = self.settings_for(pairs.len());
        Ok(in_unit_cube(settings.fit(
            pairs.x(),
            pairs.y(),
            observer,
        )?))
    }

    /// Fits and checks the calibration with `n_samples` evaluations in all: on some that are held
    /// out if they are many, and otherwise by cross-validation.
    pub(crate) fn fit_and_check(
        &self,
        forward: &dyn ForwardModel,
        observer: &dyn Observer,
    ) -> Result<(Fit, Option<Calibration>), Error> {
        let pairs = self.simulate(forward, observer)?;
        let (settings, x, y) = (self.settings_for(pairs.len()), pairs.x(), pairs.y());
        if pairs.len() < MANY_PAIRS {
            let mut data = InMemory::new(x, y)?;
            let fit = in_unit_cube(settings.fit_data(&mut data, observer)?);
            let calibration =
                Calibration::cross_validate(&fit, &settings, Some(forward), &mut data, observer)?;
            return Ok((fit, calibration));
        }
        let kept = pairs.len() - Calibration::MOST_PAIRS.min(pairs.len() / 16);
        let [(x, held_x), (y, held_y)] = [x, y].map(|values| values.split_at_col(kept));
        let fit = in_unit_cube(settings.fit(x, y, observer)?);
        let calibration = Calibration::measure(
            &fit.model,
            Some(forward),
            held_x,
            held_y,
            Noise::None,
            observer,
        )?;
        Ok((fit, Some(calibration)))
    }

    fn simulate(
        &self,
        forward: &dyn ForwardModel,
        observer: &dyn Observer,
    ) -> Result<Pairs, Error> {
        self.fit.check()?;
        Pairs::simulate(forward, self.n_samples, &self.simulation, observer)
    }

    /// Where most points had no value, there may be too few left for the components asked for.
    fn settings_for(&self, pairs: usize) -> FitSettings {
        let mut settings = self.fit.clone();
        // A simulation that is unlike the rest is still the model's value.
        settings.keep_outliers = true;
        let too_many = |components: &mut usize| pairs < self.n_samples && pairs / 20 < *components;
        settings.n_components.take_if(too_many);
        settings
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
        let pairs = Pairs::simulate(forward, Calibration::MOST_PAIRS, &fresh, &Quiet(observer))?;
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

fn in_unit_cube(fit: Fit) -> Fit {
    Fit {
        model: fit.model.in_unit_cube(true),
        ..fit
    }
}

/// Simulations whose values a fit can square.
pub(crate) struct Pairs {
    x: Vec<f64>,
    y: Vec<f64>,
    parameters: usize,
    bands: usize,
}

impl Pairs {
    fn simulate(
        forward: &dyn ForwardModel,
        tried: usize,
        settings: &SimulationSettings,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (x, y) = match simulate(forward, tried, settings, observer) {
            Err(forward_models::Error::NothingSimulated(_)) => Default::default(),
            simulation => simulation?.into_parts(),
        };
        Self::squarable(x, y, [forward.n_parameters(), forward.n_bands()], tried)
    }

    /// The pairs among these, which lie end to end, that have no enormous value.
    pub fn squarable(
        mut x: Vec<f64>,
        mut y: Vec<f64>,
        [parameters, bands]: [usize; 2],
        tried: usize,
    ) -> Result<Self, Error> {
        let mut kept = 0;
        for pair in 0..y.len() / bands {
            let values = pair * bands..(pair + 1) * bands;
            if y[values.clone()].iter().all(|y| y.abs() < SQUARABLE[1]) {
                x.copy_within(
                    pair * parameters..(pair + 1) * parameters,
                    kept * parameters,
                );
                y.copy_within(values, kept * bands);
                kept += 1;
            }
        }
        if kept < tried.min(2) {
            return Err(Error::TooFewValues { kept, tried });
        }
        x.truncate(kept * parameters);
        y.truncate(kept * bands);
        for value in &mut y {
            *value = if value.abs() < SQUARABLE[0] {
                0.0
            } else {
                *value
            };
        }
        Ok(Self {
            x,
            y,
            parameters,
            bands,
        })
    }

    fn len(&self) -> usize {
        self.y.len() / self.bands
    }

    fn x(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.x, self.parameters, self.len())
    }

    fn y(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.y, self.bands, self.len())
    }
}
