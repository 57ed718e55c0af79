//! Version 1 of a model file's payload.
//!
//! These types are the format: they hold nothing but numbers and strings, so that no change
//! elsewhere can alter it. A change here needs a new version, and a reader for this one.

use gllim::forward_models::{
    BuiltIn, Geometry, Hapke, HapkeSettings, Shkuratov, ShkuratovSettings, TestModel,
};
use gllim::gllim_core::{
    Dimensions, FitReport, Parameters, Repair, RepairKind, Stop, VarianceFloor,
};
use gllim::{Calibration, Gllim, ParameterCalibration, Trained};
use serde::{Deserialize, Serialize};

type Checked<T> = Result<T, Box<dyn std::error::Error>>;

/// A repair is stored as its place in this list.
const REPAIR_KINDS: [RepairKind; 4] = [
    RepairKind::Regularised,
    RepairKind::Reseeded,
    RepairKind::Dropped,
    RepairKind::Calibrated,
];

#[derive(Serialize, Deserialize)]
pub struct StoredModel {
    parameter_names: Vec<String>,
    band_names: Vec<String>,
    n_hidden: usize,
    gamma_kind: String,
    sigma_kind: String,
    /// Pi, A, B, C, Gamma and Sigma, in row-major order.
    arrays: [Vec<f64>; 6],
    forward: Option<StoredForward>,
    report: Option<StoredReport>,
    calibration: Option<StoredCalibration>,
}

