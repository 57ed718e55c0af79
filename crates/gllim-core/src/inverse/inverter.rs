//! A model prepared for inversion.

use std::sync::{Arc, Mutex};

use covariance::Covariance;
use faer::MatRef;
use run_control::{Observer, Stage, map_blocks};
use serde::{Deserialize, Serialize};

use super::assembler::{Listing, Output};
use super::batch::{Batch, Workspace};
use super::prepared::Prepared;
use super::row::RowPosterior;
use crate::conditional_error::{ConditionalError, Result, expect_len};
use crate::conditioning::noise::{band_variances, expect_same_shape, shared_variances};
use crate::{Gllim, Noise};

/// A model with the noise that its observations share, factored once for any number of calls.
///
/// Clones share that work, and may be used from several threads.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "(Gllim, Vec<f64>)")]
pub struct Inverter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    prepared: Prepared,
    idle: Mutex<Vec<Workspace>>,
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// Prepares to invert observations that share `noise`.
    ///
    /// [`Noise::PerObservation`] shares nothing: its matrix goes to [`Inverter::invert`].
    pub fn inverter(&self, noise: Noise<'_>) -> Result<Inverter> {
        Ok(Inverter::new(
            self.erased().into_owned().widened(),
            band_variances(noise, self.n_bands())?,
        ))
    }
}

impl Inverter {
    fn new(model: Gllim, noise: Vec<f64>) -> Self {
        Self(Arc::new(Shared {
            prepared: Prepared::new(model, noise),
            idle: Mutex::default(),
        }))
    }

    /// The model.
    pub fn model(&self) -> &Gllim {
        &self.0.prepared.model
    }

    /// Like [`invert`](Self::invert), but keeps only what `summarise` makes of each posterior.
    pub fn map_rows<T: Send>(
        &self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        observer: &dyn Observer,
        summarise: impl Fn(RowPosterior<'_>) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.begin(y, sds, observer)?;
        let stage = Stage::begin(observer, "inverting", y.ncols())?;
        let blocks = map_blocks(y.ncols(), self.block_len(), |rows| {
            let mut found: Vec<Option<T>> = rows.clone().map(|_| None).collect();
            let mut keep = |row: RowPosterior<'_>| {
                found[row.index - rows.start] = Some(summarise(row));
                Ok(())
            };
            self.run(
                y.subcols(rows.start, rows.len()),
                sds.map(|sds| sds.subcols(rows.start, rows.len())),
                rows.start,
                Output::Mixtures(Listing::Weighty, &mut keep),
                observer,
            )?;
            stage.advance(rows.len())?;
            Ok::<_, ConditionalError>(found)
        })?;
        Ok(blocks.into_iter().flatten().flatten().collect())
    }

    /// The K posterior covariances (K, L_t, L_t) of an observation with no missing band and no
    /// noise of its own. With Student components, or if the fit widens posteriors by their
    /// distance, each observation multiplies them by its own factor.
    pub fn shared_covariances(&self) -> Vec<f64> {
        self.0
            .prepared
            .factored()
            .iter()
            .flat_map(|component| &component.covariance)
            .copied()
            .collect()
    }

    /// Checks the shapes. Dense factors are dear, so they are made here, on every thread.
    pub(super) fn begin(
        &self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let prepared = &self.0.prepared;
        expect_len(
            "values in each observation",
            prepared.noise.len(),
            y.nrows(),
        )?;
        expect_same_shape(y, sds)?;
        if sds.is_none() && y.ncols() > 0 {
            prepared.factor_dense(observer)?;
        }
        Ok(())
    }

    /// Whether the shared noise drops a band from every observation.
    pub(super) fn drops_bands(&self) -> bool {
        self.0.prepared.drops_bands()
    }

    /// Whether an observation with no noise of its own may get wider posteriors than others.
    pub(super) fn widens(&self) -> bool {
        let prepared = &self.0.prepared;
        prepared.widens(&prepared.noise)
    }

    /// Enough observations for each component to see whole panels, yet few enough to stay in cache.
    pub(super) fn block_len(&self) -> usize {
        let size = self.0.prepared.model.dimensions();
        let len = ((1 << 18) / (size.bands + 4 * size.components)).clamp(64, 256);
        // A few components need no long block, and long rows would push one out of the cache.
        let len = len.min((8 * size.components).max((1 << 15) / size.bands));
        // Not a power of two, at which the components' scores would crowd one set of the cache.
        (len + 15) / 32 * 32 + 16
    }

    /// Inverts a block on the calling thread. Its first column has the index `first`.
    pub(super) fn run(
        &self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        first: usize,
        output: Output<'_, '_>,
        observer: &dyn Observer,
    ) -> Result<()> {
        // The paths that work on whole panels are for Gaussians, and know no faces.
        let (model, is_student) = (self.model(), self.model().degrees_of_freedom().is_some());
        let output = match output {
            Output::Moments(summaries) if is_student || model.is_in_unit_cube() => {
                let record = &mut |row: RowPosterior<'_>| {
                    summaries.record(row);
                    Ok(())
                };
                return self.run(
                    y,
                    sds,
                    first,
                    Output::Mixtures(Listing::Weighty, record),
                    observer,
                );
            }
            Output::Panels(_, visit) if is_student => Output::Mixtures(Listing::All, visit),
            other => other,
        };
        let idle = || self.0.idle.lock().expect("nothing panics under this lock");
        let mut work = idle().pop().unwrap_or_default();
        let mut batch = Batch {
            prepared: &self.0.prepared,
            work: &mut work,
            output,
            observer,
        };
        batch.invert(y, sds, first)?;
        idle().push(work);
        Ok(())
    }
}

impl Serialize for Inverter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.0.prepared.model, &self.0.prepared.noise).serialize(serializer)
    }
}

/// From a model and the variances of the shared noise.
impl TryFrom<(Gllim, Vec<f64>)> for Inverter {
    type Error = ConditionalError;

    fn try_from((model, variances): (Gllim, Vec<f64>)) -> Result<Self> {
        let finite = |variance: &f64| {
            if *variance == f64::INFINITY {
                0.0
            } else {
                variance.sqrt()
            }
        };
        let sds: Vec<f64> = variances.iter().map(finite).collect();
        shared_variances(Noise::PerBand(&sds), model.n_bands())?;
        Ok(Self::new(model, variances))
    }
}
