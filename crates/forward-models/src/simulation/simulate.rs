//! Points of a design, and the model's noisy values at them.

use std::sync::atomic::{AtomicBool, Ordering};

use faer::{MatMut, MatRef};
use run_control::{Observer, Stage, Stream, child_seed, for_each_chunk, stream};
use serde::{Deserialize, Serialize};
use vecmath::variates::fill_normal;

use super::Design;
use crate::error::{Error, allocate, require_count, require_non_negative};
use crate::model::{BLOCK_POINTS, ForwardModel, dimensions};

/// The standard deviation of the Gaussian noise added to simulated values.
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
                kept += 1;
            }
        }
        self.x.truncate(kept * parameters);
        self.y.truncate(kept * bands);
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
    let (parameters, bands) = dimensions(model)?;
    let noise = NoiseLevels::new(&settings.noise, bands)?;
    let mut y = allocate(count, bands)?;
    let x = settings.design.points(count, parameters, settings.seed)?;
    let points = MatRef::from_column_major_slice(&x, parameters, count);
    let noise_seed = child_seed(settings.seed, 1);
    let any_failed = AtomicBool::new(false);
    let stage = Stage::begin(observer, "simulating", count)?;
    for_each_chunk(&mut y, BLOCK_POINTS * bands, |block, y| {
        let len = y.len() / bands;
        let values = MatMut::from_column_major_slice_mut(y, bands, len);
        (model.evaluate_into(points.subcols(block * BLOCK_POINTS, len), values))
            .map_err(Error::Model)?;
        noise.add(&mut stream(noise_seed, block as u64), y);
        if vecmath::first_non_finite(y).is_some() {
            any_failed.store(true, Ordering::Relaxed);
        }
        Ok::<(), Error>(stage.advance(len)?)
    })?;
    let mut simulation = Simulation {
        x,
        y,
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

/// The standard deviation in a band is its `absolute` plus `relative` times the value's size.
struct NoiseLevels {
    absolute: Vec<f64>,
    relative: f64,
}

impl NoiseLevels {
    fn new(noise: &SimulationNoise, bands: usize) -> Result<Self, Error> {
        let (absolute, relative) = match noise {
            SimulationNoise::None => (vec![0.0; bands], 0.0),
            SimulationNoise::Absolute(sd) => (vec![*sd; bands], 0.0),
            SimulationNoise::PerBand(sds) => (sds.clone(), 0.0),
            SimulationNoise::Relative(fraction) => (vec![0.0; bands], *fraction),
        };
        require_count("noise levels, one for each band", bands, absolute.len())?;
        for &level in absolute.iter().chain([&relative]) {
            require_non_negative("noise", level)?;
        }
        Ok(Self { absolute, relative })
    }

    fn add(&self, rng: &mut Stream, y: &mut [f64]) {
        if self.relative == 0.0 && self.absolute.iter().all(|&sd| sd == 0.0) {
            return;
        }
        let bands = self.absolute.len();
        let mut normals = vec![0.0; 32 * bands];
        for y in y.chunks_mut(normals.len()) {
            fill_normal(rng, &mut normals[..y.len()]);
            for (y, normals) in y.chunks_exact_mut(bands).zip(normals.chunks_exact(bands)) {
                for ((y, normal), sd) in y.iter_mut().zip(normals).zip(&self.absolute) {
                    *y += normal * (sd + self.relative * y.abs());
                }
            }
        }
    }
}
