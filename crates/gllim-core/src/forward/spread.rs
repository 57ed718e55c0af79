//! The covariances of predictions.

use covariance::Covariance;
use faer::{Accum, Mat, MatMut, MatRef};
use vecmath::panels::{Buffer, Lanes};
use vecmath::{LANES, dense};

use super::maps::{Maps, Routed};
use crate::Gllim;
use crate::conditional_error::{Result, zeros};
use vecmath::panels::triangle;

/// Adds `scale` A V Aᵀ to `out`, for component `k`'s V in one lane of `remaining`, if it has any.
fn add_blur(
    model: &Gllim,
    [k, lane]: [usize; 2],
    remaining: &[Lanes],
    scale: f64,
    out: MatMut<'_, f64>,
) {
    if remaining.is_empty() {
        return;
    }
    let (slopes, size) = (model.components()[k].slopes(), model.n_observed());
    let lower = &remaining[k * triangle(size)..];
    let matrix = Mat::from_fn(size, size, |i, j| {
        lower[triangle(i.max(j)) + i.min(j)][lane]
    });
    let left = dense::product(slopes, matrix.as_ref());
    dense::multiply(out, Accum::Add, left.as_ref(), slopes.transpose(), scale);
}

/// Turns zeros into component `k`'s Σ + A_w A_wᵀ + A V Aᵀ, for the first lane of `remaining`.
pub(super) fn write_covariance(model: &Gllim, k: usize, remaining: &[Lanes], zeros: &mut [f64]) {
    let (part, bands) = (&model.components()[k], model.n_bands());
    let mut out = MatMut::from_column_major_slice_mut(zeros, bands, bands);
    let loadings = part.loadings();
    dense::multiply(
        out.as_mut(),
        Accum::Add,
        loadings,
        loadings.transpose(),
        1.0,
    );
    add_blur(model, [k, 0], remaining, 1.0, out.as_mut());
    part.sigma.add_into(out, 1.0);
}

/// What gives the covariance of a whole mixture.
pub(super) struct Covariances<'a> {
    model: &'a Gllim,
    /// What all points share of each component's covariance: a matrix, or only its diagonal.
    shared: Vec<f64>,
    diagonal: bool,
}

impl<'a> Covariances<'a> {
    /// `remaining` is what all points share of V, if anything.
    pub fn new(model: &'a Gllim, remaining: &[Lanes]) -> Result<Self> {
        let (parts, bands) = (model.components(), model.n_bands());
        let diagonal =
            parts[0].sigma.is_diagonal() && model.n_hidden() == 0 && remaining.is_empty();
        let len = if diagonal { bands } else { bands * bands };
        let mut shared = zeros(&[parts.len(), len])?;
        for (k, piece) in shared.chunks_mut(len).enumerate() {
            if diagonal {
                piece.copy_from_slice(&parts[k].sigma.variances());
            } else {
                write_covariance(model, k, remaining, piece);
            }
        }
        Ok(Self {
            model,
            shared,
            diagonal,
        })
    }

    /// Turns zeros into each point's Σ w (C + s sᵀ), where s is a component's offset from the mean.
    pub fn write(&self, maps: &Maps, panel: &Routed<'_>, spare: &mut Buffer, zeros: &mut [f64]) {
        let (components, bands) = (self.model.n_components(), self.model.n_bands());
        let (count, len) = (
            zeros.len() / (bands * bands),
            self.shared.len() / components,
        );
        let mut weights = Mat::zeros(components, LANES);
        for (k, lanes) in panel.active {
            (0..LANES).for_each(|lane| weights[(*k, lane)] = lanes[lane]);
        }
        let shared = MatRef::from_column_major_slice(&self.shared, len, components);
        let scaled = Mat::from_fn(components, count, |k, lane| {
            weights[(k, lane)] * panel.ratio(k)[lane]
        });
        let weights_of_points = scaled.as_ref();
        if self.diagonal {
            let variances = dense::product(shared, weights_of_points);
            for (lane, matrix) in zeros.chunks_exact_mut(bands * bands).enumerate() {
                let diagonal = matrix.iter_mut().step_by(bands + 1);
                diagonal
                    .zip(variances.col_as_slice(lane))
                    .for_each(|(out, variance)| *out = *variance);
            }
        } else {
            let out = MatMut::from_column_major_slice_mut(zeros, len, count);
            dense::multiply(out, Accum::Replace, shared, weights_of_points, 1.0);
        }

        let means = spare.take(components * bands).as_flattened_mut();
        let own_means = &mut means[..count * components * bands];
        maps.write_component_means(panel, &mut Buffer::default(), own_means);
        let (mut mean, mut offsets) = (vec![0.0; bands], Mat::zeros(bands, components));
        for (lane, matrix) in zeros.chunks_exact_mut(bands * bands).enumerate() {
            let own = MatRef::from_column_major_slice(
                &means[lane * components * bands..][..components * bands],
                bands,
                components,
            );
            dense::multiply(
                MatMut::from_column_major_slice_mut(&mut mean, bands, 1),
                Accum::Replace,
                own,
                weights.subcols(lane, 1),
                1.0,
            );
            let (mut out, mut depth) =
                (MatMut::from_column_major_slice_mut(matrix, bands, bands), 0);
            for (k, weight) in weights
                .col_as_slice(lane)
                .iter()
                .enumerate()
                .filter(|(_, weight)| **weight > 0.0)
            {
                let (root, own) = (weight.sqrt(), &means[(lane * components + k) * bands..]);
                for ((offset, own), mean) in offsets
                    .col_as_slice_mut(depth)
                    .iter_mut()
                    .zip(own)
                    .zip(&mean)
                {
                    *offset = root * (own - mean);
                }
                add_blur(
                    self.model,
                    [k, lane],
                    panel.remaining,
                    scaled[(k, lane)],
                    out.as_mut(),
                );
                depth += 1;
            }
            let offsets = offsets.subcols(0, depth);
            dense::multiply(out, Accum::Add, offsets, offsets.transpose(), 1.0);
        }
    }
}
