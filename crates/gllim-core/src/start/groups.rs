//! The first sharing of samples among components.

use covariance::{CovarianceKind, Full};
use faer::{Mat, MatRef};
use gmm::{Em, Mixture};
use kmeans::{KMeans, NearestCentres};
use run_control::Observer;

use crate::error::{expect_len, require};
use crate::recipe::Recipe;
use crate::{Error, Rows, Start, Summary};

/// A sample with a smaller share in a component is left out of it.
const LEAST_WEIGHT: f64 = 1e-16;
/// A mixture weighs this many samples at a time.
const WEIGHED_SAMPLES: usize = 2048;
/// In a joint start, y varies this many times as much as x does, in all.
const JOINT_SHARE: f64 = 4.0;

/// The subsample's x, with every column at mean 0 and variance 1, and for a joint start its y too.
pub(super) struct Standardised {
    points: Mat<f64>,
    mean: Vec<f64>,
    scale: Vec<f64>,
}

impl Standardised {
    pub fn new(rows: &Rows, recipe: &Recipe, summary: &Summary) -> Result<Self, Error> {
        let ([mut mean, mean_y], [mut variances, mut of_y]) =
            (summary.means(), summary.variances()?);
        let observed = mean.len();
        if let Start::Joint { .. } = recipe.start {
            // Bands are weighed as Σ will weigh them.
            if recipe.sigma.kind == CovarianceKind::Iso {
                of_y = vec![of_y.iter().sum::<f64>() / of_y.len() as f64; of_y.len()];
            }
            let share = JOINT_SHARE * observed as f64 / of_y.len() as f64;
            variances.extend(of_y.iter().map(|variance| variance / share));
            mean.extend(mean_y);
        }
        let scale = |&variance: &f64| match variance > 0.0 {
            true => variance.sqrt().recip(),
            false => 0.0,
        };
        let scale: Vec<f64> = variances.iter().map(scale).collect();
        let mut points = Mat::zeros(mean.len(), rows.len());
        for n in 0..rows.len() {
            let (x, y) = rows.sample(n);
            let (out, units) = (points.col_as_slice_mut(n), mean.iter().zip(&scale));
            for ((out, value), (mean, scale)) in out.iter_mut().zip(x.iter().chain(y)).zip(units) {
                *out = (value - mean) * scale;
            }
        }
        Ok(Self {
            points,
            mean,
            scale,
        })
    }

    fn apply(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        Mat::from_fn(x.nrows(), x.ncols(), |j, i| {
            (x[(j, i)] - self.mean[j]) * self.scale[j]
        })
    }
}

/// One component's samples.
#[derive(Clone, Default)]
pub(super) struct Group {
    /// The total weight of its own samples.
    pub count: f64,
    /// The number and weight of each sample, borrowed ones included.
    pub members: Vec<(usize, f64)>,
}

pub(super) struct Groups(pub Vec<Group>);

impl Groups {
    pub fn new(
        start: &Start,
        raw: MatRef<'_, f64>,
        x: &Standardised,
        components: usize,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (mut groups, points) = (Self(vec![Group::default(); components]), x.points.as_ref());
        match start {
            Start::KMeans { iterations } | Start::Joint { iterations } => {
                let kmeans = KMeans::new(components)
                    .seed(seed)
                    .max_iterations(*iterations);
                groups.add_labels(kmeans.fit(points, observer)?.labels);
            }
            Start::Gmm {
                kmeans_iterations,
                em_iterations,
                floor,
            } => {
                let em = Em::<Full>::new(components, ()).seed(seed).floor(*floor);
                let em = em
                    .kmeans_iterations(*kmeans_iterations)
                    .max_iterations(*em_iterations);
                groups.add_mixture(&em.fit(raw, observer)?.mixture, raw)?;
            }
            Start::Mixture(mixture) => groups.add_mixture(mixture, raw)?,
            Start::Centres(centres) => {
                expect_len("values in each centre", points.nrows(), centres.nrows())?;
                if let Some((column, sample)) = vecmath::first_non_finite_entry(centres.as_ref()) {
                    let array = "the centres";
                    return Err(Error::NotFinite {
                        array,
                        sample,
                        column,
                    });
                }
                let index = NearestCentres::from_centres(x.apply(centres.as_ref()).as_ref());
                groups.add_labels(
                    index
                        .nearest_each(points)
                        .iter()
                        .map(|nearest| nearest.index),
                );
            }
            Start::Responsibilities(weights) => {
                expect_len(
                    "samples with responsibilities",
                    points.ncols(),
                    weights.ncols(),
                )?;
                groups.add_weights(weights.as_ref(), 0)?;
            }
        }
        Ok(groups)
    }

