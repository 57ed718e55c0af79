//! The pass that evaluates only those pairs of a sample and a component that can matter.

use vecmath::{Aligned, LANES, LANES_F32, Mask, Simd, Vector, with_simd};

use super::bound::{Bound, GROUP, STRIP, as_strips};
use super::kernels::{self, FEATURE_GROUP, Members};
use super::tables::Tables;

/// Samples are loaded and projected this many at a time, while they are in the nearest cache.
const LOADED_VALUES: usize = 2048;
/// Samples are summed in runs of about this many values of their rows, for the same reason.
const SUMMED_VALUES: usize = 1 << 16;
/// Past this, a cost may have overflowed and rules nothing out.
const LARGEST_BAR: f32 = 1e30;
/// Takes the place of a cost once its pair has been evaluated.
const EVALUATED: f32 = f32::MIN;

/// A block of samples, and the memory that weighing them takes.
#[derive(Default)]
pub(super) struct Pruned {
    rows: Aligned,
    inputs: Aligned<f32>,
    costs: Aligned<f32>,
    /// Each sample's most promising component, and later the cost past which others are skipped.
    marks: Aligned<f32>,
    projections: Vec<f64>,
    pairs: Pairs,
    /// Each sample's best log density, and in the end its log-likelihood.
    best: Vec<f64>,
    totals: Vec<f64>,
    centre: Vec<f64>,
    starts: Vec<usize>,
    features: Vec<f64>,
}

/// The evaluated pairs: first each sample with its favourite, then the others. Each of the two
/// rounds is ordered by component.
#[derive(Default)]
struct Pairs {
    samples: Vec<u32>,
    /// Where the pairs of each round and component begin and, last, where all end.
    edges: Vec<usize>,
    /// Log joint densities, and later their ratios to the sample's best.
    values: Vec<f64>,
    /// v, pair after pair.
    factors: Vec<f64>,
    scratch: Vec<[f64; 4]>,
}

/// The first `len` values of a buffer, which grows to have them.
pub(super) fn room<T: bytemuck::Pod>(buffer: &mut Aligned<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        *buffer = Aligned::zeros(len);
    }
    &mut buffer[..len]
}

impl Pairs {
    /// Evaluates the pairs in `range`, which are all of component `k`.
    fn evaluate(
        &mut self,
        tables: &Tables,
        k: usize,
        rows: &[f64],
        range: std::ops::Range<usize>,
        best: &mut [f64],
    ) {
        if range.is_empty() {
            return;
        }
        let (component, hidden) = (&tables.components[k], tables.size.hidden);
        if self.values.len() < range.end {
            self.values.resize(2 * range.end, 0.0);
        }
        if self.factors.len() < range.end * hidden + LANES {
            self.factors.resize(2 * range.end * hidden + LANES, 0.0);
        }
        let (list, values) = (
            &self.samples[range.clone()],
            &mut self.values[range.clone()],
        );
        let factors = &mut self.factors[range.start * hidden..range.end * hidden];
        kernels::squared_norms(tables, component, rows, list, &mut self.scratch, values);
        kernels::products(&component.factors, rows, tables.width, list, factors);
        for (value, v) in values.iter_mut().zip(factors.chunks_exact(hidden.max(1))) {
            *value -= v.iter().map(|v| v * v).sum::<f64>();
        }
        for (value, &sample) in values.iter_mut().zip(list) {
            *value = component.log_peak - 0.5 * *value;
            let best = &mut best[sample as usize];
            *best = if *value > *best { *value } else { *best };
        }
    }
}

impl Pruned {
    /// Weighs packed samples, and returns their log-likelihoods. Without a `bound`, every pair is
    /// evaluated.
    pub fn weigh(
        &mut self,
        tables: &Tables,
        bound: Option<&Bound>,
        x: &[f64],
        y: &[f64],
    ) -> &[f64] {
        let count = x.len() / tables.size.observed;
        // The spare vector lets a whole one be read from anywhere in a row.
        room(&mut self.rows, count * tables.width + LANES);
        self.best.clear();
        self.best.resize(count, f64::NEG_INFINITY);
        self.pairs.samples.clear();
        self.pairs.edges.clear();
        self.pairs.edges.push(0);
        match bound {
            Some(bound) => {
                self.load_and_bound(tables, bound, x, y);
                self.evaluate_favourites(tables);
                self.evaluate_rivals(tables, bound);
            }
            None => {
                kernels::load_rows(tables, x, y, &mut self.rows);
                for k in 0..tables.size.components {
                    self.pairs.samples.extend(0..count as u32);
                    self.evaluate_listed(tables, k);
                }
            }
        }
        self.normalise(tables.cut);
        &self.best
    }

    /// How many pairs the last block evaluated.
    pub fn n_pairs(&self) -> usize {
        self.pairs.samples.len()
    }

