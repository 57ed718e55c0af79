//! A cheap upper bound on every component's log density.
//!
//! With z = Uᵀ y for a few directions U, a residual r of covariance S has
//! rᵀ S⁻¹ r ≥ (Uᵀ r)ᵀ (Uᵀ S U)⁻¹ (Uᵀ r). With the exact term for x, that is the squared length
//! of a small triangular map of (x, z, 1), whatever D is. It is computed in single precision,
//! less an allowance for that.

use faer::{Accum, Mat, MatMut};
use vecmath::{Aligned, LANES_F32, Simd, Vector, dense, with_simd};

use super::kernels::is_roomy;
use super::tables::{Tables, Whitened, set_products};
use crate::model::map_in_tasks;
use crate::principal::leading_directions;

/// One value for each of this many samples is a [`Strip`].
pub(super) const STRIP: usize = 4 * LANES_F32;
pub(super) type Strip = [[f32; LANES_F32]; 4];
/// Components are bounded this many at a time.
pub(super) const GROUP: usize = 3;
/// For an error δ in a length t, t² ≥ (1 − η)(t + δ)² − δ² / η. This is η.
const ROUNDING_SHARE: f64 = 0.01;
/// The directions come from the means and slopes of a few components: about this many columns.
const SURVEYED_COLUMNS: usize = 96;

pub(super) fn as_strips(values: &mut [f32]) -> &mut [Strip] {
    values.as_chunks_mut().0.as_chunks_mut().0
}

pub(super) struct Bound {
    /// For each direction, the vector whose product with a row is z, scaled to unit variance.
    pub directions: Aligned,
    /// What scales each x to unit variance.
    pub x_scales: Vec<f64>,
    /// Costs are measured down from this log density.
    pub top: f64,
    groups: Vec<Group>,
}

/// The maps of [`GROUP`] components, side by side.
struct Group {
    /// The cost at the component's peak.
    least: [f32; GROUP],
    /// The allowance for rounding, for each unit of ‖(x, z, 1)‖².
    allowance: [f32; GROUP],
    /// Row by row: the offset, then the entries up to the diagonal.
    map: Vec<[f32; GROUP]>,
}

/// What the bound needs of a component besides its [`Tables`].
pub(super) struct Shape {
    pub weight: f64,
    /// The Cholesky factor of Γ.
    pub gamma_root: Mat<f64>,
    pub a: Vec<f64>,
    pub noise: Vec<f64>,
}

impl Bound {
    pub fn new(tables: &Tables, shapes: &[Shape]) -> Self {
        let (bands, width) = (tables.size.bands, tables.width);
        // The hidden factors take up some directions before any can tell components apart.
        // Long rows cost more to evaluate, and so repay a tighter bound.
        let hidden = tables.size.hidden;
        let rank = (4 + 4 * usize::from(bands > 128) + hidden).min(8 + 2 * hidden / 3);
        let rank = rank.next_multiple_of(4).min(bands);
        let found = directions(tables, shapes, rank);
        let mut directions = Aligned::zeros(width * found.ncols());
        for (i, direction) in directions.chunks_exact_mut(width).enumerate() {
            direction[..bands].copy_from_slice(found.col_as_slice(i));
        }
        let variance = |l: usize| -> f64 {
            let of = |(shape, component): (&Shape, &Whitened)| {
                let within: f64 = shape.gamma_root.row(l).iter().map(|root| root * root).sum();
                shape.weight * (within + component.centre[bands + 1 + l].powi(2))
            };
            shapes.iter().zip(&tables.components).map(of).sum()
        };
        let x_scales: Vec<f64> = (0..tables.size.observed)
            .map(|l| variance(l).sqrt().recip())
            .collect();
        let peaks = tables.components.iter().map(|component| component.log_peak);
        let top = peaks.fold(f64::NEG_INFINITY, f64::max);

        let inputs = x_scales.len() + found.ncols();
        let rounding = (inputs + 3) as f64 * f64::from(f32::EPSILON) / 2.0;
        let group_of = |members: std::ops::Range<usize>| {
            let mut group = Group {
                least: [f32::INFINITY; GROUP],
                allowance: [0.0; GROUP],
                map: vec![[0.0; GROUP]; inputs * (inputs + 3) / 2],
            };
            for (place, k) in members.enumerate() {
                let component = &tables.components[k];
                let map = triangular_map(&shapes[k], &component.centre, &found, &x_scales);
                let shrink = (0.5 * (1.0 - ROUNDING_SHARE)).sqrt();
                let (mut entries, mut squares) = (group.map.iter_mut(), 0.0);
                for i in 0..inputs {
                    for (j, entry) in (0..i + 2).zip(&mut entries) {
                        entry[place] = (shrink * map[(i, j)]) as f32;
                        squares += map[(i, j)].powi(2);
                    }
                }
                group.least[place] = ((top - component.log_peak) * (1.0 - ROUNDING_SHARE)) as f32;
                group.allowance[place] =
                    (0.5 * rounding * rounding * squares / ROUNDING_SHARE) as f32;
            }
            group
        };
        let groups = map_in_tasks(
            shapes.len().div_ceil(GROUP),
            GROUP * bands * inputs,
            |group| group_of(group * GROUP..shapes.len().min((group + 1) * GROUP)),
        );
        Self {
            directions,
            x_scales,
            top,
            groups,
        }
    }

