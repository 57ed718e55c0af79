//! Register tiles over listed rows, with the bands of one sample side by side in a vector.

// Indices into tiles of constant size unroll into registers.
#![allow(clippy::needless_range_loop)]

use vecmath::{LANES, Simd, Vector, with_simd};

use super::tables::{Tables, WIDE, Whitened, as_wide};

/// Features are handled in groups of at most this many, and padded to whole groups.
pub(super) const FEATURE_GROUP: usize = LANES;

/// Whether the registers hold the larger of each kernel's two tiles.
#[inline(always)]
pub(super) const fn is_roomy<S: Simd>() -> bool {
    S::REGISTERS >= 32
}

/// Turns packed samples into rows.
pub(super) fn load_rows(tables: &Tables, x: &[f64], y: &[f64], rows: &mut [f64]) {
    let (observed, bands) = (tables.size.observed, tables.size.bands);
    let (origin_y, origin_x) = (&tables.origin[..bands], &tables.origin[bands + 1..]);
    let samples = x.chunks_exact(observed).zip(y.chunks_exact(bands));
    with_simd!(
        |simd| for ((x, y), row) in samples.zip(rows.chunks_exact_mut(tables.width)) {
            row[tables.width - WIDE..].fill(0.0);
            subtract(simd, y, origin_y, row);
            row[bands] = 1.0;
            subtract(simd, x, origin_x, &mut row[bands + 1..]);
        }
    );
}

#[inline(always)]
fn subtract<S: Simd>(simd: S, values: &[f64], origin: &[f64], out: &mut [f64]) {
    let out = &mut out[..values.len()];
    let Some(last) = values.len().checked_sub(LANES) else {
        for (j, out) in out.iter_mut().enumerate().take(LANES - 1) {
            *out = values[j] - origin[j];
        }
        return;
    };
    let whole = values.as_chunks().0.iter().zip(origin.as_chunks().0);
    for ((values, origin), out) in whole.zip(out.as_chunks_mut().0) {
        *out = (simd.vector(*values) - simd.vector(*origin)).to_array();
    }
    // The last vector overlaps the one before it.
    (simd.load(&values[last..]) - simd.load(&origin[last..])).store(&mut out[last..]);
}

/// The `T` listed rows. A short list repeats its last.
#[inline(always)]
fn tile_of<'a, const T: usize>(rows: &'a [f64], width: usize, list: &[u32]) -> [&'a [f64]; T] {
    let mut tile = [&rows[..width]; T];
    for (t, row) in tile.iter_mut().enumerate() {
        *row = &rows[list[t.min(list.len() - 1)] as usize * width..][..width];
    }
    tile
}

/// ‖e‖² of each listed row.
pub(super) fn squared_norms(
    tables: &Tables,
    component: &Whitened,
    rows: &[f64],
    list: &[u32],
    scratch: &mut Vec<[f64; 4]>,
    out: &mut [f64],
) {
    scratch.resize(tables.size.observed, [0.0; 4]);
    with_simd!(|simd| norms_of_list(simd, tables, component, rows, list, scratch, out));
}

#[inline(always)]
fn norms_of_list<S: Simd>(
    simd: S,
    tables: &Tables,
    component: &Whitened,
    rows: &[f64],
    list: &[u32],
    xs: &mut [[f64; 4]],
    out: &mut [f64],
) {
    let (affine, step) = (&component.affine[..], if is_roomy::<S>() { 4 } else { 2 });
    for (list, out) in list.chunks(step).zip(out.chunks_mut(step)) {
        if is_roomy::<S>() {
            norms_tile::<S, 4>(
                simd,
                tables,
                affine,
                tile_of(rows, tables.width, list),
                xs,
                out,
            );
        } else {
            norms_tile::<S, 2>(
                simd,
                tables,
                affine,
                tile_of(rows, tables.width, list),
                xs,
                out,
            );
        }
    }
}

