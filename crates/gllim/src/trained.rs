//! A GLLiM with all that a model file remembers.

use std::collections::HashSet;
use std::fmt;

use faer::{Mat, MatRef};
use forward_models::{BuiltIn, ForwardModel, RefineSettings};
use gllim_core::{
    Component, ConditionalError, Covariance, Fit, FitReport, FitSettings, Gllim, Tied, TrainingData,
};
use inverse_problem::{Noise, Priors, evaluate_physical, no_given, numbered, priors_of};
use run_control::Observer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::expect_len;
use crate::marginals::PhysicalUnits;
use crate::units::check_sizes;
use crate::units::{to_cube_of, within_support};
use crate::{Calibration, ClosedForm, Error, Inversion, ParameterCalibration, Training};

/// A GLLiM, the names of its columns, and what is known of how it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Trained {
    model: Gllim,
    parameter_names: Vec<String>,
    band_names: Vec<String>,
    forward: Option<BuiltIn>,
    priors: Option<Priors>,
    #[serde(default)]
    assumed_noise: Vec<f64>,
    report: Option<FitReport>,
    calibration: Option<Calibration>,
}

impl Serialize for Trained {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Trained {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = Self::deserialize(deserializer)?;
        read.checked().map_err(de::Error::custom)
    }
}

impl From<Fit> for Trained {
    fn from(fit: Fit) -> Self {
        Self::new(fit.model).with_report(Some(fit.report))
    }
}

impl Trained {
    /// The model alone, with columns named `x1`, `x2`, … and `y1`, `y2`, ….
    pub fn new(model: Gllim) -> Self {
        Self {
            parameter_names: numbered('x', model.n_observed()),
            band_names: numbered('y', model.n_bands()),
            model,
            forward: None,
            priors: None,
            assumed_noise: Vec::new(),
            report: None,
            calibration: None,
        }
    }

    /// Simulates a built-in forward model, fits it, and checks the fit on fresh simulations.
    pub fn simulated(
        forward: BuiltIn,
        training: &Training,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let fit = training.fit(&forward, observer)?;
        let calibration = training.calibrate(&fit.model, &forward, observer)?;
        Self::from(fit)
            .with_forward(forward)?
            .with_calibration(Some(calibration))
    }

    /// As [`simulated`](Self::simulated) for a model that a file cannot hold, and with no more than
    /// the training's own evaluations. Its prior and its names are kept.
    pub fn of_function(
        forward: &dyn ForwardModel,
        training: &Training,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (fit, calibration) = training.fit_and_check(forward, observer)?;
        Self {
            band_names: forward.band_names(),
            ..Self::from(fit)
        }
        .with_priors(priors_of(forward)?)?
        .with_calibration(calibration)
    }

    /// Names the columns of x and of y. Within each, the names must differ.
    pub fn with_names(
        self,
        parameter_names: Vec<String>,
        band_names: Vec<String>,
    ) -> Result<Self, Error> {
        Self {
            parameter_names,
            band_names,
            ..self
        }
        .checked()
    }

