//! A model file of version 1. The order and types of these fields are the format, and never change.

use gllim::forward_models::{
    BuiltIn, Geometry, Hapke, HapkeSettings, Shkuratov, ShkuratovSettings, TestModel,
};
use gllim::gllim_core::{
    Dimensions, FitReport, Parameters, Repair, RepairKind, Stop, VarianceFloor,
};
use gllim::{Calibration, Gllim, ParameterCalibration, Trained};
use serde::Deserialize;

type Checked<T> = Result<T, Box<dyn std::error::Error>>;

/// A repair is stored as its place in this list.
const REPAIR_KINDS: [RepairKind; 4] = [
    RepairKind::Regularised,
    RepairKind::Reseeded,
    RepairKind::Dropped,
    RepairKind::Calibrated,
];

#[derive(Deserialize)]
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

#[derive(Deserialize)]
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

#[derive(Deserialize)]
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

#[derive(Deserialize)]
struct StoredCalibration {
    n_pairs: usize,
    mean_log_posterior: f64,
    outside: f64,
    /// RMSE, spread and coverage.
    parameters: Vec<(f64, f64, [f64; 11])>,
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
            // Its arrays stay what they were when it was saved.
            trained = trained
                .with_forward(forward.restore()?)?
                .with_uncut_posteriors();
        }
        Ok(trained
            .with_names(self.parameter_names, self.band_names)?
            .with_report(self.report.map(StoredReport::restore).transpose()?)
            .with_calibration(self.calibration.map(StoredCalibration::restore))?)
    }
}

impl StoredForward {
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
            outliers: Vec::new(),
            fitted_hidden: None,
            joint_start: false,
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