#[inline(always)]
fn norms_tile<S: Simd, const T: usize>(
    simd: S,
    tables: &Tables,
    affine: &[f64],
    rows: [&[f64]; T],
    xs: &mut [[f64; 4]],
    out: &mut [f64],
) {
    let (count, observed) = (tables.width / WIDE, xs.len());
    let mut parts = [&as_wide(rows[0])[..count]; T];
    for t in 0..T {
        parts[t] = &as_wide(rows[t])[..count];
        for (xs, x) in xs
            .iter_mut()
            .zip(&rows[t][tables.size.bands + 1..][..observed])
        {
            xs[t] = *x;
        }
    }
    let (mut totals, mut affine) = ([simd.zero(); T], as_wide(affine));
    for part in 0..count {
        let Some(([scale, offset, slopes @ ..], rest)) = affine.split_at_checked(2 + observed)
        else {
            break;
        };
        affine = rest;
        let mut e = [[simd.zero(); 2]; T];
        for v in 0..2 {
            let (scale, offset) = (simd.vector(scale[v]), simd.vector(offset[v]));
            for t in 0..T {
                e[t][v] = simd.vector(parts[t][part][v]).mul_add(scale, offset);
            }
        }
        for (slope, xs) in slopes.iter().zip(&*xs) {
            let slope = [simd.vector(slope[0]), simd.vector(slope[1])];
            for t in 0..T {
                let x = simd.splat(xs[t]);
                e[t] = [slope[0].mul_add(x, e[t][0]), slope[1].mul_add(x, e[t][1])];
            }
        }
        for (total, [low, high]) in totals.iter_mut().zip(e) {
            *total = low.mul_add(low, high.mul_add(high, *total));
        }
    }
    let mut sums = [0.0; T];
    for t in 0..T {
        sums[t] = totals[t].sum();
    }
    for t in 0..T {
        if let Some(out) = out.get_mut(t) {
            *out = sums[t];
        }
    }
}

/// The product of each listed row with each of the `vectors`, row after row.
pub(super) fn products(vectors: &[f64], rows: &[f64], width: usize, list: &[u32], out: &mut [f64]) {
    if !vectors.is_empty() {
        with_simd!(|simd| products_of_list(simd, vectors, rows, width, list, out));
    }
}

#[inline(always)]
fn products_of_list<S: Simd>(
    simd: S,
    vectors: &[f64],
    rows: &[f64],
    width: usize,
    list: &[u32],
    out: &mut [f64],
) {
    let count = vectors.len() / width;
    for (list, out) in list.chunks(4).zip(out.chunks_mut(4 * count)) {
        let (tile, mut done) = (tile_of(rows, width, list), 0);
        while done < count {
            let (vectors, out) = (&vectors[done * width..], &mut out[done..]);
            done += match if is_roomy::<S>() { count - done } else { 1 } {
                1 => products_tile::<S, 1>(simd, vectors, tile, count, out),
                2 => products_tile::<S, 2>(simd, vectors, tile, count, out),
                3 | 5 | 6 => products_tile::<S, 3>(simd, vectors, tile, count, out),
                _ => products_tile::<S, 4>(simd, vectors, tile, count, out),
            };
        }
    }
}

#[inline(always)]
fn products_tile<S: Simd, const R: usize>(
    simd: S,
    vectors: &[f64],
    rows: [&[f64]; 4],
    stride: usize,
    out: &mut [f64],
) -> usize {
    let (width, count) = (rows[0].len(), rows[0].len() / LANES);
    let mut left = [&rows[0].as_chunks::<LANES>().0[..count]; 4];
    let mut right = [left[0]; R];
    for t in 0..4 {
        left[t] = &rows[t].as_chunks().0[..count];
    }
    for r in 0..R {
        right[r] = &vectors[r * width..].as_chunks().0[..count];
    }
    let mut totals = [[simd.zero(); R]; 4];
    for at in 0..count {
        for t in 0..4 {
            let row = simd.vector(left[t][at]);
            for r in 0..R {
                totals[t][r] = row.mul_add(simd.vector(right[r][at]), totals[t][r]);
            }
        }
    }
    for t in 0..4 {
        if let Some(out) = out.get_mut(t * stride..t * stride + R) {
            for r in 0..R {
                out[r] = totals[t][r].sum();
            }
        }
    }
    R
}

