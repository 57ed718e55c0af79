//! Observations that have missing bands, or a noise of their own.

use vecmath::with_simd;

use super::error::{ConditionalError, Result};

/// Observations end to end, with an infinite noise variance and a value of 0 at each missing band.
#[derive(Debug, Default)]
pub(super) struct Irregular {
    pub rows: Vec<usize>,
    /// How many bands each has.
    pub present: Vec<usize>,
    /// Those that were pushed.
    pub values: Vec<f64>,
    pub variances: Vec<f64>,
}

impl Irregular {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.present.clear();
        self.values.clear();
        self.variances.clear();
    }

    /// Adds an observation. Values that are known to be finite need not be given, nor copied.
    pub fn push(
        &mut self,
        row: usize,
        values: Option<&[f64]>,
        sds: Option<&[f64]>,
        shared: &[f64],
    ) -> Result<()> {
        let start = self.variances.len();
        self.variances.extend_from_slice(shared);
        self.values.extend_from_slice(values.unwrap_or_default());
        let variances = &mut self.variances[start..];
        let own_values = self.values.get_mut(start..).unwrap_or_default();
        let (mut valid, mut missing) = (true, 0);
        // These loops have no branches, and are vectorised once the instruction set is enabled.
        with_simd!(|_simd| {
            for (variance, sd) in variances.iter_mut().zip(sds.unwrap_or_default()) {
                *variance += if *sd >= 0.0 { sd * sd } else { f64::NAN };
            }
            if values.is_none() {
                variances
                    .iter()
                    .for_each(|variance| valid &= variance.is_finite());
            }
            for (value, variance) in own_values.iter_mut().zip(&mut *variances) {
                let gap = value.is_nan();
                valid &= gap | (value.is_finite() & variance.is_finite());
                missing += usize::from(gap);
                *value = if gap { 0.0 } else { *value };
                *variance = if gap { f64::INFINITY } else { *variance };
            }
        });
        self.rows.push(row);
        self.present.push(shared.len() - missing);
        if valid {
            return Ok(());
        }
        for (column, variance) in variances.iter().enumerate() {
            let value = values.map_or(0.0, |values| values[column]);
            if value.is_infinite() {
                return Err(ConditionalError::NotFinite {
                    array: "y",
                    row,
                    column,
                    value,
                });
            }
            if !value.is_nan() && !variance.is_finite() {
                return Err(ConditionalError::Noise {
                    row: Some(row),
                    column: Some(column),
                    value: sds.map_or(*variance, |sds| sds[column]),
                });
            }
        }
        Ok(())
    }
}
