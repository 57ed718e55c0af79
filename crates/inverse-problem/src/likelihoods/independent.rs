//! What likelihoods with independent bands share: the loops over bands and vectors of points.

use std::sync::OnceLock;

use faer::{MatMut, MatRef};
use run_control::Stream;
use vecmath::{LANES, Simd, Vector, ln, with_simd};

use crate::checks::require_count;
use crate::{Error, Row, RowLikelihood};

/// Bands that share one logarithm. Their factors' product must stay in range.
const GROUP: usize = 8;

/// The likelihood of one band of one observation: ln p = constant − cost − power · ln(factor).
///
/// Factors are multiplied before the logarithm is taken, which spares most logarithms.
pub(super) trait Term: Send + Sync {
    /// Whether there is a factor.
    const HAS_FACTOR: bool = false;

    /// The cost and the factor at predictions `f`.
    fn parts<S: Simd>(&self, simd: S, f: S::F64) -> (S::F64, S::F64);

    /// The same for all bands of an observation.
    fn power(&self) -> f64 {
        0.0
    }

    /// The prediction at which the likelihood is greatest.
    fn peak(&self) -> f64;

    /// The deviance residual, given the peak and the cost there.
    #[inline(always)]
    fn residual<S: Simd>(&self, simd: S, f: S::F64, [peak, least]: [f64; 2]) -> S::F64 {
        let size = ((self.cost(simd, f) - least).abs() * 2.0).sqrt();
        (-size).keep(f.lt(simd.splat(peak)), size)
    }

    /// −Φ⁻¹ of the distribution function at the measured value, if the residual is not that.
    fn normal_score(&self, f: f64, rng: &mut Stream) -> Option<f64> {
        let _ = (f, rng);
        None
    }

    /// The cost, with the factor's part.
    #[inline(always)]
    fn cost<S: Simd>(&self, simd: S, f: S::F64) -> S::F64 {
        let (cost, factor) = self.parts(simd, f);
        match Self::HAS_FACTOR {
            true => ln(simd, factor) * self.power() + cost,
            false => cost,
        }
    }
}

/// The prediction between two others at which a term's cost is least, where it has one minimum.
pub(super) fn least_cost(term: &impl Term, [mut low, mut high]: [f64; 2]) -> f64 {
    // Each round keeps two ninths of the interval.
    const ROUNDS: usize = 12;
    with_simd!(|simd| for _ in 0..ROUNDS {
        let step = (high - low) / (LANES + 1) as f64;
        let grid: [f64; LANES] = std::array::from_fn(|i| low + (i + 1) as f64 * step);
        let costs = term.cost(simd, simd.vector(grid)).to_array();
        let best = (1..LANES).fold(0, |best, i| if costs[i] < costs[best] { i } else { best });
        (low, high) = (grid[best] - step, grid[best] + step);
    });
    0.5 * (low + high)
}

pub(super) struct Independent<T> {
    /// Each band that is not missing, and its term.
    terms: Vec<(usize, T)>,
    n_bands: usize,
    constant: f64,
    /// Each term's peak, and its cost there. Plain sampling never needs them.
    peaks: OnceLock<Vec<[f64; 2]>>,
}

impl<T: Term + 'static> Independent<T> {
    /// `term` gives each band's term and constant. One that is not finite means a level of zero.
    pub fn boxed(
        row: &Row,
        term: impl Fn(&crate::Band) -> (T, f64),
    ) -> Result<Box<dyn RowLikelihood>, Error> {
        let mut constant = 0.0;
        let terms = row.bands.iter().map(|band| {
            let (term, own) = term(band);
            constant += own;
            (band.index, term)
        });
        let terms = terms.collect();
        if !constant.is_finite() {
            return Err(Error::NoiseNeeded);
        }
        Ok(Box::new(Self {
            terms,
            n_bands: row.n_bands,
            constant,
            peaks: OnceLock::new(),
        }))
    }
}

impl<T: Term> Independent<T> {
    fn peaks(&self) -> &[[f64; 2]] {
        self.peaks.get_or_init(|| {
            let mut peaks: Vec<_> =
                (self.terms.iter().map(|(_, term)| [term.peak(), 0.0])).collect();
            with_simd!(
                |simd| for ((_, term), peak) in self.terms.iter().zip(&mut peaks) {
                    peak[1] = term.cost(simd, simd.splat(peak[0])).to_array()[0];
                }
            );
            peaks
        })
    }
}

