//! The nearest centre, in Euclidean distance or in a kernel's.

use std::borrow::Cow;

use faer::{Mat, MatRef};
use kernels::{Kernel, Radial};
use kmeans::{Nearest, NearestCentres};

use crate::points::{Points, Scale, variances};

/// The most kernel values that are held at once.
const BLOCK_VALUES: usize = 1 << 16;

/// A squared distance: ‖x − z‖², or with a kernel k(x, x) + k(z, z) − 2 k(x, z).
pub(super) struct Metric<'a> {
    kernel: Option<&'a dyn Kernel>,
    radial: Option<Radial<'a>>,
    variance: f64,
}

impl<'a> Metric<'a> {
    pub(super) fn new(kernel: Option<&'a dyn Kernel>) -> Self {
        let radial = kernel.and_then(Kernel::radial);
        let variance = radial.as_ref().map_or(0.0, |radial| radial.at(0.0));
        Self {
            kernel,
            radial,
            variance,
        }
    }

    /// Turns a Euclidean distance in lengthscales into this one.
    #[inline]
    fn measure(&self, mut nearest: Nearest) -> Nearest {
        if let (Some(radial), true) = (&self.radial, nearest.squared_distance.is_finite()) {
            nearest.squared_distance =
                2.0 * (self.variance - radial.at(nearest.squared_distance)).max(0.0);
        }
        nearest
    }
}

/// A copy of the centres that can be searched.
#[derive(Clone, Debug)]
pub(super) enum Search {
    /// The nearest centre is the nearest in Euclidean distance, after any change of units.
    Euclidean {
        scale: Option<Scale>,
        centres: NearestCentres,
    },
    /// Any other kernel is evaluated. A hidden centre has an infinite variance.
    Evaluated {
        centres: Points,
        variances: Vec<f64>,
    },
}

impl Search {
    pub(super) fn new(metric: &Metric<'_>, centres: &Points) -> Self {
        let euclidean = |centres: &Points| NearestCentres::from_centres(centres.view());
        let Some(kernel) = metric.kernel else {
            return Self::Euclidean {
                scale: None,
                centres: euclidean(centres),
            };
        };
        match Scale::of(kernel, centres.dimension()) {
            Some(scale) => Self::Euclidean {
                centres: euclidean(&centres.scaled(&scale)),
                scale: Some(scale),
            },
            None => Self::Evaluated {
                variances: variances(kernel, centres.view()),
                centres: centres.clone(),
            },
        }
    }

    /// Whether a mean of points is close to them, as it need not be for a periodic kernel.
    pub(super) fn suits_means(&self) -> bool {
        matches!(self, Self::Euclidean { .. })
    }

    /// Moves a centre, or adds one if `index` is the number of centres.
    pub(super) fn set(&mut self, metric: &Metric<'_>, index: usize, point: &[f64]) {
        match self {
            Self::Euclidean { scale, centres } => {
                let point = in_units(scale.as_ref(), point);
                if index < centres.len() {
                    centres.set(index, &point)
                } else {
                    centres.push(&point)
                }
            }
            Self::Evaluated { centres, variances } => {
                if index == variances.len() {
                    centres.push(point);
                    variances.push(0.0);
                }
                centres.get_mut(index).copy_from_slice(point);
                variances[index] = metric
                    .kernel
                    .map_or(0.0, |kernel| kernel.value(point, point));
            }
        }
    }

    /// Catches up with the centres that have `moved`, a list that may repeat them.
    pub(super) fn refresh(&mut self, metric: &Metric<'_>, centres: &Points, moved: &[usize]) {
        if moved.len() < centres.len() {
            moved
                .iter()
                .for_each(|&index| self.set(metric, index, centres.get(index)));
        } else {
            centres
                .iter()
                .enumerate()
                .for_each(|(index, centre)| self.set(metric, index, centre));
        }
    }

