//! The mass and moments of Gaussians within the unit cube, a lane for each Gaussian.
//!
//! They have no closed form, and come from expectation propagation (Cunningham, Hennig and
//! Lacoste-Julien 2011). That is exact when at most one face is near, or when the coordinates are
//! independent.

use std::f64::consts::TAU;

use vecmath::normal::scaled_tail;
use vecmath::panels::Lanes;
use vecmath::{LANES, Mask, Simd, Vector, exp, ln, with_simd};

/// A face this many sds beyond a mean cuts nothing off.
const CLEAR: f64 = 6.0;
/// A law this many sds outside is, inside, an exponential. It is brought in to this distance.
const FARTHEST: f64 = 25.0;
/// A law with a larger sd is, inside, uniform.
const FLAT_SD: f64 = 1e3;

/// A normal law in each lane.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Normals {
    pub mean: Lanes,
    pub variance: Lanes,
}

/// The log mass of normal laws in the unit interval, and their moments there.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cut {
    pub log_mass: Lanes,
    moments: Normals,
}

/// A normal law with the same shape in the unit interval, and a mass there that does not underflow.
pub(super) fn brought_near(mean: f64, variance: f64) -> (f64, f64) {
    let gap = (-mean).max(mean - 1.0);
    if !(gap > 0.0 && FARTHEST * FARTHEST * variance < gap * gap) {
        return (mean, variance);
    }
    let (face, shrink) = (
        mean.clamp(0.0, 1.0),
        (FARTHEST * variance.sqrt() / gap).powi(2),
    );
    (face + (mean - face) * shrink, variance * shrink)
}

impl Normals {
    fn cut(&self) -> Cut {
        with_simd!(|simd| self.cut_lanes(simd))
    }

    #[inline(always)]
    fn cut_lanes<S: Simd>(&self, simd: S) -> Cut {
        let (zero, one, half) = (simd.zero(), simd.splat(1.0), simd.splat(0.5));
        let (own_mean, variance) = (simd.vector(self.mean), simd.vector(self.variance));
        let sd = variance.max(simd.splat(f64::MIN_POSITIVE)).sqrt();
        // By symmetry the nearer face is at 0.
        let flipped = half.lt(own_mean);
        let (mean, scale) = ((one - own_mean).keep(flipped, own_mean), one / sd);
        let (low, high) = (-mean * scale, ((one - mean) * scale).min(simd.splat(1e100)));
        let near = simd.splat(-CLEAR).le(low);
        if !near.any() {
            return Cut {
                log_mass: [0.0; LANES],
                moments: *self,
            };
        }

        // Masses and densities are in units of exp(−`fall`), so that none underflows.
        let (edge, inside) = (
            low.max(simd.splat(-CLEAR)).min(simd.splat(1e100)),
            low.lt(zero),
        );
        let fall = zero.keep(inside, edge * edge * 0.5);
        let near_bell = exp(simd, fall - edge * edge * 0.5);
        let far_bell = exp(simd, (fall - high * high * 0.5).max(simd.splat(-60.0)));
        let far_bell = far_bell.keep(high.lt(edge.max(zero) + CLEAR), zero);
        let near_tail = near_bell * scaled_tail(simd, edge.abs());
        let mut mass =
            (one - near_tail).keep(inside, near_tail) - far_bell * scaled_tail(simd, high);
        let density = simd.splat(TAU.sqrt().recip()) / mass;
        let shift = (near_bell - far_bell) * density;
        let spread = (edge * near_bell - high * far_bell) * density + 1.0 - shift * shift;
        let mut cut_mean = sd.mul_add(shift, mean).max(zero).min(one);
        let mut cut_variance = variance * spread.max(simd.splat(1e-9));

        let (far, flat) = (simd.splat(FARTHEST).lt(low), simd.splat(FLAT_SD).lt(sd));
        if (far | flat).any() {
            let length = (sd / edge).min(half).keep(far, half);
            let flat_mass = near_bell * scale * TAU.sqrt().recip();
            mass = scaled_tail(simd, edge.abs())
                .keep(far, flat_mass)
                .keep(far | flat, mass);
            cut_mean = length.keep(far | flat, cut_mean);
            cut_variance = (length * length)
                .min(simd.splat(1.0 / 12.0))
                .keep(far | flat, cut_variance);
        }
        Cut {
            log_mass: (ln(simd, mass) - fall).keep(near, zero).to_array(),
            moments: Self {
                mean: (one - cut_mean)
                    .keep(flipped, cut_mean)
                    .keep(near, own_mean)
                    .to_array(),
                variance: cut_variance.keep(near, variance).to_array(),
            },
        }
    }
}

/// What is known of one coordinate.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Coordinate {
    mean: Lanes,
    /// What its faces have added to its precision, and to precision × mean.
    precision: Lanes,
    information: Lanes,
    /// Its regression on the coordinate that is being cut; at the end, the change of its scale.
    factor: Lanes,
    /// At the end, its law before its own two faces cut it, and what they make of that.
    pub cavity: Normals,
    pub cut: Cut,
}

/// Up to [`LANES`] Gaussians under expectation propagation.
pub(super) struct Propagation {
    pub coordinates: Vec<Coordinate>,
    covariance: Vec<Lanes>,
}

impl Propagation {
    pub fn new(dim: usize) -> Self {
        Self {
            coordinates: vec![Coordinate::default(); dim],
            covariance: vec![[0.0; LANES]; dim * dim],
        }
    }