/// Lends `work` the matrix with contiguous columns: itself, or a copy.
fn with_columns<R>(matrix: MatRef<f64>, work: impl FnOnce(MatRef<f64>) -> R) -> R {
    match matrix.row_stride() {
        1 => work(matrix),
        _ => work(matrix.to_owned().as_ref()),
    }
}

#[inline(always)]
fn column<'a>(matrix: MatRef<'a, f64>, index: usize) -> &'a [f64] {
    let column = matrix.col(index).try_as_col_major();
    column.expect("contiguous columns").as_slice()
}

pub(super) fn check_shape(predicted: MatRef<f64>, bands: usize, out: &[f64]) -> Result<(), Error> {
    require_count("bands in each prediction", bands, predicted.ncols())?;
    require_count("predictions", out.len(), predicted.nrows())
}

/// Turns costs into log-likelihoods, with −∞ for all that are not finite.
pub(super) fn subtract_from(constant: f64, costs: &mut [f64]) {
    for cost in costs {
        *cost = if cost.is_finite() {
            constant - *cost
        } else {
            f64::NEG_INFINITY
        };
    }
}

#[inline(always)]
fn add_costs<S: Simd, T: Term>(simd: S, group: &[(usize, T)], f: MatRef<f64>, out: &mut [f64]) {
    let mut columns = [&[][..]; GROUP];
    for (slot, (band, _)) in columns.iter_mut().zip(group) {
        *slot = column(f, *band);
    }
    for (chunk, out) in out.chunks_mut(LANES).enumerate() {
        let (mut sum, mut product) = (simd.load_partial(out, 0.0), simd.splat(1.0));
        for ((_, term), column) in group.iter().zip(columns) {
            let f = simd.load_partial(&column[chunk * LANES..], 0.5);
            let (cost, factor) = term.parts(simd, f);
            sum += cost;
            product *= factor;
        }
        if T::HAS_FACTOR {
            sum += ln(simd, product) * group[0].1.power();
        }
        sum.store_partial(out);
    }
}

impl<T: Term> RowLikelihood for Independent<T> {
    fn log_likelihood(&self, predicted: MatRef<f64>, out: &mut [f64]) -> Result<(), Error> {
        check_shape(predicted, self.n_bands, out)?;
        out.fill(0.0);
        with_columns(predicted, |predicted| {
            with_simd!(|simd| for group in self.terms.chunks(GROUP) {
                add_costs(simd, group, predicted, out);
            });
        });
        subtract_from(self.constant, out);
        Ok(())
    }

    fn saturated(&self) -> Option<f64> {
        Some(self.constant - self.peaks().iter().map(|[_, cost]| cost).sum::<f64>())
    }

    fn has_residuals(&self) -> bool {
        true
    }

    fn residuals(&self, predicted: MatRef<f64>, mut out: MatMut<f64>) {
        let (peaks, mut spare) = (self.peaks(), Vec::new());
        with_columns(predicted, |predicted| {
            with_simd!(
                |simd| for (place, (band, term)) in self.terms.iter().enumerate() {
                    let values = match out.as_mut().col_mut(place).try_as_col_major_mut() {
                        Some(column) => column.as_slice_mut(),
                        None => {
                            spare.resize(predicted.nrows(), 0.0);
                            &mut spare
                        }
                    };
                    for (out, f) in values
                        .chunks_mut(LANES)
                        .zip(column(predicted, *band).chunks(LANES))
                    {
                        (term.residual(simd, simd.load_partial(f, 0.5), peaks[place]))
                            .store_partial(out);
                    }
                    for (point, &value) in spare.iter().enumerate() {
                        out[(point, place)] = value;
                    }
                }
            );
        });
    }

    fn normal_scores(&self, predicted: &[f64], rng: &mut Stream, out: &mut [f64]) {
        self.residuals(
            MatRef::from_column_major_slice(predicted, 1, self.n_bands),
            MatMut::from_column_major_slice_mut(out, 1, self.terms.len()),
        );
        for ((band, term), out) in self
            .terms
            .iter()
            .zip(out)
            .filter(|(_, out)| out.is_finite())
        {
            let score = term.normal_score(predicted[*band], rng);
            // Where the tail underflows, the residual is near enough.
            *out = score.filter(|score| score.is_finite()).unwrap_or(*out);
        }
    }
}
