//! One-dimensional mixtures, which may be truncated.

use std::f64::consts::{PI, TAU};
use std::sync::LazyLock;

use vecmath::{LANES, Mask, Simd, Vector, exp, ln, with_simd};

use vecmath::normal::scaled_tail;
use vecmath::panels::Lanes;

/// Quadrature covers each component down to this many nats below its top.
const QUADRATURE_NATS: f64 = 32.0;
const QUADRATURE_NODES: usize = 4 * LANES;
/// Halley's method cubes the error, so after a step this small none is left.
const LAST_STEP: f64 = 2e-5;
/// Enough bisections to exhaust any bracket.
const MAX_STEPS: usize = 200;

/// A mixture of normals on the line, or on an interval and renormalised there.
///
/// It stays accurate when the interval lies far out in every component's tail. Every result is
/// NaN if no component has weight, or the interval is empty.
#[derive(Clone, Debug)]
pub struct Marginal {
    groups: Vec<Group>,
    lower: f64,
    upper: f64,
    mass: f64,
}

/// Components side by side. Each one's density is `height · exp((anchor² − z²) / 2) / √2π` in its
/// own standard coordinate z, where `anchor` is the interval's nearest point to 0.
#[derive(Clone, Copy, Debug, Default)]
struct Group {
    height: Lanes,
    mean: Lanes,
    sd: Lanes,
    anchor: Lanes,
    /// [`Group::tails`] at the lower and the upper bound.
    ends: [[Lanes; 2]; 2],
}

impl Group {
    /// The antiderivative at z, over `height`, as a step at z = 0 and a signed tail, so that
    /// differences lose no digits on either side; and the exponential in the density.
    #[inline(always)]
    fn tails<S: Simd>(&self, simd: S, z: S::F64) -> ([S::F64; 2], S::F64) {
        let (anchor, size) = (simd.vector(self.anchor), z.abs().min(simd.splat(1e150)));
        let bell = exp(simd, ((anchor - z) * (anchor + z) * 0.5).min(simd.zero()));
        let (tail, left) = (scaled_tail(simd, size) * bell, z.lt(simd.zero()));
        (
            [
                simd.zero().keep(left, simd.splat(1.0)),
                tail.keep(left, -tail),
            ],
            bell,
        )
    }

    #[inline(always)]
    fn standardised<S: Simd>(&self, simd: S, x: f64) -> S::F64 {
        (simd.splat(x) - simd.vector(self.mean)) / simd.vector(self.sd)
    }

    /// Where each component has fallen `nats` below its top, on either side.
    #[inline(always)]
    fn reach<S: Simd>(&self, simd: S, nats: f64) -> [S::F64; 2] {
        let (mean, anchor) = (simd.vector(self.mean), simd.vector(self.anchor));
        let radius = anchor.mul_add(anchor, simd.splat(2.0 * nats)).sqrt() * simd.vector(self.sd);
        [mean - radius, mean + radius]
    }
}

impl Marginal {
    /// From each component's `(weight, mean, variance)`. Weights need not sum to 1.
    pub fn new(parts: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self::truncated(parts, f64::NEG_INFINITY, f64::INFINITY)
    }

    /// The same mixture, given that its value lies between `lower` and `upper`.
    pub fn truncated(
        parts: impl IntoIterator<Item = (f64, f64, f64)>,
        lower: f64,
        upper: f64,
    ) -> Self {
        let (mut groups, mut count) = (Vec::<Group>::new(), 0);
        for (weight, mean, variance) in parts.into_iter().filter(|part| part.0 > 0.0) {
            if count % LANES == 0 {
                // Spare lanes repeat a component, with no weight.
                groups.push(Group {
                    mean: [mean; LANES],
                    sd: [variance; LANES],
                    ..Group::default()
                });
            }
            let (group, lane) = (&mut groups[count / LANES], count % LANES);
            (group.height[lane], group.mean[lane], group.sd[lane]) = (weight, mean, variance);
            count += 1;
        }
        let mut marginal = Self {
            groups,
            lower,
            upper,
            mass: f64::NAN,
        };
        if count > 0 && lower < upper {
            marginal.prepare();
        }
        marginal
    }

