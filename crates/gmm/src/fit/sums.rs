//! One pass of EM: the E step, and the sums that the M step needs.

use faer::{Accum, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};
use vecmath::{LANES, Simd, Vector, dense, with_simd};

use crate::density::Block;
use crate::error::{expect_len, require};
use crate::{Density, GmmError};

/// Weighted moments of each component's points about its current mean.
///
/// Sums made with the same [`Density`] add, whichever thread or machine made them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Sums {
    dim: usize,
    diagonal: bool,
    n_points: u64,
    log_likelihood: f64,
    /// For each component, with r = (1, x − μ): the lower triangle of Σ w r rᵀ in a square, or
    /// when diagonal its first column and then the rest of its diagonal.
    moments: Vec<f64>,
}

#[derive(Deserialize)]
struct Unchecked {
    dim: usize,
    diagonal: bool,
    n_points: u64,
    log_likelihood: f64,
    moments: Vec<f64>,
}

impl TryFrom<Unchecked> for Sums {
    type Error = GmmError;

    fn try_from(parts: Unchecked) -> Result<Self, GmmError> {
        let Unchecked {
            dim,
            diagonal,
            n_points,
            log_likelihood,
            moments,
        } = parts;
        let plausible = (1..moments.len().min(u32::MAX as usize)).contains(&dim);
        require(plausible, "the dimension", dim as f64, "that of the sums")?;
        let sums = Self {
            dim,
            diagonal,
            n_points,
            log_likelihood,
            moments,
        };
        expect_len(
            "sums",
            sums.n_components().max(1) * sums.stride(),
            sums.moments.len(),
        )?;
        Ok(sums)
    }
}

impl Density {
    /// The sums of no points, for [`accumulate`](Self::accumulate).
    pub fn empty_sums(&self) -> Sums {
        let means = self.means();
        Sums::zeros(means.len(), means[0].len(), self.is_diagonal())
    }

    /// Adds points to `sums`, on the calling thread. The points must be finite.
    pub fn accumulate(&self, parts: &[MatRef<'_, f64>], sums: &mut Sums) -> Result<(), GmmError> {
        let (count, means) = (self.count_points(parts)?, self.means());
        sums.expect_shape(means.len(), means[0].len(), self.is_diagonal())?;
        let (mut block, mut members, mut residuals) = (Block::default(), Vec::new(), Vec::new());
        for first in (0..count).step_by(self.block_len()) {
            block.load(parts, first, self.block_len().min(count - first));
            sums.log_likelihood += self.weigh(&mut block).iter().sum::<f64>();
            for (k, mean) in means.iter().enumerate() {
                block.scores.support(k, &mut members);
                let weights = block.scores.component(k).as_flattened();
                sums.add_members(k, mean, &block.points, &members, weights, &mut residuals);
            }
        }
        sums.n_points += count as u64;
        Ok(())
    }
}

impl Sums {
    pub(super) fn zeros(components: usize, dim: usize, diagonal: bool) -> Self {
        let mut sums = Self {
            dim,
            diagonal,
            n_points: 0,
            log_likelihood: 0.0,
            moments: Vec::new(),
        };
        sums.moments = vec![0.0; components * sums.stride()];
        sums
    }

    fn stride(&self) -> usize {
        if self.diagonal {
            2 * self.dim + 1
        } else {
            (self.dim + 1).pow(2)
        }
    }

    fn of(&self, component: usize) -> &[f64] {
        &self.moments[component * self.stride()..][..self.stride()]
    }

    fn expect_shape(&self, components: usize, dim: usize, diagonal: bool) -> Result<(), GmmError> {
        expect_len("components in the sums", components, self.n_components())?;
        expect_len("dimensions in the sums", dim, self.dim)?;
        expect_len(
            "diagonal sums",
            usize::from(diagonal),
            usize::from(self.diagonal),
        )
    }

    /// Adds the listed points to one component. `weights` has an entry for every point.
    pub(super) fn add_members(
        &mut self,
        component: usize,
        mean: &[f64],
        points: &[f64],
        members: &[u32],
        weights: &[f64],
        residuals: &mut Vec<f64>,
    ) {
        if members.is_empty() {
            return;
        }
        let (dim, stride) = (self.dim, self.stride());
        let moments = &mut self.moments[component * stride..][..stride];
        if self.diagonal {
            let members = Members {
                mean,
                points,
                members,
                weights,
            };
            with_simd!(|simd| members.add_diagonal(simd, moments));
            return;
        }
        // Whole vectors are stored: the next column overwrites what runs past the end of one.
        let len = members.len() * (dim + 1);
        if residuals.len() < len + LANES {
            residuals.resize(len + LANES, 0.0);
        }
        let (whole, rest) = mean.as_chunks::<LANES>();
        with_simd!(|simd| {
            let rest = simd.load_partial(rest, 0.0);
            for (column, &i) in members.iter().enumerate() {
                let (point, root) = (&points[i as usize * dim..], weights[i as usize].sqrt());
                let out = &mut residuals[column * (dim + 1)..];
                out[0] = root;
                for part in 0..dim.div_ceil(LANES) {
                    let centre = if part < whole.len() {
                        simd.vector(whole[part])
                    } else {
                        rest
                    };
                    let residual = simd.load_partial(&point[part * LANES..], 0.0) - centre;
                    (residual * root).store(&mut out[1 + part * LANES..]);
                }
            }
        });
        let scaled = MatRef::from_column_major_slice(&residuals[..len], dim + 1, members.len());
        let moments = MatMut::from_column_major_slice_mut(moments, dim + 1, dim + 1);
        dense::multiply_lower(moments, Accum::Add, scaled, scaled.transpose(), 1.0);
    }

