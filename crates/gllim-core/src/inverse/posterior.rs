//! The posteriors of many observations, and where their mixtures are kept.

use std::ops::Range;

use covariance::Covariance;
use faer::{Mat, MatRef};
use gmm::{Components, Merger};
use run_control::{Observer, Stage};
use serde::{Deserialize, Serialize};

use super::assembler::{Listing, Output};
use super::inverter::Inverter;
use super::row::{RowPosterior, Status, Visitor};
use super::summaries::Blank;
use super::unit_cube::InUnitCube;
use crate::conditional_error::{ConditionalError, Result, expect_len, expect_row, zeros};
use crate::{Gllim, Noise};

/// p(x | y) for each of N observations, over the L_t observed values of x.
///
/// Moments, evidence and status are computed at once. For all else it keeps a copy of the
/// observations and recomputes their mixtures, which takes far less memory than keeping those.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Posterior {
    dim: usize,
    means: Vec<f64>,
    covariances: Vec<f64>,
    log_evidence: Vec<f64>,
    status: Vec<Status>,
    source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Source {
    Observations {
        inverter: Inverter,
        y: Vec<f64>,
        sds: Option<Vec<f64>>,
    },
    /// For each row, `count` times a weight, a mean and a covariance. Spare ones have no weight.
    Merged {
        count: usize,
        values: Vec<f64>,
        #[serde(default)]
        in_unit_cube: bool,
    },
}

#[derive(Deserialize)]
struct Unchecked {
    dim: usize,
    means: Vec<f64>,
    covariances: Vec<f64>,
    log_evidence: Vec<f64>,
    status: Vec<Status>,
    source: Source,
}

impl TryFrom<Unchecked> for Posterior {
    type Error = ConditionalError;

    fn try_from(parts: Unchecked) -> Result<Self> {
        let Unchecked {
            dim,
            means,
            covariances,
            log_evidence,
            status,
            source,
        } = parts;
        let rows = status.len();
        expect_len("dimensions", dim.clamp(1, u16::MAX.into()), dim)?;
        expect_len("values in the means", rows.saturating_mul(dim), means.len())?;
        expect_len(
            "values in the covariances",
            means.len().saturating_mul(dim),
            covariances.len(),
        )?;
        expect_len("log evidences", rows, log_evidence.len())?;
        match &source {
            Source::Observations { inverter, y, sds } => {
                expect_len("dimensions", inverter.model().n_observed(), dim)?;
                expect_len(
                    "observed values",
                    rows.saturating_mul(inverter.model().n_bands()),
                    y.len(),
                )?;
                expect_len(
                    "noise values",
                    y.len(),
                    sds.as_ref().map_or(y.len(), Vec::len),
                )?;
            }
            Source::Merged { count, values, .. } => {
                expect_len(
                    "merged components",
                    (*count).clamp(1, u32::MAX as usize),
                    *count,
                )?;
                let expected = rows.saturating_mul(*count).saturating_mul(stored_len(dim));
                expect_len("values in the merged components", expected, values.len())?;
            }
        }
        Ok(Self {
            dim,
            means,
            covariances,
            log_evidence,
            status,
            source,
        })
    }
}

/// The number of values in a weight, a mean and a covariance.
fn stored_len(dim: usize) -> usize {
    1 + dim + dim * dim
}

/// Copies some columns into `piece`, and returns the copy.
fn keep<'a>(all: MatRef<'_, f64>, columns: &Range<usize>, piece: &'a mut [f64]) -> MatRef<'a, f64> {
    let values = vecmath::packed_columns(all.subcols(columns.start, columns.len()));
    piece.copy_from_slice(&values);
    MatRef::from_column_major_slice(piece, all.nrows(), columns.len())
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// The posterior of x for each column of `y` (D × N). A band is missing if its value or its
    /// standard deviation is not finite.
    ///
    /// For repeated calls, keep an [`inverter`](Self::inverter).
    pub fn invert(
        &self,
        y: MatRef<'_, f64>,
        noise: Noise<'_>,
        observer: &dyn Observer,
    ) -> Result<Posterior> {
        self.inverter(noise)?
            .invert(y, noise.per_observation(), observer)
    }
}

impl Inverter {
    /// The posterior of x for each column of `y` (D × N). A band is missing if its value or its
    /// standard deviation is not finite.
    ///
    /// `sds`, shaped like `y`, is each observation's own noise, on top of the shared one.
    pub fn invert(
        &self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        observer: &dyn Observer,
    ) -> Result<Posterior> {
        self.begin(y, sds, observer)?;
        Posterior::new(self, y, sds, observer)
    }
}

