use forward_models::{Geometry, HFunction, Hapke, HapkeSettings};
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