    fn prepare(&mut self) {
        let bounds = [self.lower, self.upper];
        self.mass = with_simd!(|simd| {
            let truncated = bounds[0].is_finite() || bounds[1].is_finite();
            let mut top = simd.splat(f64::NEG_INFINITY);
            for group in &mut self.groups {
                group.sd = simd
                    .vector(group.sd)
                    .max(simd.splat(f64::MIN_POSITIVE))
                    .sqrt()
                    .to_array();
                group.ends[1][0] = [1.0; LANES];
                if truncated {
                    let ends = [
                        group.standardised(simd, bounds[0]),
                        group.standardised(simd, bounds[1]),
                    ];
                    let anchor = simd.zero().max(ends[0]).min(ends[1]);
                    let log_height = ln(simd, simd.vector(group.height)) - anchor * anchor * 0.5;
                    (group.anchor, group.height) = (anchor.to_array(), log_height.to_array());
                    top = top.max(log_height);
                    for (end, z) in ends.into_iter().enumerate() {
                        let [step, tail] = group.tails(simd, z).0;
                        group.ends[end] = [step.to_array(), tail.to_array()];
                    }
                }
            }
            let (top, mut mass) = (top.largest(), simd.zero());
            for group in &mut self.groups {
                if truncated {
                    group.height = exp(simd, simd.vector(group.height) - top).to_array();
                }
                let upper = [simd.vector(group.ends[1][0]), simd.vector(group.ends[1][1])];
                mass += simd.vector(group.height) * between(simd, group.ends[0], upper);
            }
            mass.sum()
        });
    }

    /// The signed mass from the lower (0) or upper (1) `end` to `x`, and its first two derivatives.
    #[inline(always)]
    fn mass_from<S: Simd>(&self, simd: S, end: usize, x: f64) -> [f64; 3] {
        let (mut mass, mut density, mut slope) = (simd.zero(), simd.zero(), simd.zero());
        for group in &self.groups {
            let (height, per_sd) = (
                simd.vector(group.height),
                simd.splat(1.0) / simd.vector(group.sd),
            );
            let z = (simd.splat(x) - simd.vector(group.mean)) * per_sd;
            let (tails, bell) = group.tails(simd, z);
            mass = height.mul_add(between(simd, group.ends[end], tails), mass);
            let own_density = height * per_sd * bell;
            density += own_density;
            slope -= own_density * z * per_sd;
        }
        let scale = TAU.sqrt().recip();
        [mass.sum(), density.sum() * scale, slope.sum() * scale]
    }

    /// The probability of a value at or below `x`.
    pub fn cdf(&self, x: f64) -> f64 {
        if x.is_nan() || self.mass.is_nan() {
            return f64::NAN;
        }
        let x = x.clamp(self.lower, self.upper);
        (with_simd!(|simd| self.mass_from(simd, 0, x))[0] / self.mass).clamp(0.0, 1.0)
    }

    /// The value below which lies `probability`; NaN unless that is in [0, 1].
    pub fn quantile(&self, probability: f64) -> f64 {
        match probability {
            _ if self.mass.is_nan() || !(0.0..=1.0).contains(&probability) => f64::NAN,
            0.0 => self.lower,
            1.0 => self.upper,
            ..=0.5 => with_simd!(|simd| self.solve(simd, 0, probability)),
            _ => with_simd!(|simd| self.solve(simd, 1, 1.0 - probability)),
        }
    }

    /// Halley's method on the log of the mass beside `end`, inside a shrinking bracket.
    #[inline(always)]
    fn solve<S: Simd>(&self, simd: S, end: usize, share: f64) -> f64 {
        let (sign, log_share) = ([1.0, -1.0][end], share.ln());
        let (mut low, mut high) = (simd.splat(f64::INFINITY), simd.splat(f64::NEG_INFINITY));
        let (mut guesses, mut heights) = (simd.zero(), simd.zero());
        let normal_quantile = -sign * rough_upper_quantile(log_share);
        for group in &self.groups {
            let [left, right] = group.reach(simd, 2.0 - log_share);
            (low, high) = (low.min(left), high.max(right));
            let own = simd
                .vector(group.sd)
                .mul_add(simd.splat(normal_quantile), simd.vector(group.mean));
            guesses = own.mul_add(simd.vector(group.height), guesses);
            heights += simd.vector(group.height);
        }
        let (mut low, mut high) = (
            low.smallest().max(self.lower),
            high.largest().min(self.upper),
        );
        let mut x = (guesses.sum() / heights.sum()).max(low).min(high);
        let (target, mut last_step) = (share * self.mass, f64::INFINITY);
        for _ in 0..MAX_STEPS {
            let [mass, density, slope] = self.mass_from(simd, end, x);
            let (mass, shortfall) = ((sign * mass).max(0.0), sign * target - mass);
            *(if shortfall > 0.0 { &mut low } else { &mut high }) = x;
            // Beside a bound the mass is linear in x, not exponential, and its log is no help.
            let in_tail = mass > 0.0 && density * density < 2.0 * sign * slope * mass;
            let (newton, bend) = if in_tail {
                (
                    sign * (target / mass).ln() * mass / density,
                    slope / density - sign * density / mass,
                )
            } else {
                (shortfall / density, slope / density)
            };
            let step = newton / (1.0 + 0.5 * newton * bend).clamp(0.5, 2.0);
            let settled = shortfall.abs() < LAST_STEP * target && (step * bend).abs() < LAST_STEP;
            if settled || x + newton == x {
                return (x + step).max(low).min(high);
            }
            let helps = low < x + step && x + step < high && step.abs() < 0.8 * last_step;
            let next = if helps { x + step } else { low.midpoint(high) };
            if next == x || shortfall == 0.0 {
                break;
            }
            (last_step, x) = ((next - x).abs(), next);
        }
        x
    }