impl Posterior {
    fn new(
        inverter: &Inverter,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let ((bands, rows), block_len) = (y.shape(), inverter.block_len());
        let stage = Stage::begin(observer, "inverting", rows)?;
        let mut blank = Blank::new(inverter.model().n_observed(), rows)?;
        let mut kept_y = zeros(&[rows, bands])?;
        let mut kept_sds = sds.map(|_| zeros(&[rows, bands])).transpose()?;
        let mut sd_pieces = kept_sds
            .iter_mut()
            .flat_map(|sds| sds.chunks_mut(block_len * bands));
        let pieces = kept_y
            .chunks_mut(block_len * bands)
            .map(move |y| (y, sd_pieces.next()));
        blank.fill(block_len, pieces, |summaries, (y_piece, sd_piece)| {
            let rows = summaries.rows();
            let y = keep(y, &rows, y_piece);
            let sds = sds
                .zip(sd_piece.as_mut())
                .map(|(sds, piece)| keep(sds, &rows, piece));
            inverter.run(y, sds, rows.start, Output::Moments(summaries), observer)?;
            Ok(stage.advance(rows.len())?)
        })?;
        let source = Source::Observations {
            inverter: inverter.clone(),
            y: kept_y,
            sds: kept_sds,
        };
        Ok(Self::assemble(blank, source))
    }

    fn assemble(filled: Blank, source: Source) -> Self {
        Self {
            dim: filled.dim,
            means: filled.means,
            covariances: filled.covariances,
            log_evidence: filled.log_evidence,
            status: filled.status,
            source,
        }
    }

    /// Each mixture reduced to at most `max_components`, heaviest first, as [`gmm::Merger`] does.
    ///
    /// [`gmm::DEFAULT_MERGE_THRESHOLD`] is the usual `threshold`. Within the unit cube, the
    /// components first take the weights and moments that they have there.
    pub fn merge(
        &self,
        max_components: usize,
        threshold: f64,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let merger = Merger::new(max_components, threshold)?;
        let (count, stored) = (
            max_components.min(self.n_components()),
            stored_len(self.dim),
        );
        let stage = Stage::begin(observer, "merging", self.len())?;
        let mut merged = Blank::new(self.dim, self.len())?;
        let mut values = zeros(&[self.len(), count, stored])?;
        let len = self.block_len();
        merged.fill(
            len,
            values.chunks_mut(len * count * stored),
            |summaries, values| {
                let (rows, mut merger, mut components) =
                    (summaries.rows(), merger.clone(), Components::new(self.dim));
                self.visit(rows.clone(), Listing::Weighty, observer, &mut |row| {
                    observer.check()?;
                    let cut = row.cut();
                    merger.merge(
                        cut.as_ref()
                            .map_or(row.components, InUnitCube::moment_matched),
                        &mut components,
                    )?;
                    summaries.record(RowPosterior {
                        components: &components,
                        in_unit_cube: false,
                        ..row
                    });
                    let spare = components
                        .iter()
                        .take(1)
                        .map(|(_, mean, matrix)| (0.0, mean, matrix))
                        .cycle();
                    let slots = values[(row.index - rows.start) * count * stored..]
                        .chunks_mut(stored)
                        .take(count);
                    for (slot, (weight, mean, matrix)) in slots.zip(components.iter().chain(spare))
                    {
                        slot[0] = weight;
                        slot[1..=self.dim].copy_from_slice(mean);
                        slot[1 + self.dim..].copy_from_slice(matrix);
                    }
                    Ok(())
                })?;
                stage.advance(rows.len()).map_err(ConditionalError::from)
            },
        )?;
        let in_unit_cube = self.is_in_unit_cube();
        Ok(Self::assemble(
            merged,
            Source::Merged {
                count,
                values,
                in_unit_cube,
            },
        ))
    }

