//! One observation.

use faer::MatRef;

/// A band of an observation that is not missing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// Its position among the model's bands.
    pub index: usize,
    /// What was measured.
    pub value: f64,
    /// Its noise level; 0 if none is given.
    pub level: f64,
}

/// One observation.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its number in the whole input.
    pub number: u64,
    /// D, with the missing bands.
    pub n_bands: usize,
    /// The bands that are not missing, in order.
    pub bands: Vec<Band>,
    /// Its known inputs.
    pub given: Vec<f64>,
}

impl Row {
    /// The known inputs, repeated for `points` points without a copy: (G, points).
    pub fn given_for(&self, points: usize) -> MatRef<'_, f64> {
        repeated_column(&self.given, points)
    }
}

/// A view of `count` columns that are all `column`.
pub fn repeated_column(column: &[f64], count: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice_with_stride(column, column.len(), count, 0)
}