#[derive(Serialize, Deserialize)]
enum StoredForward {
    Test,
    Hapke {
        geometries: Vec<[f64; 3]>,
        parameters: usize,
        h_function: String,
        max_roughness: f64,
        b0: f64,
        h: f64,
    },
    Shkuratov {
        geometries: Vec<[f64; 3]>,
        scale: Vec<f64>,
        offset: Vec<f64>,
        exponent: String,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredReport {
    n_samples: usize,
    /// Its kind (0 relative, 1 absolute, 2 added) and its value.
    floor: (u8, f64),
    initial_log_likelihood: f64,
    history: Vec<f64>,
    converged: bool,
    /// Iteration, component and kind.
    repairs: Vec<[usize; 3]>,
    starts: Vec<f64>,
}

#[derive(Serialize, Deserialize)]
struct StoredCalibration {
    n_pairs: usize,
    mean_log_posterior: f64,
    outside: f64,
    /// RMSE, spread and coverage.
    parameters: Vec<(f64, f64, [f64; 11])>,
}

impl From<&Trained> for StoredModel {
    fn from(trained: &Trained) -> Self {
        let Parameters {
            dimensions,
            gamma_kind,
            sigma_kind,
            pi,
            a,
            b,
            c,
            gamma,
            sigma,
        } = trained.model().parameters();
        Self {
            parameter_names: trained.parameter_names().to_vec(),
            band_names: trained.band_names().to_vec(),
            n_hidden: dimensions.hidden,
            gamma_kind: gamma_kind.to_string(),
            sigma_kind: sigma_kind.to_string(),
            arrays: [pi, a, b, c, gamma, sigma],
            forward: trained.forward().map(StoredForward::new),
            report: trained.report().map(StoredReport::new),
            calibration: trained.calibration().map(StoredCalibration::new),
        }
    }
}

impl StoredModel {
    pub fn into_trained(self) -> Checked<Trained> {
        let [pi, a, b, c, gamma, sigma] = self.arrays;
        let dimensions = Dimensions {
            components: pi.len(),
            observed: self.parameter_names.len(),
            hidden: self.n_hidden,
            bands: self.band_names.len(),
        };
        let (gamma_kind, sigma_kind) = (self.gamma_kind.parse()?, self.sigma_kind.parse()?);
        let parameters = Parameters {
            dimensions,
            gamma_kind,
            sigma_kind,
            pi,
            a,
            b,
            c,
            gamma,
            sigma,
        };
        let mut trained = Trained::new(Gllim::from_parameters(&parameters)?);
        if let Some(forward) = self.forward {
            trained = trained.with_forward(forward.restore()?)?;
        }
        Ok(trained
            .with_names(self.parameter_names, self.band_names)?
            .with_report(self.report.map(StoredReport::restore).transpose()?)
            .with_calibration(self.calibration.map(StoredCalibration::restore))?)
    }
}

impl StoredForward {
    fn new(forward: &BuiltIn) -> Self {
        let geometries = crate::geometry::geometries_of(forward).unwrap_or_default();
        match forward {
            BuiltIn::Test(_) => Self::Test,
            BuiltIn::Hapke(model) => {
                let &HapkeSettings {
                    parameters,
                    h_function,
                    max_roughness,
                    b0,
                    h,
                } = model.settings();
                Self::Hapke {
                    geometries,
                    parameters,
                    h_function: h_function.name().to_owned(),
                    max_roughness,
                    b0,
                    h,
                }
            }
            BuiltIn::Shkuratov(model) => {
                let ShkuratovSettings {
                    scale,
                    offset,
                    exponent,
                } = model.settings().clone();
                Self::Shkuratov {
                    geometries,
                    scale,
                    offset,
                    exponent: exponent.name().to_owned(),
                }
            }
        }
    }

    fn restore(self) -> Checked<BuiltIn> {
        let placed = |angles: Vec<[f64; 3]>| angles.into_iter().map(Geometry::from).collect();
        Ok(match self {
            Self::Test => TestModel.into(),
            Self::Hapke {
                geometries,
                parameters,
                h_function,
                max_roughness,
                b0,
                h,
            } => {
                let settings = HapkeSettings {
                    parameters,
                    h_function: h_function.parse()?,
                    max_roughness,
                    b0,
                    h,
                };
                Hapke::new(placed(geometries), settings)?.into()
            }
            Self::Shkuratov {
                geometries,
                scale,
                offset,
                exponent,
            } => {
                let settings = ShkuratovSettings {
                    scale,
                    offset,
                    exponent: exponent.parse()?,
                };
                Shkuratov::new(placed(geometries), settings)?.into()
            }
        })
    }
}

impl StoredReport {
    fn new(report: &FitReport) -> Self {
        let repair = |repair: &Repair| {
            let kind = REPAIR_KINDS.iter().position(|&kind| kind == repair.kind);
            [
                repair.iteration,
                repair.component,
                kind.expect("every kind is listed"),
            ]
        };
        Self {
            n_samples: report.n_samples,
            floor: match report.floor {
                VarianceFloor::Relative(value) => (0, value),
                VarianceFloor::Absolute(value) => (1, value),
                VarianceFloor::Added(value) => (2, value),
            },
            initial_log_likelihood: report.initial_log_likelihood,
            history: report.history.clone(),
            converged: report.stop == Stop::Converged,
            repairs: report.repairs.iter().map(repair).collect(),
            starts: report.starts.clone(),
        }
    }

    fn restore(self) -> Checked<FitReport> {
        let repair = |[iteration, component, kind]: [usize; 3]| {
            Some(Repair {
                iteration,
                component,
                kind: *REPAIR_KINDS.get(kind)?,
            })
        };
        Ok(FitReport {
            n_samples: self.n_samples,
            floor: match self.floor {
                (0, value) => VarianceFloor::Relative(value),
                (1, value) => VarianceFloor::Absolute(value),
                (2, value) => VarianceFloor::Added(value),
                _ => return Err("the floor is of no known kind".into()),
            },
            initial_log_likelihood: self.initial_log_likelihood,
            history: self.history,
            stop: if self.converged {
                Stop::Converged
            } else {
                Stop::IterationLimit
            },
            repairs: self
                .repairs
                .into_iter()
                .map(repair)
                .collect::<Option<_>>()
                .ok_or("a repair is of no known kind")?,
            starts: self.starts,
        })
    }
}

impl StoredCalibration {
    fn new(calibration: &Calibration) -> Self {
        let figures = |own: &ParameterCalibration| (own.rmse, own.spread, own.coverage);
        Self {
            n_pairs: calibration.n_pairs,
            mean_log_posterior: calibration.mean_log_posterior,
            outside: calibration.outside,
            parameters: calibration.parameters.iter().map(figures).collect(),
        }
    }

    fn restore(self) -> Calibration {
        let figures = |(rmse, spread, coverage)| ParameterCalibration {
            rmse,
            spread,
            coverage,
        };
        Calibration {
            n_pairs: self.n_pairs,
            mean_log_posterior: self.mean_log_posterior,
            outside: self.outside,
            parameters: self.parameters.into_iter().map(figures).collect(),
        }
    }
}