    /// The posteriors of these observations, in this order.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        rows.iter()
            .try_for_each(|row| expect_row(*row, self.len()))?;
        let pick = |values: &[f64]| -> Vec<f64> {
            let width = values.len() / self.len().max(1);
            let of_rows = rows.iter().map(|row| &values[row * width..][..width]);
            of_rows.flatten().copied().collect()
        };
        let source = match &self.source {
            Source::Observations { inverter, y, sds } => Source::Observations {
                inverter: inverter.clone(),
                y: pick(y),
                sds: sds.as_deref().map(pick),
            },
            Source::Merged {
                count,
                values,
                in_unit_cube,
            } => Source::Merged {
                in_unit_cube: *in_unit_cube,
                count: *count,
                values: pick(values),
            },
        };
        Ok(Self {
            dim: self.dim,
            means: pick(&self.means),
            covariances: pick(&self.covariances),
            log_evidence: pick(&self.log_evidence),
            status: rows.iter().map(|row| self.status[*row]).collect(),
            source,
        })
    }

    /// N.
    pub fn len(&self) -> usize {
        self.status.len()
    }

    /// Whether there are no observations.
    pub fn is_empty(&self) -> bool {
        self.status.is_empty()
    }

    /// L_t.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// K, or after merging the most components that a row can have.
    pub fn n_components(&self) -> usize {
        match &self.source {
            Source::Observations { inverter, .. } => inverter.model().n_components(),
            Source::Merged { count, .. } => *count,
        }
    }

    /// The posterior means (L_t × N).
    pub fn mean(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.means, self.dim, self.len())
    }

    /// The posterior standard deviations (L_t × N).
    pub fn sd(&self) -> Mat<f64> {
        Mat::from_fn(self.dim, self.len(), |i, row| {
            self.covariance(row)[(i, i)].sqrt()
        })
    }

    /// One observation's posterior covariance. Panics if there is no such row.
    pub fn covariance(&self, row: usize) -> MatRef<'_, f64> {
        let size = self.dim * self.dim;
        MatRef::from_column_major_slice(&self.covariances[row * size..][..size], self.dim, self.dim)
    }

    /// All the posterior covariances, as a row-major (N, L_t, L_t) array.
    pub fn covariances(&self) -> &[f64] {
        &self.covariances
    }

    /// ln p(y) for each observation, over the bands that it has.
    pub fn log_evidence(&self) -> &[f64] {
        &self.log_evidence
    }

    /// Whether each posterior can be trusted.
    pub fn status(&self) -> &[Status] {
        &self.status
    }

    /// The components' covariances (K, L_t, L_t), if they are the same for every observation.
    pub fn shared_covariances(&self) -> Option<Vec<f64>> {
        match &self.source {
            Source::Observations {
                inverter,
                y,
                sds: None,
            } if vecmath::first_non_finite(y).is_none()
                && !inverter.drops_bands()
                && !inverter.widens()
                && !self.is_student() =>
            {
                Some(inverter.shared_covariances())
            }
            _ => None,
        }
    }

    /// Whether its moments, quantiles, densities and draws are cut to the unit cube.
    pub fn is_in_unit_cube(&self) -> bool {
        match &self.source {
            Source::Observations { inverter, .. } => inverter.model().is_in_unit_cube(),
            Source::Merged { in_unit_cube, .. } => *in_unit_cube,
        }
    }

    pub(super) fn is_student(&self) -> bool {
        matches!(&self.source, Source::Observations { inverter, .. } if inverter.model().degrees_of_freedom().is_some())
    }

    pub(super) fn block_len(&self) -> usize {
        match &self.source {
            Source::Observations { inverter, .. } => inverter.block_len(),
            Source::Merged { .. } => 256,
        }
    }

    /// Visits the mixtures of some rows, on the calling thread.
    pub(super) fn visit(
        &self,
        rows: Range<usize>,
        listing: Listing,
        observer: &dyn Observer,
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        self.deliver(rows, Output::Mixtures(listing, visit), observer)
    }

    /// Merged mixtures are all visited: they come in no panels.
    pub(super) fn deliver(
        &self,
        rows: Range<usize>,
        output: Output<'_, '_>,
        observer: &dyn Observer,
    ) -> Result<()> {
        match &self.source {
            Source::Observations { inverter, y, sds } => {
                let view = |values| {
                    MatRef::from_column_major_slice(values, inverter.model().n_bands(), self.len())
                        .subcols(rows.start, rows.len())
                };
                inverter.run(
                    view(y),
                    sds.as_deref().map(view),
                    rows.start,
                    output,
                    observer,
                )
            }
            Source::Merged {
                count,
                values,
                in_unit_cube,
            } => {
                let listing = output.listing();
                let (Output::Mixtures(_, visit) | Output::Panels(_, visit)) = output else {
                    unreachable!("the moments are kept");
                };
                let (stored, mut components) = (stored_len(self.dim), Components::new(self.dim));
                for index in rows {
                    components.clear();
                    let slots = values[index * count * stored..].chunks(stored).take(*count);
                    for slot in slots.filter(|slot| slot[0] > 0.0 || listing == Listing::All) {
                        let (mean, matrix) = slot[1..].split_at(self.dim);
                        components.push_from(slot[0], mean.iter().copied(), matrix);
                    }
                    let (log_evidence, status) = (self.log_evidence[index], self.status[index]);
                    visit(RowPosterior {
                        index,
                        components: &components,
                        log_evidence,
                        status,
                        in_unit_cube: *in_unit_cube,
                        least_distance: f64::NAN,
                        mean_distance: f64::NAN,
                    })?;
                }
                Ok(())
            }
        }
    }
}
