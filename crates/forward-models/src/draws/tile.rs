//! Several vectors of points at a time, which hides the cost of short loops over coordinates.

use vecmath::{LANES, Simd, Vector};

pub(crate) const VECTORS: usize = 4;
pub(crate) const TILE: usize = VECTORS * LANES;

pub(crate) type Tile<S> = [<S as Simd>::F64; VECTORS];

/// The values from `start`, and `fill` past the end.
#[inline(always)]
pub(crate) fn load_tile<S: Simd>(simd: S, values: &[f64], start: usize, fill: f64) -> Tile<S> {
    let mut tile = [simd.splat(fill); VECTORS];
    if let Some(whole) = values[start..].first_chunk::<TILE>() {
        for (i, vector) in tile.iter_mut().enumerate() {
            *vector = simd.load(&whole[i * LANES..]);
        }
    } else {
        for (vector, chunk) in tile.iter_mut().zip(values[start..].chunks(LANES)) {
            *vector = simd.load_partial(chunk, fill);
        }
    }
    tile
}

/// Writes from `start`, as far as there is room.
#[inline(always)]
pub(crate) fn store_tile<S: Simd>(tile: Tile<S>, out: &mut [f64], start: usize) {
    let rest = &mut out[start..];
    if let Some(whole) = rest.first_chunk_mut::<TILE>() {
        for (i, vector) in tile.iter().enumerate() {
            vector.store(&mut whole[i * LANES..]);
        }
    } else {
        for (vector, chunk) in tile.iter().zip(rest.chunks_mut(LANES)) {
            vector.store_partial(chunk);
        }
    }
}

/// constant + Σ coefficient · tile.
#[inline(always)]
pub(crate) fn combine<S: Simd>(
    simd: S,
    constant: f64,
    coefficients: &[f64],
    tiles: &[Tile<S>],
) -> Tile<S> {
    let mut total = [simd.splat(constant); VECTORS];
    for (&coefficient, tile) in coefficients.iter().zip(tiles) {
        for i in 0..VECTORS {
            total[i] = tile[i].mul_add(simd.splat(coefficient), total[i]);
        }
    }
    total
}
