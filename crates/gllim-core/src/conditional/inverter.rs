//! A model prepared for inversion.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use covariance::Covariance;
use faer::{MatMut, MatRef};
use gmm::Components;
use run_control::{Observer, Stage, map_blocks};
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Workspace};
use super::diagonal_noise::DiagonalNoise;
use super::error::{ConditionalError, Result, expect_len};
use super::factored::Factored;
use super::findings::{Listing, Output};
use super::local::{Local, erase};
use super::noise::{Noise, expect_same_shape};
use super::posterior::Posterior;
use super::records::triangle;
use super::row::RowPosterior;
use super::screen::Screen;
use crate::Gllim;

/// The bound is prepared once this many observations have been seen, enough to repay it.
const SCREEN_AFTER: usize = 400;
/// The most values that the tables of band-wise products may keep.
const MAX_PRODUCTS: usize = 1 << 24;

/// A model with the noise that its observations share, factored once for any number of calls.
///
/// Clones share that work, and may be used from several threads.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "(Gllim, Vec<f64>)")]
pub struct Inverter(Arc<Prepared>);

/// Each table is made when it is first needed.
#[derive(Debug)]
pub(super) struct Prepared {
    pub model: Gllim,
    /// The shared noise's variances.
    pub noise: Vec<f64>,
    pub locals: Vec<Local>,
    factored: OnceLock<Vec<Factored>>,
    diagonal_noise: OnceLock<Vec<DiagonalNoise>>,
    screen: OnceLock<Option<Screen>>,
    rows_seen: AtomicUsize,
    idle: Mutex<Vec<Workspace>>,
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// Prepares to invert observations that share `noise`.
    ///
    /// [`Noise::PerObservation`] shares nothing: its matrix goes to [`Inverter::invert`].
    pub fn inverter(&self, noise: Noise<'_>) -> Result<Inverter> {
        Ok(Inverter::new(
            erase(self),
            noise.shared_variances(self.n_bands())?,
        ))
    }

    /// The posterior of x for each column of `y` (D × N), in which NaN marks a missing band.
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
    fn new(model: Gllim, noise: Vec<f64>) -> Self {
        Self(Arc::new(Prepared {
            locals: model.components().iter().map(Local::new).collect(),
            model,
            noise,
            factored: OnceLock::new(),
            diagonal_noise: OnceLock::new(),
            screen: OnceLock::new(),
            rows_seen: AtomicUsize::new(0),
            idle: Mutex::default(),
        }))
    }

    /// The model.
    pub fn model(&self) -> &Gllim {
        &self.0.model
    }

    /// The posterior of x for each column of `y` (D × N), in which NaN marks a missing band.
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
    /// noise of its own.
    pub fn shared_covariances(&self) -> Vec<f64> {
        self.0
            .factored()
            .iter()
            .flat_map(|component| &component.covariance)
            .copied()
            .collect()
    }

    /// Checks the shapes. Dense factors are dear, so they are made here, on every thread.
    fn begin(
        &self,
        y: MatRef<'_, f64>,
        sds: Option<MatRef<'_, f64>>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let prepared = &*self.0;
        expect_len(
            "values in each observation",
            prepared.noise.len(),
            y.nrows(),
        )?;
        expect_same_shape(y, sds)?;
        let dense = !prepared.model.sigma_structure().is_diagonal();
        if dense && sds.is_none() && y.ncols() > 0 && prepared.factored.get().is_none() {
            let factor =
                |block: Range<usize>| observer.check().map(|()| prepared.factor(block.start));
            let factored = map_blocks(prepared.locals.len(), 1, factor)?;
            prepared.factored.get_or_init(|| factored);
        }
        Ok(())
    }

    /// Enough observations for each component to see whole panels, yet few enough to stay in cache.
    pub(super) fn block_len(&self) -> usize {
        let size = self.0.model.dimensions();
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
        let idle = || self.0.idle.lock().expect("nothing panics under this lock");
        let mut work = idle().pop().unwrap_or_default();
        let mut batch = Batch {
            prepared: &self.0,
            work: &mut work,
            output,
            observer,
        };
        batch.invert(y, sds, first)?;
        idle().push(work);
        Ok(())
    }
}

impl Prepared {
    fn factor(&self, k: usize) -> Factored {
        Factored::new(&self.model.components()[k], &self.locals[k], &self.noise)
    }

    pub fn factored(&self) -> &[Factored] {
        self.factored
            .get_or_init(|| (0..self.locals.len()).map(|k| self.factor(k)).collect())
    }

    pub fn diagonal_noise(&self) -> &[DiagonalNoise] {
        self.diagonal_noise.get_or_init(|| {
            let size = self.model.dimensions();
            let keep_products =
                size.components * size.bands * triangle(size.latent()) <= MAX_PRODUCTS;
            let parts = self.model.components().iter().zip(&self.locals);
            parts
                .map(|(component, local)| DiagonalNoise::new(component, local, keep_products))
                .collect()
        })
    }

    /// The bound, if it is worth having by the time of these `rows` further observations.
    pub fn screen(&self, rows: usize) -> Option<&Screen> {
        let seen = self
            .rows_seen
            .fetch_add(rows.next_multiple_of(vecmath::LANES), Ordering::Relaxed);
        let prepare = || {
            let (size, dense) = (
                self.model.dimensions(),
                !self.model.sigma_structure().is_diagonal(),
            );
            let band_cost = size.latent() + 3 + if dense { size.bands / 2 } else { 0 };
            Screen::new(&self.model, &self.locals, &self.noise, band_cost)
        };
        (seen + rows >= SCREEN_AFTER).then(|| self.screen.get_or_init(prepare).as_ref())?
    }

    /// The law of x before any observation.
    pub fn prior(&self) -> Components {
        let observed = self.model.n_observed();
        let mut prior = Components::new(observed);
        for component in self.model.components() {
            let (mean, matrix) = prior.push(component.weight);
            mean.copy_from_slice(&component.c);
            component.gamma.add_into(
                MatMut::from_column_major_slice_mut(matrix, observed, observed),
                1.0,
            );
        }
        prior
    }
}

impl Serialize for Inverter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.0.model, &self.0.noise).serialize(serializer)
    }
}

/// From a model and the variances of the shared noise.
impl TryFrom<(Gllim, Vec<f64>)> for Inverter {
    type Error = ConditionalError;

    fn try_from((model, variances): (Gllim, Vec<f64>)) -> Result<Self> {
        let sds: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        Noise::PerBand(&sds).shared_variances(model.n_bands())?;
        Ok(Self::new(model, variances))
    }
}
