//! Posteriors in a file.

use std::borrow::Cow;
use std::path::Path;

use gllim::forward_models::{PackedRows, Refined};
use gllim::gllim_core::Posterior;
use gllim::inverse_problem::Priors;
use serde::{Deserialize, Serialize};
use tables::{AtomicFile, Result, about};

use super::RESULTS;
use super::container::{self, Contents};

/// What a result file holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedResults<'a> {
    /// The parameters' names.
    pub names: Vec<String>,
    /// Whether the results were in physical units, rather than the unit cube's.
    pub physical: bool,
    /// How the observations are laid out, such as an image's lines and samples.
    pub shape: Vec<usize>,
    /// Which places of that shape have a posterior, in row-major order, unless all have.
    pub mask: Option<Vec<bool>>,
    /// One for each such place.
    pub posteriors: Posteriors<'a>,
}

/// The posteriors in a result file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Posteriors<'a> {
    /// Sampled ones.
    Refined(Cow<'a, [Refined]>),
    /// Sampled ones that kept no draws.
    Packed(Cow<'a, PackedRows>),
    /// GLLiM's own.
    Mixtures {
        /// Over GLLiM's x.
        posterior: Cow<'a, Posterior>,
        /// The prior whose unit cube that is.
        priors: Option<Priors>,
        /// The names of the bands.
        band_names: Vec<String>,
    },
}

impl SavedResults<'_> {
    /// Writes a result file.
    pub fn save(&self, path: &Path) -> Result<()> {
        about(path, || {
            let bytes = container::encode(RESULTS, self)?;
            container::check_size(RESULTS, bytes.len() as u64)?;
            AtomicFile::create(path)?.finish(&bytes)
        })
    }

    /// The number of posteriors.
    pub fn n_rows(&self) -> usize {
        match &self.posteriors {
            Posteriors::Refined(rows) => rows.len(),
            Posteriors::Packed(rows) => rows.len(),
            Posteriors::Mixtures { posterior, .. } => posterior.len(),
        }
    }

    pub(super) fn of(contents: &Contents) -> Result<Self> {
        let results: Self = contents.decode(RESULTS)?;
        let dim = results.names.len();
        let of_one_size = match &results.posteriors {
            Posteriors::Refined(rows) => rows
                .iter()
                .all(|row| row.cube.mean().len() == dim && row.physical.mean().len() == dim),
            Posteriors::Packed(rows) => rows.dim() == dim,
            Posteriors::Mixtures { posterior, .. } => posterior.dim() == dim,
        };
        let places = results
            .shape
            .iter()
            .try_fold(1_usize, |places, &side| places.checked_mul(side));
        let filled = match &results.mask {
            Some(mask) => {
                (Some(mask.len()) == places).then(|| mask.iter().filter(|&&it| it).count())
            }
            None => places,
        };
        if !of_one_size || filled != Some(results.n_rows()) {
            return Err(super::payload::invalid("its parts differ in size"));
        }
        Ok(results)
    }
}
