//! Reducing a mixture by merging pairs of components (Runnalls 2007).

use vecmath::panels::{Buffer, Lanes};
use vecmath::{LANES, Mask, Simd, Vector, ln, with_simd};

use crate::error::{expect_len, require};
use crate::{Components, GmmError};

/// The usual weight under which a component is dropped rather than merged.
pub const DEFAULT_MERGE_THRESHOLD: f64 = 1e-10;
/// The most components that can be merged at once: the work grows as their cube.
pub const MAX_MERGED_COMPONENTS: usize = 4096;

/// Merges mixtures, one after another, in memory that it reuses.
///
/// Weights under the threshold are dropped, though never the heaviest. Then the pair with the
/// least (w₁ + w₂) ln |V₁₂| − w₁ ln |V₁| − w₂ ln |V₂| is replaced by the Gaussian with its mean
/// and covariance V₁₂, until few enough are left. The result sums to 1, heaviest first.
#[derive(Clone, Debug)]
pub struct Merger {
    max_components: usize,
    threshold: f64,
    dim: usize,
    /// For each eight components: weight, ln |V|, mean, and V's lower triangle row by row.
    fields: Buffer,
    /// The cost of (i, j), for j < i, in row i; ∞ in the rest of each row's last vector.
    costs: Buffer,
    /// One over each coordinate's typical variance, which keeps determinants in range.
    units: Vec<f64>,
    own: Vec<f64>,
    work: Buffer,
    order: Vec<usize>,
}

const WEIGHT: usize = 0;
const LOG_DET: usize = 1;
const MEAN: usize = 2;

impl Merger {
    /// Will leave at most `max_components`, after dropping weights under `threshold`.
    pub fn new(max_components: usize, threshold: f64) -> Result<Self, GmmError> {
        require(
            max_components > 0,
            "the number of merged components",
            0.0,
            "at least 1",
        )?;
        require(
            threshold >= 0.0,
            "the merging threshold",
            threshold,
            "zero or more",
        )?;
        Ok(Self {
            max_components,
            threshold,
            dim: 0,
            fields: Buffer::default(),
            costs: Buffer::default(),
            units: Vec::new(),
            own: Vec::new(),
            work: Buffer::default(),
            order: Vec::new(),
        })
    }

    /// Replaces the contents of `merged` by what is left of `components`.
    pub fn merge(
        &mut self,
        components: &Components,
        merged: &mut Components,
    ) -> Result<(), GmmError> {
        expect_len("dimensions", components.dim(), merged.dim())?;
        let mut count = self.load(components)?;
        if count > self.max_components {
            let width = count.div_ceil(LANES);
            self.costs.take(count * width);
            // Merged with itself a component is unchanged, which gives its own determinant.
            self.price(None, count, width);
            for i in 1..count {
                self.price(Some(i), i, width);
            }
            while count > self.max_components {
                let (from, into) = self.cheapest(count, width);
                self.absorb(from, into, width);
                count -= 1;
                self.replace_by_last(from, count, width);
                if count > self.max_components {
                    self.price(Some(into), count, width);
                }
            }
        }
        self.unload(count, merged);
        Ok(())
    }

    fn n_fields(&self) -> usize {
        MEAN + self.dim + self.dim * (self.dim + 1) / 2
    }

    fn load(&mut self, components: &Components) -> Result<usize, GmmError> {
        let (dim, weights) = (components.dim(), components.weights());
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        let mut spared = heaviest >= self.threshold;
        self.order.clear();
        self.order.extend((0..weights.len()).filter(|&k| {
            weights[k] > 0.0
                && (weights[k] >= self.threshold
                    || weights[k] == heaviest && !std::mem::replace(&mut spared, true))
        }));
        let count = self.order.len();
        let feasible = count <= MAX_MERGED_COMPONENTS.max(self.max_components);
        require(
            feasible,
            "the number of components to merge",
            count as f64,
            "at most 4096",
        )?;

        self.dim = dim;
        let n_fields = self.n_fields();
        let fields = self.fields.take(count.div_ceil(LANES) * n_fields);
        for (slot, &k) in self.order.iter().enumerate() {
            let mean = &components.means()[k * dim..][..dim];
            let matrix = &components.covariances()[k * dim * dim..][..dim * dim];
            let lower = (0..dim).flat_map(|i| &matrix[i * dim..][..=i]);
            let mut rows = fields[slot / LANES * n_fields..].iter_mut();
            [weights[k], 0.0]
                .iter()
                .chain(mean)
                .chain(lower)
                .for_each(|value| {
                    let row = rows.next().expect("a row for each field");
                    // Spare lanes hold a real component, so that their arithmetic is ordinary.
                    match slot % LANES {
                        0 => *row = [*value; LANES],
                        lane => row[lane] = *value,
                    }
                });
            if slot == 0 {
                self.units.clear();
                self.units
                    .extend((0..dim).map(|i| matrix[i * (dim + 1)].recip()));
            }
        }
        Ok(count)
    }