/// One component's samples within a block.
pub(super) struct Members<'a> {
    /// Where each one's row starts.
    pub starts: &'a [usize],
    /// Each one's features (1, x − c, v), times its responsibility, `stride` apart.
    pub features: &'a [f64],
    pub stride: usize,
}

/// With d = row − centre, adds Σ d fᵀ to the columns of `sums` and Σ f₀ d ∘ d to `squares`.
pub(super) fn accumulate(
    centre: &[f64],
    rows: &[f64],
    members: &Members<'_>,
    sums: &mut [f64],
    squares: &mut [f64],
) {
    with_simd!(|simd| accumulate_members(simd, centre, rows, members, sums, squares));
}

#[inline(always)]
fn accumulate_members<S: Simd>(
    simd: S,
    centre: &[f64],
    rows: &[f64],
    members: &Members<'_>,
    sums: &mut [f64],
    squares: &mut [f64],
) {
    let width = centre.len();
    let count = sums.len() / width;
    for at in (0..width).step_by(if is_roomy::<S>() { WIDE } else { LANES }) {
        let mut tile = Tile {
            simd,
            centre: &centre[at..],
            rows: &rows[at..],
            members,
            sums: &mut sums[at..],
            squares: &mut squares[at..],
            width,
            count,
        };
        let mut done = match (is_roomy::<S>(), count) {
            (true, ..=3) => tile.add::<2, 3, true>(0),
            (true, 4 | 5) => tile.add::<2, 5, true>(0),
            (true, 6) => tile.add::<2, 6, true>(0),
            (true, _) => tile.add::<2, 7, true>(0),
            (false, _) => tile.add::<1, 3, true>(0),
        };
        while done < count {
            done += match (is_roomy::<S>(), count - done) {
                (true, ..=3) => tile.add::<2, 3, false>(done),
                (true, 4..=6 | 9..=12) => tile.add::<2, 6, false>(done),
                (true, _) => tile.add::<2, FEATURE_GROUP, false>(done),
                (false, ..=4) => tile.add::<1, 4, false>(done),
                (false, _) => tile.add::<1, 5, false>(done),
            };
        }
    }
}

/// The arguments of [`accumulate`], from some position in the rows onward.
struct Tile<'a, S> {
    simd: S,
    centre: &'a [f64],
    rows: &'a [f64],
    members: &'a Members<'a>,
    sums: &'a mut [f64],
    squares: &'a mut [f64],
    width: usize,
    count: usize,
}

impl<S: Simd> Tile<'_, S> {
    /// Sums `V` vectors of the rows against `F` features, from feature `first` on.
    #[inline(always)]
    fn add<const V: usize, const F: usize, const SQUARES: bool>(&mut self, first: usize) -> usize {
        let (simd, members) = (self.simd, self.members);
        let mut centre = [simd.zero(); V];
        for (v, centre) in centre.iter_mut().enumerate() {
            *centre = simd.load(&self.centre[v * LANES..]);
        }
        let (mut totals, mut squares) = ([[simd.zero(); V]; F], [simd.zero(); V]);
        let mut at = first;
        for &start in members.starts {
            let row = self.rows[start..start + V * LANES].as_chunks::<LANES>().0;
            let features = &members.features[at..at + F];
            at += members.stride;
            let mut d = centre;
            for v in 0..V {
                d[v] = simd.vector(row[v]) - centre[v];
                if SQUARES {
                    squares[v] = (d[v] * features[0]).mul_add(d[v], squares[v]);
                }
            }
            for f in 0..F {
                for v in 0..V {
                    totals[f][v] = d[v].mul_add(simd.splat(features[f]), totals[f][v]);
                }
            }
        }
        for (f, totals) in totals.into_iter().enumerate() {
            if first + f < self.count {
                add_into(simd, totals, &mut self.sums[(first + f) * self.width..]);
            }
        }
        if SQUARES {
            add_into(simd, squares, self.squares);
        }
        F
    }
}

#[inline(always)]
fn add_into<S: Simd, const V: usize>(simd: S, totals: [S::F64; V], sums: &mut [f64]) {
    let sums = sums[..V * LANES].as_chunks_mut().0;
    for v in 0..V {
        sums[v] = (simd.vector(sums[v]) + totals[v]).to_array();
    }
}
