//! Gross errors and fill values in training data.

mod fences;
mod fills;
mod regions;
mod residuals;

use faer::MatRef;
use run_control::{Observer, map_blocks};
use serde::{Deserialize, Serialize};

use fences::Fences;
pub(crate) use fills::FillValues;
use residuals::ResidualTest;

use crate::samples::check_shapes;
use crate::{Error, Rows, Tails};

/// One task tests about this many values.
const TASK_VALUES: usize = 1 << 17;

/// Tells the samples that a fit leaves out. A sample's verdict does not depend on its chunk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutlierTest {
    x: Fences,
    y: Fences,
    residuals: Option<ResidualTest>,
}

impl OutlierTest {
    /// It learns from this many samples.
    pub(crate) const SAMPLES: usize = 2048;

    /// Whether so many of the samples can be errors. More are a feature of the data.
    pub(crate) fn is_minority(count: usize, total: usize) -> bool {
        4 * count <= total
    }

    /// For a model with these `tails`. `None` if it would fail too many.
    pub(crate) fn learn(
        rows: &Rows,
        tails: Tails,
        observer: &dyn Observer,
    ) -> Result<Option<Self>, Error> {
        let mut test = Self {
            x: Fences::learn(rows.x()),
            y: Fences::learn(rows.y()),
            residuals: None,
        };
        let inside = test.inside_fences(rows.x(), rows.y());
        if !Self::is_minority(rows.len() - inside.len(), rows.len()) {
            return Ok(None);
        }
        test.residuals = ResidualTest::learn(&rows.select(inside), tails, observer)?;
        Ok(Some(test))
    }

    /// Which of the `failed` samples make up a thin region of x of their own, as `known` samples
    /// of `total` show. Errors have no reason to, so those are taken to be right.
    pub(crate) fn thin_regions(
        &self,
        failed: &Rows,
        known: &Rows,
        total: usize,
    ) -> Result<Vec<usize>, Error> {
        let Some(test) = &self.residuals else {
            return Ok(Vec::new());
        };
        let inside = self.inside_fences(failed.x(), failed.y());
        let candidates = failed.select(inside.iter().copied());
        let directions = test.judge()?.directions(candidates.x(), candidates.y());
        let known = known.select(self.inside_fences(known.x(), known.y()));
        let found = regions::thin_regions(candidates.x(), &directions, known.x(), total);
        Ok(found.into_iter().map(|at| inside[at]).collect())
    }

    fn inside_fences(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Vec<usize> {
        let is_inside = |&n: &usize| self.x.hold(x.subcols(n, 1)) && self.y.hold(y.subcols(n, 1));
        (0..x.ncols()).filter(is_inside).collect()
    }

    /// The rising numbers, within a chunk x (L, n) and y (D, n), of the samples that fail.
    pub fn failures(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Vec<usize>, Error> {
        check_shapes(x, y, self.x.len(), self.y.len())?;
        let judge = self
            .residuals
            .as_ref()
            .map(ResidualTest::judge)
            .transpose()?;
        let task_len = (TASK_VALUES / (x.nrows() + y.nrows()).max(1)).max(512);
        let blocks = map_blocks(x.ncols(), task_len, |block| {
            observer.check()?;
            let [x, y] = [x, y].map(|values| values.subcols(block.start, block.len()));
            let mut fails = vec![true; block.len()];
            let inside = self.inside_fences(x, y);
            inside.iter().for_each(|&n| fails[n] = false);
            if let Some(judge) = &judge {
                (judge.failures(x, y, &inside)?.iter()).for_each(|&n| fails[n] = true);
            }
            Ok::<Vec<usize>, Error>(block.clone().filter(|n| fails[n - block.start]).collect())
        })?;
        Ok(blocks.concat())
    }
}