    /// Copies a component's fields to `self.own`.
    fn read(&mut self, slot: usize) {
        let n_fields = self.n_fields();
        let rows = &self.fields.rows()[slot / LANES * n_fields..][..n_fields];
        self.own.clear();
        self.own.extend(rows.iter().map(|row| row[slot % LANES]));
    }

    fn rows_of(fields: &mut Buffer, slot: usize, n_fields: usize) -> &mut [Lanes] {
        let first = slot / LANES * n_fields;
        &mut fields.take(first + n_fields)[first..]
    }

    /// Records the cost of merging `slot` with each of the first `count` components; or with no
    /// slot, their determinants.
    fn price(&mut self, slot: Option<usize>, count: usize, width: usize) {
        self.read(slot.unwrap_or(0));
        if slot.is_none() {
            self.own[WEIGHT] = 0.0;
        }
        let (n_fields, own) = (self.n_fields(), &self.own);
        let work = self.work.take(n_fields + self.dim);
        let groups = self.fields.take(count.div_ceil(LANES) * n_fields);
        let costs = self.costs.take(count.max(slot.unwrap_or(0) + 1) * width);
        with_simd!(
            |simd| for (group, rows) in groups.chunks_exact_mut(n_fields).enumerate() {
                let log_det = merged_log_det(simd, own, rows, &self.units, work);
                let Some(slot) = slot else {
                    rows[LOG_DET] = log_det.to_array();
                    continue;
                };
                let theirs = simd.vector(rows[WEIGHT]) * (log_det - simd.vector(rows[LOG_DET]));
                let cost = (log_det - own[LOG_DET]) * own[WEIGHT] + theirs;
                let others =
                    simd.vector([0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]) + (group * LANES) as f64;
                let earlier = others.lt(simd.splat(slot as f64)) & cost.eq(cost);
                costs[slot * width + group] =
                    cost.keep(earlier, simd.splat(f64::INFINITY)).to_array();
                let cost = cost.to_array();
                for later in (slot + 1).max(group * LANES)..count.min((group + 1) * LANES) {
                    costs[later * width + slot / LANES][slot % LANES] = cost[later % LANES];
                }
            }
        );
    }

    /// The cheapest pair, the later one first.
    fn cheapest(&self, count: usize, width: usize) -> (usize, usize) {
        let costs = self.costs.rows();
        with_simd!(|simd| {
            let (mut least, mut places) = (simd.splat(f64::INFINITY), simd.splat(width as f64));
            for i in 1..count {
                for (place, cost) in (i * width..).zip(&costs[i * width..][..i.div_ceil(LANES)]) {
                    let cheaper = simd.vector(*cost).lt(least);
                    least = simd.vector(*cost).keep(cheaper, least);
                    places = simd.splat(place as f64).keep(cheaper, places);
                }
            }
            let lane = least
                .eq(simd.splat(least.smallest()))
                .bits()
                .trailing_zeros() as usize;
            let place = places.to_array()[lane] as usize;
            (place / width, place % width * LANES + lane)
        })
    }

    /// Replaces `into` by the Gaussian with the moments of both.
    fn absorb(&mut self, from: usize, into: usize, width: usize) {
        self.read(from);
        let cost = self.costs.rows()[from * width + into / LANES][into % LANES];
        let (dim, n_fields, lane) = (self.dim, self.n_fields(), into % LANES);
        let (rows, own) = (
            Self::rows_of(&mut self.fields, into, n_fields),
            &mut self.own,
        );
        let total = own[WEIGHT] + rows[WEIGHT][lane];
        let (share, other_share) = (own[WEIGHT] / total, rows[WEIGHT][lane] / total);
        rows[WEIGHT][lane] = total;
        rows[LOG_DET][lane] =
            cost / total + share * own[LOG_DET] + other_share * rows[LOG_DET][lane];
        let mut field = MEAN + dim;
        for i in MEAN..MEAN + dim {
            own[i] -= rows[i][lane];
            rows[i][lane] += share * own[i];
            for j in MEAN..=i {
                let between = share * other_share * own[i] * own[j];
                rows[field][lane] = share * own[field] + other_share * rows[field][lane] + between;
                field += 1;
            }
        }
    }