    /// Puts a centre infinitely far from everything, until it is [`set`](Self::set) again.
    pub(super) fn hide(&mut self, index: usize) {
        match self {
            Self::Euclidean { centres, .. } => {
                centres.set(index, &vec![f64::MAX; centres.centre(index).len()]);
            }
            Self::Evaluated { variances, .. } => variances[index] = f64::INFINITY,
        }
    }

    /// For each centre, the nearest of the others. `own` are the centres.
    pub(super) fn nearest_others(&mut self, metric: &Metric<'_>, own: &Points) -> Vec<Nearest> {
        if let Self::Euclidean { centres, .. } = self {
            let found = centres.nearest_others().into_iter();
            return found.map(|nearest| metric.measure(nearest)).collect();
        }
        let other = |(index, point)| self.nearest_other(metric, index, point);
        own.iter().enumerate().map(other).collect()
    }

    /// The nearest of the others to the centre with this index, which is at `point`.
    pub(super) fn nearest_other(
        &mut self,
        metric: &Metric<'_>,
        index: usize,
        point: &[f64],
    ) -> Nearest {
        self.hide(index);
        let nearest = self.nearest_from(metric, 0, point);
        self.set(metric, index, point);
        nearest
    }

    /// The nearest of the centres from number `first` on, and perhaps of others.
    pub(super) fn nearest_from(&self, metric: &Metric<'_>, first: usize, point: &[f64]) -> Nearest {
        match self {
            Self::Euclidean { scale, centres } => {
                metric.measure(centres.nearest_from(first, &in_units(scale.as_ref(), point)))
            }
            Self::Evaluated { .. } => self.evaluate(
                metric,
                MatRef::from_column_major_slice(point, point.len(), 1),
            )[0],
        }
    }

    pub(super) fn nearest_each(&self, metric: &Metric<'_>, points: &Points) -> Vec<Nearest> {
        match self {
            Self::Euclidean {
                scale: None,
                centres,
            } => centres.nearest_each(points.view()),
            Self::Euclidean {
                scale: Some(scale),
                centres,
            } => {
                let found = centres.nearest_each(points.scaled(scale).view());
                found
                    .into_iter()
                    .map(|nearest| metric.measure(nearest))
                    .collect()
            }
            Self::Evaluated { .. } => self.evaluate(metric, points.view()),
        }
    }

    fn evaluate(&self, metric: &Metric<'_>, points: MatRef<'_, f64>) -> Vec<Nearest> {
        let (
            Self::Evaluated {
                centres,
                variances: of_centres,
            },
            Some(kernel),
        ) = (self, metric.kernel)
        else {
            unreachable!("only a search with a kernel evaluates it");
        };
        let (prepared, of_points) = (kernel.prepare(centres.view()), variances(kernel, points));
        let width = (BLOCK_VALUES / centres.len().max(1)).clamp(1, points.ncols().max(1));
        let mut values = Mat::zeros(centres.len(), width);
        let mut found = Vec::with_capacity(points.ncols());
        for of_points in of_points.chunks(width) {
            let some = points.subcols(found.len(), of_points.len());
            prepared.block(0, some, values.subcols_mut(0, of_points.len()));
            for (j, of_point) in of_points.iter().enumerate() {
                let mut best = Nearest {
                    index: 0,
                    squared_distance: f64::INFINITY,
                };
                for (index, (of_centre, value)) in
                    of_centres.iter().zip(values.col_as_slice(j)).enumerate()
                {
                    let squared_distance = of_point + of_centre - 2.0 * value;
                    if squared_distance < best.squared_distance {
                        best = Nearest {
                            index,
                            squared_distance,
                        };
                    }
                }
                // Less than this is the rounding of a point's distance from itself.
                if best.squared_distance < 1e-13 * of_point {
                    best.squared_distance = 0.0;
                }
                found.push(best);
            }
        }
        found
    }
}

fn in_units<'a>(scale: Option<&Scale>, point: &'a [f64]) -> Cow<'a, [f64]> {
    let mut point = Cow::from(point);
    if let Some(scale) = scale {
        scale.apply(point.to_mut());
    }
    point
}