    fn load_and_bound(&mut self, tables: &Tables, bound: &Bound, x: &[f64], y: &[f64]) {
        let (size, width, count) = (tables.size, tables.width, self.best.len());
        let rank = bound.directions.len() / width;
        let (strips, n_inputs) = (count.div_ceil(STRIP), size.observed + rank);
        let inputs = room(&mut self.inputs, strips * n_inputs * STRIP);
        let step = (LOADED_VALUES / width).next_power_of_two().clamp(4, STRIP);
        let list: [u32; STRIP] = std::array::from_fn(|i| i as u32);
        self.projections.resize(step * rank, 0.0);
        for first in (0..count).step_by(step) {
            let len = step.min(count - first);
            let rows = &mut self.rows[first * width..][..len * width];
            kernels::load_rows(
                tables,
                &x[first * size.observed..],
                &y[first * size.bands..],
                rows,
            );
            let projections = &mut self.projections[..len * rank];
            kernels::products(&bound.directions, rows, width, &list[..len], projections);
            let strip = &mut inputs[first / STRIP * n_inputs * STRIP..][..n_inputs * STRIP];
            let (of_x, of_z) = strip.as_chunks_mut::<STRIP>().0.split_at_mut(size.observed);
            for (i, row) in rows.chunks_exact(width).enumerate() {
                let lane = (first + i) % STRIP;
                for ((input, x), scale) in of_x
                    .iter_mut()
                    .zip(&row[size.bands + 1..])
                    .zip(&bound.x_scales)
                {
                    input[lane] = (x * scale) as f32;
                }
                for (input, z) in of_z.iter_mut().zip(&projections[i * rank..]) {
                    input[lane] = *z as f32;
                }
            }
        }
        let costs = room(
            &mut self.costs,
            size.components.next_multiple_of(GROUP) * strips * STRIP,
        );
        let favourites = room(&mut self.marks, strips * STRIP);
        bound.costs(as_strips(inputs), as_strips(costs), as_strips(favourites));
    }

    fn evaluate_favourites(&mut self, tables: &Tables) {
        let (components, pairs) = (tables.size.components, &mut self.pairs);
        let favourites = &self.marks[..self.best.len()];
        // A counting sort, after which each component's place in `edges[1..]` is its end.
        pairs.edges.resize(components + 2, 0);
        for &favourite in favourites {
            pairs.edges[favourite as usize + 2] += 1;
        }
        for k in 2..components + 2 {
            pairs.edges[k] += pairs.edges[k - 1];
        }
        pairs.samples.resize(favourites.len(), 0);
        for (sample, &favourite) in favourites.iter().enumerate() {
            let place = &mut pairs.edges[favourite as usize + 1];
            pairs.samples[*place] = sample as u32;
            *place += 1;
        }
        pairs.edges.pop();
        for k in 0..components {
            let range = pairs.edges[k]..pairs.edges[k + 1];
            pairs.evaluate(tables, k, &self.rows, range, &mut self.best);
        }
    }

    fn evaluate_rivals(&mut self, tables: &Tables, bound: &Bound) {
        let count = self.best.len();
        let padded = count.next_multiple_of(STRIP);
        for (bar, best) in self.marks.iter_mut().zip(&self.best) {
            let cost = (bound.top - best + tables.cut) as f32;
            *bar = if cost < LARGEST_BAR {
                cost
            } else {
                f32::INFINITY
            };
        }
        for k in 0..tables.size.components {
            let (costs, pairs) = (&mut self.costs[k * padded..][..padded], &mut self.pairs);
            for &favoured in &pairs.samples[pairs.edges[k]..pairs.edges[k + 1]] {
                costs[favoured as usize] = EVALUATED;
            }
            let strips = as_strips(costs).iter().zip(as_strips(&mut self.marks));
            with_simd!(|simd| for (strip, (costs, bars)) in strips.enumerate() {
                let mut skipped = 0;
                for v in 0..4 {
                    // A cost of NaN rules nothing out.
                    let cost = simd.vector_f32(costs[v]);
                    let beyond =
                        simd.vector_f32(bars[v]).lt(cost) | cost.eq(simd.splat_f32(EVALUATED));
                    skipped |= u64::from(beyond.bits()) << (v * LANES_F32);
                }
                let mut rivals = !skipped & u64::MAX >> ((strip + 1) * STRIP).saturating_sub(count);
                while rivals != 0 {
                    pairs
                        .samples
                        .push((strip * STRIP) as u32 + rivals.trailing_zeros());
                    rivals &= rivals - 1;
                }
            });
            self.evaluate_listed(tables, k);
        }
    }

