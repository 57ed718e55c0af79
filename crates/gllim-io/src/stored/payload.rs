//! The payload of format version 2.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tables::{Error, Result};

/// No stored type is nested nearly as deeply.
const DEEPEST: usize = 64;

/// MessagePack with named fields and variants, so that a new one needs only a default.
pub fn append_payload(mut bytes: Vec<u8>, value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::encode::write_named(&mut bytes, value)
        .map_err(|cause| Error::mismatch(format!("this cannot be saved: {cause}")))?;
    Ok(bytes)
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(payload);
    reader.set_max_depth(DEEPEST);
    T::deserialize(&mut reader).map_err(invalid)
}

pub fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::malformed(format!("the file's content is not valid: {cause}"))
}
