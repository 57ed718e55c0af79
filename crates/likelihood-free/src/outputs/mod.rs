//! From a simulator's outputs to a few continuous summaries of about unit size.

mod column;
mod novelty;
mod projection;
mod relevance;

use faer::{Mat, MatRef};
use inverse_problem::Error;
use run_control::Stream;

use column::ColumnMap;
use novelty::Novelty;
use projection::Projection;
pub(crate) use relevance::Relevance;

use crate::algebra::{beside, select_columns};

/// More outputs than this are projected, and so are more than one for each few simulations.
const MOST_SUMMARIES: usize = 32;
const SIMULATIONS_PER_SUMMARY: usize = 5;
/// Products of outputs join a projection's features up to this total.
const MOST_FEATURES: usize = 800;
/// The simulations from a wider region that guide a projection.
const MOST_SURVEYED: usize = 4000;

fn varying_columns(outputs: MatRef<f64>) -> Vec<usize> {
    let varies = |&j: &usize| outputs.col(j).iter().any(|value| *value != outputs[(0, j)]);
    (0..outputs.ncols()).filter(varies).collect()
}

#[derive(Debug)]
pub(crate) struct Summariser {
    /// The outputs that do not vary, with their values.
    constants: Vec<(usize, f64)>,
    /// The others, and their maps. The fields below count among these.
    varying: Vec<usize>,
    maps: Vec<ColumnMap>,
    relevant: Vec<usize>,
    products: Vec<[usize; 2]>,
    projection: Option<Projection>,
    novelty: Novelty,
}

impl Summariser {
    /// The summariser for these simulations, and their summaries: blurred, so that they have a
    /// density, and as an observation's would be. `everywhere` has the outputs of simulations from
    /// a wider region. None may have failed.
    pub fn fit(
        relevance: &Relevance,
        inputs: MatRef<f64>,
        [outputs, everywhere]: [MatRef<f64>; 2],
        held_back: usize,
        rng: &mut Stream,
    ) -> Result<(Self, [Mat<f64>; 2]), Error> {
        let varying = varying_columns(outputs);
        let values = select_columns(outputs, &varying);
        let maps = ColumnMap::choose(inputs, &values, rng)?;
        let mut mapped = Mat::zeros(values.nrows(), values.ncols());
        for (j, map) in maps.iter().enumerate() {
            map.apply_blurred(values.col_as_slice(j), mapped.col_as_slice_mut(j), rng);
        }
        let place = |column: &usize| varying.binary_search(column).ok();
        let constants = (0..outputs.ncols()).filter(|column| place(column).is_none());
        let relevant: Vec<usize> = relevance.columns.iter().filter_map(place).collect();
        let projected =
            relevant.len() > MOST_SUMMARIES.min(values.nrows() / SIMULATIONS_PER_SUMMARY);
        let products = relevance
            .pairs
            .iter()
            .filter_map(|[i, j]| Some([place(i)?, place(j)?]));
        let room = if projected {
            MOST_FEATURES.saturating_sub(relevant.len())
        } else {
            0
        };
        let mut summariser = Self {
            constants: constants
                .map(|column| (column, outputs[(0, column)]))
                .collect(),
            products: products.take(room).collect(),
            novelty: Novelty::fit(mapped.as_ref(), held_back)?,
            projection: None,
            varying,
            maps,
            relevant,
        };
        let features = summariser.features(mapped.as_ref());
        if !projected {
            let sharp = summariser.apply(outputs);
            return Ok((summariser, [features, sharp]));
        }
        let step = everywhere.nrows().div_ceil(MOST_SURVEYED);
        let linearised = Mat::from_fn(
            everywhere.nrows() / step,
            summariser.relevant.len(),
            |i, j| {
                let column = summariser.relevant[j];
                summariser.maps[column].tangent(everywhere[(i * step, summariser.varying[column])])
            },
        );
        let (projection, summaries) = Projection::fit(inputs, features.as_ref(), linearised)?;
        summariser.projection = Some(projection);
        Ok((summariser, [summaries.clone(), summaries]))
    }

    fn map(&self, outputs: MatRef<f64>) -> Mat<f64> {
        Mat::from_fn(outputs.nrows(), self.maps.len(), |i, j| {
            self.maps[j].apply(outputs[(i, self.varying[j])])
        })
    }

    fn features(&self, mapped: MatRef<f64>) -> Mat<f64> {
        let product =
            |row, k: usize| mapped[(row, self.products[k][0])] * mapped[(row, self.products[k][1])];
        let products = Mat::from_fn(mapped.nrows(), self.products.len(), product);
        beside(
            select_columns(mapped, &self.relevant).as_ref(),
            products.as_ref(),
        )
    }

    /// The summaries of observations.
    pub fn apply(&self, outputs: MatRef<f64>) -> Mat<f64> {
        let features = self.features(self.map(outputs).as_ref());
        match &self.projection {
            Some(projection) => projection.apply(features.as_ref()),
            None => features,
        }
    }

    /// Whether one observation is unlike every simulation, even in outputs that are not summarised.
    pub fn is_novel(&self, outputs: MatRef<f64>) -> bool {
        // A constant may have been rounded to single precision.
        let differs = |&(column, value): &(usize, f64)| {
            (outputs[(0, column)] - value).abs() > 1e-6 * value.abs()
        };
        self.constants.iter().any(differs) || self.novelty.is_novel(self.map(outputs).as_ref())
    }
}
