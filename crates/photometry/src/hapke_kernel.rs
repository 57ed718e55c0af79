//! Hapke's formulas, on vectors of points.
//!
//! Instruments repeat angles, so each term is computed once for each distinct value of what it
//! depends on: one zenith angle, the phase angle, or the pair of zenith angles and the azimuth.

use std::collections::HashMap;
use std::f64::consts::PI;

use inverse_problem::lanes::{LaneKernel, MAX_PARAMETERS};
use vecmath::{Simd, Vector, exp, ln, tangent_fraction};

use crate::geometry::Geometry;
use crate::hapke_settings::{HFunction, HapkeSettings};

/// E₁, t E₂ and η.
const TERMS_PER_ZENITH: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct HapkeKernel {
    settings: HapkeSettings,
    zeniths: Vec<Zenith>,
    phases: Vec<Phase>,
    views: Vec<View>,
    view_of_band: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Zenith {
    sin: f64,
    cos: f64,
    cot: f64,
}

#[derive(Clone, Copy, Debug)]
struct Phase {
    /// sin²(g/2)
    haversine: f64,
    /// tan(g/2)
    half_tan: f64,
}

/// A geometry, up to swapping the source and the detector.
#[derive(Clone, Copy, Debug)]
struct View {
    small: usize,
    large: usize,
    phase: usize,
    cos_azimuth: f64,
    /// sin²(ψ/2)
    haversine: f64,
    /// ψ/π
    azimuth_share: f64,
    /// f = exp(−2 tan(ψ/2))
    shadow_overlap: f64,
}

/// Numbers the distinct keys in order of appearance, and keeps an item for each.
struct Distinct<T> {
    items: Vec<T>,
    positions: HashMap<[u64; 3], usize>,
}

impl<T> Distinct<T> {
    fn new() -> Self {
        Self {
            items: Vec::new(),
            positions: HashMap::new(),
        }
    }

    fn position(&mut self, key: [f64; 3], item: T) -> usize {
        let position = self.positions.entry(key.map(f64::to_bits));
        *position.or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }
}

impl HapkeKernel {
    pub(crate) fn new(geometries: &[Geometry], &settings: &HapkeSettings) -> Self {
        let (mut zeniths, mut phases) = (Distinct::new(), Distinct::new());
        let mut views = Distinct::new();
        let mut view_of_band = Vec::with_capacity(geometries.len());
        for geometry in geometries {
            let small = geometry.incidence.min(geometry.emergence).abs();
            let large = geometry.incidence.max(geometry.emergence).abs();
            let mut zenith = |degrees: f64| {
                let (sin, cos) = degrees.to_radians().sin_cos();
                let cot = cos / sin;
                zeniths.position([degrees; 3], Zenith { sin, cos, cot })
            };
            let haversine = geometry.half_phase_haversine();
            let half_tan = (haversine / (1.0 - haversine)).sqrt();
            let phase = Phase {
                haversine,
                half_tan,
            };
            // Phase angles that differ only by rounding are one.
            let phase_key = f64::from_bits((haversine.to_bits() + 32) & !63);
            let azimuth = geometry.folded_azimuth().to_radians();
            let view = View {
                small: zenith(small),
                large: zenith(large),
                phase: phases.position([phase_key; 3], phase),
                cos_azimuth: azimuth.cos(),
                haversine: (azimuth / 2.0).sin().powi(2),
                azimuth_share: azimuth / PI,
                shadow_overlap: (-2.0 * (azimuth / 2.0).tan().abs()).exp(),
            };
            view_of_band.push(views.position([small, large, azimuth], view));
        }
        Self {
            settings,
            zeniths: zeniths.items,
            phases: phases.items,
            views: views.items,
            view_of_band,
        }
    }

    /// Fills E₁, t E₂ and η for each zenith angle, and returns χ.
    #[inline(always)]
    fn roughness<S: Simd>(&self, simd: S, x: S::F64, terms: &mut [S::F64]) -> S::F64 {
        let theta = x.abs() * self.settings.max_roughness.to_radians();
        let (top, bottom) = tangent_fraction(simd, theta);
        let (t, cot_theta) = (top / bottom, bottom / top);
        let chi = simd.splat(1.0) / (t * t * PI + 1.0).sqrt();
        for (zenith, terms) in (self.zeniths.iter()).zip(terms.chunks_exact_mut(TERMS_PER_ZENITH)) {
            // This is infinite when either angle is 0, which gives the limits E₁ = E₂ = 0.
            let cots = cot_theta * zenith.cot;
            let e1 = negligible_as_zero(simd, cots * (-2.0 / PI));
            let t_e2 = t * negligible_as_zero(simd, cots * cots * (-1.0 / PI));
            terms[0] = e1;
            terms[1] = t_e2;
            terms[2] = chi * (t_e2 * zenith.sin / (-e1 + 2.0) + zenith.cos);
        }
        chi
    }

    /// Fills (1 + B) P − 1 for each phase angle.
    #[inline(always)]
    fn single_scattering<S: Simd>(&self, simd: S, x: &[S::F64; 6], terms: &mut [S::F64]) {
        let b = x[2];
        let c = match self.settings.parameters {
            3 => (exp(simd, b * b * -17.4) * 3.29 + 0.092) * 0.5,
            _ => x[3],
        };
        let (b0, h) = match self.settings.parameters {
            6 => (x[4], x[5]),
            _ => (simd.splat(self.settings.b0), simd.splat(self.settings.h)),
        };
        let (below, above) = (-b + 1.0, b + 1.0);
        let (forward_share, backward_share) = (below * above * (-c + 1.0), below * above * c);
        for (phase, term) in self.phases.iter().zip(terms) {
            // 1 ± 2b cos g + b², without the cancellation near b = 1.
            let turn = b * (4.0 * phase.haversine);
            let (forward, backward) = (above * above - turn, below.mul_add(below, turn));
            let (forward, backward) = (forward * forward.sqrt(), backward * backward.sqrt());
            let (surge, surge_divisor) = if phase.half_tan == 0.0 {
                (b0 + 1.0, simd.splat(1.0))
            } else {
                (b0.mul_add(h, h + phase.half_tan), h + phase.half_tan)
            };
            let lobes = forward_share.mul_add(backward, backward_share * forward);
            *term = surge * lobes / (surge_divisor * forward * backward) - 1.0;
        }
    }
}

impl LaneKernel for HapkeKernel {
    fn scratch_len(&self) -> usize {
        TERMS_PER_ZENITH * self.zeniths.len() + self.phases.len() + 5 * self.views.len()
    }

    #[inline(always)]
    fn compute<S: Simd>(
        &self,
        simd: S,
        x: &[S::F64; MAX_PARAMETERS],
        y: &mut [S::F64],
        scratch: &mut [S::F64],
    ) {
        let (by_zenith, rest) = scratch.split_at_mut(TERMS_PER_ZENITH * self.zeniths.len());
        let (by_phase, rest) = rest.split_at_mut(self.phases.len());
        let (cosines, rest) = rest.split_at_mut(2 * self.views.len());
        let (inverse_h, values) = rest.split_at_mut(2 * self.views.len());
        let chi = self.roughness(simd, x[1], by_zenith);
        self.single_scattering(simd, x, by_phase);
        let (w, gamma) = (x[0] * (-x[0] + 2.0), (-x[0] + 1.0).abs());

        // Short loops, one after another, let the processor overlap many geometries.
        let (by_zenith, _) = by_zenith.as_chunks::<TERMS_PER_ZENITH>();
        for (view, cosines) in self.views.iter().zip(cosines.chunks_exact_mut(2)) {
            let (small, large) = (self.zeniths[view.small], self.zeniths[view.large]);
            let [e1_small, e2_small, _] = by_zenith[view.small];
            let [e1_large, e2_large, _] = by_zenith[view.large];
            let scale = chi / (-e1_large + 2.0 - e1_small * view.azimuth_share);
            let shared = e2_small * view.haversine;
            let tilt_small = (e2_large * view.cos_azimuth + shared) * small.sin;
            cosines[0] = tilt_small.mul_add(scale, chi * small.cos);
            cosines[1] = ((e2_large - shared) * large.sin).mul_add(scale, chi * large.cos);
        }
        invert_h(simd, self.settings.h_function, w, gamma, cosines, inverse_h);
        let factor = w * chi * 0.25;
        for (i, (view, value)) in self.views.iter().zip(values.iter_mut()).enumerate() {
            let (mu_small, mu_large) = (cosines[2 * i], cosines[2 * i + 1]);
            let (eta_small, eta_large) = (by_zenith[view.small][2], by_zenith[view.large][2]);
            let lit = chi * (view.shadow_overlap * self.zeniths[view.small].cos);
            let shadowing = eta_large * (eta_small * (1.0 - view.shadow_overlap) + lit);
            let inverse_hh = inverse_h[2 * i] * inverse_h[2 * i + 1];
            *value = factor * mu_small * mu_large * (by_phase[view.phase] * inverse_hh + 1.0)
                / ((mu_small + mu_large) * shadowing * inverse_hh);
        }
        for (y, &view) in y.iter_mut().zip(&self.view_of_band) {
            *y = values[view];
        }
    }
}

/// 1 / H(u) for each cosine u.
#[inline(always)]
fn invert_h<S: Simd>(
    simd: S,
    h_function: HFunction,
    w: S::F64,
    gamma: S::F64,
    cosines: &[S::F64],
    out: &mut [S::F64],
) {
    let one = simd.splat(1.0);
    let r0 = (one - gamma) / (one + gamma);
    let (strength, constant) = match h_function {
        HFunction::Hapke1981 => {
            for (out, &u) in out.iter_mut().zip(cosines) {
                *out = u.mul_add(gamma, simd.splat(0.5)) / (u + 0.5);
            }
            return;
        }
        HFunction::Hapke1993 => (one - gamma, one - r0 * 0.5),
        HFunction::Hapke2002 => (w, simd.splat(0.5)),
    };
    for (out, &u) in out.iter_mut().zip(cosines) {
        *out = one / u + 1.0;
    }
    for (out, &u) in out.iter_mut().zip(cosines) {
        let bracket = r0.neg_mul_add(u, constant).mul_add(ln(simd, *out), r0);
        *out = (strength * u).neg_mul_add(bracket, one);
    }
}

/// eˣ, or 0 where it is far below rounding: products of such values would be slow subnormals.
#[inline(always)]
fn negligible_as_zero<S: Simd>(simd: S, x: S::F64) -> S::F64 {
    let negligible = x.lt(simd.splat(-100.0));
    exp(simd, simd.splat(f64::NEG_INFINITY).keep(negligible, x))
}
