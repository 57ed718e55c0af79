//! Incremental mixture importance sampling (Raftery and Bao 2010).

use faer::{Mat, MatRef};
use gmm::Mixture;
use gmm::covariance::{Covariance, Full};
use run_control::Stream;
use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, dense, with_simd};

use super::plain::Source;
use super::{MAX_DRAWS, Sample, Sampler};
use crate::draws::{Points, log_add};
use crate::error::{Error, require};
use crate::target::Target;

const MAX_STEPS: usize = 10_000;

/// Draws from the proposal, then repeatedly adds a Gaussian at the heaviest draw, shaped by that
/// draw's neighbours, and draws from it. All draws are weighed against the whole mixture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Imis {
    /// N₀, the draws from the proposal; 1,000 by default.
    pub initial_draws: usize,
    /// B, the neighbours that shape each Gaussian and the draws from it; 50 by default.
    pub step_draws: usize,
    /// J, the number of Gaussians added: at most 10,000, and 20 by default.
    pub steps: usize,
    /// Start from this component of the proposal alone.
    pub component: Option<usize>,
}

impl Default for Imis {
    fn default() -> Self {
        Self {
            initial_draws: 1000,
            step_draws: 50,
            steps: 20,
            component: None,
        }
    }
}

impl Sampler for Imis {
    fn check(&self) -> Result<(), Error> {
        let (first, steps) = (self.initial_draws, self.steps);
        require(first > 0, "the number of first draws", "at least 1", first)?;
        require(steps <= MAX_STEPS, "steps", "at most 10,000", steps)?;
        let total = first.saturating_add(self.step_draws.saturating_mul(steps));
        require(
            total <= MAX_DRAWS,
            "the number of draws",
            "at most 10^8",
            total,
        )
    }

    fn sample(
        &self,
        target: &mut Target,
        proposal: Option<&Mixture>,
        rng: &mut Stream,
    ) -> Result<Sample, Error> {
        let dim = target.n_parameters();
        let first = Source::new(dim, proposal, self.component)?;
        let spread = first.mixture().map(Mixture::covariance);
        let prior = |i, j| f64::from(i == j) / 12.0;
        let metric = spread.and_then(|spread| Full::from_lower(dim, |i, j| spread[(i, j)]).ok());
        let metric = metric.or_else(|| Full::from_lower(dim, prior).ok());
        let metric = metric.expect("the prior's covariance is positive definite");
        let mut pool = Pool::new(metric.whitener());
        pool.add(target, first, self.initial_draws, rng)?;
        let steps = if self.step_draws > 0 { self.steps } else { 0 };
        for _ in 0..steps {
            let Some(gaussian) = pool.gaussian_at_heaviest(self.step_draws, &metric) else {
                break;
            };
            let source = Source::new(dim, Some(&gaussian), None)?;
            pool.add(target, source, self.step_draws, rng)?;
        }
        Sample::from_log_weights(pool.draws(), &pool.log_weights())
    }
}

/// Every source so far, and every draw.
struct Pool {
    dim: usize,
    whitener: Mat<f64>,
    /// Each with the number of its draws.
    sources: Vec<(usize, Source)>,
    values: Vec<f64>,
    /// The draws in the proposal's metric, axis by axis.
    whitened: Vec<Vec<f64>>,
    log_targets: Vec<f64>,
    /// ln Σ draws · density over the sources, at each draw.
    log_mixture: Vec<f64>,
}

impl Pool {
    fn new(whitener: Mat<f64>) -> Self {
        Self {
            dim: whitener.nrows(),
            whitened: vec![Vec::new(); whitener.nrows()],
            whitener,
            sources: Vec::new(),
            values: Vec::new(),
            log_targets: Vec::new(),
            log_mixture: Vec::new(),
        }
    }

    fn draws(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(&self.values, self.dim, self.log_targets.len())
    }

    fn log_weights(&self) -> Vec<f64> {
        let log_count = (self.log_targets.len() as f64).ln();
        let ratios = self.log_targets.iter().zip(&self.log_mixture);
        ratios
            .map(|(target, all)| target - all + log_count)
            .collect()
    }

    fn add(
        &mut self,
        target: &mut Target,
        source: Source,
        count: usize,
        rng: &mut Stream,
    ) -> Result<(), Error> {
        let values = source.draw(count, rng)?;
        let fresh = MatRef::from_column_major_slice(&values, self.dim, count);
        let mut log_mixture = vec![f64::NEG_INFINITY; count];
        for (draws, earlier) in &self.sources {
            add_logs(&mut log_mixture, *draws, &earlier.log_density(fresh)?);
        }
        self.log_mixture.extend(log_mixture);
        self.log_targets.extend(target.log_density(fresh)?);
        self.values.extend(&values);
        let latest = source.log_density(self.draws())?;
        add_logs(&mut self.log_mixture, count, &latest);
        self.sources.push((count, source));
        let white = dense::product(fresh.transpose(), self.whitener.transpose());
        for (axis, values) in self.whitened.iter_mut().enumerate() {
            values.extend(white.col_as_slice(axis));
        }
        Ok(())
    }

    /// `None` if no draw has weight.
    fn gaussian_at_heaviest(&self, neighbours: usize, metric: &Full) -> Option<Mixture> {
        let mut weights = self.log_weights();
        (weights.iter_mut()).for_each(|weight| *weight = weight.max(f64::NEG_INFINITY));
        vecmath::softmax_in_place(&mut weights)
            .is_finite()
            .then_some(())?;
        let heaviest = (0..weights.len()).max_by(|&a, &b| weights[a].total_cmp(&weights[b]))?;
        let mut distances = vec![0.0; weights.len()];
        for axis in &self.whitened {
            let centre = axis[heaviest];
            (distances.iter_mut().zip(axis)).for_each(|(sum, x)| *sum += (x - centre).powi(2));
        }
        // The bits of non-negative numbers sort as the numbers do.
        let mut ranked: Vec<(u64, usize)> =
            distances.iter().map(|d| d.to_bits()).zip(0..).collect();
        let last = neighbours.min(ranked.len() - 1);
        let reach = f64::from_bits(ranked.select_nth_unstable(last).1.0);
        let near = || ranked[..=last].iter().map(|&(_, index)| index);
        let points: Vec<f64> = near()
            .flat_map(|i| self.draws().col(i).iter().copied())
            .collect();
        let shares: Vec<f64> = near()
            .map(|i| weights[i] + 1.0 / weights.len() as f64)
            .collect();
        let cloud = Points::from_packed(self.dim, &points).moments(&shares);
        let centre = self.draws().subcols(heaviest, 1);
        let offset = |j: usize| cloud.mean[j] - centre[(j, 0)];
        // A trace of the metric keeps the Gaussian proper when the neighbours are too few.
        let trace = 1e-4 * if reach > 0.0 { reach } else { 1.0 };
        let entry = |i, j| cloud.entry(i, j) + offset(i) * offset(j) + trace * metric.entry(i, j);
        let covariance = Full::from_lower(self.dim, entry).ok()?;
        Mixture::new(vec![1.0], centre, vec![covariance]).ok()
    }
}

/// `sums = ln(exp(sums) + count · exp(terms))`.
fn add_logs(sums: &mut [f64], count: usize, terms: &[f64]) {
    let log_count = (count as f64).ln();
    with_simd!(
        |simd| for (sums, terms) in sums.chunks_mut(LANES).zip(terms.chunks(LANES)) {
            let term = simd.load_partial(terms, 0.0) + log_count;
            log_add(simd, simd.load_partial(sums, 0.0), term).store_partial(sums);
        }
    );
}