    /// Adds the sums of other points.
    pub fn add(&mut self, other: &Self) -> Result<(), GmmError> {
        other.expect_shape(self.n_components(), self.dim, self.diagonal)?;
        self.n_points = self.n_points.saturating_add(other.n_points);
        self.log_likelihood += other.log_likelihood;
        vecmath::add_scaled(&mut self.moments, 1.0, &other.moments);
        Ok(())
    }

    /// The number of dimensions.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The number of components.
    pub fn n_components(&self) -> usize {
        self.moments.len() / self.stride()
    }

    /// The number of points.
    pub fn n_points(&self) -> u64 {
        self.n_points
    }

    /// The sum of the points' log densities.
    pub fn log_likelihood(&self) -> f64 {
        self.log_likelihood
    }

    /// Σ w, over a component's responsibilities w.
    pub fn weight(&self, component: usize) -> f64 {
        self.of(component)[0]
    }

    /// Σ w (x − μ), about the component's current mean μ.
    pub fn first_moment(&self, component: usize) -> &[f64] {
        &self.of(component)[1..=self.dim]
    }

    /// An entry of Σ w (x − μ)(x − μ)ᵀ. Only the diagonal is gathered for diagonal covariances.
    pub fn second_moment(&self, component: usize, row: usize, column: usize) -> f64 {
        let (moments, side) = (self.of(component), self.dim + 1);
        match self.diagonal {
            true if row == column => moments[side + row],
            true => 0.0,
            false => moments[1 + row.max(column) + side * (1 + row.min(column))],
        }
    }

    /// An entry of the weighted covariance of a component's points, about their own mean.
    pub(super) fn scatter_entry(&self, component: usize, row: usize, column: usize) -> f64 {
        let (weight, first) = (self.weight(component), self.first_moment(component));
        (self.second_moment(component, row, column) - first[row] / weight * first[column]) / weight
    }

    pub(super) fn scatter(&self, component: usize) -> Mat<f64> {
        Mat::from_fn(self.dim, self.dim, |i, j| {
            self.scatter_entry(component, i, j)
        })
    }
}

/// The points that one component has, among some that lie end to end.
struct Members<'a> {
    mean: &'a [f64],
    points: &'a [f64],
    members: &'a [u32],
    weights: &'a [f64],
}

impl Members<'_> {
    #[inline(always)]
    fn add_diagonal<S: Simd>(&self, simd: S, moments: &mut [f64]) {
        let (dim, mut start) = (self.mean.len(), 0);
        while start < dim {
            start += match (dim - start).div_ceil(LANES) {
                4.. if S::REGISTERS >= 16 => self.add_vectors::<S, 4>(simd, start, moments),
                3.. if S::REGISTERS >= 16 => self.add_vectors::<S, 3>(simd, start, moments),
                2.. => self.add_vectors::<S, 2>(simd, start, moments),
                _ => self.add_vectors::<S, 1>(simd, start, moments),
            };
        }
    }

    /// Sums `V` vectors of coordinates from `start` on, and returns how many those are.
    /// Lanes past the last coordinate read the next point, and are dropped.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn add_vectors<S: Simd, const V: usize>(
        &self,
        simd: S,
        start: usize,
        moments: &mut [f64],
    ) -> usize {
        let dim = self.mean.len();
        let (mut centre, mut total) = ([simd.zero(); V], 0.0);
        let (mut sums, mut squares) = (centre, centre);
        for v in 0..V {
            centre[v] = simd.load_partial(&self.mean[start + v * LANES..], 0.0);
        }
        for &i in self.members {
            let (point, weight) = (
                &self.points[i as usize * dim + start..],
                self.weights[i as usize],
            );
            let whole = point.as_chunks::<LANES>().0.first_chunk::<V>();
            total += weight;
            for v in 0..V {
                let values = match whole {
                    Some(whole) => simd.vector(whole[v]),
                    None => simd.load_partial(&point[v * LANES..], 0.0),
                };
                let residual = values - centre[v];
                let weighted = residual * weight;
                sums[v] += weighted;
                squares[v] = weighted.mul_add(residual, squares[v]);
            }
        }
        if start == 0 {
            moments[0] += total;
        }
        for (moments, found) in moments[1..].chunks_exact_mut(dim).zip([sums, squares]) {
            for v in 0..V {
                let out = &mut moments[start + v * LANES..];
                (simd.load_partial(out, 0.0) + found[v]).store_partial(out);
            }
        }
        V * LANES
    }
}