    /// Puts a Gaussian in a lane. Every lane must have one.
    pub fn load(&mut self, lane: usize, mean: &[f64], covariance: &[f64]) {
        (self.coordinates.iter_mut().zip(mean)).for_each(|(own, mean)| own.mean[lane] = *mean);
        (self.covariance.iter_mut().zip(covariance)).for_each(|(own, entry)| own[lane] = *entry);
    }

    /// A lane's moments within the cube: those of each cut cavity, with the correlations kept.
    pub fn unload(&self, lane: usize, mean: &mut [f64], covariance: &mut [f64]) {
        let columns = covariance
            .chunks_exact_mut(mean.len())
            .zip(self.covariance.chunks_exact(mean.len()));
        for (((out, column), own), mean) in columns.zip(&self.coordinates).zip(mean) {
            *mean = own.cut.moments.mean[lane];
            for ((out, entry), other) in out.iter_mut().zip(column).zip(&self.coordinates) {
                *out = entry[lane] * (own.factor[lane] * other.factor[lane]);
            }
        }
    }

    /// Cuts the Gaussians, and returns the log of each one's mass within the cube.
    pub fn run(&mut self) -> Lanes {
        for own in &mut self.coordinates {
            (own.precision, own.information) = Default::default();
        }
        let log_mass = self.sweep([1.0; LANES]);
        let again = log_mass.map(|log| f64::from(log < -1.0));
        if again.contains(&1.0) {
            self.sweep(again);
        }
        let dim = self.coordinates.len();
        for i in 0..dim {
            let mut cavity = self.cavity(i);
            for (mean, variance) in cavity.mean.iter_mut().zip(&mut cavity.variance) {
                (*mean, *variance) = brought_near(*mean, *variance);
            }
            let (own, variance) = (&mut self.coordinates[i], self.covariance[i * (dim + 1)]);
            (own.cavity, own.cut) = (cavity, cavity.cut());
            own.factor = with_simd!(|simd| {
                let scale = (simd.vector(own.cut.moments.variance) / simd.vector(variance)).sqrt();
                scale
                    .keep(scale.lt(simd.splat(f64::INFINITY)), simd.zero())
                    .to_array()
            });
        }
        log_mass
    }

    fn cavity(&self, i: usize) -> Normals {
        let (own, variance) = (
            &self.coordinates[i],
            self.covariance[i * (self.coordinates.len() + 1)],
        );
        with_simd!(|simd| {
            let (mean, variance, added) = (
                simd.vector(own.mean),
                simd.vector(variance),
                simd.vector(own.precision),
            );
            let precision = simd.splat(1.0) / variance;
            let has_site = simd.zero().lt(added) & (added * (1.0 + 1e-12)).lt(precision);
            let wider = simd.splat(1.0) / (precision - added);
            Normals {
                mean: ((mean * precision - simd.vector(own.information)) * wider)
                    .keep(has_site, mean)
                    .to_array(),
                variance: wider.keep(has_site, variance).to_array(),
            }
        })
    }

    /// Lets each coordinate's faces cut in turn, in the lanes where `wanted` is 1. A first sweep
    /// returns the log masses.
    fn sweep(&mut self, wanted: Lanes) -> Lanes {
        let mut total = [0.0; LANES];
        for i in 0..self.coordinates.len() {
            let cavity = self.cavity(i);
            let cut = cavity.cut();
            (total.iter_mut().zip(cut.log_mass)).for_each(|(total, log)| *total += log);
            with_simd!(|simd| self.absorb(simd, i, &cavity, &cut, wanted));
        }
        total
    }

    /// Gives coordinate `i` its cut moments. The others follow by their regression on it.
    #[inline(always)]
    fn absorb<S: Simd>(&mut self, simd: S, i: usize, cavity: &Normals, cut: &Cut, wanted: Lanes) {
        let (dim, zero, one) = (self.coordinates.len(), simd.zero(), simd.splat(1.0));
        let variance = simd.vector(self.covariance[i * (dim + 1)]);
        let active = (simd.vector(cut.log_mass) * simd.vector(wanted)).lt(zero)
            & simd.splat(f64::MIN_POSITIVE).le(variance);
        if !active.any() {
            return;
        }
        let (mean, before) = (simd.vector(cut.moments.mean), simd.vector(cavity.variance));
        let after = simd.vector(cut.moments.variance).max(before * 1e-9);
        let (own, precisions) = (&mut self.coordinates[i], [one / after, one / before]);
        let information = mean * precisions[0] - simd.vector(cavity.mean) * precisions[1];
        own.precision = (precisions[0] - precisions[1])
            .keep(active, simd.vector(own.precision))
            .to_array();
        own.information = information
            .keep(active, simd.vector(own.information))
            .to_array();
        let shift = (mean - simd.vector(own.mean)).keep(active, zero);
        let (change, scale) = (
            (after - variance).keep(active, zero),
            (one / variance).keep(active, zero),
        );
        for (other, entry) in self.coordinates.iter_mut().zip(&self.covariance[i * dim..]) {
            let slope = simd.vector(*entry) * scale;
            (other.factor, other.mean) = (
                slope.to_array(),
                slope.mul_add(shift, simd.vector(other.mean)).to_array(),
            );
        }
        for (column, own) in self.covariance.chunks_exact_mut(dim).zip(&self.coordinates) {
            for (entry, other) in column.iter_mut().zip(&self.coordinates) {
                let slopes = simd.vector(own.factor) * simd.vector(other.factor);
                *entry = change.mul_add(slopes, simd.vector(*entry)).to_array();
            }
        }
    }
}
