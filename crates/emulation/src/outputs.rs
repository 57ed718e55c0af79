//! The model's outputs as a few principal components, in units of the noise.

use faer::{Mat, MatRef};
use vecmath::dense::{product, symmetric_eigen};

use crate::error::Error;

/// The root mean square, in noise levels over all bands, that the components may leave out.
pub(crate) const LEFT_OUT: f64 = 0.02;
const MOST_COMPONENTS: usize = 64;

/// How one band is emulated: as asinh(y / `knee`), which is linear up to the knee and a logarithm
/// beyond it. So values far above any observation's do not swamp the rest.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BandScale {
    pub knee: f64,
    /// The noise's sd on that scale; 0 if the likelihood does not tell.
    pub sd: f64,
}

pub(crate) struct Outputs {
    knees: Vec<f64>,
    means: Vec<f64>,
    /// From scores to bands (K, D), before the mean and the sinh.
    basis: Mat<f64>,
}

impl Outputs {
    /// The components of values (n, D), with their scores (n, K). A band with no scale is left out.
    pub fn new(
        values: MatRef<f64>,
        scales: &[Option<BandScale>],
        precisions: &[f64],
    ) -> Result<(Self, Mat<f64>), Error> {
        let (count, bands) = values.shape();
        let mut rows = Mat::from_fn(count, bands, |j, b| {
            scales[b].map_or(0.0, |scale| (values[(j, b)] / scale.knee).asinh())
        });
        let means = Vec::from_iter(
            rows.col_iter()
                .map(|band| band.iter().sum::<f64>() / count as f64),
        );
        let spreads = kernels::spreads(rows.transpose());
        let unit = |b: usize| {
            scales[b]
                .map(|scale| scale.sd)
                .filter(|&sd| sd > 0.0)
                .unwrap_or(1e-3 * spreads[b])
        };
        for (b, mean) in means.iter().enumerate() {
            rows.col_as_slice_mut(b)
                .iter_mut()
                .for_each(|value| *value = (*value - mean) / unit(b));
        }
        // What only far calls have is not worth a component.
        let total: f64 = precisions.iter().sum();
        let roots = Vec::from_iter(
            precisions
                .iter()
                .map(|precision| (precision * count as f64 / total).sqrt()),
        );
        let weighed = Mat::from_fn(count, bands, |j, b| rows[(j, b)] * roots[j]);
        let axes = principal_axes(weighed.as_ref(), LEFT_OUT, MOST_COMPONENTS)?;
        let basis = Mat::from_fn(axes.ncols(), bands, |k, b| axes[(b, k)] * unit(b));
        let knees = scales
            .iter()
            .map(|scale| scale.map_or(1.0, |scale| scale.knee))
            .collect();
        Ok((
            Self {
                knees,
                means,
                basis,
            },
            product(rows.as_ref(), axes.as_ref()),
        ))
    }

    /// The values (n, D) that have these scores (n, K).
    pub fn values(&self, scores: MatRef<f64>) -> Mat<f64> {
        let mut values = product(scores, self.basis.as_ref());
        for (b, (mean, knee)) in self.means.iter().zip(&self.knees).enumerate() {
            let band = values.col_as_slice_mut(b);
            band.iter_mut().for_each(|value| *value += mean);
            vecmath::exp_in_place(band);
            band.iter_mut()
                .for_each(|value| *value = 0.5 * knee * (*value - value.recip()));
        }
        values
    }

    /// How band `b` changes with score `k`, where its value is `value`.
    pub fn slope(&self, k: usize, b: usize, value: f64) -> f64 {
        self.basis[(k, b)] * value.hypot(self.knees[b])
    }
}

/// At most `most` orthonormal columns that leave out of the rows a root mean square under `rest`.
/// There are none if the rows are that small already.
pub(crate) fn principal_axes(rows: MatRef<f64>, rest: f64, most: usize) -> Result<Mat<f64>, Error> {
    let is_wide = rows.ncols() > rows.nrows();
    let tall = if is_wide { rows.transpose() } else { rows };
    let (values, vectors) = symmetric_eigen(product(tall.transpose(), tall).as_ref())
        .ok_or(sparse_gp::Error::Indefinite)?;
    // Under the first term, eigenvalues are rounding error.
    let allowed = (1e-15 * values.last().unwrap_or(&0.0)).max(rest * rest * rows.nrows() as f64);
    let sums = values.iter().scan(0.0, |sum, value| {
        *sum += value.max(0.0);
        Some(*sum)
    });
    let count = sums.filter(|&sum| sum > allowed).count().min(most);
    let place = |k: usize| values.len() - 1 - k;
    let scale = |k: usize| {
        if is_wide {
            values[place(k)].sqrt()
        } else {
            1.0
        }
    };
    let leading = Mat::from_fn(values.len(), count, |i, k| {
        vectors[(i, place(k))] / scale(k)
    });
    Ok(if is_wide {
        product(tall, leading.as_ref())
    } else {
        leading
    })
}
