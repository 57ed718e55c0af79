//! The matrix G of a sweep, factored as U D Uᵀ with U unit lower triangular.
//!
//! Outer products c cᵀ are added by method C1 of Gill, Golub, Murray and Saunders (1974). A group of
//! them shares one pass over the rows that U already has, which no later row affects.

use vecmath::{Aligned, LANES, Simd, Vector, with_simd};

/// Outer products added in one pass.
pub(crate) const GROUP: usize = 4;

/// What the addition of one c cᵀ carries from column to column.
#[derive(Clone, Copy)]
struct Carry {
    /// cᵀ G⁻¹ c over the columns so far, for the G before it.
    explained: f64,
    /// 1 / (1 + `explained`).
    weight: f64,
}

/// What the addition of one c cᵀ does to one column of U.
#[derive(Clone, Copy, Default)]
struct Change {
    /// This column's entry of U⁻¹ c, for the old U.
    solved: f64,
    /// This column's entry of D⁻¹ U⁻¹ c, for the new U and D.
    gain: f64,
}

impl Default for Carry {
    fn default() -> Self {
        Self {
            explained: 0.0,
            weight: 1.0,
        }
    }
}

impl Carry {
    /// Updates a column's entry of D, given its entry of U⁻¹ c.
    #[inline(always)]
    fn cross(&mut self, pivot: &mut f64, solved: f64) -> Change {
        let (old, weighted) = (*pivot, self.weight * solved);
        *pivot += weighted * solved;
        let inverse = pivot.recip();
        self.explained += solved * solved * old.recip();
        self.weight *= old * inverse;
        Change {
            solved,
            gain: weighted * inverse,
        }
    }
}

#[derive(Default)]
pub(crate) struct Gram {
    /// U by columns of `room` values, and zero past its size.
    unit: Aligned,
    room: usize,
    /// D.
    pivots: Vec<f64>,
    /// The group's c, a vector of each in turn. Adding them leaves zeros.
    incoming: Aligned,
    carries: [Carry; GROUP],
    changes: Vec<[Change; GROUP]>,
}

impl Gram {
    /// Sets the c of one member of the next group.
    #[inline]
    pub(crate) fn load(&mut self, member: usize, entries: impl Iterator<Item = f64>) {
        let incoming = &mut *self.incoming;
        for (row, entry) in entries.enumerate() {
            incoming[(row / LANES * GROUP + member) * LANES + row % LANES] = entry;
        }
    }

    /// Adds the group's outer products, on the rows that there are now.
    pub(crate) fn add_group(&mut self) {
        with_simd!(|simd| self.add_group_with(simd));
    }

    #[inline(always)]
    fn add_group_with<S: Simd>(&mut self, simd: S) {
        let vectors = self.pivots.len().div_ceil(LANES);
        let unit = self.unit.as_chunks_mut::<LANES>().0;
        let incoming = self.incoming.as_chunks_mut::<LANES>().0;
        let incoming = &mut incoming.as_chunks_mut::<GROUP>().0[..vectors];
        let mut carries = [Carry::default(); GROUP];
        for (j, (pivot, changes)) in self.pivots.iter_mut().zip(&mut self.changes).enumerate() {
            let (mut solved, mut gains) = ([simd.zero(); GROUP], [simd.zero(); GROUP]);
            for member in 0..GROUP {
                let change = carries[member].cross(pivot, incoming[j / LANES][member][j % LANES]);
                (solved[member], gains[member]) =
                    (simd.splat(change.solved), simd.splat(change.gain));
                changes[member] = change;
            }
            // Whole vectors are safe: U's unit diagonal clears each c down to row j.
            let column = &mut unit[j * (self.room / LANES)..][j / LANES..vectors];
            for (entries, group) in column.iter_mut().zip(&mut incoming[j / LANES..]) {
                let mut u = simd.vector(*entries);
                for member in 0..GROUP {
                    let rest = u.neg_mul_add(solved[member], simd.vector(group[member]));
                    group[member] = rest.to_array();
                    u = rest.mul_add(gains[member], u);
                }
                *entries = u.to_array();
            }
        }
        self.carries = carries;
    }

    /// Completes one member's addition, given its c on the rows pushed since the group was added.
    /// Returns cᵀ G⁻¹ c for the G before it.
    #[inline]
    pub(crate) fn finish(
        &mut self,
        member: usize,
        entries: impl ExactSizeIterator<Item = f64>,
    ) -> f64 {
        let (first, unit) = (self.pivots.len() - entries.len(), &mut *self.unit);
        for (row, mut rest) in (first..).zip(entries) {
            for (u, changes) in unit[row..]
                .iter_mut()
                .step_by(self.room)
                .zip(&self.changes[..row])
            {
                rest -= changes[member].solved * *u;
                *u += changes[member].gain * rest;
            }
            self.changes[row][member] = self.carries[member].cross(&mut self.pivots[row], rest);
        }
        self.carries[member].explained
    }

    /// Adds the row of the member just finished, given its Cᵢᵢ and its entry of D.
    pub(crate) fn push(&mut self, member: usize, diagonal: f64, pivot: f64) {
        let size = self.pivots.len();
        if size == self.room {
            self.grow();
        }
        let (room, unit) = (self.room, &mut *self.unit);
        for (j, changes) in self.changes.iter().enumerate() {
            unit[j * room + size] = diagonal * changes[member].gain;
        }
        unit[size * room + size] = 1.0;
        self.pivots.push(pivot);
        self.changes.push(Default::default());
    }

    fn grow(&mut self) {
        // An odd number of cache lines in each column spreads a row over the whole cache.
        let room = (self.room + self.room / 2).next_multiple_of(2 * LANES) + LANES;
        let mut unit = Aligned::zeros(room * room);
        for (new, old) in unit
            .chunks_mut(room)
            .zip(self.unit.chunks(self.room.max(1)))
        {
            new[..old.len()].copy_from_slice(old);
        }
        (self.room, self.unit, self.incoming) = (room, unit, Aligned::zeros(room * GROUP));
    }
}
