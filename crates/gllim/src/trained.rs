//! A GLLiM with all that a model file remembers.

use std::collections::HashSet;
use std::fmt;

use faer::MatRef;
use forward_models::{BuiltIn, ForwardModel, RefineSettings, evaluate};
use gllim_core::{ConditionalError, Fit, FitReport, Gllim, Noise};
use run_control::Observer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::error::expect_len;
use crate::training::check_sizes;
use crate::{Calibration, Error, Inversion, Training, to_unit};

/// A GLLiM, the names of its columns, and what is known of how it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Trained {
    model: Gllim,
    parameter_names: Vec<String>,
    band_names: Vec<String>,
    forward: Option<BuiltIn>,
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
        let numbered = |letter, count| (1..=count).map(|i| format!("{letter}{i}")).collect();
        Self {
            parameter_names: numbered('x', model.n_observed()),
            band_names: numbered('y', model.n_bands()),
            model,
            forward: None,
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
        let parameter_names = forward.parameter_names();
        Ok(Self {
            parameter_names,
            forward: Some(forward),
            ..self
        })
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
        let forward = self
            .forward
            .as_ref()
            .map(|forward| forward as &dyn ForwardModel);
        Inversion::new(&self.model, forward, noise, refining)
    }

    /// y at physical parameters `x` (L, n), D values for each row: the forward model's if there is
    /// one, and otherwise the GLLiM's mean. Errors number the rows from `first_row`.
    pub fn predict(
        &self,
        first_row: usize,
        x: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        if let Some(forward) = &self.forward {
            return Ok(evaluate(forward, to_unit(forward, x, first_row)?.as_ref())?);
        }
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
            size.components,
            size.observed,
            size.hidden,
            size.bands,
            self.model.gamma_structure(),
            self.model.sigma_structure(),
        )?;
        if let Some(report) = &self.report {
            write!(out, "\n{}", report.to_string().trim_end())?;
        }
        if let Some(calibration) = &self.calibration {
            write!(out, "\n{}", calibration.table(&self.parameter_names))?;
        }
        Ok(())
    }
}