    /// Evaluates the samples listed since the last edge.
    fn evaluate_listed(&mut self, tables: &Tables, k: usize) {
        let pairs = &mut self.pairs;
        let range = pairs.edges[pairs.edges.len() - 1]..pairs.samples.len();
        pairs.edges.push(range.end);
        pairs.evaluate(tables, k, &self.rows, range, &mut self.best);
    }

    /// Leaves a pair's responsibility as its value times its sample's entry in `totals`.
    fn normalise(&mut self, cut: f64) {
        let samples = &self.pairs.samples;
        let values = &mut self.pairs.values[..samples.len()];
        for (value, &sample) in values.iter_mut().zip(samples) {
            *value -= self.best[sample as usize];
        }
        with_simd!(|simd| for values in values.chunks_mut(LANES) {
            let gap = simd.load_partial(values, 0.0);
            let counts = simd.splat(-cut).lt(gap);
            vecmath::exp(simd, gap.keep(counts, simd.zero()))
                .keep(counts, simd.zero())
                .store_partial(values);
        });
        self.totals.clear();
        self.totals.resize(self.best.len(), 0.0);
        for (value, &sample) in values.iter().zip(samples) {
            self.totals[sample as usize] += value;
        }
        with_simd!(|simd| for (best, totals) in self
            .best
            .chunks_mut(LANES)
            .zip(self.totals.chunks_mut(LANES))
        {
            let total = simd.load_partial(totals, 1.0);
            (simd.load_partial(best, 0.0) + vecmath::ln(simd, total)).store_partial(best);
            (simd.splat(1.0) / total).store_partial(totals);
        });
    }

    /// Adds the weighed block to `sums`: every component's Σ d fᵀ, then every one's squares.
    pub fn accumulate(&mut self, tables: &Tables, sums: &mut [f64]) {
        let (size, width, pairs) = (tables.size, tables.width, &self.pairs);
        let (stride, run) = (tables.features(), (SUMMED_VALUES / width).clamp(32, 256));
        self.starts.resize(run, 0);
        self.features.resize(run * stride + FEATURE_GROUP, 0.0);
        let (cross, squares) = sums.split_at_mut(size.components * width * stride);
        let each = cross
            .chunks_exact_mut(width * stride)
            .zip(squares.chunks_exact_mut(width));
        for (k, (cross, squares)) in each.enumerate() {
            let component = &tables.components[k];
            let rounds = pairs.edges.windows(2).skip(k).step_by(size.components);
            let mut all = rounds.flat_map(|edges| edges[0]..edges[1]);
            let mut chosen = [0; 256];
            loop {
                let mut len = 0;
                for pair in all.by_ref() {
                    chosen[len] = pair;
                    len += usize::from(pairs.values[pair] > 0.0);
                    if len == run {
                        break;
                    }
                }
                if len == 0 {
                    break;
                }
                let (known, hidden) = (1 + size.observed, size.hidden);
                let (rows, totals) = (&self.rows[size.bands..], &self.totals[..]);
                let (samples, values) = (&pairs.samples[..], &pairs.values[..]);
                let (starts, features) = (&mut self.starts[..len], &mut self.features[..]);
                let weights = &mut [0.0; 256][..len];
                for ((&pair, start), weight) in chosen.iter().zip(&mut *starts).zip(&mut *weights) {
                    let sample = samples[pair] as usize;
                    (*start, *weight) = (sample * width, values[pair] * totals[sample]);
                }
                let centre = &component.centre[size.bands..][..known];
                // Whole vectors are stored: what runs past an end is overwritten next.
                with_simd!(|simd| if known <= LANES && hidden == 0 {
                    let centre = simd.load_partial(centre, 0.0);
                    for (i, (start, weight)) in starts.iter().zip(&*weights).enumerate() {
                        ((simd.load(&rows[*start..]) - centre) * *weight)
                            .store(&mut features[i * stride..]);
                    }
                } else {
                    self.centre.clear();
                    self.centre.extend(centre);
                    self.centre.resize(vecmath::padded(known), 0.0);
                    let (centre, factors) = (self.centre.as_chunks().0, &pairs.factors[..]);
                    for (i, (&start, &weight)) in starts.iter().zip(&*weights).enumerate() {
                        let out = &mut features[i * stride..];
                        for (part, centre) in centre.iter().enumerate() {
                            let gap =
                                simd.load(&rows[start + part * LANES..]) - simd.vector(*centre);
                            (gap * weight).store(&mut out[part * LANES..]);
                        }
                        for part in 0..hidden.div_ceil(LANES) {
                            let v = simd.load(&factors[chosen[i] * hidden + part * LANES..]);
                            (v * weight).store(&mut out[known + part * LANES..]);
                        }
                    }
                });
                let members = Members {
                    starts: &self.starts[..len],
                    features: &self.features,
                    stride,
                };
                kernels::accumulate(&component.centre, &self.rows, &members, cross, squares);
            }
        }
    }
}
