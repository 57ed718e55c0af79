//! A model with diagonal noise, laid out for the kernels.
//!
//! The kernels read a sample as a *row*: y, 1 and x, less the model's overall mean, then zeros up
//! to a whole number of [`Wide`]s.

use std::f64::consts::TAU;

use covariance::Covariance;
use faer::{Accum, Mat, MatMut, MatRef};
use vecmath::{Aligned, LANES, dense};

use super::factor_precision_root;
use crate::model::map_components;
use crate::student::Student;
use crate::{Component, Dimensions, Error, Gllim};

/// The two vectors that a kernel takes from a row at a time.
pub(super) type Wide = [[f64; LANES]; 2];
pub(super) const WIDE: usize = 2 * LANES;

pub(super) fn as_wide(values: &[f64]) -> &[Wide] {
    values.as_chunks().0.as_chunks().0
}

pub(super) struct Tables {
    pub size: Dimensions,
    /// The length of a row.
    pub width: usize,
    /// What is taken from (y, 1, x) to make a row.
    pub origin: Vec<f64>,
    pub components: Vec<Whitened>,
    /// Empty for Gaussian components. Otherwise each `log_peak` is the Student's.
    pub tails: Vec<Student>,
    /// The pruned kernel gives no weight to a component this many nats below a sample's best.
    pub cut: f64,
}

/// One component, whose log joint density is `log_peak` − ½ (‖e‖² − ‖v‖²).
///
/// Here e is Σ^-½ (y − A_t x − b) beside Γ^-½ (x − c). With G = Σ^-½ A_w and I + GᵀG = R Rᵀ,
/// v = R⁻¹ Gᵀ e is what Woodbury's identity takes back for the hidden factors.
pub(super) struct Whitened {
    pub log_peak: f64,
    /// e = scale ∘ row + slopes (1, x). For each [`Wide`] in turn: the scale, then each slope.
    pub affine: Aligned,
    /// For each factor, the vector whose product with a row is v.
    pub factors: Aligned,
    /// The component's mean as a row, but with 0 in place of the 1.
    pub centre: Aligned,
}

impl Tables {
    pub fn new(model: &Gllim, cut: f64) -> Result<Self, Error> {
        let size = model.dimensions();
        let means: Vec<Vec<f64>> = (model.components().iter())
            .map(|component| [&component.mean_y()[..], &[0.0], &component.c].concat())
            .collect();
        // Measured from one of them, a mean that all components share is kept exactly.
        let mut origin = means[0].clone();
        for (mean, component) in means.iter().zip(model.components()) {
            for ((origin, mean), first) in origin.iter_mut().zip(mean).zip(&means[0]) {
                *origin += component.weight * (mean - first);
            }
        }
        let width = origin.len().next_multiple_of(WIDE);
        let mut components = map_components(model, |k, component| {
            let mut centre = Aligned::zeros(width);
            for ((centre, mean), origin) in centre.iter_mut().zip(&means[k]).zip(&origin) {
                *centre = mean - origin;
            }
            Whitened::new(component, centre)
        })?;
        let tails = model.students(size.observed + size.bands);
        for (component, student) in components.iter_mut().zip(&tails) {
            component.log_peak += student.log_peak_ratio();
        }
        Ok(Self {
            tails,
            cut,
            size,
            width,
            origin,
            components,
        })
    }

    /// The number of features (1, x, v).
    pub fn features(&self) -> usize {
        1 + self.size.latent()
    }
}

impl Whitened {
    fn new(component: &Component, centre: Aligned) -> Result<Self, Error> {
        let (width, bands, observed) = (centre.len(), component.b.len(), component.c.len());
        let mut columns = vec![0.0; width * (2 + observed)];
        let (scale, slopes) = columns.split_at_mut(width);
        for (scale, variance) in scale.iter_mut().zip(component.sigma.variances()) {
            *scale = variance.sqrt().recip();
        }
        let (offset, of_x) = slopes.split_at_mut(width);
        let whitener = component.gamma.whitener();
        set_products(offset, -1.0, scale, &centre);
        for (l, slope) in of_x.chunks_exact_mut(width).enumerate() {
            set_products(slope, -1.0, scale, &component.a[l * bands..][..bands]);
            slope[bands + 1..][..observed].copy_from_slice(whitener.col_as_slice(l));
            vecmath::add_scaled(offset, -centre[bands + 1 + l], slope);
        }

        let hidden = component.loadings().ncols();
        let mut factors = Aligned::zeros(width * hidden);
        let mut log_det = component.gamma.log_det() + component.sigma.log_det();
        if hidden > 0 {
            let mut white = Mat::zeros(bands, hidden);
            for (h, loading) in component.a.chunks_exact(bands).skip(observed).enumerate() {
                set_products(white.col_as_slice_mut(h), 1.0, scale, loading);
            }
            let root = factor_precision_root(white.as_ref())?;
            log_det += dense::cholesky_log_det(root.as_ref());
            let gain = dense::product(
                white.as_ref(),
                dense::invert_lower(root.as_ref()).transpose(),
            );
            for (h, factor) in factors.chunks_exact_mut(width).enumerate() {
                set_products(factor, 1.0, scale, gain.col_as_slice(h));
            }
            let slopes = MatRef::from_column_major_slice(slopes, width, 1 + observed);
            let tail = MatMut::from_column_major_slice_mut(&mut factors, width, hidden);
            let (tail, slopes) = (
                tail.subrows_mut(bands, 1 + observed),
                slopes.subrows(0, bands),
            );
            dense::multiply(tail, Accum::Replace, slopes.transpose(), gain.as_ref(), 1.0);
        }

        let mut affine = Aligned::zeros(columns.len());
        for (i, column) in columns.chunks_exact(width).enumerate() {
            let places = affine.as_chunks_mut::<WIDE>().0[i..].iter_mut();
            for (place, part) in places.step_by(2 + observed).zip(column.as_chunks().0) {
                *place = *part;
            }
        }
        Ok(Self {
            log_peak: component.weight.ln()
                - 0.5 * (log_det + (observed + bands) as f64 * TAU.ln()),
            affine,
            factors,
            centre,
        })
    }

    /// The scale, then each slope, as columns.
    pub fn affine_columns(&self) -> Mat<f64> {
        let (width, count) = (self.centre.len(), self.affine.len() / self.centre.len());
        let mut columns = Mat::zeros(width, count);
        for (at, part) in self.affine.chunks_exact(WIDE).enumerate() {
            columns.col_as_slice_mut(at % count)[at / count * WIDE..][..WIDE].copy_from_slice(part);
        }
        columns
    }

    /// The vectors that give v, as columns.
    pub fn factor_columns(&self) -> MatRef<'_, f64> {
        let width = self.centre.len();
        MatRef::from_column_major_slice(&self.factors, width, self.factors.len() / width)
    }
}

/// `out = factor · a ∘ b`, as far as the shortest goes.
pub(super) fn set_products(out: &mut [f64], factor: f64, a: &[f64], b: &[f64]) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = factor * a * b;
    }
}