    /// Whether the parts belong together.
    fn checked(self) -> Result<Self, Error> {
        let (parameters, bands) = (self.model.n_observed(), self.model.n_bands());
        if let Some(forward) = &self.forward {
            check_sizes(&self.model, forward)?;
        }
        if let Some(priors) = &self.priors {
            expect_len("parameters in the prior", parameters, priors.n_parameters())?;
        }
        if !self.assumed_noise.is_empty() {
            Noise::PerBand(&self.assumed_noise).check(bands, 0)?;
        }
        expect_len("parameter names", parameters, self.parameter_names.len())?;
        expect_len("band names", bands, self.band_names.len())?;
        for names in [&self.parameter_names, &self.band_names] {
            let mut seen = HashSet::new();
            if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
                return Err(Error::RepeatedName(name.clone()));
            }
        }
        if let Some(calibration) = &self.calibration {
            let found = calibration.parameters.len();
            expect_len("parameters in the calibration", parameters, found)?;
        }
        Ok(self)
    }

    /// Declares that the GLLiM's x is this model's unit cube, and takes its parameter names.
    pub fn with_forward(self, forward: BuiltIn) -> Result<Self, Error> {
        check_sizes(&self.model, &forward)?;
        let with_priors = self.with_priors(priors_of(&forward)?)?;
        Ok(Self {
            forward: Some(forward),
            ..with_priors
        })
    }

    /// Declares that the GLLiM's x is this prior's unit cube, and takes its parameter names. Any
    /// forward model is forgotten.
    pub fn with_priors(self, priors: Priors) -> Result<Self, Error> {
        Self {
            model: self.model.in_unit_cube(true),
            parameter_names: priors.names(),
            priors: Some(priors),
            forward: None,
            ..self
        }
        .checked()
    }

    /// Leaves the GLLiM's own posteriors as Gaussian mixtures, although it has a prior. Tables in
    /// physical units are still cut to the prior.
    pub fn with_uncut_posteriors(self) -> Self {
        Self {
            model: self.model.in_unit_cube(false),
            ..self
        }
    }

    /// Records what [`Training::assume_noise`] returned, so that it is not counted twice.
    pub fn with_assumed_noise(self, assumed_noise: Vec<f64>) -> Result<Self, Error> {
        Self {
            assumed_noise,
            ..self
        }
        .checked()
    }

    /// Takes the names, the prior and the forward model of an `earlier` state of this model.
    pub fn described_as(self, earlier: &Self) -> Result<Self, Error> {
        let later = match &earlier.priors {
            Some(priors) => self.with_priors(priors.clone())?,
            None => self,
        };
        Self {
            forward: earlier.forward.clone(),
            assumed_noise: earlier.assumed_noise.clone(),
            ..later
        }
        .with_names(earlier.parameter_names.clone(), earlier.band_names.clone())
    }

    /// [`Calibration::measure`], in the units of the prior if there is one.
    pub fn measure_calibration(
        &self,
        x: MatRef<f64>,
        y: MatRef<f64>,
        noise: Noise,
        observer: &dyn Observer,
    ) -> Result<Calibration, Error> {
        expect_len("values in each x", self.model.n_observed(), x.nrows())?;
        Calibration::measure_in(&self.model, &self.units(), x, y, noise, observer)
    }

    /// [`Calibration::cross_validate`] for this model's `fit`, likewise.
    pub fn cross_validate(
        &self,
        fit: &Fit,
        settings: &FitSettings,
        data: &mut dyn TrainingData,
        observer: &dyn Observer,
    ) -> Result<Option<Calibration>, Error> {
        Calibration::cross_validate_in(fit, settings, &self.units(), data, observer)
    }

    fn units(&self) -> PhysicalUnits {
        PhysicalUnits::new(self.priors.clone())
    }

    /// Records how the fit went.
    pub fn with_report(self, report: Option<FitReport>) -> Self {
        Self { report, ..self }
    }

    /// Records a calibration check.
    pub fn with_calibration(self, calibration: Option<Calibration>) -> Result<Self, Error> {
        Self {
            calibration,
            ..self
        }
        .checked()
    }

    /// The GLLiM.
    pub fn model(&self) -> &Gllim {
        &self.model
    }

    /// The names of x's columns.
    pub fn parameter_names(&self) -> &[String] {
        &self.parameter_names
    }

    /// The names of y's columns.
    pub fn band_names(&self) -> &[String] {
        &self.band_names
    }

    /// The forward model whose unit cube is the GLLiM's x.
    pub fn forward(&self) -> Option<&BuiltIn> {
        self.forward.as_ref()
    }

    /// The prior whose unit cube is the GLLiM's x. Without one, x is in the units of its data.
    pub fn priors(&self) -> Option<&Priors> {
        self.priors.as_ref()
    }

    /// The GLLiM, prepared to give its own posteriors.
    pub fn closed_form(&self) -> ClosedForm {
        ClosedForm::new(self.model.clone(), self.assumed_noise.clone())
    }

    /// How the fit went.
    pub fn report(&self) -> Option<&FitReport> {
        self.report.as_ref()
    }

    /// The calibration check.
    pub fn calibration(&self) -> Option<&Calibration> {
        self.calibration.as_ref()
    }

    /// Prepares to invert observations. Refinement needs the forward model.
    pub fn inversion<'a>(
        &'a self,
        noise: Noise<'a>,
        refining: Option<RefineSettings>,
    ) -> Result<Inversion<'a>, Error> {
        self.check_units_are_known()?;
        let forward = self.forward.as_ref().map(|forward| forward as _);
        Inversion::through(self.closed_form(), self.units(), forward, noise, refining)
    }

    /// [`inversion`](Self::inversion) under the forward model that a file could not hold. It must
    /// have the prior that the GLLiM was trained on.
    pub fn inversion_under<'a>(
        &self,
        forward: &'a dyn ForwardModel,
        refining: Option<RefineSettings>,
    ) -> Result<Inversion<'a>, Error> {
        let units = PhysicalUnits::new(Some(self.check_prior_of(forward)?));
        Inversion::through(
            self.closed_form(),
            units,
            Some(forward),
            Noise::None,
            refining,
        )
    }

    /// The model's prior, unless the GLLiM is known to have been trained on another.
    pub fn check_prior_of(&self, forward: &dyn ForwardModel) -> Result<Priors, Error> {
        check_sizes(&self.model, forward)?;
        let priors = priors_of(forward)?;
        let Some(own) = &self.priors else {
            let beyond_cube = |&i: &usize| !(0.0..=1.0).contains(&self.moments_of_x(i).0);
            return match (0..self.model.n_observed()).find(beyond_cube) {
                Some(i) => Err(Error::OtherPrior(self.parameter_names[i].clone())),
                None => Ok(priors),
            };
        };
        // Stored as a table of quantiles, a prior need not equal itself.
        let probes = Mat::from_fn(priors.n_parameters(), 3, |_, at| [0.1, 0.5, 0.9][at]);
        let [ours, theirs] =
            [own, &priors].map(|it| PhysicalUnits::new(Some(it.clone())).points(probes.as_ref()));
        let differs = |&i: &usize| {
            let slack = 1e-4 * (ours[(i, 2)] - ours[(i, 0)]).abs();
            (0..3).any(|at| (ours[(i, at)] - theirs[(i, at)]).abs() > slack)
        };
        match (0..ours.nrows()).find(differs) {
            Some(i) => Err(Error::OtherPrior(self.parameter_names[i].clone())),
            None => Ok(priors),
        }
    }

    /// The mean and sd of one coordinate of the training data, as the GLLiM has learnt them.
    fn moments_of_x(&self, axis: usize) -> (f64, f64) {
        let part = |it: &Component| (it.weight, it.c[axis], it.gamma.to_dense()[(axis, axis)]);
        gmm::Marginal::new(self.model.components().iter().map(part)).mean_and_sd()
    }

    /// Format version 1 kept no prior for a function. Such a model fills the unit cube, while its
    /// calibration is in other units.
    fn check_units_are_known(&self) -> Result<(), Error> {
        let Some(calibration) = self.calibration.as_ref().filter(|_| self.priors.is_none()) else {
            return Ok(());
        };
        let uniform_sd = 12.0_f64.sqrt().recip();
        let fills_cube = |axis| {
            let (mean, sd) = self.moments_of_x(axis);
            (mean - 0.5).abs() < 0.05 && (sd - uniform_sd).abs() < 0.03
        };
        let in_other_units =
            |it: &ParameterCalibration| !(0.75..1.33).contains(&(it.spread / uniform_sd));
        match calibration.parameters.iter().any(in_other_units)
            && (0..self.model.n_observed()).all(fills_cube)
        {
            true => Err(Error::LostPrior),
            false => Ok(()),
        }
    }

    /// y at physical parameters `x` (L, n), D values for each row: the forward model's if there is
    /// one, and otherwise the GLLiM's mean. Errors number the rows from `first_row`.
    pub fn predict(
        &self,
        first_row: usize,
        x: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        if let Some((forward, priors)) = self.forward.as_ref().zip(self.priors()) {
            let x = within_support(priors, x, first_row)?;
            return Ok(evaluate_physical(forward, x.as_ref(), no_given(x.ncols()))?);
        }
        self.check_units_are_known()?;
        let unit = self
            .priors()
            .map(|priors| to_cube_of(priors, x, first_row))
            .transpose()?;
        let x = unit.as_ref().map_or(x, Mat::as_ref);
        let prediction = self.model.forward(x, Noise::None).map_err(|mut error| {
            if let ConditionalError::NotFinite { row, .. } = &mut error {
                *row += first_row;
            }
            error
        })?;
        Ok(prediction.mean(observer)?)
    }
}

