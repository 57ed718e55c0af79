//! The regression of y on x within one group of samples.

mod factors;

use covariance::{CovarianceKind, Pattern, ScatterSum};
use faer::{Accum, Mat};
use vecmath::dense;

pub(crate) use factors::{Spectrum, choose_hidden};

use crate::Rows;
use crate::maximisation::{Moments, Regression};

pub(crate) struct LocalFit {
    pub moments: Moments,
    pub regression: Regression,
    /// Each member's (x, y) less the mean, times the root of its share of the group.
    deviations: Mat<f64>,
}

impl LocalFit {
    /// Of the `members`, each a sample's number and weight.
    pub fn new(
        rows: &Rows,
        members: &[(usize, f64)],
        pattern: Pattern,
        negligible: &[f64],
    ) -> Self {
        let (observed, bands) = (rows.x().nrows(), rows.y().nrows());
        let count: f64 = members.iter().map(|(_, weight)| weight).sum();
        // Measured from one member, a constant column is exactly zero.
        let origin = <[_; 2]>::from(rows.sample(members[0].0)).concat();
        let mut deviations = Mat::zeros(observed + bands, members.len());
        let mut mean = vec![0.0; observed + bands];
        for (i, &(sample, weight)) in members.iter().enumerate() {
            let (column, (x, y)) = (deviations.col_as_slice_mut(i), rows.sample(sample));
            column[..observed].copy_from_slice(x);
            column[observed..].copy_from_slice(y);
            vecmath::add_scaled(column, -1.0, &origin);
            vecmath::add_scaled(&mut mean, weight / count, column);
        }
        let mut squares = ScatterSum::zeros(pattern);
        for (i, (_, weight)) in members.iter().enumerate() {
            let (column, root) = (deviations.col_as_slice_mut(i), (weight / count).sqrt());
            for (value, mean) in column.iter_mut().zip(&mean) {
                *value = (*value - mean) * root;
            }
        }
        vecmath::add_scaled(&mut mean, 1.0, &origin);
        let (of_x, of_y) = deviations.as_ref().split_at_row(observed);
        squares.add_outer(1.0, of_y);
        let moments = Moments {
            count,
            mean,
            cross: dense::product(deviations.as_ref(), of_x.transpose()),
            squares,
            weights: None,
        };
        Self {
            regression: moments.regress(negligible),
            moments,
            deviations,
        }
    }

    /// The `rank` leading directions of the residuals, each band in units of its own spread
    /// unless the noise is isotropic. Those units are refined up to `refinements` times.
    pub fn spectrum(
        &self,
        rank: usize,
        refinements: usize,
        floors: &[f64],
        kind: CovarianceKind,
        seed: u64,
    ) -> Spectrum {
        let scatter = &self.regression.residual;
        let mut variances: Vec<f64> = (0..floors.len())
            .map(|j| scatter.entry(j, j).max(floors[j]))
            .collect();
        if kind == CovarianceKind::Iso {
            variances = vec![variances.iter().sum::<f64>() / floors.len() as f64; floors.len()];
        }
        let (of_x, of_y) = self
            .deviations
            .as_ref()
            .split_at_row(self.regression.a.ncols());
        let mut residuals = of_y.to_owned();
        dense::multiply(
            residuals.as_mut(),
            Accum::Add,
            self.regression.a.as_ref(),
            of_x,
            -1.0,
        );
        let mut spectrum = Spectrum::new(&residuals, &variances, floors, rank, seed);
        if kind == CovarianceKind::Iso {
            return spectrum;
        }
        for _ in 0..refinements {
            match spectrum.own_variances(residuals.ncols(), rank, floors) {
                Some(variances) => {
                    spectrum = Spectrum::new(&residuals, &variances, floors, rank, seed)
                }
                None => break,
            }
        }
        spectrum
    }

    /// Moves the `hidden` leading directions out of the residuals and into the loadings.
    pub fn add_factors(&mut self, spectrum: &Spectrum, hidden: usize) {
        let (loadings, a) = (spectrum.loadings(hidden), &mut self.regression.a);
        let observed = a.ncols();
        a.resize_with(a.nrows(), observed + hidden, |j, l| {
            loadings[(j, l - observed)]
        });
        self.regression.residual.add_outer(-1.0, loadings.as_ref());
    }
}
