//! Random numbers in bulk.

use std::f64::consts::PI;

use crate::{LANES, Simd, Vector, ln, tangent_fraction, with_simd};
use rand::{Rng, RngExt};

const BATCH: usize = 32 * LANES;

/// Uniform values strictly between 0 and 1, of 32 bits each.
pub fn fill_uniform(rng: &mut dyn Rng, out: &mut [f64]) {
    const STEP: f64 = 1.0 / (1u64 << 32) as f64;
    let mut words = [0i32; BATCH];
    for out in out.chunks_mut(BATCH) {
        rng.fill(&mut words[..out.len()]);
        for (value, &word) in out.iter_mut().zip(&words) {
            *value = f64::from(word) * STEP + (0.5 + 0.5 * STEP);
        }
    }
}

/// Standard normal values, by Box and Muller's method.
pub fn fill_normal(rng: &mut dyn Rng, out: &mut [f64]) {
    let mut batch = [0.0; BATCH];
    for out in out.chunks_mut(BATCH) {
        let batch = &mut batch[..out.len().next_multiple_of(2 * LANES)];
        fill_uniform(rng, batch);
        with_simd!(|simd| for pair in batch.chunks_exact_mut(2 * LANES) {
            let radius = (ln(simd, simd.load(pair)) * -2.0).sqrt();
            // The sine and cosine of an angle follow from the tangent of its half.
            let (p, q) = tangent_fraction(simd, (simd.load(&pair[LANES..]) - 0.5) * PI);
            let scale = radius / p.mul_add(p, q * q);
            (p.neg_mul_add(p, q * q) * scale).store(pair);
            (p * q * scale * 2.0).store(&mut pair[LANES..]);
        });
        out.copy_from_slice(&batch[..out.len()]);
    }
}
