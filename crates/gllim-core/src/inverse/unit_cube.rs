//! A Gaussian mixture, given that its point lies in the unit cube.
//!
//! A Gaussian's mass and moments within a box have no closed form. They come from expectation
//! propagation (Cunningham, Hennig and Lacoste-Julien 2011), which is exact when at most one face is
//! near, or when the coordinates are independent. Draws do not rest on it.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use covariance::{Covariance, Full};
use faer::Mat;
use gmm::{Components, GmmError, Marginal};
use rand::{Rng, RngExt};

/// A face this many sds beyond a component's mean cuts nothing off.
const CLEAR: f64 = 6.0;
/// A component this many sds outside is, inside, an exponential. It is brought in to this distance.
const FARTHEST: f64 = 25.0;
/// A component with under this share of the mass so far is left out.
const LEAST_SHARE: f64 = 1e-7;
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
    cavities: Vec<Normal>,
    log_mass: f64,
}

#[derive(Clone, Copy, Debug)]
struct Normal {
    mean: f64,
    variance: f64,
}

impl Normal {
    /// Its log mass in the unit interval, and its moments there.
    fn cut(self) -> (f64, Self) {
        let sd = self.variance.max(f64::MIN_POSITIVE).sqrt();
        // By symmetry the nearer face is at 0.
        let flipped = self.mean > 0.5;
        let mean = if flipped { 1.0 - self.mean } else { self.mean };
        let (low, high) = (-mean / sd, (1.0 - mean) / sd);
        let (log_mass, mean, variance) = if low < -CLEAR {
            return (0.0, self);
        } else if low > FARTHEST {
            let length = (sd / low).min(0.5);
            let log_mass = -0.5 * (low * low + TAU.ln()) - low.ln();
            (log_mass, length, (length * length).min(1.0 / 12.0))
        } else if sd > 1e3 {
            (-0.5 * (low * high + TAU.ln()) - sd.ln(), 0.5, 1.0 / 12.0)
        } else {
            let tail = |z: f64| 0.5 * libm::erfc(z * FRAC_1_SQRT_2);
            let bell = |z: f64| (-0.5 * z * z).exp() / TAU.sqrt();
            let far = (high < low.max(0.0) + CLEAR).then(|| (tail(high), bell(high), high));
            let (far_tail, far_bell, high) = far.unwrap_or_default();
            let (mass, near_bell) = (tail(low) - far_tail, bell(low));
            let shift = (near_bell - far_bell) / mass;
            let spread = 1.0 + (low * near_bell - high * far_bell) / mass - shift * shift;
            (
                mass.ln(),
                (mean + sd * shift).clamp(0.0, 1.0),
                self.variance * spread.max(1e-9),
            )
        };
        let mean = if flipped { 1.0 - mean } else { mean };
        (log_mass, Self { mean, variance })
    }

    /// A Normal with the same shape in the unit interval, and a mass there that does not underflow.
    fn brought_near(self) -> Self {
        let gap = (-self.mean).max(self.mean - 1.0);
        let shrink = FARTHEST * self.variance.sqrt() / gap;
        if !(gap > 0.0 && shrink < 1.0) {
            return self;
        }
        let (face, shrink) = (self.mean.clamp(0.0, 1.0), shrink * shrink);
        Self {
            mean: face + (self.mean - face) * shrink,
            variance: self.variance * shrink,
        }
    }
}

/// One Gaussian under expectation propagation.
struct Propagation<'a> {
    mean: &'a mut [f64],
    covariance: &'a mut [f64],
    /// What each coordinate's faces have added to its precision, and to precision × mean.
    sites: &'a mut [[f64; 2]],
}