    /// Moves component `last`, with its costs, into the place of `slot`.
    fn replace_by_last(&mut self, slot: usize, last: usize, width: usize) {
        if slot == last {
            return;
        }
        self.read(last);
        let n_fields = self.n_fields();
        for (row, value) in Self::rows_of(&mut self.fields, slot, n_fields)
            .iter_mut()
            .zip(&self.own)
        {
            row[slot % LANES] = *value;
        }
        let (costs, stride) = (
            self.costs.take((last + 1) * width).as_flattened_mut(),
            width * LANES,
        );
        costs.copy_within(last * stride..last * stride + slot, slot * stride);
        for later in slot + 1..last {
            costs[later * stride + slot] = costs[last * stride + later];
        }
    }

    fn unload(&mut self, count: usize, components: &mut Components) {
        let (dim, n_fields, fields) = (self.dim, self.n_fields(), self.fields.rows());
        let value =
            |slot: usize, field: usize| fields[slot / LANES * n_fields + field][slot % LANES];
        self.order.clear();
        self.order.extend(0..count);
        self.order
            .sort_by(|&a, &b| value(b, WEIGHT).total_cmp(&value(a, WEIGHT)));
        let total: f64 = self.order.iter().map(|&slot| value(slot, WEIGHT)).sum();
        components.clear();
        for &slot in &self.order {
            let (mean, matrix) = components.push(value(slot, WEIGHT) / total);
            for i in 0..dim {
                mean[i] = value(slot, MEAN + i);
                for j in 0..=i {
                    let entry = value(slot, MEAN + dim + i * (i + 1) / 2 + j);
                    (matrix[i * dim + j], matrix[j * dim + i]) = (entry, entry);
                }
            }
        }
    }
}

/// ln |V₁₂|, in `units`, for one component merged with each of eight, by an LDLᵀ factorisation.
/// At these small sizes that is twice as quick as the tiled Cholesky one, which takes roots.
#[inline(always)]
fn merged_log_det<S: Simd>(
    simd: S,
    own: &[f64],
    others: &[Lanes],
    units: &[f64],
    work: &mut [Lanes],
) -> S::F64 {
    let dim = units.len();
    let (gaps, work) = work.split_at_mut(dim);
    let (inverse_pivots, lower) = work.split_at_mut(dim);
    let per_total = simd.splat(1.0) / (simd.vector(others[WEIGHT]) + own[WEIGHT]);
    let (share, other_share) = (
        per_total * own[WEIGHT],
        per_total * simd.vector(others[WEIGHT]),
    );
    let (mut log_det, mut product) = (simd.zero(), simd.splat(1.0));
    for i in 0..dim {
        let gap = simd.vector(others[MEAN + i]) - own[MEAN + i];
        gaps[i] = gap.to_array();
        let (pull, start) = (gap * share * other_share, i * (i + 1) / 2);
        let (earlier, row) = lower.split_at_mut(start);
        let mut explained = simd.zero();
        for j in 0..=i {
            let field = MEAN + dim + start + j;
            let within = simd
                .vector(others[field])
                .mul_add(other_share, share * own[field]);
            let mut entry = pull.mul_add(simd.vector(gaps[j]), within);
            if j == i {
                let pivot = (entry - explained).max(entry * f64::EPSILON);
                inverse_pivots[i] = (simd.splat(1.0) / pivot).to_array();
                product *= pivot * units[i];
                break;
            }
            for (scaled, factor) in row[..j].iter().zip(&earlier[j * (j + 1) / 2..]) {
                entry = simd
                    .vector(*scaled)
                    .neg_mul_add(simd.vector(*factor), entry);
            }
            row[j] = entry.to_array();
            explained = (entry * entry).mul_add(simd.vector(inverse_pivots[j]), explained);
        }
        for (entry, inverse_pivot) in row[..i].iter_mut().zip(&*inverse_pivots) {
            *entry = (simd.vector(*entry) * simd.vector(*inverse_pivot)).to_array();
        }
        if i % 6 == 5 || i + 1 == dim {
            (log_det, product) = (log_det + ln(simd, product), simd.splat(1.0));
        }
    }
    log_det
}