    /// Writes, for each component and strip, a lower bound on `top` less the log density, and
    /// for each sample the component where that is least. `inputs` holds (x, z) strip by strip.
    pub fn costs(&self, inputs: &[Strip], costs: &mut [Strip], favourites: &mut [Strip]) {
        let (count, strips) = (inputs.len() / favourites.len(), favourites.len());
        with_simd!(
            |simd| for (strip, favourites) in favourites.iter_mut().enumerate() {
                let inputs = &inputs[strip * count..][..count];
                self.strip_costs(simd, inputs, &mut costs[strip..], strips, favourites);
            }
        );
    }

    #[inline(always)]
    fn strip_costs<S: Simd>(
        &self,
        simd: S,
        inputs: &[Strip],
        costs: &mut [Strip],
        stride: usize,
        favourites: &mut Strip,
    ) {
        if is_roomy::<S>() {
            self.tile::<S, 4>(simd, inputs, 0, costs, stride, favourites);
        } else {
            for first in 0..4 {
                self.tile::<S, 1>(simd, inputs, first, costs, stride, favourites);
            }
        }
    }

    /// Bounds `V` vectors of a strip, from vector `first` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn tile<S: Simd, const V: usize>(
        &self,
        simd: S,
        inputs: &[Strip],
        first: usize,
        costs: &mut [Strip],
        stride: usize,
        favourites: &mut Strip,
    ) {
        let mut minus_size = [simd.splat_f32(-1.0); V];
        for input in inputs {
            for v in 0..V {
                let input = simd.vector_f32(input[first + v]);
                minus_size[v] = input.neg_mul_add(input, minus_size[v]);
            }
        }
        let mut least = [simd.splat_f32(f32::INFINITY); V];
        let mut favourite = [simd.splat_f32(0.0); V];
        for (index, group) in self.groups.iter().enumerate() {
            let mut totals = [minus_size; GROUP];
            for c in 0..GROUP {
                for v in 0..V {
                    totals[c][v] = minus_size[v].mul_add(
                        simd.splat_f32(group.allowance[c]),
                        simd.splat_f32(group.least[c]),
                    );
                }
            }
            let mut map = &group.map[..];
            for i in 0..inputs.len() {
                let (row, rest) = map.split_at(i + 2);
                map = rest;
                let mut white = totals;
                for c in 0..GROUP {
                    white[c] = [simd.splat_f32(row[0][c]); V];
                }
                for (entries, input) in row[1..].iter().zip(inputs) {
                    for c in 0..GROUP {
                        let entry = simd.splat_f32(entries[c]);
                        for v in 0..V {
                            white[c][v] = simd
                                .vector_f32(input[first + v])
                                .mul_add(entry, white[c][v]);
                        }
                    }
                }
                for c in 0..GROUP {
                    for v in 0..V {
                        totals[c][v] = white[c][v].mul_add(white[c][v], totals[c][v]);
                    }
                }
            }
            for c in 0..GROUP {
                let k = index * GROUP + c;
                let out = &mut costs[k * stride];
                for v in 0..V {
                    out[first + v] = totals[c][v].to_array();
                    let better = totals[c][v].lt(least[v]);
                    least[v] = totals[c][v].keep(better, least[v]);
                    favourite[v] = simd.splat_f32(k as f32).keep(better, favourite[v]);
                }
            }
        }
        for v in 0..V {
            favourites[first + v] = favourite[v].to_array();
        }
    }
}

