//! The E step: one pass that weighs every sample and gathers the M step's sums.

mod sums;

use covariance::Covariance;
use faer::{Accum, Mat, MatRef};
use run_control::{Observer, Silent};
use vecmath::dense;

pub(crate) use sums::Layout;
pub use sums::Sums;

use crate::data::{check_finite, check_shapes};
use crate::{Error, Gllim};

/// A model made ready for passes over data.
pub struct Expectation {
    layout: Layout,
    model: Gllim,
}

impl Layout {
    pub(crate) fn of<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Self {
        let mut fingerprint = 0u64;
        for component in model.components() {
            let noise = component.sigma.entry(0, 0);
            for value in component
                .c
                .iter()
                .chain([&component.weight, &component.b[0], &noise])
            {
                fingerprint = (fingerprint ^ value.to_bits()).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
        }
        Self {
            size: model.dimensions(),
            dense_noise: !S::kind(&model.sigma_structure()).is_diagonal(),
            fingerprint: (fingerprint >> 32) as u32,
        }
    }
}

impl Expectation {
    /// Factors the model once, for any number of chunks.
    pub fn new<G: Covariance, S: Covariance>(model: &Gllim<G, S>) -> Result<Self, Error> {
        Ok(Self {
            layout: Layout::of(model),
            model: Gllim::from_parameters(&model.parameters())?,
        })
    }

    /// The sums of no samples.
    pub fn no_sums(&self) -> Sums {
        Sums::zeros(self.layout)
    }

    /// The sums of these samples.
    pub fn sums(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Sums, Error> {
        Ok(self.pass(x, y, observer)?.0)
    }

    /// ln p(x, y) of each sample.
    pub fn log_likelihood(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<Vec<f64>, Error> {
        Ok(self.pass(x, y, observer)?.1)
    }

    fn pass(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        observer: &dyn Observer,
    ) -> Result<(Sums, Vec<f64>), Error> {
        let size = self.layout.size;
        let (l, h, d, p) = (size.observed, size.hidden, size.bands, 1 + size.latent());
        check_shapes(x, y, l, d)?;
        check_finite(x, y, 0)?;
        let block = |range: std::ops::Range<usize>| {
            observer.check()?;
            let n = range.len();
            let (x, y) = (x.subcols(range.start, n), y.subcols(range.start, n));
            let mut logs = vec![vec![0.0; size.components]; n];
            let mut all = Vec::new();
            for (k, c) in self.model.components().iter().enumerate() {
                let mean = c.mean_y();
                let mut dx = Mat::from_fn(l, n, |j, i| x[(j, i)] - c.c[j]);
                let mut e = Mat::from_fn(d, n, |j, i| y[(j, i)] - mean[j]);
                let mut f = Mat::<f64>::ones(p + d, n);
                f.subrows_mut(1, l).copy_from(&dx);
                f.subrows_mut(p, d).copy_from(&e);
                dense::multiply(e.as_mut(), Accum::Add, c.slopes(), dx.as_ref(), -1.0);
                c.sigma.whiten(e.as_mut());
                c.gamma.whiten(dx.as_mut());
                let mut g = c.loadings().to_owned();
                c.sigma.whiten(g.as_mut());
                let mut m = Mat::<f64>::identity(h, h);
                dense::multiply(m.as_mut(), Accum::Add, g.transpose(), g.as_ref(), 1.0);
                dense::cholesky_in_place(m.as_mut()).map_err(|_| Error::Likelihood)?;
                let mut v = dense::product(g.transpose(), e.as_ref());
                dense::solve_lower(m.as_ref(), v.as_mut());
                f.subrows_mut(1 + l, h).copy_from(&v);
                let log_det =
                    c.gamma.log_det() + c.sigma.log_det() + dense::cholesky_log_det(m.as_ref());
                let constant =
                    c.weight.ln() - 0.5 * (log_det + (l + d) as f64 * std::f64::consts::TAU.ln());
                for (i, logs) in logs.iter_mut().enumerate() {
                    let norm = |m: &Mat<f64>| m.col_as_slice(i).iter().map(|v| v * v).sum::<f64>();
                    logs[k] = constant - 0.5 * (norm(&dx) + norm(&e) - norm(&v));
                }
                all.push(f);
            }
            let each: Vec<f64> = logs
                .iter_mut()
                .map(|logs| vecmath::softmax_in_place(logs))
                .collect();
            let mut sums = self.no_sums();
            (sums.samples, sums.log_likelihood) = (n, each.iter().sum());
            for (k, f) in all.iter().enumerate() {
                let weighted = Mat::from_fn(p + d, n, |j, i| f[(j, i)] * logs[i][k]);
                let (cross, mut squares) = sums.component_mut(k);
                dense::multiply(
                    cross,
                    Accum::Replace,
                    weighted.as_ref(),
                    f.subrows(0, p).transpose(),
                    1.0,
                );
                if self.layout.dense_noise {
                    dense::multiply_lower(
                        squares,
                        Accum::Replace,
                        weighted.subrows(p, d),
                        f.subrows(p, d).transpose(),
                        1.0,
                    );
                } else {
                    for j in 0..d {
                        squares[(j, 0)] =
                            (0..n).map(|i| weighted[(p + j, i)] * f[(p + j, i)]).sum();
                    }
                }
            }
            Ok((sums, each))
        };
        run_control::reduce_blocks(x.ncols(), 128, block, |mut left, right| {
            left.0.add(&right.0).expect("one model");
            left.1.extend(right.1);
            left
        })
    }
}

impl<G: Covariance, S: Covariance> Gllim<G, S> {
    /// One pass of EM over a chunk of x (L_t, n) and y (D, n), which may be empty.
    pub fn sums(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<Sums, Error> {
        Expectation::new(self)?.sums(x, y, &Silent)
    }

    /// ln p(x, y) of each sample.
    pub fn log_likelihood(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<Vec<f64>, Error> {
        Expectation::new(self)?.log_likelihood(x, y, &Silent)
    }

    /// The Bayesian information criterion, −2 ln p(data) + (free parameters) ln N. Lower is better.
    pub fn bic(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<f64, Error> {
        let each = self.log_likelihood(x, y)?;
        if each.is_empty() {
            return Err(Error::Empty("samples"));
        }
        Ok(self.bic_of(each.iter().sum(), each.len()))
    }

    pub(crate) fn bic_of(&self, log_likelihood: f64, samples: usize) -> f64 {
        self.n_parameters() as f64 * (samples as f64).ln() - 2.0 * log_likelihood
    }
}
