//! Points of a design, and the model's noisy values at them.

use std::sync::atomic::{AtomicBool, Ordering};

use faer::{Mat, MatMut, MatRef};
use inverse_problem::checks::{allocate, require};
use inverse_problem::likelihoods::Relative;
use inverse_problem::{
    AnyLikelihood, BLOCK_POINTS, Design, Error, ForwardModel, Likelihood, Noise, check_given,
    dimensions, no_given,
};
use run_control::{Observer, Stage, child_seed, for_each_chunk, stream};
use serde::{Deserialize, Serialize};

/// The noise in simulated values. It is Gaussian, and given as a standard deviation, unless it
/// names a likelihood.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum SimulationNoise {
    /// Exact values.
    #[default]
    None,
    /// The same for every band.
    Absolute(f64),
    /// One for each band.
    PerBand(Vec<f64>),
    /// This fraction of each value's size: 0.01 is one percent.
    Relative(f64),
    /// Drawn from any likelihood, with no levels, one for all bands, or one for each.
    Likelihood(AnyLikelihood, Vec<f64>),
}

impl SimulationNoise {
    /// The likelihood, and each band's level.
    fn resolve(&self, bands: usize) -> Result<(AnyLikelihood, Vec<f64>), Error> {
        let (likelihood, noise) = match self {
            Self::None | Self::Relative(0.0) => (AnyLikelihood::Gaussian, Noise::None),
            Self::Absolute(sd) => (AnyLikelihood::Gaussian, Noise::Uniform(*sd)),
            Self::PerBand(sds) => (AnyLikelihood::Gaussian, Noise::PerBand(sds)),
            Self::Relative(fraction) => (
                AnyLikelihood::Relative(Relative::new(*fraction)?),
                Noise::None,
            ),
            Self::Likelihood(likelihood, levels) => match levels[..] {
                [] => (likelihood.clone(), Noise::None),
                [level] => (likelihood.clone(), Noise::Uniform(level)),
                _ => (likelihood.clone(), Noise::PerBand(levels)),
            },
        };
        noise.check(bands, 0)?;
        likelihood.check(bands)?;
        let levels: Vec<f64> = (0..bands).map(|band| noise.level(band, 0)).collect();
        (levels.iter())
            .try_for_each(|&level| crate::error::require_non_negative("noise", level))?;
        Ok((likelihood, levels))
    }
}

/// How to simulate. The default is a Sobol design with no noise, and seed 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SimulationSettings {
    /// Where the points lie.
    pub design: Design,
    /// What is added to the values.
    pub noise: SimulationNoise,
    /// Fixes the points and the noise, on any number of threads.
    pub seed: u64,
}

/// Points of the unit cube, and a model's values at them. All are finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Simulation {
    x: Vec<f64>,
    y: Vec<f64>,
    /// For each point, its column of the given inputs; empty if there are none.
    given_columns: Vec<usize>,
    parameters: usize,
    bands: usize,
    dropped: usize,
}

impl Simulation {
    /// The points, (L, N).
    pub fn x(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.x, self.parameters, self.x.len() / self.parameters)
    }

    /// The values, (D, N).
    pub fn y(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.y, self.bands, self.y.len() / self.bands)
    }

    /// For each point, the column of the given inputs that it took; empty if there are none.
    pub fn given_columns(&self) -> &[usize] {
        &self.given_columns
    }

    /// How many points were left out because the model gave NaN or infinity there.
    pub fn n_dropped(&self) -> usize {
        self.dropped
    }

    /// The points end to end, and the values end to end.
    pub fn into_parts(self) -> (Vec<f64>, Vec<f64>) {
        (self.x, self.y)
    }

    fn drop_failed_points(&mut self) {
        let (parameters, bands) = (self.parameters, self.bands);
        let count = self.y.len() / bands;
        let mut kept = 0;
        for i in 0..count {
            let values = i * bands..(i + 1) * bands;
            if vecmath::first_non_finite(&self.y[values.clone()]).is_none() {
                self.y.copy_within(values, kept * bands);
                (self.x).copy_within(i * parameters..(i + 1) * parameters, kept * parameters);
                if let Some(&column) = self.given_columns.get(i) {
                    self.given_columns[kept] = column;
                }
                kept += 1;
            }
        }
        self.x.truncate(kept * parameters);
        self.y.truncate(kept * bands);
        self.given_columns.truncate(kept);
        self.dropped = count - kept;
    }
}

/// Evaluates the model at `count` points of a design, on all threads, and adds noise.
///
/// Points where the model has no finite value are left out.
pub fn simulate(
    model: &dyn ForwardModel,
    count: usize,
    settings: &SimulationSettings,
    observer: &dyn Observer,
) -> Result<Simulation, Error> {
    simulate_given(model, count, no_given(1), settings, observer)
}

/// [`simulate`] for a model with known inputs. The columns of `given` (G, m) that are finite share
/// the points equally, in runs, and in order.
pub fn simulate_given(
    model: &dyn ForwardModel,
    count: usize,
    given: MatRef<f64>,
    settings: &SimulationSettings,
    observer: &dyn Observer,
) -> Result<Simulation, Error> {
    let (parameters, bands) = dimensions(model)?;
    let (likelihood, levels) = settings.noise.resolve(bands)?;
    check_given(model, Some(given), 0)?;
    let mut y = allocate(count, bands)?;
    let x = settings.design.points(count, parameters, settings.seed)?;
    let points = MatRef::from_column_major_slice(&x, parameters, count);
    let given_columns = share_columns(given, count)?;
    let noise_seed = child_seed(settings.seed, 1);
    let any_failed = AtomicBool::new(false);
    let stage = Stage::begin(observer, "simulating", count)?;
    for_each_chunk(&mut y, BLOCK_POINTS * bands, |block, y| {
        let len = y.len() / bands;
        let values = MatMut::from_column_major_slice_mut(y, bands, len);
        let first = block * BLOCK_POINTS;
        let inputs = Mat::from_fn(given.nrows(), len, |i, j| {
            given[(i, given_columns[first + j])]
        });
        (model.evaluate_given_into(points.subcols(first, len), inputs.as_ref(), values))
            .map_err(Error::Model)?;
        likelihood.simulate(y, &levels, &mut stream(noise_seed, block as u64))?;
        if vecmath::first_non_finite(y).is_some() {
            any_failed.store(true, Ordering::Relaxed);
        }
        Ok::<(), Error>(stage.advance(len)?)
    })?;
    let mut simulation = Simulation {
        x,
        y,
        given_columns,
        parameters,
        bands,
        dropped: 0,
    };
    if any_failed.into_inner() {
        simulation.drop_failed_points();
        if simulation.dropped == count {
            return Err(Error::NothingSimulated(count));
        }
    }
    Ok(simulation)
}

fn share_columns(given: MatRef<f64>, count: usize) -> Result<Vec<usize>, Error> {
    if given.nrows() == 0 || count == 0 {
        return Ok(Vec::new());
    }
    let finite: Vec<usize> = (0..given.ncols())
        .filter(|&j| given.col(j).is_all_finite())
        .collect();
    let name = "the number of rows of given inputs that are finite";
    require(!finite.is_empty(), name, "at least 1", 0)?;
    Ok((0..count)
        .map(|point| finite[point * finite.len() / count])
        .collect())
}
