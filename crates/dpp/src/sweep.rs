//! An exact draw from the Cholesky factor C of I + L, with no inverse and no eigenvectors.
//!
//! Points are decided from last to first. Let A be those taken so far, cᵢ the entries of column i
//! of C in A's rows, and G = Σ_{j>i} cⱼ cⱼᵀ − I. The sets that agree with the decisions so far weigh
//! C₁₁² ⋯ Cᵢᵢ² · det G in all, so point i is left out with probability (1 + cᵢᵀ G⁻¹ cᵢ) / Cᵢᵢ².

use rand::RngExt;
use run_control::{Cancelled, Observer, Stream};

use crate::DppError;
use crate::blocked::{BLOCK, Sums};
use crate::dense::Triangle;
use crate::gram::{GROUP, Gram};
use crate::ground::Ground;

/// Once a sweep has taken this many points, it decides the rest in blocks, which threads can share.
pub(crate) const MANY: usize = 192;

/// A draw, in falling order. Only points before `end` are considered, and only `allowed` ones
/// taken; point `end` itself, if there is one, is taken for certain. Blocks begin at `many` points.
pub(crate) fn sweep(
    ground: &Ground<'_>,
    triangle: &Triangle,
    end: usize,
    allowed: &dyn Fn(usize) -> bool,
    many: usize,
    rng: &mut Stream,
) -> Result<Vec<usize>, DppError> {
    let (observer, mut taken) = (
        ground.observer,
        Vec::from_iter((end < ground.len()).then_some(end)),
    );
    let take = |taken: &mut Vec<usize>, i: usize| {
        // A repeated point has probability zero, but for rounding.
        let is_new = allowed(i) && taken.iter().all(|&j| ground.point(j) != ground.point(i));
        taken.extend(is_new.then_some(i));
        is_new
    };
    let whole = Columns {
        column: |i| triangle.column(i),
        excess: triangle.excess(),
    };
    let mut left = whole.decide(end, many, &mut |i| take(&mut taken, i), rng, observer)?;

    let (mut sums, mut summed) = (Sums::default(), ground.len().min(end + 1));
    while left > 0 {
        sums.add(triangle, left..summed, &taken, observer)?;
        // Each block factors G afresh, so a large G calls for long blocks.
        let block = left.saturating_sub(BLOCK * (1 + taken.len() / 1024))..left;
        let reduced = sums.reduce(triangle, block.clone(), &taken, observer)?;
        let small = Columns {
            column: |i| reduced.column(i),
            excess: &reduced.excess,
        };
        let mut take = |i| take(&mut taken, block.start + i);
        small.decide(block.len(), usize::MAX, &mut take, rng, observer)?;
        (left, summed) = (block.start, block.end);
    }
    Ok(taken)
}

/// A factor C: each column from the diagonal down, and each Cᵢᵢ² − 1.
struct Columns<'a, F> {
    column: F,
    excess: &'a [f64],
}

impl<'a, F: Fn(usize) -> &'a [f64]> Columns<'a, F> {
    /// Decides the points before `end` until `most` are taken, and returns how many are left.
    ///
    /// Point `end`, if there is one, is taken already. `take` is told of each drawn point, and may refuse it.
    fn decide(
        &self,
        end: usize,
        most: usize,
        take: &mut dyn FnMut(usize) -> bool,
        rng: &mut Stream,
        observer: &dyn Observer,
    ) -> Result<usize, Cancelled> {
        let (mut taken, mut gram) = (Vec::new(), Gram::default());
        if let Some(&excess) = self.excess.get(end) {
            gram.push(0, (self.column)(end)[0], excess);
            taken.push(end);
        }
        for (group, after) in (1..=end).rev().step_by(GROUP).enumerate() {
            if taken.len() >= most && after > BLOCK {
                return Ok(after);
            }
            if group % 64 == 63 {
                observer.check()?;
            }
            let members = (0..after).rev().take(GROUP).enumerate();
            for (member, i) in members.clone() {
                let column = (self.column)(i);
                gram.load(member, taken.iter().map(|&row| column[row - i]));
            }
            let old_size = taken.len();
            gram.add_group();
            for (member, i) in members {
                let (column, excess) = ((self.column)(i), self.excess[i]);
                let explained =
                    gram.finish(member, taken[old_size..].iter().map(|&row| column[row - i]));
                if rng.random::<f64>() * (1.0 + excess) < excess - explained && take(i) {
                    gram.push(member, column[0], (excess - explained) / (1.0 + explained));
                    taken.push(i);
                }
            }
        }
        Ok(0)
    }
}

/// The last point of a draw that is not empty, if any can be drawn.
pub(crate) fn last_point(triangle: &Triangle, count: usize, rng: &mut Stream) -> Option<usize> {
    let (mut none_later, mut total) = (1.0, 0.0);
    let mut cumulative = vec![0.0; count];
    for i in (0..count).rev() {
        let excess = triangle.excess()[i].max(0.0);
        none_later /= 1.0 + excess;
        total += none_later * excess;
        cumulative[i] = total;
    }
    let target = rng.random::<f64>() * total;
    cumulative.iter().rposition(|&mass| mass > target)
}

#[cfg(test)]
mod tests {
    use faer::Mat;
    use kernels::{Kernel, SqExponential};
    use run_control::{Silent, stream};

    use super::*;

    #[test]
    fn blocks_decide_as_single_points_do() {
        let mut rng = stream(0, 0);
        let points = Mat::from_fn(3, 700, |_, _| rng.random::<f64>());
        for (lengthscale, scale) in [(0.05, 2.0), (0.3, 1.0), (0.4, 1e8), (0.1, 0.05)] {
            let kernel = SqExponential.with_lengthscale(lengthscale).unwrap();
            let ground = Ground::new(&kernel, points.as_ref(), &Silent).unwrap();
            let triangle = Triangle::new(&ground, Mat::zeros(700, 0).as_ref(), scale).unwrap();
            for end in [700, 650] {
                let [single, early, late] = [usize::MAX, 1, 70].map(|many| {
                    let (allowed, rng) = (&|i| i % 50 != 0, &mut stream(1, end as u64));
                    sweep(&ground, &triangle, end, allowed, many, rng).unwrap()
                });
                assert!(single.len() > 10 && single == early && single == late);
            }
        }
    }
}
