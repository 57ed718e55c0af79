//! From log joint densities to responsibilities, skipping the components that cannot matter.

use std::ops::Range;

use crate::{LANES, Mask, Simd, Vector, exp, ln, with_simd};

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
    /// The place and the panel of each vector that has some weight.
    counted: Vec<[u32; 2]>,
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
        self.components_mut(component..component + 1)
    }

    /// Those of several components, one after another.
    #[inline]
    pub fn components_mut(&mut self, components: Range<usize>) -> &mut [Lanes] {
        let panels = self.panels();
        &mut self.values.take(self.components * panels)
            [components.start * panels..components.end * panels]
    }

    /// Replaces each upper bound by the exact value, or by −∞ where that is surely negligible.
    ///
    /// `evaluate(component, points, out)` writes the exact values for the listed points. Each
    /// point's most promising component goes first, and sets the bar for the others.
    pub fn resolve(&mut self, evaluate: &mut Evaluate<'_>) {
        let panels = self.panels();
        let values = self.values.take(self.components * panels);
        let (best, favourites) = (self.best.take(panels), self.favourites.take(panels));
        with_simd!(|simd| largest(simd, values, best, Some(favourites)));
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
        self.counted.resize(values.len() + 1, [0; 2]);
        let (counted, mut count) = (&mut self.counted[..], 0);
        with_simd!(|simd| {
            largest(simd, values, best, None);
            totals.fill([0.0; LANES]);
            // Listing the vectors that count spares a branch that could not be predicted.
            for (component, logs) in values.chunks_exact_mut(panels).enumerate() {
                for (panel, (log, best)) in logs.iter_mut().zip(&*best).enumerate() {
                    let gap = simd.vector(*log) - simd.vector(*best);
                    let counts = simd.splat(-cut).lt(gap);
                    // Only the gaps that count are negative, the best one too.
                    *log = gap
                        .min(simd.splat(-1e-30))
                        .keep(counts, simd.zero())
                        .to_array();
                    counted[count] = [(component * panels + panel) as u32, panel as u32];
                    count += usize::from(counts.any());
                }
            }
            for &[at, panel] in &counted[..count] {
                let (gap, total) = (
                    simd.vector(values[at as usize]),
                    &mut totals[panel as usize],
                );
                let weight = exp(simd, gap).keep(gap.lt(simd.zero()), simd.zero());
                *total = (simd.vector(*total) + weight).to_array();
                values[at as usize] = weight.to_array();
            }
            for (best, total) in best.iter_mut().zip(&mut *totals) {
                let (sum, one) = (simd.vector(*total), simd.splat(1.0));
                *best = (simd.vector(*best) + ln(simd, sum)).to_array();
                *total = (one / sum.max(one)).to_array();
            }
            for &[at, panel] in &counted[..count] {
                let weight = &mut values[at as usize];
                *weight = (simd.vector(*weight) * simd.vector(totals[panel as usize])).to_array();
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
fn largest<S: Simd>(
    simd: S,
    values: &[Lanes],
    best: &mut [Lanes],
    mut holders: Option<&mut [Lanes]>,
) {
    best.fill([f64::NEG_INFINITY; LANES]);
    if let Some(holders) = &mut holders {
        holders.fill([0.0; LANES]);
    }
    for (component, values) in values.chunks_exact(best.len()).enumerate() {
        for (panel, (value, best)) in values.iter().zip(&mut *best).enumerate() {
            let better = simd.vector(*best).lt(simd.vector(*value));
            *best = simd
                .vector(*value)
                .keep(better, simd.vector(*best))
                .to_array();
            if let Some(holders) = &mut holders {
                let holder = simd.vector(holders[panel]);
                holders[panel] = simd.splat(component as f64).keep(better, holder).to_array();
            }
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
