//! Fits a Student mixture to a weighted cloud: cut it into cells that look Gaussian, then soften
//! the cuts with EM. It needs no random start, and chooses the number of components itself.

use faer::{Mat, MatRef};
use vecmath::dense;

use super::points::{Moments, Points, positions};
use super::student::{Student, StudentMixture, jittered_cholesky};
use super::weights::effective_size;

/// Cutting a Gaussian in half and fitting each side raises the cross-entropy by 0.187. A cell is
/// cut when it loses clearly less than that.
const GAUSSIAN_CUT_LOSS: f64 = 0.15;
const EM_STEPS: usize = 2;

/// At most `max_components` components for points with logits. None, if the cloud is degenerate.
pub(crate) fn fit_mixture(
    points: &Points,
    weights: &[f64],
    max_components: usize,
) -> StudentMixture {
    let dim = points.dim() / 2;
    let mut mixture = StudentMixture::uniform(dim);
    let Some(root) = Cell::new(points.clone(), weights.to_vec(), (0..dim).collect()) else {
        return mixture;
    };
    let mut cells = vec![root];
    while cells.len() < max_components {
        let gain = |index: &usize| cells[*index].cut.map_or(0.0, |cut| cut.gain);
        let best = (0..cells.len()).max_by(|a, b| gain(a).total_cmp(&gain(b)));
        let Some(best) = best.filter(|best| gain(best) > 0.0) else {
            break;
        };
        match cells[best].halves() {
            Some([low, high]) => {
                cells[best] = low;
                cells.push(high);
            }
            None => cells[best].cut = None,
        }
    }
    let parts = (cells.iter()).filter_map(|cell| fit_one(&cell.points, &cell.axes, &cell.weights));
    mixture.add(1.0, &parts.collect::<Vec<_>>());
    for _ in 0..if cells.len() > 1 { EM_STEPS } else { 0 } {
        mixture = em_step(&mixture, points, weights);
    }
    mixture
}

fn em_step(mixture: &StudentMixture, points: &Points, weights: &[f64]) -> StudentMixture {
    let mut shares = mixture.responsibilities(points);
    let parts = mixture.components.iter().enumerate();
    let parts = parts.filter_map(|(k, (_, component))| {
        let shares = shares.axis_mut(k);
        for (share, weight) in shares.iter_mut().zip(weights) {
            *share = if *share < 1e-30 { 0.0 } else { *share * weight };
        }
        fit_one(points, component.axes(), shares)
    });
    let mut next = StudentMixture::uniform(points.dim() / 2);
    next.add(1.0, &parts.collect::<Vec<_>>());
    next
}

fn fit_one(points: &Points, axes: &[usize], weights: &[f64]) -> Option<(f64, Student)> {
    let (count, dim) = (effective_size(weights), axes.len() as f64);
    if count < dim + 2.0 {
        return None;
    }
    let Moments {
        total,
        mean,
        mut covariance,
    } = points.moments_of(axes, weights);
    // A covariance from few points is too narrow in some direction.
    covariance *= faer::Scale(1.0 + (dim + 2.0) / count);
    let component = Student::new(axes.to_vec(), mean, covariance.as_ref())?;
    Some((total, component))
}

struct Cell {
    points: Points,
    weights: Vec<f64>,
    axes: Vec<usize>,
    cut: Option<Cut>,
}

#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    at: f64,
    gain: f64,
}

impl Cell {
    fn new(points: Points, weights: Vec<f64>, inherited_axes: Vec<usize>) -> Option<Self> {
        let moments = points.moments(&weights);
        let axes = most_gaussian_axes(&points, &weights, &moments, inherited_axes)?;
        let mut cell = Self {
            points,
            weights,
            axes,
            cut: None,
        };
        cell.cut = cell.best_cut(&moments);
        Some(cell)
    }