/// U: the model's leading principal directions of y in units of the noise. Any would be valid.
fn directions(tables: &Tables, shapes: &[Shape], rank: usize) -> Mat<f64> {
    let (size, features) = (tables.size, tables.features());
    let surveyed: Vec<usize> = (0..size.components)
        .step_by(
            size.components
                .div_ceil((SURVEYED_COLUMNS / features).max(4)),
        )
        .collect();
    let share = (surveyed.len() as f64).recip();
    let mut scales = vec![0.0; size.bands];
    for &k in &surveyed {
        vecmath::add_scaled(&mut scales, share, &shapes[k].noise);
    }
    for scale in &mut scales {
        *scale = scale.sqrt().recip();
    }
    let mut spread = Mat::zeros(size.bands, surveyed.len() * features);
    for (i, &k) in surveyed.iter().enumerate() {
        let (shape, first) = (&shapes[k], i * features);
        let columns = std::iter::once(&tables.components[k].centre[..size.bands])
            .chain(shape.a.chunks_exact(size.bands));
        for (j, column) in columns.enumerate() {
            set_products(
                spread.col_as_slice_mut(first + j),
                share.sqrt(),
                &scales,
                column,
            );
        }
        let slopes = spread.subcols(first + 1, size.observed).to_owned();
        let out = spread.subcols_mut(first + 1, size.observed);
        dense::multiply(
            out,
            Accum::Replace,
            slopes.as_ref(),
            shape.gamma_root.as_ref(),
            1.0,
        );
    }
    let (variances, mut directions) = leading_directions(spread.as_ref(), rank, 0, 1, 0);
    for (i, variance) in variances.iter().enumerate() {
        let unit = (1.0 + variance).sqrt().recip();
        for (value, scale) in directions.col_as_slice_mut(i).iter_mut().zip(&scales) {
            *value *= scale * unit;
        }
    }
    directions
}

/// The offsets, then the lower-triangular map that whitens the scaled (x, z). If rounding leaves
/// the covariance of z singular, its rows stay zero, which only weakens the bound.
fn triangular_map(
    shape: &Shape,
    centre: &[f64],
    directions: &Mat<f64>,
    x_scales: &[f64],
) -> Mat<f64> {
    let ((bands, rank), observed) = (directions.shape(), x_scales.len());
    let a = faer::MatRef::from_column_major_slice(&shape.a, bands, shape.a.len() / bands);
    let projected = dense::product(directions.transpose(), a);
    let (slopes, loadings) = projected.as_ref().split_at_col(observed);
    let mut noisy = Mat::zeros(bands, rank);
    for i in 0..rank {
        set_products(
            noisy.col_as_slice_mut(i),
            1.0,
            &shape.noise,
            directions.col_as_slice(i),
        );
    }
    let mut root = dense::product(directions.transpose(), noisy.as_ref());
    dense::multiply(
        root.as_mut(),
        Accum::Add,
        loadings,
        loadings.transpose(),
        1.0,
    );
    // This covers the rounding in that sum, and in its factor.
    for i in 0..rank {
        root[(i, i)] *= 1.0 + 1e-13;
    }

    let mut map = Mat::zeros(observed + rank, 1 + observed + rank);
    let (of_x, mut of_z): (MatMut<f64>, _) = map.as_mut().split_at_row_mut(observed);
    of_x.subcols_mut(1, observed)
        .copy_from(dense::invert_lower(shape.gamma_root.as_ref()));
    if dense::cholesky_in_place(root.as_mut()).is_ok() {
        for i in 0..rank {
            of_z[(i, 0)] = -vecmath::dot(directions.col_as_slice(i), &centre[..bands]);
            for l in 0..observed {
                of_z[(i, 1 + l)] = -slopes[(i, l)];
            }
            of_z[(i, 1 + observed + i)] = 1.0;
        }
        dense::solve_lower(root.as_ref(), of_z);
    }
    for (l, scale) in x_scales.iter().enumerate() {
        for i in 0..observed + rank {
            map[(i, 0)] -= map[(i, 1 + l)] * centre[bands + 1 + l];
            map[(i, 1 + l)] /= scale;
        }
    }
    map
}