    /// Three `(node, weight)` pairs that average any polynomial up to the fifth degree exactly.
    ///
    /// They give the mean and variance of a quadratic transform, and closely those of a smooth one.
    pub fn gauss_rule(&self) -> [(f64, f64); 3] {
        let (mean, sd, [skew, fourth, fifth]) = self.moments();
        if sd == 0.0 {
            return [(mean, 1.0 / 3.0); 3];
        }
        // The Jacobi matrix has the diagonal (0, skew, last), beside which lie 1 and √link.
        let link = (fourth - skew * skew - 1.0).max(1e-9);
        let last = (fifth - 2.0 * skew * fourth + skew.powi(3)) / link;
        let middle = (skew + last) / 3.0;
        let [a, b, c] = [-middle, skew - middle, last - middle];
        let radius = ((a * a + b * b + c * c + 2.0 * (1.0 + link)) / 6.0).sqrt();
        let determinant = a * (b * c - link) - c;
        let angle = (determinant / (2.0 * radius.powi(3)))
            .clamp(-1.0, 1.0)
            .acos()
            / 3.0;
        let (sin, cos) = angle.sin_cos();
        [
            -cos - 3f64.sqrt() * sin,
            -cos + 3f64.sqrt() * sin,
            2.0 * cos,
        ]
        .map(|root| {
            let z = middle + radius * root;
            let quadratic = z * (z - skew) - 1.0;
            let node = mean + sd * z;
            let inside = if node.is_nan() {
                node
            } else {
                node.clamp(self.lower, self.upper)
            };
            (inside, (1.0 + z * z + quadratic * quadratic / link).recip())
        })
    }

    /// The mean and the standard deviation.
    pub fn mean_and_sd(&self) -> (f64, f64) {
        let (mean, sd, _) = self.moments();
        (mean, sd)
    }

    /// The mean, the standard deviation, and standardised moments 3 to 5.
    fn moments(&self) -> (f64, f64, [f64; 3]) {
        if self.mass.is_nan() {
            return (f64::NAN, f64::NAN, [f64::NAN; 3]);
        }
        // Powers are taken about the tallest component and in its units, so that they stay small.
        let lanes = self
            .groups
            .iter()
            .flat_map(|group| (0..LANES).map(move |lane| (group, lane)));
        let taller =
            |a: &(&Group, usize), b: &(&Group, usize)| a.0.height[a.1].total_cmp(&b.0.height[b.1]);
        let (group, lane) = lanes.max_by(taller).expect("a mass needs a component");
        let (origin, unit) = (
            group.mean[lane].clamp(self.lower, self.upper),
            group.sd[lane],
        );
        let least = group.height[lane] * 1e-18;
        let sums = with_simd!(|simd| self.power_sums(simd, origin, unit, least));
        let [_, m, r2, r3, r4, r5] = sums.map(|sum| sum / sums[0]);
        let variance = (r2 - m * m).max(0.0);
        let central = [
            r3 - m * (3.0 * r2 - 2.0 * m * m),
            r4 - m * (4.0 * r3 - m * (6.0 * r2 - 3.0 * m * m)),
            r5 - m * (5.0 * r4 - m * (10.0 * r3 - m * (10.0 * r2 - 4.0 * m * m))),
        ];
        let sd = variance.sqrt();
        (
            origin + unit * m,
            unit * sd,
            [0, 1, 2].map(|i| central[i] / sd.powi(i as i32 + 3)),
        )
    }

