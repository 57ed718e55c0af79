//! An upper bound on each component's density, for observations with noises of their own.
//!
//! More noise, or a missing band, can only shorten a Mahalanobis distance and lessen what y says
//! about x. So one [`MahalanobisLowerBound`], made for a ceiling on the noise, serves every observation under
//! that ceiling. Only the noise's own determinant is then found row by row.

use covariance::{Covariance, Form};
use vecmath::panels::{Lanes, Scores};
use vecmath::{LANES, Simd, Vector, with_simd};

use super::lower_bound::{self, MahalanobisLowerBound};
use super::noise_volume::{Band, NoiseVolume};
use super::prepared::Prepared;
use vecmath::panels::triangle;

/// A ceiling is set from about this many observations.
const SAMPLE: usize = 32;
/// It lies this far above their largest variance, to cover the others too.
const HEADROOM: f64 = 2.0;

#[derive(Debug)]
pub(super) struct NoiseCeilingBound {
    ceiling: Vec<f64>,
    lower_bound: MahalanobisLowerBound,
    /// For each component: ln π − ½ its log gain, and each band's variance given the earlier
    /// ones, which noise and missing bands can only raise.
    components: Vec<(f64, Vec<Band>)>,
}

impl NoiseCeilingBound {
    /// For observations like those with these `variances`, unless a bound would not serve them.
    pub fn new(prepared: &Prepared, variances: &[f64]) -> Option<Self> {
        let (size, parts) = (prepared.model.dimensions(), prepared.model.components());
        let (bands, mut ceiling) = (size.bands, vec![0.0f64; size.bands]);
        let mut misses = vec![0; bands];
        for row in variances
            .chunks(bands)
            .step_by((variances.len() / bands / SAMPLE).max(1))
        {
            for ((ceiling, misses), variance) in ceiling.iter_mut().zip(&mut misses).zip(row) {
                // A band that is seldom missing is worth more than the rows that lack it.
                *misses += usize::from(*variance == f64::INFINITY);
                if variance.is_finite() || *misses > 1 {
                    *ceiling = ceiling.max(HEADROOM * variance);
                }
            }
        }
        if !mostly_under(&ceiling, variances) {
            return None;
        }
        let band_cost = match parts[0].sigma.is_diagonal() {
            true => triangle(size.latent() + 1) + 6,
            false => bands * bands / 6,
        };
        let lower_bound = MahalanobisLowerBound::new(
            &prepared.model,
            &prepared.standardised,
            &ceiling,
            band_cost,
        )?;
        let components = parts
            .iter()
            .zip(&lower_bound.log_gains)
            .map(|(part, log_gain)| {
                let least = match part.sigma.form() {
                    Form::Dense { factor, .. } => {
                        (0..bands).map(|i| factor[(i, i)].powi(2)).collect()
                    }
                    _ => part.sigma.variances(),
                };
                (part.weight.ln() - 0.5 * log_gain, Band::list(&least))
            });
        Some(Self {
            components: components.collect(),
            ceiling,
            lower_bound,
        })
    }

    /// Whether the ceiling covers enough of these observations.
    pub fn serves(&self, variances: &[f64]) -> bool {
        mostly_under(&self.ceiling, variances)
    }

    /// Fills `scores` with upper bounds, which are ∞ for observations above the ceiling.
    pub fn bound(
        &self,
        values: &[f64],
        noise: &[Lanes],
        everyone: &[u32],
        scratch: &mut lower_bound::Scratch,
        scores: &mut Scores,
    ) {
        self.lower_bound
            .bound(&|k| self.components[k].0, values, everyone, scratch, scores);
        let mut log_volumes = vec![[0.0; LANES]; self.components.len()];
        let mut previous: &[Lanes] = &[];
        with_simd!(
            |simd| for (panel, variances) in noise.chunks(self.ceiling.len()).enumerate() {
                if std::mem::replace(&mut previous, variances) != variances {
                    for (log_volume, (_, bands)) in log_volumes.iter_mut().zip(&self.components) {
                        let mut volume = NoiseVolume::new(simd);
                        for (i, (band, variance)) in bands.iter().zip(variances).enumerate() {
                            volume.include(simd, i, band, simd.vector(*variance));
                        }
                        *log_volume = volume.log(simd).to_array();
                    }
                }
                let mut above = simd.zero().lt(simd.zero());
                for (ceiling, variance) in self.ceiling.iter().zip(variances) {
                    above = above | simd.splat(*ceiling).lt(simd.vector(*variance));
                }
                for (k, log_volume) in log_volumes.iter().enumerate() {
                    let score = &mut scores.component_mut(k)[panel];
                    let bound = simd.vector(*score) - simd.vector(*log_volume) * 0.5;
                    *score = simd.splat(f64::INFINITY).keep(above, bound).to_array();
                }
            }
        );
    }
}

fn mostly_under(ceiling: &[f64], variances: &[f64]) -> bool {
    let is_above = |row: &&[f64]| {
        row.iter()
            .zip(ceiling)
            .fold(false, |above, (v, top)| above | (v > top))
    };
    let rows = variances.chunks(ceiling.len());
    4 * rows.clone().filter(is_above).count() <= rows.len()
}