impl Propagation<'_> {
    fn cavity(&self, i: usize) -> Normal {
        let (mean, variance) = (self.mean[i], self.covariance[i * (self.mean.len() + 1)]);
        let ([precision, information], own) = (self.sites[i], variance.recip());
        match precision > 0.0 && own > precision * (1.0 + 1e-12) {
            true => Normal {
                mean: (mean * own - information) / (own - precision),
                variance: (own - precision).recip(),
            },
            false => Normal { mean, variance },
        }
    }

    /// Lets each coordinate's faces cut in turn. A first sweep returns the log mass.
    fn sweep(&mut self, column: &mut [f64]) -> f64 {
        let (dim, mut total) = (self.mean.len(), 0.0);
        for i in 0..dim {
            let cavity = self.cavity(i);
            let (log_mass, cut) = cavity.cut();
            total += log_mass;
            let variance = self.covariance[i * (dim + 1)];
            if log_mass == 0.0 || !variance.is_normal() {
                continue;
            }
            let cut_variance = cut.variance.max(1e-9 * cavity.variance);
            self.sites[i] = [
                cut_variance.recip() - cavity.variance.recip(),
                cut.mean / cut_variance - cavity.mean / cavity.variance,
            ];
            // The other coordinates follow by their regression on this one.
            let (shift, change) = (cut.mean - self.mean[i], cut_variance - variance);
            for (slope, entry) in column.iter_mut().zip(&self.covariance[i * dim..]) {
                *slope = entry / variance;
            }
            for (j, slope) in column.iter().enumerate() {
                self.mean[j] += slope * shift;
                for (entry, other) in self.covariance[j * dim..].iter_mut().zip(&*column) {
                    *entry += change * (slope * other);
                }
            }
        }
        total
    }
}

impl<'a> InUnitCube<'a> {
    /// Cuts a mixture that has at least one component with weight.
    pub fn new(whole: &'a Components) -> Self {
        let dim = whole.dim();
        let heaviest = whole.weights().iter().copied().fold(0.0, f64::max);
        let (mut sites, mut column) = (vec![[0.0; 2]; dim], vec![0.0; dim]);
        let (mut sources, mut cavities, mut logs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut moments, mut most) = (Components::new(dim), f64::NEG_INFINITY);
        // The heavy components go first, and say which of the light ones can matter.
        for heavy in [true, false] {
            let least = LEAST_SHARE * most.exp();
            for (k, (weight, own_mean, own_covariance)) in whole.iter().enumerate() {
                if (weight >= 1e-3 * heaviest) != heavy || weight <= least {
                    continue;
                }
                let (mean, covariance) = moments.push(1.0);
                mean.copy_from_slice(own_mean);
                covariance.copy_from_slice(own_covariance);
                sites.fill([0.0; 2]);
                let sites = &mut sites[..];
                let mut propagation = Propagation {
                    mean,
                    covariance,
                    sites,
                };
                let log_mass = propagation.sweep(&mut column);
                if log_mass < -1.0 {
                    propagation.sweep(&mut column);
                }
                cavities.extend((0..dim).map(|i| propagation.cavity(i).brought_near()));
                let last = &cavities[cavities.len() - dim..];
                set_marginals(mean, covariance, last, &mut column);
                logs.push((weight.ln() + log_mass).max(f64::MIN));
                most = most.max(logs[logs.len() - 1]);
                sources.push(k);
            }
        }
        let (log_mass, mut cut) = (vecmath::softmax_in_place(&mut logs), Components::new(dim));
        for ((_, mean, covariance), weight) in moments.iter().zip(logs) {
            cut.push_from(weight, mean.iter().copied(), covariance);
        }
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
        let part = |(weight, cavity): (&f64, &Normal)| {
            (
                weight * (-cavity.cut().0).exp(),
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

/// Gives each coordinate the moments of its cut cavity, and keeps the correlations.
fn set_marginals(
    mean: &mut [f64],
    covariance: &mut [f64],
    cavities: &[Normal],
    scales: &mut [f64],
) {
    let dim = mean.len();
    for (i, cavity) in cavities.iter().enumerate() {
        let (cut, variance) = (cavity.cut().1, covariance[i * (dim + 1)]);
        let scale = (cut.variance / variance).sqrt();
        (mean[i], scales[i]) = (cut.mean, if scale.is_finite() { scale } else { 0.0 });
    }
    for (column, scale) in covariance.chunks_mut(dim).zip(&*scales) {
        (column.iter_mut().zip(&*scales)).for_each(|(entry, other)| *entry *= scale * other);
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
            let Normal { mean, variance } = Normal { mean, variance }.brought_near();
            let given_others = Marginal::truncated([(1.0, mean, variance)], 0.0, 1.0);
            self.point[i] = given_others.quantile(rng.random()).clamp(0.0, 1.0);
        }
    }
}
