//! Fits a Student mixture to weighted points: cut them into cells that look Gaussian, then soften
//! the cuts with a step of EM. It needs no random start, and chooses the number of components itself.

use std::cell::OnceCell;
use std::rc::Rc;

use super::basis::Basis;
use super::mixture::{Component, StudentMixture};
use super::student::Student;
use crate::draws::{Moments, Points, effective_size, positions};
use crate::small::Cholesky;

/// Cutting a Gaussian in half and fitting each side raises the cross-entropy by 0.187. A cell is
/// cut when it loses clearly less than that.
const GAUSSIAN_CUT_LOSS: f64 = 0.1;

/// In a proposal, how much longer than their cells the components are, and the long one's share.
const CELL_STRETCH: f64 = 1.15;
const WHOLE_STRETCH: f64 = 1.4;
const WHOLE_SHARE: f64 = 0.2;
const MAX_CLUSTERS: usize = 64;
/// EM leaves out the points of which a component has a smaller share.
const LEAST_SHARE: f64 = 1e-3;

#[derive(Clone, Copy)]
pub(crate) struct FitSize {
    /// The most components, unless the clusters need more.
    pub most: usize,
    /// How many separate clusters are known to be there.
    pub clusters: usize,
}

/// Components for points with logits. None, if the points are degenerate.
pub(crate) fn fit_mixture(points: &Points, weights: &[f64], size: FitSize) -> StudentMixture {
    grow(points, weights, size).0
}

/// [`fit_mixture`] as a proposal. A share goes to one long component over all the points, which
/// reaches the corners that no cell has seen yet.
pub(crate) fn fit_proposal(points: &Points, weights: &[f64], size: FitSize) -> StudentMixture {
    let (cells, whole) = grow(points, weights, size);
    let mut mixture = StudentMixture::uniform(points.dim() / 2);
    let parts: Vec<_> = cells
        .components
        .iter()
        .map(|(w, part)| (*w, Rc::new(part.stretched(CELL_STRETCH))))
        .collect();
    mixture.add(1.0 - WHOLE_SHARE, &parts);
    mixture.add(
        WHOLE_SHARE,
        whole
            .map(|whole| (1.0, Rc::new(whole.stretched(WHOLE_STRETCH))))
            .as_slice(),
    );
    mixture
}

/// The mixture, and the single component that it grew from.
fn grow(points: &Points, weights: &[f64], size: FitSize) -> (StudentMixture, Option<Rc<Student>>) {
    let mut cells = Vec::from_iter(Cell::new(points.clone(), weights.to_vec()));
    let whole = cells.first().map(|root| root.component.1.clone());
    let clusters = size.clusters.min(MAX_CLUSTERS);
    while cells.len() < size.most.max(2 * clusters) {
        let cuts =
            (cells.iter().enumerate()).filter_map(|(index, cell)| Some((index, cell.cut()?.gain)));
        let gainful = cuts
            .clone()
            .filter(|cut| cut.1 > 0.0)
            .max_by(|a, b| a.1.total_cmp(&b.1));
        // No single cut gains on a long row of clusters, so their number must force the first few.
        let weight = |cut: &(usize, f64)| cells[cut.0].component.0;
        let heaviest = cuts.max_by(|a, b| weight(a).total_cmp(&weight(b)));
        let Some((best, _)) = gainful.or(heaviest.filter(|_| cells.len() < clusters)) else {
            break;
        };
        match cells[best].halves() {
            Some([low, high]) => {
                cells[best] = low;
                cells.push(high);
            }
            None => cells[best].cut = OnceCell::from(None),
        }
    }
    let parts = cells.into_iter().map(|cell| cell.component);
    let mixture = StudentMixture::of(points.dim() / 2, parts.collect());
    match mixture.components.len() {
        0 | 1 => (mixture, whole),
        _ => (em_step(&mixture, points, weights), whole),
    }
}

fn em_step(mixture: &StudentMixture, points: &Points, weights: &[f64]) -> StudentMixture {
    let shares = mixture.responsibilities(points);
    let refit = |(k, (_, component)): (usize, &Component)| {
        let shares = shares.axis(k);
        let members = positions(shares.iter().map(|&share| share > LEAST_SHARE));
        let weights: Vec<f64> = members.iter().map(|&i| shares[i] * weights[i]).collect();
        let (basis, origin) = component.frame();
        let moments = basis
            .terms(&points.select(&members), origin)
            .moments(&weights);
        component_of(basis, origin, &moments, effective_size(&weights))
    };
    let parts = mixture.components.iter().enumerate().filter_map(refit);
    StudentMixture::of(points.dim() / 2, parts.collect())
}

