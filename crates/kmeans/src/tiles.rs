//! Points laid out so that one query meets a vector of them at a time, in double precision.

use vecmath::{LANES, Simd, Vector};

/// How many vectors of points make a tile: enough independent sums to hide their latency.
pub(crate) const VECTORS: usize = 4;
/// The points in a tile.
pub(crate) const WIDTH: usize = VECTORS * LANES;

/// One coordinate of a tile's points.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(crate) struct Row([f64; WIDTH]);

/// A growing list of points, by tiles. Unused places are infinitely far from everything.
#[derive(Clone, Debug)]
pub(crate) struct Tiles {
    dimension: usize,
    len: usize,
    rows: Vec<Row>,
}

impl Tiles {
    pub fn new(dimension: usize) -> Self {
        Self {
            dimension,
            len: 0,
            rows: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, point: &[f64]) {
        if self.len.is_multiple_of(WIDTH) {
            let rows = self.rows.len() + self.dimension;
            self.rows.resize(rows, Row([f64::INFINITY; WIDTH]));
        }
        self.len += 1;
        self.set(self.len - 1, point);
    }

    pub fn set(&mut self, index: usize, point: &[f64]) {
        let tile = &mut self.rows[index / WIDTH * self.dimension..][..self.dimension];
        for (row, &value) in tile.iter_mut().zip(point) {
            row.0[index % WIDTH] = value;
        }
    }

    #[inline(always)]
    pub fn tile_count(&self) -> usize {
        self.len.div_ceil(WIDTH)
    }

    /// The squared distances from `query` to the points of one tile.
    #[inline(always)]
    pub fn squared_distances<S: Simd>(
        &self,
        simd: S,
        tile: usize,
        query: &[f64],
    ) -> [S::F64; VECTORS] {
        let rows = &self.rows[tile * self.dimension..][..self.dimension];
        let mut sums = [simd.zero(); VECTORS];
        for (row, &value) in rows.iter().zip(&query[..self.dimension]) {
            for (v, sum) in sums.iter_mut().enumerate() {
                let difference = simd.load(&row.0[v * LANES..]) - value;
                *sum = difference.mul_add(difference, *sum);
            }
        }
        sums
    }

    /// Writes the squared distances from `query` to every place, and returns the smallest.
    #[inline(always)]
    pub fn all_squared_distances<S: Simd>(
        &self,
        simd: S,
        query: &[f64],
        out: &mut Vec<f64>,
    ) -> f64 {
        out.resize(self.tile_count() * WIDTH, 0.0);
        let mut least = simd.splat(f64::INFINITY);
        for (tile, out) in out.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
            for (v, distances) in self
                .squared_distances(simd, tile, query)
                .into_iter()
                .enumerate()
            {
                distances.store(&mut out[v * LANES..]);
                least = least.min(distances);
            }
        }
        least.smallest()
    }
}

/// ‖a − b‖², inlined for short points.
#[inline(always)]
pub(crate) fn squared_distance<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let (a_whole, a_rest) = a.as_chunks::<LANES>();
    let (b_whole, b_rest) = b.as_chunks::<LANES>();
    let mut total = 0.0;
    if !a_whole.is_empty() {
        let mut sums = simd.zero();
        for (a, b) in a_whole.iter().zip(b_whole) {
            let difference = simd.vector(*a) - simd.vector(*b);
            sums = difference.mul_add(difference, sums);
        }
        total = sums.sum();
    }
    for (a, b) in a_rest.iter().zip(b_rest) {
        total += (a - b) * (a - b);
    }
    total
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn set_bits(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
