//! The migration from format version 1, whose payload is bincode: fields by position, with no names.
//!
//! A payload is read into a frozen copy of its layout and written again as version 2, which the
//! live types then read and check.

mod layouts;
mod model;

use bincode::config::{Config, Configuration, Fixint, LittleEndian, standard};
use bincode::serde::decode_from_slice;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::payload::{append_payload, invalid};
use super::{CHECKPOINT, MODEL, STATE};
use crate::limits;
use tables::Result;

/// The version 2 payload that holds what this one does.
pub fn migrate(kind: &str, payload: &[u8]) -> Result<Vec<u8>> {
    use layouts::{AnyState, Checkpoint, OnlineFit, Posterior, Prediction, Refined, Summary, Sums};
    match kind {
        MODEL => {
            let stored: model::StoredModel = decode_with_strings(payload)?;
            append_payload(Vec::new(), &stored.into_trained().map_err(invalid)?)
        }
        STATE => {
            let named: (Option<Vec<String>>, AnyState) = decode_with_strings(payload)?;
            append_payload(Vec::new(), &named)
        }
        CHECKPOINT => transcode::<Checkpoint>(payload),
        // The rest are the compiled parts of Python's pickles.
        "online fit" => transcode::<OnlineFit>(payload),
        "posterior" => transcode::<Posterior>(payload),
        "prediction" => transcode::<(Prediction, bool)>(payload),
        "refined" => transcode::<(Vec<Refined>, usize)>(payload),
        "summary" => transcode::<Summary>(payload),
        "sums" => transcode::<Sums>(payload),
        _ => Err(invalid("format version 1 has no such kind")),
    }
}

const ENCODING: Configuration<LittleEndian, Fixint> = standard().with_fixed_int_encoding();

fn transcode<Layout: DeserializeOwned + Serialize>(payload: &[u8]) -> Result<Vec<u8>> {
    append_payload(Vec::new(), &decode::<Layout>(payload, ENCODING)?)
}

/// bincode reserves whatever length a string states, up to a limit that must be a constant. The
/// usual small payload gets a low one.
fn decode_with_strings<Layout: DeserializeOwned>(payload: &[u8]) -> Result<Layout> {
    const SMALL: usize = 16 << 20;
    const LARGE: usize = limits::STORED_BYTES as usize;
    match payload.len() {
        ..=SMALL => decode(payload, ENCODING.with_limit::<SMALL>()),
        _ => decode(payload, ENCODING.with_limit::<LARGE>()),
    }
}

fn decode<Layout: DeserializeOwned>(payload: &[u8], encoding: impl Config) -> Result<Layout> {
    match decode_from_slice(payload, encoding) {
        Ok((value, used)) if used == payload.len() => Ok(value),
        _ => Err(invalid("it cannot be decoded")),
    }
}