/// The training summary.
impl fmt::Display for Trained {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = self.model.dimensions();
        write!(
            out,
            "GLLiM: {} components, {} parameters, {} hidden factors, {} bands; {} Gamma, {} Sigma",
            match self.model.is_chosen_ensemble() {
                true => size.components,
                false => size.components.div_ceil(self.model.n_models()),
            },
            size.observed,
            size.hidden,
            size.bands,
            self.model.gamma_structure(),
            self.model.sigma_structure(),
        )?;
        if let Some(degrees) = self.model.degrees_of_freedom() {
            let least = degrees.iter().copied().fold(f64::INFINITY, f64::min);
            let most = degrees.iter().copied().fold(0.0, f64::max);
            write!(out, "; Student tails of {least:.1} to {most:.1} degrees")?;
        }
        match self.model.tied() {
            Tied::None => {}
            Tied::Both => write!(out, "; both tied")?,
            one => write!(
                out,
                "; tied {}",
                if one.gamma() { "Gamma" } else { "Sigma" }
            )?,
        }
        if self.model.is_chosen_ensemble() {
            let sizes = Vec::from_iter(self.model.member_sizes().iter().map(usize::to_string));
            write!(out, "; the mean of models of {}", sizes.join(" + "))?;
        } else if self.model.n_models() > 1 {
            write!(out, "; an ensemble of {}", self.model.n_models())?;
        }
        if let Some(report) = &self.report {
            write!(out, "\n{}", report.to_string().trim_end())?;
        }
        if let Some(calibration) = &self.calibration {
            write!(out, "\n{}", calibration.table(&self.parameter_names))?;
        }
        Ok(())
    }
}
