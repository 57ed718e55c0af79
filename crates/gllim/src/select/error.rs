//! Why a selector cannot be made or run.

use kernels::KernelError;

use super::Algorithm;

/// Why a selector could not be made or run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing has this name.
    #[error("there is no {kind} named {name:?}: choose from {choices}")]
    Unknown {
        /// What was looked for.
        kind: &'static str,
        /// The name given.
        name: String,
        /// The names that exist.
        choices: String,
    },
    /// A setting that has no default was not given.
    #[error("{algorithm} needs the setting {setting}")]
    Missing {
        /// The algorithm.
        algorithm: Algorithm,
        /// The setting.
        setting: &'static str,
    },
    /// A setting was given that would have no effect.
    #[error("{owner} has no setting {setting}")]
    Unused {
        /// The algorithm or kernel.
        owner: &'static str,
        /// The setting.
        setting: &'static str,
    },
    /// A state was asked of an offline algorithm.
    #[error("{0} needs all the points at once, so it has no state to start or update")]
    NotOnline(Algorithm),
    /// A stream that has no kernel began with too little to guess one from.
    #[error(
        "a lengthscale cannot be guessed without two different points: give the kernel one, or start with more points"
    )]
    NoLengthscale,
    /// The kernel's settings are wrong.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// An offline selector failed.
    #[error(transparent)]
    Offline(#[from] inducing_offline::Error),
    /// An online selector failed.
    #[error(transparent)]
    Online(#[from] inducing_online::Error),
}
