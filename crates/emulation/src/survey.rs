//! A quick, widened posterior of one observation under the emulator, to show where to call next.

use faer::{Mat, MatRef};
use forward_models::{Effort, Estimate, RefineSettings, Refiner};
use inverse_problem::likelihoods::Gaussian;
use inverse_problem::{Likelihood, Noise, Observations, Row};
use run_control::{Observer, stream};

use crate::accuracy::{Expected, Gauge};
use crate::carried::ErrorAxes;
use crate::emulator::Emulator;
use crate::error::Error;
use crate::inputs::Inputs;
use crate::stand_in::{OfCoordinates, StandIn};

/// The weight of the error's log-determinant in a search. Under 1, it favours little-known places
/// for as long as the error there could explain the observation.
const CAUTION: f64 = 0.3;

/// The posteriors that are best described at once.
pub(crate) const GROUP: usize = 8;

/// How a survey treats the likelihood and the emulator's error.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlook {
    /// The factor on the noise.
    pub widening: f64,
    /// σ², or `None` for a search, which takes it at each point.
    pub variance: Option<f64>,
    /// The factor on σ².
    pub calibration: f64,
    pub draws: usize,
    pub max_evaluations: usize,
}

/// Draws of one observation's posterior, each as a call's x, with the emulator's error there.
pub(crate) struct Survey {
    pub draws: Vec<Vec<f64>>,
    pub best_fit: Vec<f64>,
    pub n_solutions: usize,
    pub expected: Expected,
}

#[derive(Clone, Copy)]
pub(crate) struct Surveyor<'a> {
    pub emulator: &'a Emulator,
    pub inputs: &'a Inputs,
    pub given_names: &'a [String],
    pub law: &'a dyn Likelihood,
    pub observer: &'a dyn Observer,
}

