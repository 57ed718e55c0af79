//! The tables that inversion keeps for a model and a shared noise.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use covariance::{Covariance, CovarianceKind};
use faer::MatMut;
use gmm::Components;
use run_control::{Cancelled, Observer, map_blocks};
use vecmath::panels::triangle;

use super::diagonal_noise::DiagonalNoise;
use super::lower_bound::MahalanobisLowerBound;
use super::shared_noise::SharedNoise;
use super::standardised::StandardisedComponent;
use crate::Gllim;

/// The bound is prepared once this many observations have been seen, enough to repay it.
const BOUND_AFTER: usize = 400;
/// The most values that the tables of band-wise products may keep.
const MAX_PRODUCTS: usize = 1 << 24;

/// Each table is made when it is first needed.
#[derive(Debug)]
pub(super) struct Prepared {
    pub model: Gllim,
    /// The shared noise's variances: infinite at a band that every observation lacks.
    pub noise: Vec<f64>,
    pub standardised: Vec<StandardisedComponent>,
    pub members: Vec<Range<usize>>,
    factored: OnceLock<Vec<SharedNoise>>,
    diagonal_noise: OnceLock<Vec<DiagonalNoise>>,
    lower_bound: OnceLock<Option<MahalanobisLowerBound>>,
    rows_seen: AtomicUsize,
}

impl Prepared {
    pub fn new(model: Gllim, noise: Vec<f64>) -> Self {
        Self {
            standardised: model
                .components()
                .iter()
                .map(StandardisedComponent::new)
                .collect(),
            members: model.member_ranges(),
            model,
            noise,
            factored: OnceLock::new(),
            diagonal_noise: OnceLock::new(),
            lower_bound: OnceLock::new(),
            rows_seen: AtomicUsize::new(0),
        }
    }

    /// Whether the bounds apply. They are Gaussian, and would read Σ's blocks as one matrix.
    pub fn is_bounded(&self) -> bool {
        let has_blocks = self.model.sigma_structure() == CovarianceKind::Blocks;
        self.model.degrees_of_freedom().is_none() && !has_blocks
    }

    pub fn drops_bands(&self) -> bool {
        vecmath::first_non_finite(&self.noise).is_some()
    }

    /// Whether a posterior is widened by its distance, if the bands' noise has these `variances`. The
    /// usual distances are those of samples with no further noise.
    pub fn widens(&self, variances: &[f64]) -> bool {
        let is_silent = |variance: &f64| *variance == 0.0 || variance.is_infinite();
        self.model.attributes().usual_distances.is_some() && variances.iter().all(is_silent)
    }

    /// Makes the factors of a dense Σ ahead of their use, on every thread.
    pub fn factor_dense(&self, observer: &dyn Observer) -> Result<(), Cancelled> {
        let dense = !self.model.sigma_structure().is_diagonal();
        if dense && !self.drops_bands() && self.factored.get().is_none() {
            let factor = |block: Range<usize>| observer.check().map(|()| self.factor(block.start));
            let factored = map_blocks(self.standardised.len(), 1, factor)?;
            self.factored.get_or_init(|| factored);
        }
        Ok(())
    }

    fn factor(&self, k: usize) -> SharedNoise {
        SharedNoise::new(
            &self.model.components()[k],
            &self.standardised[k],
            &self.noise,
        )
    }

    pub fn factored(&self) -> &[SharedNoise] {
        self.factored.get_or_init(|| {
            (0..self.standardised.len())
                .map(|k| self.factor(k))
                .collect()
        })
    }

    pub fn diagonal_noise(&self) -> &[DiagonalNoise] {
        self.diagonal_noise.get_or_init(|| {
            let size = self.model.dimensions();
            let keep_products =
                size.components * size.bands * triangle(size.latent()) <= MAX_PRODUCTS;
            let parts = self.model.components().iter().zip(&self.standardised);
            parts
                .map(|(component, standardised)| {
                    DiagonalNoise::new(component, standardised, keep_products)
                })
                .collect()
        })
    }

    /// The bound, if it is worth having by the time of these `rows` further observations.
    pub fn lower_bound(&self, rows: usize) -> Option<&MahalanobisLowerBound> {
        let seen = self
            .rows_seen
            .fetch_add(rows.next_multiple_of(vecmath::LANES), Ordering::Relaxed);
        let prepare = || {
            let (size, dense) = (
                self.model.dimensions(),
                !self.model.sigma_structure().is_diagonal(),
            );
            let band_cost = size.latent() + 3 + if dense { size.bands / 2 } else { 0 };
            MahalanobisLowerBound::new(&self.model, &self.standardised, &self.noise, band_cost)
        };
        (seen + rows >= BOUND_AFTER).then(|| self.lower_bound.get_or_init(prepare).as_ref())?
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
