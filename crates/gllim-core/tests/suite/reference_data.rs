//! Values from dense textbook formulas, for nine covariance pairs with and without hidden factors.

use gllim_core::{Dimensions, Gllim, Parameters};
use serde_json::Value;

pub fn cases() -> Vec<Value> {
    serde_json::from_str(include_str!("../data/gllim.json")).unwrap()
}

/// The numbers of a nested array, in order. `null` is NaN.
pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        other => vec![other.as_f64().unwrap_or(f64::NAN)],
    }
}

/// The model under `key`: `parameters` or `after_one_em_step`.
pub fn model(case: &Value, key: &str) -> Gllim {
    let [pi, a, b, c, gamma, sigma] =
        ["Pi", "A", "B", "C", "Gamma", "Sigma"].map(|name| numbers(&case[key][name]));
    let kind = |name: &str| case[name].as_str().unwrap().parse().unwrap();
    let (components, hidden) = (pi.len(), case["hidden"].as_u64().unwrap() as usize);
    let dimensions = Dimensions {
        components,
        observed: c.len() / components - hidden,
        hidden,
        bands: b.len() / components,
    };
    let (gamma_kind, sigma_kind) = (kind("gamma"), kind("sigma"));
    Gllim::from_parameters(&Parameters {
        dimensions,
        gamma_kind,
        sigma_kind,
        pi,
        a,
        b,
        c,
        gamma,
        sigma,
    })
    .unwrap()
}