impl<'a> Surveyor<'a> {
    pub fn gauge(&self, row: &Row, model_error: f64) -> Result<Gauge<'a>, Error> {
        let likelihood = self.law.condition(row, model_error)?;
        Ok(Gauge {
            likelihood,
            bands: row.bands.len(),
        })
    }

    /// The emulator's values at a call's x.
    pub fn predict(&self, x: &[f64]) -> Vec<f64> {
        let values = self.emulator.predict(self.inputs.of_points(&[x]).as_ref());
        values.row(0).iter().copied().collect()
    }

    /// A `function` of the emulator's coordinates, as a model of so many bands.
    pub fn stand_in<'f>(&'f self, n_bands: usize, function: &'f OfCoordinates<'f>) -> StandIn<'f> {
        StandIn {
            inputs: self.inputs,
            given_names: self.given_names,
            n_bands,
            function,
        }
    }

    /// The sampler is given the whitened residuals as a model, and zeros as its observation. So the
    /// error can differ from point to point: its log-determinant is one more squared residual.
    ///
    /// `ceiling` is a log-likelihood that the posterior will not pass by much.
    pub fn survey(
        &self,
        row: &Row,
        model_error: f64,
        outlook: Outlook,
        ceiling: &dyn Fn(&Gauge) -> Result<f64, Error>,
        seed: u64,
    ) -> Result<Estimate, Error> {
        let (emulator, gauge) = (self.emulator, self.gauge(row, model_error)?);
        let has_residuals = gauge.likelihood.has_residuals();
        let axes = has_residuals
            .then(|| ErrorAxes::new(emulator, self.law, row, &gauge))
            .transpose()?;
        let ceiling = ceiling(&gauge)?;
        let function = |coordinates: MatRef<f64>| {
            let mut response = gauge.residuals(emulator.predict(coordinates).as_ref(), ceiling)?;
            let Some(axes) = &axes else {
                return Ok(response);
            };
            let mut variances = match outlook.variance {
                Some(variance) => vec![variance],
                None => emulator.uncertainty(coordinates)?.variances,
            };
            variances
                .iter_mut()
                .for_each(|variance| *variance *= outlook.calibration);
            axes.shrink(response.as_mut(), &variances);
            let last = |j: usize| match outlook.variance {
                Some(_) => 0.0,
                None => (CAUTION * axes.log_det(variances[j])).sqrt(),
            };
            response.resize_with(response.nrows(), gauge.bands + 1, |j, _| last(j));
            Ok(response)
        };
        let n_bands = if has_residuals { gauge.bands + 1 } else { 1 };
        let model = self.stand_in(n_bands, &function);
        let settings = RefineSettings {
            model_error: Some(0.0),
            target_ess: (outlook.draws as f64).clamp(50.0, 300.0),
            max_evaluations: outlook.max_evaluations,
            seed,
            ..RefineSettings::default()
        };
        let refiner = Refiner::new(&model, settings)?
            .effort(Effort::Lean)
            .observer(self.observer);
        let zeros = Mat::zeros(n_bands, 1);
        let observation = in_place_of(row, zeros.as_ref(), outlook.widening)?;
        let mut found = refiner.refine_observations(&observation, &|_| Ok(None))?;
        Ok(found.swap_remove(0).physical)
    }

    /// The emulator's error over some posteriors, each with its observation and model error.
    pub fn describe(
        &self,
        posteriors: &[(Row, f64, &Estimate)],
        draws: usize,
        seed: u64,
    ) -> Result<Vec<Survey>, Error> {
        let mut points = Vec::new();
        for (row, _, posterior) in posteriors {
            let physical = posterior.sample(draws, &mut stream(seed, row.number))?;
            let physical = physical.chunks(posterior.mean().len());
            points.extend(physical.map(|physical| self.inputs.point(physical, &row.given)));
        }
        let coordinates = (self.inputs).of_points(&Vec::from_iter(points.iter().map(|x| &x[..])));
        let uncertainty = self.emulator.uncertainty(coordinates.as_ref())?;
        let mut surveys = Vec::new();
        for (first, (row, model_error, posterior)) in (0..).step_by(draws).zip(posteriors) {
            let (gauge, own) = (
                self.gauge(row, *model_error)?,
                coordinates.subcols(first, draws),
            );
            let n_solutions = posterior.solutions().len();
            surveys.push(Survey {
                expected: Expected::new(self.emulator, &gauge, own, (&uncertainty, first))?
                    .with_solutions(n_solutions),
                best_fit: self.inputs.point(posterior.best_fit(), &row.given),
                n_solutions,
                draws: points[first..][..draws].to_vec(),
            });
        }
        Ok(surveys)
    }

    /// The emulator's error at a call's x.
    pub fn expected(&self, gauge: &Gauge, x: &[f64]) -> Result<Expected, Error> {
        let coordinates = self.inputs.of_points(&[x]);
        let uncertainty = self.emulator.uncertainty(coordinates.as_ref())?;
        Expected::new(
            self.emulator,
            gauge,
            coordinates.as_ref(),
            (&uncertainty, 0),
        )
    }

    /// The model error that the sampler would find at this best fit: 0 if the stated noise explains
    /// the residuals, and otherwise the one that brings χ² to its degrees of freedom.
    pub fn model_error(&self, row: &Row, best_fit: &[f64], is_stated: bool) -> Result<f64, Error> {
        let freedom = row.bands.len().saturating_sub(self.inputs.priors.n_free()) as f64;
        if freedom == 0.0 {
            return Ok(0.0);
        }
        let values = self.predict(best_fit);
        let chi2 = |error: f64| self.gauge(row, error)?.chi2(&values);
        if is_stated && chi2(0.0)? <= implausible_chi2(freedom) {
            return Ok(0.0);
        }
        let size = row
            .bands
            .iter()
            .fold(1e-100, |size, band| band.value.abs().max(size));
        let (mut low, mut high) = (1e-7 * size, 1e3 * size);
        for _ in 0..10 {
            let middle = low.sqrt() * high.sqrt();
            *(if chi2(middle)? > freedom {
                &mut low
            } else {
                &mut high
            }) = middle;
        }
        Ok(high)
    }
}

/// An observation of these `values` and this Gaussian noise, with the row's number and given inputs.
pub(crate) fn in_place_of<'a>(
    row: &'a Row,
    values: MatRef<'a, f64>,
    sd: f64,
) -> Result<Observations<'a>, Error> {
    let given = (!row.given.is_empty()).then(|| row.given_for(1));
    Ok(Observations::new(
        values,
        Noise::Uniform(sd),
        &Gaussian,
        given,
        row.number,
    )?)
}

/// The χ² that is exceeded once in a thousand, by Wilson and Hilferty's cube root.
fn implausible_chi2(freedom: f64) -> f64 {
    let variance = 2.0 / (9.0 * freedom);
    freedom * (1.0 - variance + 3.09 * variance.sqrt()).powi(3)
}
