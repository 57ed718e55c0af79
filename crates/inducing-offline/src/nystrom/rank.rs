//! The order in which points become pivots.

use std::cmp::Reverse;

/// Orders points by their bound, and equal ones lowest index first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    /// Doubles that are not negative are ordered like their bits.
    bound_bits: u64,
    index: Reverse<usize>,
}

impl Rank {
    pub fn new(bound: f64, index: usize) -> Self {
        Self {
            bound_bits: bound.to_bits(),
            index: Reverse(index),
        }
    }

    /// The lowest rank of a point whose bound is positive and at least `bound`.
    pub fn lowest(bound: f64) -> Self {
        Self::new(bound.max(0f64.next_up()), usize::MAX)
    }

    /// `Rank::new(bound, index) >= self`, with no branch.
    pub fn is_reached_by(self, bound: f64, index: usize) -> bool {
        bound.to_bits() + u64::from(index <= self.index.0) > self.bound_bits
    }

    pub fn index(self) -> usize {
        self.index.0
    }
}
