use forward_models::faer::{Mat, MatRef};
use forward_models::gmm::Mixture;
use forward_models::gmm::covariance::Full;
use forward_models::{
    ForwardModel, FunctionModel, Geometry, HFunction, Hapke, HapkeSettings, Noise, RefineSettings,
    Refined, Refiner, evaluate,
};
use serde_json::Value;

pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        other => vec![other.as_f64().unwrap_or(f64::NAN)],
    }
}

pub fn geometries(value: &Value) -> Vec<Geometry> {
    let angles = numbers(value);
    angles.as_chunks().0.iter().map(|&row| row.into()).collect()
}

/// A goniometer's grid of 42 geometries.
pub fn hapke(h_function: HFunction) -> Hapke {
    let mut geometries = Vec::new();
    for incidence in [15.0, 35.0, 55.0] {
        for emergence in [5.0, 25.0, 45.0, 65.0, 75.0] {
            for azimuth in [0.0, 90.0, 180.0] {
                if emergence > 5.0 || azimuth != 90.0 {
                    geometries.push(Geometry::new(incidence, emergence, azimuth));
                }
            }
        }
    }
    let settings = HapkeSettings {
        h_function,
        ..HapkeSettings::default()
    };
    Hapke::new(geometries, settings).unwrap()
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    pool.build().unwrap().install(work)
}

pub fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, bincode::config::standard()).unwrap()
}

pub fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> T {
    let decoded = bincode::serde::decode_from_slice(bytes, bincode::config::standard());
    decoded.unwrap().0
}

pub fn mean_and_sd(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / (values.len() - 1) as f64).sqrt())
}

pub fn given_error(model_error: f64) -> RefineSettings {
    RefineSettings {
        model_error: Some(model_error),
        ..RefineSettings::default()
    }
}

/// One observation several times over, each with its own random stream, from the prior.
pub fn refine_copies(
    model: &dyn ForwardModel,
    settings: RefineSettings,
    y: &[f64],
    noise: Noise,
    copies: usize,
) -> Vec<Refined> {
    let y = Mat::from_fn(y.len(), copies, |band, _| y[band]);
    let refiner = Refiner::new(model, settings).unwrap();
    refiner.refine(y.as_ref(), noise, &|_| Ok(None)).unwrap()
}

pub fn at(model: &dyn ForwardModel, x: &[f64]) -> Vec<f64> {
    let rows = model.n_parameters();
    let x = MatRef::from_column_major_slice(x, rows, x.len() / rows);
    evaluate(model, x).unwrap()
}

pub fn gaussian(mean: &[f64], sd: f64) -> Mixture {
    let covariance = Full::from_lower(mean.len(), |i, j| f64::from(i == j) * sd * sd);
    let mean = MatRef::from_column_major_slice(mean, mean.len(), 1);
    Mixture::new(vec![1.0], mean, vec![covariance.unwrap()]).unwrap()
}

/// y = x.
pub fn identity(dim: usize) -> FunctionModel {
    FunctionModel::new(vec![[0.0, 1.0]; dim], dim, |x, y| y.copy_from_slice(x)).unwrap()
}
