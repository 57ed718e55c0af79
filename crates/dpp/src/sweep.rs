//! An exact draw from the Cholesky factor C of I + L, with no inverse and no eigenvectors.
//!
//! Points are decided from last to first. Let A be those taken so far, cᵢ the entries of column i
//! of C in A's rows, and G = Σ_{j>i} cⱼ cⱼᵀ − I. The sets that agree with the decisions so far weigh
//! C₁₁² ⋯ Cᵢᵢ² · det G in all, so point i is left out with probability (1 + cᵢᵀ G⁻¹ cᵢ) / Cᵢᵢ².

use rand::RngExt;
use run_control::{Cancelled, Stream};

use crate::dense::Triangle;
use crate::gram::{GROUP, Gram};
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
        gram.push(0, triangle.column(end)[0], triangle.excess(end));
        taken.push(end);
    }
    for (group, after) in (1..=end).rev().step_by(GROUP).enumerate() {
        if group % 64 == 63 {
            ground.observer.check()?;
        }
        let members = (0..after).rev().take(GROUP).enumerate();
        for (member, i) in members.clone() {
            let column = triangle.column(i);
            gram.load(member, taken.iter().map(|&row| column[row - i]));
        }
        let old_size = taken.len();
        gram.add_group();
        for (member, i) in members {
            let column = triangle.column(i);
            let explained =
                gram.finish(member, taken[old_size..].iter().map(|&row| column[row - i]));
            let excess = triangle.excess(i);
            let drawn = rng.random::<f64>() * (1.0 + excess) < excess - explained;
            // A repeated point has probability zero, but for rounding.
            if drawn && allowed(i) && taken.iter().all(|&j| ground.point(j) != ground.point(i)) {
                gram.push(member, column[0], (excess - explained) / (1.0 + explained));
                taken.push(i);
            }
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
