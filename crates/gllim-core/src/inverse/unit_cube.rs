//! A Gaussian mixture, given that its point lies in the unit cube.
//!
//! Its mass and moments come from [`Propagation`]. Draws do not rest on that.

use covariance::{Covariance, Full};
use faer::Mat;
use gmm::{Components, GmmError, Marginal};
use rand::{Rng, RngExt};
use vecmath::LANES;

use super::propagation::{Propagation, brought_near};

/// A component with under this share of the mass so far is left out.
const LEAST_SHARE: f64 = 1e-6;
/// Draws are rejected until they are inside, if this share of them is.
const LEAST_ACCEPTED: f64 = 0.01;
/// Otherwise they come from a Gibbs sampler, this many sweeps apart.
const SWEEPS: usize = 5;

/// A Gaussian mixture, cut to the unit cube.
#[derive(Clone, Debug)]
pub struct InUnitCube<'a> {
    whole: &'a Components,
    /// Each component's place in `whole`.
    sources: Vec<usize>,
    /// Their weights and moments within the cube.
    cut: Components,
    /// For each component and coordinate, its law before its own two faces cut it.
    cavities: Vec<Cavity>,
    log_mass: f64,
}

#[derive(Clone, Copy, Debug)]
struct Cavity {
    mean: f64,
    variance: f64,
    /// Within the unit interval.
    log_mass: f64,
}

impl<'a> InUnitCube<'a> {
    /// Cuts a mixture that has at least one component with weight.
    pub fn new(whole: &'a Components) -> Self {
        let dim = whole.dim();
        let heaviest = whole.weights().iter().copied().fold(0.0, f64::max);
        let (mut propagation, count) = (Propagation::new(dim), whole.weights().len());
        let (mut sources, mut logs) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (mut cut, mut cavities) = (
            Components::with_capacity(dim, count),
            Vec::with_capacity(count * dim),
        );
        // The heavy components go first, and say which of the light ones can matter.
        let mut range = 0.25 * LEAST_SHARE * heaviest..f64::INFINITY;
        for _ in 0..2 {
            let first = sources.len();
            sources.extend((0..count).filter(|&k| range.contains(&whole.weights()[k])));
            for group in sources[first..].chunks(LANES) {
                for lane in 0..LANES {
                    let k = group[lane.min(group.len() - 1)];
                    let covariance = &whole.covariances()[k * dim * dim..];
                    propagation.load(lane, &whole.means()[k * dim..], covariance);
                }
                for (lane, (&k, log_mass)) in group.iter().zip(propagation.run()).enumerate() {
                    let (mean, covariance) = cut.push(1.0);
                    propagation.unload(lane, mean, covariance);
                    cavities.extend(propagation.coordinates.iter().map(|one| Cavity {
                        mean: one.cavity.mean[lane],
                        variance: one.cavity.variance[lane],
                        log_mass: one.cut.log_mass[lane],
                    }));
                    logs.push((whole.weights()[k].ln() + log_mass).max(f64::MIN));
                }
            }
            let most = logs.iter().copied().fold(f64::MIN, f64::max).exp();
            range = (LEAST_SHARE * most).max(f64::MIN_POSITIVE)..range.start;
        }
        let log_mass = vecmath::softmax_in_place(&mut logs);
        cut.weights_mut().copy_from_slice(&logs);
        Self {
            whole,
            sources,
            cut,
            cavities,
            log_mass,
        }
    }

    /// Gaussians with the weights and moments that the components have within the cube.
    pub fn moment_matched(&self) -> &Components {
        &self.cut
    }

    /// The log of the uncut mixture's mass within the cube.
    pub fn log_mass(&self) -> f64 {
        self.log_mass
    }

    /// The law of one coordinate. Panics if there is no such coordinate.
    pub fn marginal(&self, coordinate: usize) -> Marginal {
        let cavities = self.cavities[coordinate..].iter().step_by(self.cut.dim());
        let part = |(weight, cavity): (&f64, &Cavity)| {
            (
                weight * (-cavity.log_mass).exp(),
                cavity.mean,
                cavity.variance,
            )
        };
        Marginal::truncated(self.cut.weights().iter().zip(cavities).map(part), 0.0, 1.0)
    }

    /// Fills `out` with draws, end to end.
    pub fn sample_into(&self, mut out: &mut [f64], rng: &mut dyn Rng) -> Result<(), GmmError> {
        let (dim, mass) = (self.cut.dim(), self.log_mass.exp());
        let mut tried = Vec::new();
        // The mass is an estimate, so the patience has an end.
        let mut patience = (4.0 * (out.len() / dim + 100) as f64 / mass) as usize;
        while mass >= LEAST_ACCEPTED && patience > 0 && !out.is_empty() {
            let count = ((1.1 * (out.len() / dim + 8) as f64 / mass) as usize).min(1 << 14);
            tried.resize(count * dim, 0.0);
            self.whole.sample_into(&mut tried, rng)?;
            let inside = tried
                .chunks(dim)
                .filter(|x| x.iter().all(|x| (0.0..=1.0).contains(x)));
            for draw in inside.take(out.len() / dim) {
                out.split_off_mut(..dim)
                    .expect("there is room")
                    .copy_from_slice(draw);
            }
            patience = patience.saturating_sub(count);
        }
        let mut chains = vec![None; self.sources.len()];
        for draw in out.chunks_mut(dim) {
            let mut left = rng.random::<f64>();
            let mut uses_up = |weight: &f64| {
                left -= weight;
                left < 0.0
            };
            let k = self
                .cut
                .weights()
                .iter()
                .position(&mut uses_up)
                .unwrap_or(0);
            let chain = match &mut chains[k] {
                Some(chain) => chain,
                none => none.insert(self.chain(k)?),
            };
            (0..SWEEPS).for_each(|_| chain.sweep(rng));
            draw.copy_from_slice(&chain.point);
        }
        Ok(())
    }

    fn chain(&self, k: usize) -> Result<Chain<'a>, GmmError> {
        let (dim, component) = (self.cut.dim(), self.sources[k]);
        let covariance = &self.whole.covariances()[component * dim * dim..];
        let covariance = Full::mended(dim, |i, j| covariance[i + j * dim])
            .map_err(|source| GmmError::Covariance { component, source })?;
        let mut precision = Mat::identity(dim, dim);
        covariance.solve(precision.as_mut());
        Ok(Chain {
            mean: &self.whole.means()[component * dim..][..dim],
            precision,
            point: self.cut.means()[k * dim..][..dim].to_vec(),
        })
    }
}

/// A Gibbs sampler of one Gaussian within the cube.
#[derive(Clone)]
struct Chain<'a> {
    mean: &'a [f64],
    precision: Mat<f64>,
    point: Vec<f64>,
}

impl Chain<'_> {
    fn sweep(&mut self, rng: &mut dyn Rng) {
        for i in 0..self.point.len() {
            let (row, gaps) = (
                self.precision.col_as_slice(i),
                self.point.iter().zip(self.mean),
            );
            let pull: f64 = gaps
                .zip(row)
                .map(|((x, mean), entry)| entry * (x - mean))
                .sum();
            let (mean, variance) = (self.point[i] - pull / row[i], row[i].recip());
            let (mean, variance) = brought_near(mean, variance);
            let given_others = Marginal::truncated([(1.0, mean, variance)], 0.0, 1.0);
            self.point[i] = given_others.quantile(rng.random()).clamp(0.0, 1.0);
        }
    }
}
