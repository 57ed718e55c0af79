//! Hidden factors from the spectrum of a component's residuals.

use faer::{Mat, MatRef};
use vecmath::with_simd;

use crate::principal::leading_directions;

/// A band whose residuals have under this share of its unit's variance is fitted exactly.
const NEGLIGIBLE_SHARE: f64 = 1e-6;
/// A direction stands clear when its variance is this many times the most that noise can reach.
const CLEARANCE: f64 = 1.2;
/// What a factor must take off −2 ln p, for each band. A direction of pure noise takes off under 2.
const PENALTY: f64 = 3.0;

/// The number of factors, up to `most`, with the best penalised likelihood under probabilistic
/// PCA. Each spectrum comes with its residuals' degrees of freedom.
pub(crate) fn choose_hidden(spectra: &[(f64, Spectrum)], most: usize) -> usize {
    let score = |hidden: usize| -> f64 {
        let of = |(freedom, spectrum): &(f64, Spectrum)| {
            let parameters = (hidden * spectrum.live) as f64;
            freedom * spectrum.deviance(hidden) + PENALTY * parameters
        };
        spectra.iter().map(of).sum()
    };
    (0..=most)
        .min_by(|&a, &b| score(a).total_cmp(&score(b)))
        .unwrap_or(0)
}

/// The leading principal directions of scaled residuals.
pub(crate) struct Spectrum {
    /// The unit of each band.
    units: Vec<f64>,
    /// Falling variances.
    values: Vec<f64>,
    directions: Mat<f64>,
    /// The variance of each band, in those units.
    squares: Vec<f64>,
    /// The total variance, in all directions.
    total: f64,
    /// The number of bands whose residuals are not negligible.
    live: usize,
    /// The typical floor of a live band. Directions with less variance need no factor.
    floor: f64,
}

impl Spectrum {
    /// Of `residuals`, with each band in units of the root of its entry in `variances`.
    pub fn new(
        residuals: &Mat<f64>,
        variances: &[f64],
        floors: &[f64],
        rank: usize,
        seed: u64,
    ) -> Self {
        let units: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        let scales: Vec<f64> = units.iter().map(|unit| unit.recip()).collect();
        let (bands, samples) = residuals.shape();
        let (mut scaled, mut squares) = (Vec::with_capacity(bands * samples), vec![0.0; bands]);
        with_simd!(|_simd| for sample in 0..samples {
            let pairs = residuals.col_as_slice(sample).iter().zip(&scales);
            scaled.extend(pairs.map(|(value, scale)| value * scale));
            for (square, value) in squares.iter_mut().zip(&scaled[sample * bands..]) {
                *square += value * value;
            }
        });
        let scaled = MatRef::from_column_major_slice(&scaled, bands, samples);
        let (values, directions) = leading_directions(scaled, rank, 4, 2, seed);
        let live = (0..units.len()).filter(|&j| squares[j] > NEGLIGIBLE_SHARE);
        let mut log_floors: Vec<f64> = live.map(|j| floors[j] / variances[j]).collect();
        vecmath::ln_in_place(&mut log_floors);
        Self {
            units,
            values,
            directions,
            total: squares.iter().sum(),
            live: log_floors.len(),
            floor: (log_floors.iter().sum::<f64>() / log_floors.len().max(1) as f64)
                .exp()
                .max(1e-12),
            squares,
        }
    }

    /// Each band's variance apart from the directions that stand clear of the noise of so many
    /// `samples`. `None` if no direction does, or if all of the first `rank` do.
    ///
    /// The noise is alike in all bands only in such units. In others its unevenness passes for
    /// further factors.
    pub fn own_variances(&self, samples: usize, rank: usize, floors: &[f64]) -> Option<Vec<f64>> {
        let edge = CLEARANCE * (1.0 + (self.live as f64 / samples as f64).sqrt()).powi(2);
        let clear = self.values.partition_point(|value| *value > edge);
        let of_band = |j: usize| {
            let shares = (0..clear).map(|h| self.directions[(j, h)].powi(2));
            let common: f64 = shares
                .clone()
                .zip(&self.values)
                .map(|(share, value)| share * value)
                .sum();
            // The directions also take this band's own noise, in proportion to its share in them.
            let own = (self.squares[j] - common) / (1.0 - shares.sum::<f64>()).max(0.1);
            (own * self.units[j].powi(2)).max(floors[j])
        };
        (1..rank)
            .contains(&clear)
            .then(|| (0..self.units.len()).map(of_band).collect())
    }

    /// The mean variance in the directions after the first `hidden`.
    fn remainder(&self, hidden: usize) -> f64 {
        let explained: f64 = self.values.iter().take(hidden).sum();
        (self.total - explained).max(0.0) / self.live.saturating_sub(hidden).max(1) as f64
    }

    /// −2 ln p of a sample under probabilistic PCA with `hidden` factors, less a constant.
    fn deviance(&self, hidden: usize) -> f64 {
        let hidden = hidden
            .min(self.values.len())
            .min(self.live.saturating_sub(1));
        let cost = |variance: f64| {
            let fitted = variance.max(self.floor);
            fitted.ln() + variance / fitted
        };
        let leading: f64 = self.values[..hidden].iter().copied().map(cost).sum();
        leading + (self.live - hidden) as f64 * cost(self.remainder(hidden))
    }

    /// The loadings (D × `hidden`) of probabilistic PCA.
    pub fn loadings(&self, hidden: usize) -> Mat<f64> {
        // With a factor for every direction, half of the least variance is left as noise.
        let least = self.values.get(hidden - 1).unwrap_or(&0.0);
        let noise = match hidden < self.live {
            true => self.remainder(hidden),
            false => 0.5 * least,
        };
        let mut loadings = Mat::zeros(self.units.len(), hidden);
        for (h, value) in self.values.iter().take(hidden).enumerate() {
            // Zero loadings are a fixed point of EM, so each keeps some of its variance.
            let size = (value - noise).max(0.1 * value).sqrt();
            let scaled = self.directions.col_as_slice(h).iter().zip(&self.units);
            for (loading, (direction, unit)) in loadings.col_as_slice_mut(h).iter_mut().zip(scaled)
            {
                *loading = direction * unit * size;
            }
        }
        loadings
    }
}
