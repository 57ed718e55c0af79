//! The two online k-means.

mod clusters;
mod merge;
mod search;
mod stream;
mod webscale;

pub use stream::{StreamKMeans, StreamKMeansState};
pub use webscale::{Webscale, WebscaleState};
