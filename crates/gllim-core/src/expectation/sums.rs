//! What one pass over the data gathers for the M step.

use covariance::{Covariance, Pattern, ScatterSum};
use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::error::expect_len;
use crate::{Dimensions, Error, Gllim};

/// The likelihood of some samples under a model, and their weighted moments in each component.
///
/// Sums from the same model can be added, whichever thread or machine gathered them. They hold
/// K ((P + D) P + S) numbers for P = 1 + L, where S is D, D², or the sum of the blocks' squares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Sums {
    layout: Layout,
    pub(super) samples: usize,
    pub(super) log_likelihood: f64,
    values: Vec<f64>,
    /// [`ComponentSums::tails`], end to end.
    pub(super) tails: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    layout: Layout,
    samples: usize,
    log_likelihood: f64,
    values: Vec<f64>,
    #[serde(default)]
    tails: Vec<f64>,
}

/// One component's sums.
///
/// A sample has responsibility r, Student weight u (or 1), d = y − A c − b, and the features
/// f = (1, x − c, v), where v is the posterior mean of the hidden factors in the coordinates that
/// make their posterior covariance I.
pub(crate) struct ComponentSums {
    /// Σ r u (f, d) fᵀ.
    pub cross: Mat<f64>,
    /// Σ r u d dᵀ.
    pub squares: ScatterSum,
    /// For a Student component, Σ r and Σ r ln(1 + δ/ν).
    pub tails: Option<[f64; 2]>,
}

/// The model that sums belong to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub size: Dimensions,
    /// Whether the squares are D × D.
    dense_noise: bool,
    /// With blocks, where each component's squares end if they are laid end to end.
    #[serde(default)]
    block_ends: Vec<usize>,
    #[serde(default)]
    student: bool,
    fingerprint: u32,
}

