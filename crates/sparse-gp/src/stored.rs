//! The saved forms of a model and of its sums, which are checked when they are read.

use faer::{Mat, MatRef};
use inducing_offline::regression::{FeatureMap, RegressionSums};
use kernels::{Kernel, WithLengthscale};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use vecmath::{first_non_finite, packed_columns};

use crate::alternatives::Unsettled;
use crate::error::{Error, check_point_count};
use crate::model::SparseGp;
use crate::posterior::Variances;
use crate::sums::{FEW_ROWS, Sums};

#[derive(Serialize, Deserialize)]
struct StoredSums {
    count: u64,
    features: usize,
    /// The lower triangle, column by column.
    gram: Vec<f64>,
    products: Vec<f64>,
    squares: Vec<f64>,
    totals: Vec<f64>,
    trace: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rows: Option<[Vec<f64>; 2]>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "K: Kernel + Deserialize<'de>"))]
struct StoredModel<K> {
    kernel: WithLengthscale<K>,
    inputs: usize,
    points: Vec<f64>,
    independent_points: Vec<f64>,
    /// The lower triangle of L⁻¹. Another machine would round it differently, and the sums rest on it.
    inverse_factor: Vec<f64>,
    origins: Vec<f64>,
    variances: Vec<Variances>,
    sums: Sums,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unsettled: Option<Unsettled>,
}

impl Serialize for Sums {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let sums = &self.regression;
        let stored = StoredSums {
            count: sums.count,
            features: sums.gram.nrows(),
            gram: lower_triangle(sums.gram.as_ref()),
            products: packed_columns(sums.products.as_ref()).into_owned(),
            squares: sums.squares.clone(),
            totals: self.totals.clone(),
            trace: sums.trace,
            rows: (self.rows.as_ref())
                .map(|rows| [0, 1].map(|side| packed_columns(rows[side].as_ref()).into_owned())),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Sums {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredSums::deserialize(deserializer)?
            .checked()
            .map_err(de::Error::custom)
    }
}

impl StoredSums {
    fn checked(self) -> Result<Sums, Error> {
        check_point_count(self.features)?;
        let (products, width) = (
            matrix(&self.products, self.features)?,
            self.totals.len() + 1,
        );
        require(
            products.ncols() == width && self.squares.len() == width,
            "its outputs differ in number",
        )?;
        let all = [&self.squares[..], &self.totals, &[self.trace]].concat();
        require(
            first_non_finite(&all).is_none() && self.trace >= 0.0,
            "a sum is out of range",
        )?;
        let mut rows = None;
        if let Some([x, y]) = self.rows.filter(|_| self.count > 0) {
            let y = matrix(&y, width - 1)?;
            let x = matrix(&x, x.len() / y.ncols().max(1))?;
            let agree = x.ncols() == y.ncols() && y.ncols() as u64 == self.count;
            require(agree && self.count <= FEW_ROWS, "its rows differ in number")?;
            rows = Some([x, y]);
        }
        let regression = RegressionSums {
            count: self.count,
            gram: from_lower_triangle(&self.gram, self.features)?,
            products,
            squares: self.squares,
            trace: self.trace,
        };
        Ok(Sums {
            regression,
            totals: self.totals,
            rows,
        })
    }
}

impl<K: Clone + Serialize> Serialize for SparseGp<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = StoredModel {
            kernel: self.kernel.clone(),
            inputs: self.points.nrows(),
            points: packed_columns(self.points.as_ref()).into_owned(),
            independent_points: packed_columns(self.map.points.as_ref()).into_owned(),
            inverse_factor: lower_triangle(self.map.whitening.transpose()),
            origins: self.origins.clone(),
            variances: self.variances.clone(),
            sums: self.sums.clone(),
            unsettled: self.unsettled.clone(),
        };
        stored.serialize(serializer)
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for SparseGp<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        StoredModel::deserialize(deserializer)?
            .checked()
            .map_err(de::Error::custom)
    }
}

impl<K: Kernel> StoredModel<K> {
    fn checked(self) -> Result<SparseGp<K>, Error> {
        self.kernel.check_dimension(self.inputs)?;
        let (size, outputs) = (self.sums.regression.gram.nrows(), self.sums.totals.len());
        let map = FeatureMap {
            points: matrix(&self.independent_points, self.inputs)?,
            whitening: from_lower_triangle(&self.inverse_factor, size)?
                .transpose()
                .to_owned(),
        };
        require(
            map.size() == size,
            "its points and its sums differ in number",
        )?;
        let agree = outputs > 0
            && matrix(&self.origins, 1)?.ncols() == outputs
            && self.variances.len() == outputs;
        require(agree, "its outputs differ in number")?;
        let fit = self.unsettled.as_ref();
        let agree = (self.sums.rows.iter()).all(|[x, _]| x.nrows() == self.inputs)
            && fit.is_none_or(|fit| fit.offsets.len() == self.inputs);
        require(agree, "its inputs differ in number")?;
        require(
            fit.is_none_or(|fit| {
                first_non_finite(&fit.offsets).is_none() && self.sums.regression.count > 1
            }),
            "a value is out of range",
        )?;
        let held = fit.iter().flat_map(|fit| fit.held).flatten();
        let mut variances = (self.variances.iter())
            .flat_map(|own| [own.factor, own.noise])
            .chain(held);
        require(
            variances.all(|value| value > 0.0 && value.is_finite()),
            "a variance is out of range",
        )?;
        Ok(SparseGp {
            kernel: self.kernel,
            points: matrix(&self.points, self.inputs)?,
            map,
            origins: self.origins,
            variances: self.variances,
            sums: self.sums,
            posterior: Default::default(),
            unsettled: self.unsettled,
            alternatives: Default::default(),
        })
    }
}

fn require(holds: bool, fault: &'static str) -> Result<(), Error> {
    holds.then_some(()).ok_or(Error::Saved(fault))
}

fn matrix(values: &[f64], rows: usize) -> Result<Mat<f64>, Error> {
    require(
        rows > 0 && values.len().is_multiple_of(rows),
        "a matrix has the wrong size",
    )?;
    require(first_non_finite(values).is_none(), "a value is not finite")?;
    Ok(MatRef::from_column_major_slice(values, rows, values.len() / rows).to_owned())
}

fn lower_triangle(matrix: MatRef<f64>) -> Vec<f64> {
    let size = matrix.nrows();
    (0..size)
        .flat_map(|j| (j..size).map(move |i| matrix[(i, j)]))
        .collect()
}

fn from_lower_triangle(values: &[f64], size: usize) -> Result<Mat<f64>, Error> {
    require(
        matrix(values, 1)?.ncols() == size * (size + 1) / 2,
        "a triangle has the wrong size",
    )?;
    Ok(Mat::from_fn(size, size, |i, j| match i >= j {
        true => values[j * size - j * (j + 1) / 2 + i],
        false => 0.0,
    }))
}
