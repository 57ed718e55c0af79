//! Rows with known truths, and their results.

use forward_models::faer::{Mat, MatRef};
use forward_models::run_control::rand::RngExt;
use forward_models::run_control::stream;
use forward_models::{
    Error, ForwardModel, FunctionModel, Noise, RefineSettings, Refined, Refiner, Status, evaluate,
};
use vecmath::variates::fill_normal;

/// Each test draws its rows and samples them with each of these.
pub const SEEDS: [u64; 3] = [7, 8, 9];

/// Rows simulated from points of the cube, with errors of this sd and lag-one correlation.
pub struct Rows {
    pub x: Mat<f64>,
    pub y: Mat<f64>,
}

impl Rows {
    pub fn at(model: &dyn ForwardModel, x: Mat<f64>, sd: f64, correlation: f64, seed: u64) -> Self {
        let (bands, mut y) = (model.n_bands(), evaluate(model, x.as_ref()).unwrap());
        let mut errors = vec![0.0; y.len()];
        fill_normal(&mut stream(seed, 1), &mut errors);
        for errors in errors.chunks_mut(bands) {
            for band in 1..bands {
                errors[band] = correlation * errors[band - 1]
                    + (1.0 - correlation.powi(2)).sqrt() * errors[band];
            }
        }
        vecmath::add_scaled(&mut y, sd, &errors);
        let y = MatRef::from_column_major_slice(&y, bands, x.ncols()).to_owned();
        Self { x, y }
    }

    pub fn new(model: &dyn ForwardModel, count: usize, sd: f64, seed: u64) -> Self {
        Self::at(
            model,
            uniform(model.n_parameters(), count, seed),
            sd,
            0.0,
            seed,
        )
    }

    /// The share of the truths that lie inside their 90% intervals.
    pub fn coverage(&self, results: &[Refined]) -> f64 {
        let covered = results.iter().zip(self.x.col_iter()).map(|(result, x)| {
            let bounds = result.cube.quantiles(&[0.05, 0.95]).unwrap();
            (0..x.nrows())
                .filter(|&j| (bounds[0][j]..bounds[1][j]).contains(&x[j]))
                .count()
        });
        covered.sum::<usize>() as f64 / (self.x.nrows() * self.x.ncols()) as f64
    }
}

pub fn uniform(dim: usize, count: usize, seed: u64) -> Mat<f64> {
    let mut rng = stream(seed, 0);
    Mat::from_fn(dim, count, |_, _| rng.random())
}

pub fn try_refine(
    model: &dyn ForwardModel,
    y: &Mat<f64>,
    noise: Noise,
    seed: u64,
) -> Result<Vec<Refined>, Error> {
    let settings = RefineSettings {
        seed,
        ..RefineSettings::default()
    };
    Refiner::new(model, settings)?.refine(y.as_ref(), noise, &|_| Ok(None))
}

pub fn refine(model: &dyn ForwardModel, y: &Mat<f64>, noise: Noise, seed: u64) -> Vec<Refined> {
    try_refine(model, y, noise, seed).unwrap()
}

pub fn share(results: &[Refined], status: Status) -> f64 {
    results
        .iter()
        .filter(|result| result.status == status)
        .count() as f64
        / results.len() as f64
}

/// A model from its value in each of `bands` bands.
pub fn curve(
    bounds: &[[f64; 2]],
    bands: usize,
    value: impl Fn(&[f64], usize) -> f64 + Send + Sync + 'static,
) -> FunctionModel {
    let fill = move |x: &[f64], y: &mut [f64]| (0..bands).for_each(|band| y[band] = value(x, band));
    FunctionModel::new(bounds.to_vec(), bands, fill).unwrap()
}

pub const DECAY_BOUNDS: [[f64; 2]; 2] = [[0.5, 2.0], [0.5, 5.0]];

pub fn decay_value(x: &[f64], band: usize, bands: usize) -> f64 {
    x[0] * (-4.0 * band as f64 / (bands - 1) as f64 / x[1]).exp()
}

pub fn decay(bands: usize) -> FunctionModel {
    curve(&DECAY_BOUNDS, bands, move |x, band| {
        decay_value(x, band, bands)
    })
}
