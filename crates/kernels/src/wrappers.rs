//! A kernel with a lengthscale or a variance.

use faer::{Mat, MatMut, MatRef, unzip, zip};
use serde::{Deserialize, Deserializer, de};

use crate::error::positive;
use crate::kernel::prepare_radial;
use crate::{Kernel, KernelError, Lengthscale, Prepared, Radial, WithLengthscale, WithVariance};

impl<K: Kernel> WithLengthscale<K> {
    /// Wraps `kernel`. Every lengthscale must be positive and finite.
    pub fn new(kernel: K, lengthscale: Lengthscale) -> Result<Self, KernelError> {
        for &value in lengthscale.values() {
            positive("lengthscale", value)?;
        }
        match &lengthscale {
            Lengthscale::Shared(_) => {}
            Lengthscale::PerDimension(values) if values.is_empty() => {
                return Err(KernelError::NoLengthscales);
            }
            Lengthscale::PerDimension(values) => kernel.check_dimension(values.len())?,
        }
        if let Some(inner) = kernel.radial() {
            for &value in inner.lengthscale.times(&lengthscale).values() {
                positive("the product of nested lengthscales", value)?;
            }
        }
        Ok(Self {
            kernel,
            lengthscale,
        })
    }

    /// The kernel inside.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// ℓ.
    pub fn lengthscale(&self) -> &Lengthscale {
        &self.lengthscale
    }
}

impl<K: Kernel> Kernel for WithLengthscale<K> {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        assert_eq!(a.len(), b.len());
        let along = |axis| self.lengthscale.along(axis);
        if let Some(radial) = self.kernel.radial() {
            let gap = |axis| (a[axis] - b[axis]) / (along(axis) * radial.lengthscale.along(axis));
            return radial.at((0..a.len()).map(|axis| gap(axis).powi(2)).sum());
        }
        let scale = |x: &[f64]| Vec::from_iter((0..x.len()).map(|axis| x[axis] / along(axis)));
        self.kernel.value(&scale(a), &scale(b))
    }

    fn diagonal(&self, points: MatRef<'_, f64>, out: &mut [f64]) {
        if self.kernel.radial().is_some() {
            self.kernel.diagonal(points, out);
        } else {
            let points = divided(points, &self.lengthscale);
            self.kernel.diagonal(points.as_ref(), out);
        }
    }

    fn prepare(&self, points: MatRef<'_, f64>) -> Box<dyn Prepared + '_> {
        if let Some(radial) = self.radial() {
            return prepare_radial(radial, points);
        }
        let points = divided(points, &self.lengthscale);
        let inner = self.kernel.prepare(points.as_ref());
        Box::new(ScaledInput(inner, &self.lengthscale))
    }

    fn radial(&self) -> Option<Radial<'_>> {
        let mut radial = self.kernel.radial()?;
        radial.lengthscale = radial.lengthscale.times(&self.lengthscale);
        Some(radial)
    }

    fn is_separable(&self) -> bool {
        self.kernel.is_separable()
    }

    fn check_dimension(&self, dimension: usize) -> Result<(), KernelError> {
        match &self.lengthscale {
            Lengthscale::PerDimension(values) if values.len() != dimension => {
                Err(KernelError::Lengthscales {
                    lengthscales: values.len(),
                    dimension,
                })
            }
            _ => self.kernel.check_dimension(dimension),
        }
    }
}

fn divided(points: MatRef<'_, f64>, lengthscale: &Lengthscale) -> Mat<f64> {
    Mat::from_fn(points.nrows(), points.ncols(), |axis, j| {
        points[(axis, j)] / lengthscale.along(axis)
    })
}

struct ScaledInput<'a>(Box<dyn Prepared + 'a>, &'a Lengthscale);

impl Prepared for ScaledInput<'_> {
    fn block(&self, first: usize, others: MatRef<'_, f64>, out: MatMut<'_, f64>) {
        self.0.block(first, divided(others, self.1).as_ref(), out);
    }
}

impl<K: Kernel> WithVariance<K> {
    /// Wraps `kernel`. The variance must be positive and finite.
    pub fn new(kernel: K, variance: f64) -> Result<Self, KernelError> {
        positive("variance", variance)?;
        if let Some(inner) = kernel.radial() {
            positive("the product of nested variances", inner.variance * variance)?;
        }
        Ok(Self { kernel, variance })
    }

    /// The kernel inside.
    pub fn kernel(&self) -> &K {
        &self.kernel
    }

    /// σ².
    pub fn variance(&self) -> f64 {
        self.variance
    }
}

impl<K: Kernel> Kernel for WithVariance<K> {
    fn value(&self, a: &[f64], b: &[f64]) -> f64 {
        self.variance * self.kernel.value(a, b)
    }

    fn diagonal(&self, points: MatRef<'_, f64>, out: &mut [f64]) {
        self.kernel.diagonal(points, out);
        out.iter_mut().for_each(|value| *value *= self.variance);
    }

    fn prepare(&self, points: MatRef<'_, f64>) -> Box<dyn Prepared + '_> {
        match self.radial() {
            Some(radial) => prepare_radial(radial, points),
            None => Box::new(ScaledOutput(self.kernel.prepare(points), self.variance)),
        }
    }

    fn radial(&self) -> Option<Radial<'_>> {
        let mut radial = self.kernel.radial()?;
        radial.variance *= self.variance;
        Some(radial)
    }

    fn is_separable(&self) -> bool {
        self.kernel.is_separable()
    }

    fn check_dimension(&self, dimension: usize) -> Result<(), KernelError> {
        self.kernel.check_dimension(dimension)
    }
}

struct ScaledOutput<'a>(Box<dyn Prepared + 'a>, f64);

impl Prepared for ScaledOutput<'_> {
    fn block(&self, first: usize, others: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
        self.0.block(first, others, out.as_mut());
        zip!(out).for_each(|unzip!(value)| *value *= self.1);
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for WithLengthscale<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields<K> {
            kernel: K,
            lengthscale: Lengthscale,
        }
        let fields = Fields::deserialize(deserializer)?;
        Self::new(fields.kernel, fields.lengthscale).map_err(de::Error::custom)
    }
}

impl<'de, K: Kernel + Deserialize<'de>> Deserialize<'de> for WithVariance<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Fields<K> {
            kernel: K,
            variance: f64,
        }
        let fields = Fields::deserialize(deserializer)?;
        Self::new(fields.kernel, fields.variance).map_err(de::Error::custom)
    }
}
