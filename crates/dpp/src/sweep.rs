//! An exact draw from the Cholesky factor C of I + L, with no inverse and no eigenvectors.
//!
//! Points are decided from last to first. Let A be those taken so far, cᵢ the entries of column i
//! of C in A's rows, and G = Σ_{j>i} cⱼ cⱼᵀ − I. The sets that agree with the decisions so far weigh
//! C₁₁² ⋯ Cᵢᵢ² · det G in all, so point i is left out with probability (1 + cᵢᵀ G⁻¹ cᵢ) / Cᵢᵢ².

use rand::RngExt;
use run_control::{Cancelled, Stream};
use vecmath::{Aligned, LANES, Simd, Vector, padded, with_simd};

use crate::dense::Triangle;
use crate::ground::Ground;

/// A draw, in falling order. Only points before `end` are considered, and only `allowed` ones
/// taken; point `end` itself, if there is one, is taken for certain.
pub(crate) fn sweep(
    ground: &Ground<'_>,
    triangle: &Triangle,
    end: usize,
    allowed: &dyn Fn(usize) -> bool,
    rng: &mut Stream,
) -> Result<Vec<usize>, Cancelled> {
    let mut taken: Vec<usize> = Vec::new();
    let mut gram = Gram::default();
    if end < ground.len() {
        gram.push(triangle.column(end)[0], triangle.excess(end));
        taken.push(end);
    }
    for i in (0..end).rev() {
        if i % 256 == 255 {
            ground.observer.check()?;
        }
        let column = triangle.column(i);
        for (entry, &row) in gram.incoming.iter_mut().zip(&taken) {
            *entry = column[row - i];
        }
        let explained = with_simd!(|simd| gram.add_outer_product(simd));
        let excess = triangle.excess(i);
        let drawn = rng.random::<f64>() * (1.0 + excess) < excess - explained;
        // A repeated point has probability zero, but for rounding.
        if drawn && allowed(i) && taken.iter().all(|&j| ground.point(j) != ground.point(i)) {
            gram.push(column[0], (excess - explained) / (1.0 + explained));
            taken.push(i);
        }
    }
    Ok(taken)
}

/// The last point of a draw that is not empty, if any can be drawn.
pub(crate) fn last_point(triangle: &Triangle, count: usize, rng: &mut Stream) -> Option<usize> {
    let (mut none_later, mut total) = (1.0, 0.0);
    let mut cumulative = vec![0.0; count];
    for i in (0..count).rev() {
        let excess = triangle.excess(i).max(0.0);
        none_later /= 1.0 + excess;
        total += none_later * excess;
        cumulative[i] = total;
    }
    let target = rng.random::<f64>() * total;
    cumulative.iter().rposition(|&mass| mass > target)
}

/// G as U D Uᵀ, with U unit lower triangular. Everything past `size` is zero.
#[derive(Default)]
struct Gram {
    size: usize,
    /// The length of each vector here, and of each column of U.
    room: usize,
    unit: Aligned,
    inverse_pivots: Vec<f64>,
    /// The next c. An update uses it up.
    incoming: Aligned,
    /// D⁻¹ U⁻¹ c for the last c, under the factors that include it.
    gains: Vec<f64>,
}

impl Gram {
    /// Adds c cᵀ (Gill, Golub, Murray and Saunders' method C1). Returns cᵀ G⁻¹ c for the old G.
    #[inline(always)]
    fn add_outer_product<S: Simd>(&mut self, simd: S) -> f64 {
        let end = padded(self.size);
        let (unit, incoming) = (&mut *self.unit, &mut self.incoming[..end]);
        let mut explained = 0.0;
        for (j, (inverse, gain)) in self
            .inverse_pivots
            .iter_mut()
            .zip(&mut self.gains)
            .enumerate()
        {
            let (solved, before) = (incoming[j], 1.0 + explained);
            explained += solved * solved * *inverse;
            let shrunk = *inverse / (1.0 + explained);
            (*gain, *inverse) = (solved * shrunk, before * shrunk);

            // Whole vectors are safe: U's unit diagonal has cleared the entries of c up to j.
            let start = j - j % LANES;
            let column = unit[j * self.room..][start..end].as_chunks_mut().0;
            let (solved, gain) = (simd.splat(solved), simd.splat(*gain));
            for (u, c) in column.iter_mut().zip(incoming[start..].as_chunks_mut().0) {
                let old = simd.vector(*u);
                let rest = old.neg_mul_add(solved, simd.vector(*c));
                (*c, *u) = (rest.to_array(), rest.mul_add(gain, old).to_array());
            }
        }
        explained
    }

    /// Adds the row of the point whose column came last, given its Cᵢᵢ and its entry of D.
    fn push(&mut self, diagonal: f64, pivot: f64) {
        if self.size == self.room {
            self.grow();
        }
        let (size, room, unit) = (self.size, self.room, &mut *self.unit);
        for (j, gain) in self.gains.iter().enumerate() {
            unit[j * room + size] = diagonal * gain;
        }
        unit[size * room + size] = 1.0;
        self.inverse_pivots.push(pivot.recip());
        self.gains.push(0.0);
        self.size += 1;
    }

    fn grow(&mut self) {
        let room = (self.room + self.room / 2).next_multiple_of(2 * LANES) + LANES;
        let mut unit = Aligned::zeros(room * room);
        for (new, old) in unit
            .chunks_mut(room)
            .zip(self.unit.chunks(self.room.max(1)))
        {
            new[..old.len()].copy_from_slice(old);
        }
        (self.room, self.unit, self.incoming) = (room, unit, Aligned::zeros(room));
    }
}