    fn best_cut(&self, moments: &Moments) -> Option<Cut> {
        let count = effective_size(&self.weights);
        if count < 2.0 * least_count(self.axes.len()) {
            return None;
        }
        let whole = cross_entropy(block(moments, &self.axes).as_ref(), count)?;
        let mut side = vec![0.0; self.weights.len()];
        let cuts = self.axes.iter().filter_map(|&axis| {
            let (at, mut gain) = (moments.mean[axis], whole + GAUSSIAN_CUT_LOSS);
            for low in [true, false] {
                let values = self.points.axis(axis).iter().zip(&self.weights);
                for (side, (&x, &weight)) in side.iter_mut().zip(values) {
                    *side = if (x < at) == low { weight } else { 0.0 };
                }
                let half = self.points.moments_of(&self.axes, &side);
                let share = half.total / moments.total;
                let entropy = cross_entropy(half.covariance.as_ref(), effective_size(&side))?;
                gain -= share * (entropy - share.ln());
            }
            gain *= moments.total;
            Some(Cut { axis, at, gain })
        });
        cuts.max_by(|a, b| a.gain.total_cmp(&b.gain))
    }

    fn halves(&self) -> Option<[Self; 2]> {
        let Cut { axis, at, .. } = self.cut?;
        let half = |low: bool| {
            let members = positions(self.points.axis(axis).iter().map(|&x| (x < at) == low));
            let weights = members.iter().map(|&index| self.weights[index]).collect();
            Self::new(self.points.select(&members), weights, self.axes.clone())
        };
        Some([half(true)?, half(false)?])
    }
}

/// The fewest effective points that make a cell.
fn least_count(dim: usize) -> f64 {
    (2 * dim + 6) as f64
}

/// What a Gaussian fitted to `count` points would score on fresh ones, up to a constant.
fn cross_entropy(covariance: MatRef<f64>, count: f64) -> Option<f64> {
    let dim = covariance.nrows() as f64;
    let overfit = dim * (dim + 3.0) / 2.0 / (count - dim - 2.0);
    let enough = count >= least_count(covariance.nrows());
    enough.then(|| Some(log_volume(covariance)? + overfit))?
}

fn log_volume(covariance: MatRef<f64>) -> Option<f64> {
    Some(0.5 * dense::cholesky_log_det(jittered_cholesky(covariance)?.as_ref()))
}

fn block(moments: &Moments, axes: &[usize]) -> Mat<f64> {
    let entry = |i: usize, j: usize| moments.covariance[(axes[i], axes[j])];
    Mat::from_fn(axes.len(), axes.len(), entry)
}

/// Takes each coordinate plain or through the logit, whichever a Gaussian fits better.
fn most_gaussian_axes(
    points: &Points,
    weights: &[f64],
    moments: &Moments,
    inherited: Vec<usize>,
) -> Option<Vec<usize>> {
    let dim = inherited.len();
    let mut slopes = vec![0.0; weights.len()];
    let mut log_slopes = vec![0.0; 2 * dim];
    for j in 0..dim {
        (slopes.iter_mut().zip(points.axis(j))).for_each(|(slope, x)| *slope = x * (1.0 - x));
        vecmath::ln_in_place(&mut slopes);
        log_slopes[dim + j] = vecmath::dot(&slopes, weights) / moments.total;
    }
    let entropy = |axes: &[usize]| {
        let stretch: f64 = axes.iter().map(|&axis| log_slopes[axis]).sum();
        let volume = log_volume(block(moments, axes).as_ref());
        volume.map_or(f64::INFINITY, |volume| volume + stretch)
    };
    let starts = [inherited, (0..dim).collect(), (dim..2 * dim).collect()];
    let starts = starts.into_iter().map(|axes| (entropy(&axes), axes));
    let (mut least, mut axes) = starts.min_by(|a, b| a.0.total_cmp(&b.0))?;
    for j in 0..dim {
        let before = axes[j];
        axes[j] = (before + dim) % (2 * dim);
        match entropy(&axes) {
            flipped if flipped < least => least = flipped,
            _ => axes[j] = before,
        }
    }
    least.is_finite().then_some(axes)
}
