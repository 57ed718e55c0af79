//! What all states share: the traits' promises, saving, cancelling and threads.

use std::fmt::Debug;

use inducing_online::kernels::{AnyKernel, Kernel, Matern32};
use inducing_online::run_control::{Cancelled, Progress};
use inducing_online::{
    Oips, OnlineSelector, OnlineState, SeqDpp, StreamKMeans, UniGrid, Webscale, conformance,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{gaussian, in_batches, uniform};

/// Evaluates an expression for every selector, with kernels that take each path.
macro_rules! for_each_selector {
    (|$name:pat_param, $selector:ident| $body:expr) => {
        let mixed = AnyKernel::from(gaussian(0.2).plus(Matern32));
        for_each_selector!(@each $name, $selector, $body;
            "oips": Oips::new(gaussian(0.2)).kmax(12).unwrap(),
            "oips, mixed kernel": Oips::new(mixed.clone()),
            "uni-grid": UniGrid::new(4).unwrap(),
            "seq-dpp": SeqDpp::new(gaussian(0.3)),
            "stream-kmeans": StreamKMeans::new(12).unwrap(),
            "stream-kmeans, kernel": StreamKMeans::new(12).unwrap().kernel(gaussian(0.3)),
            "stream-kmeans, mixed kernel": StreamKMeans::new(12).unwrap().kernel(mixed),
            "webscale": Webscale::new(12).unwrap());
    };
    (@each $name:pat_param, $selector:ident, $body:expr; $($label:literal: $made:expr),*) => {
        $({
            let ($name, $selector) = ($label, $made);
            $body;
        })*
    };
}

#[test]
fn every_selector_conforms() {
    for dimension in [1, 3] {
        for_each_selector!(|_, selector| conformance::check(&selector, dimension));
    }
}

fn reloaded<S: Serialize + DeserializeOwned>(state: &S) -> S {
    let config = bincode::config::standard();
    let bytes = bincode::serde::encode_to_vec(state, config).unwrap();
    bincode::serde::decode_from_slice(&bytes, config).unwrap().0
}

#[test]
fn saving_between_batches_changes_nothing() {
    for_each_selector!(|name, selector| {
        let mut kept = selector.start(uniform(2, 0, 0).as_ref(), 5).unwrap();
        let mut saved = reloaded(&kept);
        for (seed, count) in [3, 1, 200, 1, 1, 40, 1100, 17].into_iter().enumerate() {
            let batch = uniform(2, count, seed as u64);
            kept.update(batch.as_ref()).unwrap();
            saved = reloaded(&saved.updated(batch.as_ref()).unwrap());
            assert_eq!(saved, kept, "{name}");
        }
    });
}

#[test]
fn a_long_batch_cancelled_half_way_changes_nothing() {
    let stop = |progress: Progress| {
        if progress.done > 0 {
            Err(Cancelled)
        } else {
            Ok(())
        }
    };
    for_each_selector!(|name, selector| if name != "uni-grid" {
        let before = selector.start(uniform(2, 5, 0).as_ref(), 0).unwrap();
        let mut state = before.clone();
        assert_eq!(
            state.update_observed(uniform(2, 1200, 1).as_ref(), &stop),
            Err(Cancelled.into())
        );
        assert_eq!(state, before);
    });
}

#[test]
fn threads_change_nothing() {
    let points = uniform(3, 1600, 0);
    let pools = [1, 2].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
    });
    for_each_selector!(|name, selector| {
        let [one, two] = pools
            .each_ref()
            .map(|pool| pool.install(|| in_batches(&selector, points.as_ref(), 800)));
        assert_eq!(one, two, "{name}");
    });
}

/// The JSON pointers of every number and list in `value`.
fn leaves(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| leaves(field, format!("{path}/{key}"), found)),
        Value::Array(items) => {
            items
                .iter()
                .take(2)
                .enumerate()
                .for_each(|(i, item)| leaves(item, format!("{path}/{i}"), found));
            found.push(path);
        }
        Value::Number(_) => found.push(path),
        _ => {}
    }
}

/// Damages each field in turn. A state that still loads must work, and load again afterwards.
fn damage<S: OnlineState + Serialize + DeserializeOwned + PartialEq + Debug>(state: &S) -> usize {
    let (whole, mut paths) = (serde_json::to_value(state).unwrap(), Vec::new());
    leaves(&whole, String::new(), &mut paths);
    let values = serde_json::json!([
        0,
        1,
        -1.0,
        0.5,
        1e300,
        u64::MAX,
        [],
        [1.0],
        [0.0, 0.0, 0.0, 0.0]
    ]);
    let mut refused = 0;
    for (path, value) in paths.iter().flat_map(|path| {
        values
            .as_array()
            .unwrap()
            .iter()
            .map(move |value| (path, value))
    }) {
        let mut damaged = whole.clone();
        *damaged.pointer_mut(path).unwrap() = value.clone();
        let Ok(mut loaded) = serde_json::from_value::<S>(damaged) else {
            refused += 1;
            continue;
        };
        loaded
            .update(uniform(loaded.dimension(), 40, 9).as_ref())
            .unwrap();
        assert_eq!(reloaded(&loaded), loaded, "{path} = {value}");
    }
    refused
}

#[test]
fn a_damaged_state_is_refused_or_harmless() {
    for_each_selector!(|name, selector| {
        let refused = damage(&selector.start(uniform(2, 60, 0).as_ref(), 0).unwrap());
        assert!(refused > 20, "{name}");
    });
}

#[test]
fn the_saved_form_stays_as_first_released() {
    fn as_stored<S: Serialize + DeserializeOwned>(_like: S, stored: &Value) -> String {
        serde_json::to_string(&serde_json::from_value::<S>(stored.clone()).unwrap()).unwrap()
    }
    let stored: Value = serde_json::from_str(include_str!("../data/states.json")).unwrap();
    for_each_selector!(|name, selector| {
        let like = selector.start(uniform(2, 0, 0).as_ref(), 0).unwrap();
        // Comparing text checks the order of the fields too, which binary files rely on.
        assert_eq!(as_stored(like, &stored[name]), stored[name].to_string());
    });
}