impl Layout {
    pub(crate) fn of<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Self {
        let (mut fingerprint, mut block_ends) = (0u64, Vec::new());
        for component in model.components() {
            let noise = component.sigma.entry(0, 0);
            let others = [&component.weight, &component.b[0], &noise];
            for value in component.c.iter().chain(others) {
                fingerprint = (fingerprint ^ value.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
            if let blocks @ Pattern::Blocks(_) = Pattern::of(&component.sigma) {
                block_ends.push(block_ends.last().unwrap_or(&0) + blocks.n_values());
            }
        }
        Self {
            size: model.dimensions(),
            dense_noise: matches!(Pattern::of(&model.components()[0].sigma), Pattern::Dense(_)),
            block_ends,
            student: model.degrees_of_freedom().is_some(),
            fingerprint: (fingerprint >> 32) as u32,
        }
    }

    fn features(&self) -> usize {
        1 + self.size.latent()
    }

    fn cross_len(&self) -> usize {
        (self.features() + self.size.bands) * self.features()
    }

    fn square_columns(&self) -> usize {
        if self.dense_noise { self.size.bands } else { 1 }
    }

    /// Where component k's values start.
    fn start(&self, k: usize) -> usize {
        let squares = match k.checked_sub(1).and_then(|last| self.block_ends.get(last)) {
            Some(end) => *end,
            None => k.saturating_mul(self.size.bands * self.square_columns()),
        };
        k.saturating_mul(self.cross_len()).saturating_add(squares)
    }

    fn tails_len(&self) -> usize {
        usize::from(self.student) * self.size.components.saturating_mul(2)
    }
}

impl TryFrom<Unchecked> for Sums {
    type Error = Error;

    fn try_from(sums: Unchecked) -> Result<Self, Error> {
        let (layout, size) = (&sums.layout, sums.layout.size);
        let counts = [size.observed, size.hidden, size.bands];
        let plausible = counts.iter().all(|count| *count < 1 << 30);
        let len = plausible.then(|| layout.start(size.components));
        expect_len("sums", len.unwrap_or(usize::MAX), sums.values.len())?;
        expect_len("Student sums", layout.tails_len(), sums.tails.len())?;
        Ok(Self {
            layout: sums.layout,
            samples: sums.samples,
            log_likelihood: sums.log_likelihood,
            values: sums.values,
            tails: sums.tails,
        })
    }
}

impl Sums {
    pub(super) fn zeros(layout: Layout) -> Self {
        Self {
            samples: 0,
            log_likelihood: 0.0,
            values: vec![0.0; layout.start(layout.size.components)],
            tails: vec![0.0; layout.tails_len()],
            layout,
        }
    }

    /// Adds the sums of other samples under the same model.
    pub fn add(&mut self, other: &Self) -> Result<(), Error> {
        other.check_layout(&self.layout)?;
        self.samples = self.samples.saturating_add(other.samples);
        self.log_likelihood += other.log_likelihood;
        vecmath::add_scaled(&mut self.values, 1.0, &other.values);
        vecmath::add_scaled(&mut self.tails, 1.0, &other.tails);
        Ok(())
    }

    /// The number of samples.
    pub fn n_samples(&self) -> usize {
        self.samples
    }

    /// The total of ln p(x, y) over the samples.
    pub fn log_likelihood(&self) -> f64 {
        self.log_likelihood
    }

    pub(crate) fn mean_log_likelihood(&self) -> Result<f64, Error> {
        let mean = self.log_likelihood / self.samples as f64;
        mean.is_finite().then_some(mean).ok_or(Error::Likelihood)
    }

    pub(crate) fn check_layout(&self, layout: &Layout) -> Result<(), Error> {
        if self.layout == *layout {
            return Ok(());
        }
        Err(Error::Mismatch("these sums come from another model"))
    }

    /// If these are the sums of `typed`, they become those of `model`, its copy up to rounding.
    pub(crate) fn credited_to<G: Covariance, S: Covariance>(
        mut self,
        typed: &Gllim<G, S>,
        model: &Gllim,
    ) -> Self {
        if self.layout.fingerprint == Layout::of(typed).fingerprint {
            self.layout.fingerprint = Layout::of(model).fingerprint;
        }
        self
    }

    /// Those of component k, whose Σ has this pattern.
    pub(crate) fn component(&self, k: usize, pattern: Pattern) -> ComponentSums {
        let (layout, features) = (&self.layout, self.layout.features());
        let values = &self.values[layout.start(k)..layout.start(k + 1)];
        let (cross, squares) = values.split_at(layout.cross_len());
        let cross = MatRef::from_column_major_slice(cross, features + layout.size.bands, features);
        ComponentSums {
            cross: cross.to_owned(),
            squares: ScatterSum::from_values(squares.to_vec(), pattern),
            tails: self.tails.as_chunks().0.get(k).copied(),
        }
    }

    pub(super) fn add_component(&mut self, k: usize, sums: &ComponentSums) {
        let values = &mut self.values[self.layout.start(k)..self.layout.start(k + 1)];
        let (cross, squares) = values.split_at_mut(self.layout.cross_len());
        vecmath::add_scaled(cross, 1.0, &vecmath::packed_columns(sums.cross.as_ref()));
        vecmath::add_scaled(squares, 1.0, sums.squares.values());
        if let Some(tails) = &sums.tails {
            vecmath::add_scaled(&mut self.tails[2 * k..][..2], 1.0, tails);
        }
    }

    /// Each component's cross sums and squares, to be filled. Not for blocks.
    pub(super) fn components_mut(
        &mut self,
    ) -> impl Iterator<Item = (MatMut<'_, f64>, MatMut<'_, f64>)> {
        let (layout, bands, features) =
            (&self.layout, self.layout.size.bands, self.layout.features());
        self.values
            .chunks_exact_mut(layout.start(1))
            .map(move |values| {
                let (cross, squares) = values.split_at_mut(layout.cross_len());
                (
                    MatMut::from_column_major_slice_mut(cross, features + bands, features),
                    MatMut::from_column_major_slice_mut(squares, bands, layout.square_columns()),
                )
            })
    }
}
