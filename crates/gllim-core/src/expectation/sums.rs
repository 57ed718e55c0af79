//! What one pass over the data gathers for the M step.

use covariance::Covariance;
use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::error::expect_len;
use crate::{Dimensions, Error, Gllim};

/// The likelihood of some samples under a model, and their weighted moments in each component.
///
/// Sums from the same model can be added, whichever thread or machine gathered them. They hold
/// K ((P + D) P + D) numbers for P = 1 + L, with D² in place of the last D when Σ is not diagonal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Sums {
    layout: Layout,
    pub(super) samples: usize,
    pub(super) log_likelihood: f64,
    values: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    layout: Layout,
    samples: usize,
    log_likelihood: f64,
    values: Vec<f64>,
}

/// The model that sums belong to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub size: Dimensions,
    pub dense_noise: bool,
    pub fingerprint: u32,
}

impl Layout {
    pub(crate) fn of<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Self {
        let mut fingerprint = 0u64;
        for component in model.components() {
            let noise = component.sigma.entry(0, 0);
            for value in component
                .c
                .iter()
                .chain([&component.weight, &component.b[0], &noise])
            {
                fingerprint = (fingerprint ^ value.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
        Self {
            size: model.dimensions(),
            dense_noise: !S::kind(&model.sigma_structure()).is_diagonal(),
            fingerprint: (fingerprint >> 32) as u32,
        }
    }

    /// The number of features f = (1, x − c, v), where v is the posterior mean of the hidden
    /// factors in the coordinates that make their posterior covariance I.
    fn features(self) -> usize {
        1 + self.size.latent()
    }

    fn square_columns(self) -> usize {
        if self.dense_noise { self.size.bands } else { 1 }
    }

    fn cross_len(self) -> usize {
        (self.features() + self.size.bands) * self.features()
    }

    fn component_len(self) -> usize {
        self.cross_len() + self.size.bands * self.square_columns()
    }
}

impl TryFrom<Unchecked> for Sums {
    type Error = Error;

    fn try_from(sums: Unchecked) -> Result<Self, Error> {
        let size = sums.layout.size;
        let counts = [size.observed, size.hidden, size.bands];
        let plausible = counts.iter().all(|count| *count < 1 << 30);
        let len = plausible.then(|| sums.layout.component_len().saturating_mul(size.components));
        expect_len("sums", len.unwrap_or(usize::MAX), sums.values.len())?;
        Ok(Self {
            layout: sums.layout,
            samples: sums.samples,
            log_likelihood: sums.log_likelihood,
            values: sums.values,
        })
    }
}

impl Sums {
    pub(super) fn zeros(layout: Layout) -> Self {
        Self {
            layout,
            samples: 0,
            log_likelihood: 0.0,
            values: vec![0.0; layout.size.components * layout.component_len()],
        }
    }

    /// Adds the sums of other samples under the same model.
    pub fn add(&mut self, other: &Self) -> Result<(), Error> {
        other.check_layout(self.layout)?;
        self.samples = self.samples.saturating_add(other.samples);
        self.log_likelihood += other.log_likelihood;
        vecmath::add_scaled(&mut self.values, 1.0, &other.values);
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

    pub(crate) fn check_layout(&self, layout: Layout) -> Result<(), Error> {
        if self.layout == layout {
            return Ok(());
        }
        Err(Error::Mismatch("these sums come from another model"))
    }

    /// With r the responsibility and d = y − A c − b: Σ r (f, d) fᵀ, then the lower triangle of
    /// Σ r d dᵀ, or its diagonal as a column.
    pub(crate) fn component(&self, k: usize) -> (MatRef<'_, f64>, MatRef<'_, f64>) {
        let (layout, bands) = (self.layout, self.layout.size.bands);
        let values = &self.values[k * layout.component_len()..][..layout.component_len()];
        let (cross, squares) = values.split_at(layout.cross_len());
        (
            MatRef::from_column_major_slice(cross, layout.features() + bands, layout.features()),
            MatRef::from_column_major_slice(squares, bands, layout.square_columns()),
        )
    }

    /// Each [`component`](Self::component), to be filled.
    pub(super) fn components_mut(
        &mut self,
    ) -> impl Iterator<Item = (MatMut<'_, f64>, MatMut<'_, f64>)> {
        let (layout, bands, features) =
            (self.layout, self.layout.size.bands, self.layout.features());
        self.values
            .chunks_exact_mut(layout.component_len())
            .map(move |values| {
                let (cross, squares) = values.split_at_mut(layout.cross_len());
                (
                    MatMut::from_column_major_slice_mut(cross, features + bands, features),
                    MatMut::from_column_major_slice_mut(squares, bands, layout.square_columns()),
                )
            })
    }
}