    /// The integrals of ((x − origin) / unit)ⁿ, over the components taller than `least`.
    /// Only those that the interval cuts need quadrature.
    #[inline(always)]
    fn power_sums<S: Simd>(&self, simd: S, origin: f64, unit: f64, least: f64) -> [f64; 6] {
        let [nodes, weights] = &*GAUSS_LEGENDRE;
        let mut totals = [simd.zero(); 6];
        for group in &self.groups {
            // The range of z − anchor, in a form that keeps its digits when the anchor is large.
            let (anchor, sd) = (simd.vector(group.anchor), simd.vector(group.sd));
            let radius = anchor
                .mul_add(anchor, simd.splat(2.0 * QUADRATURE_NATS))
                .sqrt();
            let radius = simd.splat(2.0 * QUADRATURE_NATS) / (radius + anchor.abs());
            let (lower, upper) = (simd.splat(self.lower), simd.splat(self.upper));
            let top = simd.vector(group.mean).max(lower).min(upper);
            let (left, right) = (
                ((lower - top) / sd).max(-radius),
                ((upper - top) / sd).min(radius),
            );
            let (middle, half) = (
                ((left + right) * 0.5).to_array(),
                ((right - left) * 0.5).to_array(),
            );
            let (offset, stretch) = ((top - origin) / unit, sd / unit);
            let height = simd.vector(group.height);
            let (tall, whole) = (
                simd.splat(least).lt(height),
                left.eq(-radius) & right.eq(radius),
            );
            // A normal's moments follow from the two before them.
            let (mut before, mut moment) = (simd.zero(), height * TAU.sqrt());
            for (n, total) in totals.iter_mut().enumerate() {
                *total += moment.keep(tall & whole, simd.zero());
                (before, moment) = (
                    moment,
                    offset.mul_add(moment, stretch * stretch * before * n as f64),
                );
            }
            let (offset, stretch, mut cut) = (
                offset.to_array(),
                stretch.to_array(),
                (tall & !whole).bits(),
            );
            while cut != 0 {
                let lane = cut.trailing_zeros() as usize % LANES;
                cut &= cut - 1;
                for (node, weight) in nodes.as_chunks().0.iter().zip(weights.as_chunks().0) {
                    let t = simd.vector(*node) * half[lane] + middle[lane];
                    let bell = exp(simd, t * (t * -0.5 - group.anchor[lane]));
                    let mut term = simd.vector(*weight) * (group.height[lane] * half[lane]) * bell;
                    let x = t * stretch[lane] + offset[lane];
                    for total in &mut totals {
                        *total += term;
                        term *= x;
                    }
                }
            }
        }
        let mut sums = [0.0; 6];
        for (sum, total) in sums.iter_mut().zip(totals) {
            *sum = total.sum();
        }
        sums
    }
}

/// The difference of two values of [`Group::tails`].
#[inline(always)]
fn between<S: Simd>(simd: S, from: [Lanes; 2], to: [S::F64; 2]) -> S::F64 {
    (to[0] - simd.vector(from[0])) + (to[1] - simd.vector(from[1]))
}

/// The z with ln Q(z) = `log_share` ≤ ln ½, to 0.003 (Abramowitz and Stegun 26.2.22).
fn rough_upper_quantile(log_share: f64) -> f64 {
    let t = (-2.0 * log_share).sqrt();
    t - (2.30753 + 0.27061 * t) / (1.0 + t * (0.99229 + 0.04481 * t))
}

/// Nodes and weights on [−1, 1], by Newton's method on the Legendre polynomial.
static GAUSS_LEGENDRE: LazyLock<[[f64; QUADRATURE_NODES]; 2]> = LazyLock::new(|| {
    let order = QUADRATURE_NODES as f64;
    let (mut nodes, mut weights) = ([0.0; QUADRATURE_NODES], [0.0; QUADRATURE_NODES]);
    for (i, (x, weight)) in nodes.iter_mut().zip(&mut weights).enumerate() {
        *x = (PI * (i as f64 + 0.75) / (order + 0.5)).cos();
        for _ in 0..6 {
            let (mut previous, mut value) = (1.0, *x);
            for n in (2..=QUADRATURE_NODES).map(|n| n as f64) {
                (previous, value) = (
                    value,
                    ((2.0 * n - 1.0) * *x * value - (n - 1.0) * previous) / n,
                );
            }
            let slope = order * (*x * value - previous) / (*x * *x - 1.0);
            *weight = 2.0 / ((1.0 - *x * *x) * slope * slope);
            *x -= value / slope;
        }
    }
    [nodes, weights]
});