/// The weight and the component for `count` effective points whose terms have these moments.
fn component_of(basis: &Basis, origin: &[f64], terms: &Moments, count: f64) -> Option<Component> {
    let spare = count - basis.n_terms() as f64 - 1.0;
    // A covariance from few points is too narrow in some direction.
    let inflation = (spare >= 2.0).then(|| (count + 1.0) / spare)?;
    let scale = Cholesky::new(basis.n_terms(), |i, j| inflation * terms.entry(i, j))?;
    let component = Student::new(basis.clone(), origin.to_vec(), &terms.mean, &scale);
    Some((terms.total, Rc::new(component)))
}

struct Cell {
    points: Points,
    weights: Vec<f64>,
    component: Component,
    /// The points' terms in the component's basis, and their moments.
    terms: (Points, Moments),
    /// Sought only if the mixture may still grow.
    cut: OnceCell<Option<Cut>>,
}

#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    at: f64,
    gain: f64,
}

impl Cell {
    fn new(points: Points, weights: Vec<f64>) -> Option<Self> {
        let (moments, count) = (points.moments(&weights), effective_size(&weights));
        let basis = Basis::choose(&points, &weights, &moments, count)?;
        let origin = basis.origin(&moments);
        let terms = basis.terms(&points, &origin);
        let whole = terms.moments(&weights);
        Some(Self {
            component: component_of(&basis, &origin, &whole, count)?,
            terms: (terms, whole),
            cut: OnceCell::new(),
            points,
            weights,
        })
    }

    fn cut(&self) -> Option<Cut> {
        let ((basis, origin), (terms, whole)) = (self.component.1.frame(), &self.terms);
        *(self.cut).get_or_init(|| best_cut(basis, origin, terms, &self.weights, whole))
    }

    fn halves(&self) -> Option<[Self; 2]> {
        let Cut { axis, at, .. } = self.cut()?;
        let half = |low: bool| {
            let members = positions(self.points.axis(axis).iter().map(|&x| (x < at) == low));
            let weights = members.iter().map(|&index| self.weights[index]).collect();
            Self::new(self.points.select(&members), weights)
        };
        Some([half(true)?, half(false)?])
    }
}

/// Of one cut across each coordinate, the one that gains most.
fn best_cut(
    basis: &Basis,
    origin: &[f64],
    terms: &Points,
    weights: &[f64],
    whole: &Moments,
) -> Option<Cut> {
    let count = effective_size(weights);
    if count < 2.0 * basis.least_count() {
        return None;
    }
    let entropy = |moments: &Moments, count| {
        let covariance = Cholesky::new(terms.dim(), |i, j| moments.entry(i, j))?;
        basis.cross_entropy(&covariance, count)
    };
    let uncut = entropy(whole, count)? + GAUSSIAN_CUT_LOSS;
    let mut sides = [vec![0.0; weights.len()], vec![0.0; weights.len()]];
    let cuts = (0..origin.len()).filter_map(|position| {
        let term = basis.term_of(position);
        let values = terms.axis(term);
        (sides[0].iter_mut().zip(values)).for_each(|(cube, x)| *cube = x * x * x);
        // Between two clusters of any weights, this is the midpoint.
        let skewed =
            vecmath::dot(&sides[0], weights) / (2.0 * whole.total * whole.entry(term, term));
        let at = [skewed, skewed / 3.0, 0.0].into_iter().find(|&at| {
            let [low, high] = &mut sides;
            for (((low, high), &x), &weight) in low.iter_mut().zip(high).zip(values).zip(weights) {
                (*low, *high) = if x < at { (weight, 0.0) } else { (0.0, weight) };
            }
            sides
                .iter()
                .all(|side| effective_size(side) >= basis.least_count())
        })?;
        let loss = |half: &Moments, side: &[f64]| {
            let share = half.total / whole.total;
            Some(share * (entropy(half, effective_size(side))? - share.ln()))
        };
        let [low, high] = &sides;
        let low_moments = terms.moments(low);
        // Rounding can spoil the difference where a cluster is very narrow.
        let high_loss =
            loss(&whole.without(&low_moments), high).or_else(|| loss(&terms.moments(high), high));
        let gain = uncut - loss(&low_moments, low)? - high_loss?;
        Some(Cut {
            axis: basis.axes[position],
            at: origin[position] + at,
            gain: gain * whole.total,
        })
    });
    cuts.max_by(|a, b| a.gain.total_cmp(&b.gain))
}
