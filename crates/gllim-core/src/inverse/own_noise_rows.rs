//! Observations that have missing bands, or a noise of their own.

use vecmath::with_simd;

use crate::conditional_error::{ConditionalError, Result};

/// Observations end to end, with an infinite noise variance and a finite value at each missing band.
#[derive(Debug, Default)]
pub(super) struct OwnNoiseRows {
    pub rows: Vec<usize>,
    /// How many bands each has.
    pub present: Vec<usize>,
    /// Those that were pushed.
    pub values: Vec<f64>,
    pub variances: Vec<f64>,
}

impl OwnNoiseRows {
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
                let total = *variance + sd * sd;
                *variance = if total < f64::INFINITY {
                    total
                } else {
                    f64::INFINITY
                };
                valid &= *sd >= 0.0;
            }
            for (value, variance) in own_values.iter_mut().zip(&mut *variances) {
                let gap = !value.is_finite();
                *value = if gap { 0.0 } else { *value };
                *variance = if gap { f64::INFINITY } else { *variance };
            }
            for variance in &*variances {
                missing += usize::from(*variance == f64::INFINITY);
            }
        });
        self.rows.push(row);
        self.present.push(shared.len() - missing);
        let Some(sds) = sds.filter(|_| !valid) else {
            return Ok(());
        };
        match (0..sds.len()).find(|&band| sds[band] < 0.0 && variances[band].is_finite()) {
            Some(band) => Err(ConditionalError::Noise {
                row: Some(row),
                column: Some(band),
                value: sds[band],
            }),
            None => Ok(()),
        }
    }
}
