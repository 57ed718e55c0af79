//! From log joint densities to responsibilities, skipping the components that cannot matter.

use vecmath::{LANES, Mask, Simd, Vector, exp, ln, with_simd};

use super::{Buffer, Lanes};

/// A component this far below a point's best adds less than rounding to its density.
pub const NEGLIGIBLE_NATS: f64 = 37.0;
/// Room for the rounding in a bound.
const BOUND_SLACK: f64 = 1.0;

type Evaluate<'a> = dyn FnMut(usize, &[u32], &mut [Lanes]) + 'a;

/// One number for each component and each point of a block.
///
/// Fill it with log joint densities, or with upper bounds on them and then
/// [`resolve`](Self::resolve); [`normalise`](Self::normalise) turns those into weights.
#[derive(Clone, Debug, Default)]
pub struct Scores {
    components: usize,
    points: usize,
    values: Buffer,
    best: Buffer,
    favourites: Buffer,
    chosen: Vec<u32>,
    exact: Buffer,
}

impl Scores {
    /// Makes room for a block. The values are unspecified.
    pub fn reshape(&mut self, components: usize, points: usize) {
        (self.components, self.points) = (components, points);
        self.values.take(components * self.panels());
    }

    #[inline]
    fn panels(&self) -> usize {
        self.points.div_ceil(LANES)
    }

    /// A component's numbers, panel by panel.
    #[inline]
    pub fn component(&self, component: usize) -> &[Lanes] {
        &self.values.rows()[component * self.panels()..][..self.panels()]
    }

    /// A component's numbers, to be filled.
    #[inline]
    pub fn component_mut(&mut self, component: usize) -> &mut [Lanes] {
        let panels = self.panels();
        &mut self.values.take(self.components * panels)[component * panels..][..panels]
    }

    /// Replaces each upper bound by the exact value, or by −∞ where that is surely negligible.
    ///
    /// `evaluate(component, points, out)` writes the exact values for the listed points. Each
    /// point's most promising component goes first, and sets the bar for the others.
    pub fn resolve(&mut self, evaluate: &mut Evaluate<'_>) {
        let panels = self.panels();
        let values = self.values.take(self.components * panels);
        let (best, favourites) = (self.best.take(panels), self.favourites.take(panels));
        with_simd!(|simd| largest(simd, values, best, favourites));
        for first_round in [true, false] {
            for (component, bounds) in values.chunks_exact_mut(panels).enumerate() {
                self.chosen.clear();
                with_simd!(|simd| for (panel, bound) in bounds.iter_mut().enumerate() {
                    let favoured = simd
                        .vector(favourites[panel])
                        .eq(simd.splat(component as f64));
                    let mut wanted = favoured;
                    if !first_round {
                        let bar = simd.vector(best[panel]) - (NEGLIGIBLE_NATS + BOUND_SLACK);
                        // Written so that a bound of NaN rules nothing out.
                        wanted = !(favoured | simd.vector(*bound).lt(bar));
                        *bound = simd
                            .vector(*bound)
                            .keep(favoured, simd.splat(f64::NEG_INFINITY))
                            .to_array();
                    }
                    push_lanes(&mut self.chosen, panel, wanted.bits(), self.points);
                });
                if self.chosen.is_empty() {
                    continue;
                }
                let exact = self.exact.take(panels);
                evaluate(
                    component,
                    &self.chosen,
                    &mut exact[..self.chosen.len().div_ceil(LANES)],
                );
                let (bounds, best) = (bounds.as_flattened_mut(), best.as_flattened_mut());
                for (&point, &value) in self.chosen.iter().zip(exact.as_flattened()) {
                    let point = point as usize;
                    bounds[point] = value;
                    best[point] = if first_round {
                        value
                    } else {
                        best[point].max(value)
                    };
                }
            }
        }
    }

    /// Turns log joint densities into weights, and returns each point's log density.
    ///
    /// Weights more than `cut` nats below a point's largest become 0. If no value of a point is
    /// finite, its weights are all 0 and its log density is −∞.
    pub fn normalise(&mut self, cut: f64) -> &[f64] {
        let panels = self.panels();
        let values = self.values.take(self.components * panels);
        let (best, totals) = (self.best.take(panels), self.exact.take(panels));
        with_simd!(|simd| {
            largest(simd, values, best, totals);
            totals.fill([0.0; LANES]);
            for logs in values.chunks_exact_mut(panels) {
                for ((log, best), total) in logs.iter_mut().zip(&*best).zip(&mut *totals) {
                    let gap = simd.vector(*log) - simd.vector(*best);
                    let counts = simd.splat(-cut).lt(gap);
                    let mut weight = simd.zero();
                    if counts.any() {
                        weight = exp(simd, gap.keep(counts, weight)).keep(counts, weight);
                        *total = (simd.vector(*total) + weight).to_array();
                    }
                    *log = weight.to_array();
                }
            }
            for (best, total) in best.iter_mut().zip(&mut *totals) {
                let (sum, one) = (simd.vector(*total), simd.splat(1.0));
                *best = (simd.vector(*best) + ln(simd, sum)).to_array();
                *total = (one / sum.max(one)).to_array();
            }
            for weights in values.chunks_exact_mut(panels) {
                for (weight, scale) in weights.iter_mut().zip(&*totals) {
                    *weight = (simd.vector(*weight) * simd.vector(*scale)).to_array();
                }
            }
        });
        &best.as_flattened()[..self.points]
    }

    /// Replaces the contents of `points` by those at which a component's weight is not 0.
    pub fn support(&self, component: usize, points: &mut Vec<u32>) {
        points.clear();
        with_simd!(
            |simd| for (panel, weights) in self.component(component).iter().enumerate() {
                let weighted = simd.zero().lt(simd.vector(*weights));
                push_lanes(points, panel, weighted.bits(), self.points);
            }
        );
    }
}

/// Each point's largest value, ignoring NaN, and the first component that has it.
#[inline(always)]
fn largest<S: Simd>(simd: S, values: &[Lanes], best: &mut [Lanes], components: &mut [Lanes]) {
    best.fill([f64::NEG_INFINITY; LANES]);
    components.fill([0.0; LANES]);
    for (component, values) in values.chunks_exact(best.len()).enumerate() {
        for ((value, best), holder) in values.iter().zip(&mut *best).zip(&mut *components) {
            let better = simd.vector(*best).lt(simd.vector(*value));
            *best = simd
                .vector(*value)
                .keep(better, simd.vector(*best))
                .to_array();
            *holder = simd
                .splat(component as f64)
                .keep(better, simd.vector(*holder))
                .to_array();
        }
    }
}

/// For each set of lanes, the lanes in rising order.
static LISTED_LANES: [[u32; LANES]; 1 << LANES] = {
    let mut lists = [[0; LANES]; 1 << LANES];
    let mut set = 0;
    while set < lists.len() {
        let (mut left, mut count) = (set, 0);
        while left != 0 {
            lists[set][count] = left.trailing_zeros();
            (left, count) = (left & (left - 1), count + 1);
        }
        set += 1;
    }
    lists
};

/// Appends a panel's points in the given lanes, without a branch that depends on them.
#[inline(always)]
fn push_lanes(list: &mut Vec<u32>, panel: usize, lanes: u32, points: usize) {
    let first = panel * LANES;
    let lanes = lanes as u8 & u8::MAX >> (first + LANES).saturating_sub(points);
    let mut listed = LISTED_LANES[usize::from(lanes)];
    for point in &mut listed {
        *point += first as u32;
    }
    let len = list.len() + lanes.count_ones() as usize;
    list.extend_from_slice(&listed);
    list.truncate(len);
}
