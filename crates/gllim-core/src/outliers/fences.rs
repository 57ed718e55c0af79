//! Values that lie beyond a wide, empty gap in their column.

use faer::MatRef;
use serde::{Deserialize, Serialize};
use vecmath::order::sorted;

/// A value that recurs is a fill value if it is this many times its column's width away from it.
const FILL_GAP: f64 = 12.0;
/// Any value is an error if it is this many times the widest column's width away.
const LONE_GAP: f64 = 1e3;
/// With under this many samples there is no test of the residuals, and this gap is enough.
const SMALL: (usize, f64) = (60, 50.0);
/// Fewer samples say too little about a column's width.
const LEAST_SAMPLES: usize = 8;

/// The lowest and highest value that each column may have.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fences(Vec<[f64; 2]>);

/// The values around a column's median that no wide gap parts.
struct Bulk {
    ends: [f64; 2],
    /// Whether some value beyond each end recurs.
    has_fill: [bool; 2],
}

impl Fences {
    pub fn learn(values: MatRef<'_, f64>) -> Self {
        let bulks: Vec<_> = values.row_iter().map(|row| Bulk::of(row.iter())).collect();
        let widest = bulks.iter().flatten().map(Bulk::width).fold(0.0, f64::max);
        let fence = |bulk: &Option<Bulk>| {
            let Some(bulk) = bulk.as_ref().filter(|_| widest > 0.0) else {
                return [f64::MIN, f64::MAX];
            };
            let [below, above] = bulk.has_fill.map(|has_fill| match has_fill {
                true => FILL_GAP * bulk.width(),
                false if values.ncols() < SMALL.0 => SMALL.1 * widest,
                false => LONE_GAP * widest,
            });
            [bulk.ends[0] - below, bulk.ends[1] + above]
        };
        Self(bulks.iter().map(fence).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether one sample lies within them.
    pub fn hold(&self, sample: MatRef<'_, f64>) -> bool {
        let sample = vecmath::packed_columns(sample);
        let pairs = sample.iter().zip(&self.0);
        pairs.fold(true, |all, (value, [low, high])| {
            all & (low <= value) & (value <= high)
        })
    }
}

impl Bulk {
    /// `None` for a column that is mostly constant, where any other value is far away.
    fn of<'a>(values: impl Iterator<Item = &'a f64>) -> Option<Self> {
        let sorted = sorted(values.copied());
        if sorted.len() < LEAST_SAMPLES {
            return None;
        }
        let (mut low, mut high) = (sorted.len() / 4, sorted.len() - 1 - sorted.len() / 4);
        if sorted[low] == sorted[high] {
            return None;
        }
        loop {
            let (before, reach) = ((low, high), FILL_GAP * (sorted[high] - sorted[low]));
            low = sorted.partition_point(|value| *value < sorted[low] - reach);
            high = sorted.partition_point(|value| *value <= sorted[high] + reach) - 1;
            if (low, high) == before {
                break;
            }
        }
        let recurs = |beyond: &[f64]| beyond.windows(2).any(|pair| pair[0] == pair[1]);
        Some(Self {
            ends: [sorted[low], sorted[high]],
            has_fill: [recurs(&sorted[..low]), recurs(&sorted[high + 1..])],
        })
    }

    fn width(&self) -> f64 {
        self.ends[1] - self.ends[0]
    }
}