    fn add(&mut self, k: usize, sample: usize, weight: f64) {
        self.0[k].count += weight;
        self.0[k].members.push((sample, weight));
    }

    fn add_labels(&mut self, labels: impl IntoIterator<Item = usize>) {
        for (sample, k) in labels.into_iter().enumerate() {
            self.add(k, sample, 1.0);
        }
    }

    fn add_mixture(&mut self, mixture: &Mixture, x: MatRef<'_, f64>) -> Result<(), Error> {
        let density = mixture.density();
        for first in (0..x.ncols()).step_by(WEIGHED_SAMPLES) {
            let block = x.subcols(first, WEIGHED_SAMPLES.min(x.ncols() - first));
            self.add_weights(density.responsibilities(&[block])?.as_ref(), first)?;
        }
        Ok(())
    }

    fn add_weights(&mut self, weights: MatRef<'_, f64>, first_sample: usize) -> Result<(), Error> {
        for (sample, weights) in weights.col_iter().enumerate() {
            let total: f64 = weights.iter().sum();
            let valid = total.is_finite() && total > 0.0;
            require(
                valid,
                "each sample's total responsibility",
                "positive and finite",
                total,
            )?;
            for (k, &weight) in weights.iter().enumerate() {
                require(weight >= 0.0, "a responsibility", "0 or more", weight)?;
                if weight > LEAST_WEIGHT * total {
                    self.add(k, first_sample + sample, weight / total);
                }
            }
        }
        Ok(())
    }

    /// Removes the groups without samples, and says which they were.
    pub fn drop_empty(&mut self) -> impl Iterator<Item = usize> + use<> {
        let empty: Vec<usize> = (0..self.0.len())
            .filter(|&k| self.0[k].count == 0.0)
            .collect();
        self.0.retain(|group| group.count > 0.0);
        empty.into_iter()
    }

    /// Lends each group of under `needed` samples twice that many of the nearest, and says which.
    pub fn widen(&mut self, x: &Standardised, needed: f64) -> Vec<usize> {
        let starved: Vec<usize> = (0..self.0.len())
            .filter(|&k| self.0[k].count < needed)
            .collect();
        let size = (2 * needed.ceil() as usize).min(x.points.ncols());
        for &k in &starved {
            let group = &mut self.0[k];
            let mut centre = vec![0.0; x.points.nrows()];
            for &(sample, weight) in &group.members {
                vecmath::add_scaled(
                    &mut centre,
                    weight / group.count,
                    x.points.col_as_slice(sample),
                );
            }
            let distance =
                |sample| vecmath::squared_distance(x.points.col_as_slice(sample), &centre);
            let distances = Vec::from_iter((0..x.points.ncols()).map(distance));
            let radius = vecmath::order::select(&mut distances.clone(), size - 1);
            // Of those that tie at the radius, the first are taken.
            let mut ties = size - distances.iter().filter(|it| **it < radius).count();
            group.members.clear();
            for (sample, &distance) in distances.iter().enumerate() {
                if distance < radius || distance == radius && ties > 0 {
                    ties -= usize::from(distance == radius);
                    group.members.push((sample, 1.0));
                }
            }
        }
        starved
    }
}
