//! The state of an online selector.

use std::path::Path;

use gllim::inducing_online::OnlineState;
use gllim::select::AnyState;

use super::container::{self, Contents};
use super::{STATE, file_bytes};
use tables::AtomicFile;
use tables::{Result, about};

/// What a state file holds.
#[derive(Clone, Debug)]
pub struct NamedState {
    /// The state.
    pub state: AnyState,
    /// The name of each coordinate, if they have any.
    pub names: Option<Vec<String>>,
}

impl NamedState {
    /// Reads a state file.
    pub fn load(path: &Path) -> Result<Self> {
        about(path, || Self::of(&Contents::of(&container::read(path)?)?))
    }

    /// The state and the names in the bytes of a state file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::of(&Contents::of(bytes)?)
    }

    /// The bytes of a state file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode(&self.state, self.names.as_deref())
    }

    pub(super) fn of(contents: &Contents) -> Result<Self> {
        let (names, state): (Option<Vec<String>>, AnyState) = contents.decode(STATE)?;
        if names
            .as_ref()
            .is_some_and(|names| names.len() != state.dimension())
        {
            return Err(super::payload::invalid(
                "it does not name each coordinate once",
            ));
        }
        Ok(Self { state, names })
    }
}

fn encode(state: &AnyState, names: Option<&[String]>) -> Result<Vec<u8>> {
    file_bytes(STATE, &(names, state))
}

/// The bytes of a state file with no names.
pub fn state_to_bytes(state: &AnyState) -> Result<Vec<u8>> {
    encode(state, None)
}

/// The state in the bytes of a state file.
pub fn state_from_bytes(bytes: &[u8]) -> Result<AnyState> {
    Ok(NamedState::from_bytes(bytes)?.state)
}

/// Writes a state file with no names.
pub fn save_state(path: &Path, state: &AnyState) -> Result<()> {
    about(path, || {
        AtomicFile::create(path)?.finish(&state_to_bytes(state)?)
    })
}

/// The state in a state file.
pub fn load_state(path: &Path) -> Result<AnyState> {
    Ok(NamedState::load(path)?.state)
}
