//! The means and standard deviations of a panel of predictions.

use covariance::Covariance;
use faer::MatRef;
use vecmath::panels::{Buffer, Lanes, Table, scatter};
use vecmath::{LANES, Simd, Vector, with_simd};

use crate::{Component, Gllim};

/// A panel of points.
pub(super) struct Routed<'a> {
    /// The components that weigh on any of them, with the weights.
    pub active: &'a [(usize, Lanes)],
    /// For each component, a 1 and δ.
    pub inputs: &'a [Lanes],
    /// For each component, the lower triangle of V, if x has noise.
    pub remaining: &'a [Lanes],
    /// For each Student component, what its covariance is multiplied by.
    pub ratios: &'a [Lanes],
}

impl Routed<'_> {
    pub fn ratio(&self, k: usize) -> &Lanes {
        self.ratios.get(k).unwrap_or(&[1.0; LANES])
    }
}

/// For each component, the matrix (μ, A_t), which takes (1, δ) to its mean of y.
#[derive(Debug)]
pub(super) struct Maps {
    bands: usize,
    width: usize,
    each: Vec<Table>,
    /// All side by side, so that a mixture's mean is one product.
    joined: Table,
}

/// Writes the points of a `panel` to `out`, `stride` rows of its length apart.
fn write(panel: &[Lanes], stride: usize, out: &mut [f64]) {
    let count = out.len().div_ceil(stride * panel.len());
    let places: [u32; LANES] = std::array::from_fn(|lane| (lane * stride) as u32);
    scatter(panel, &places[..count], out);
}

impl Maps {
    pub fn new(model: &Gllim) -> Self {
        let (bands, width) = (model.n_bands(), 1 + model.n_observed());
        let mut values = Vec::new();
        for part in model.components() {
            values.extend(part.mean_y());
            values.extend_from_slice(&part.a[..bands * (width - 1)]);
        }
        let all = MatRef::from_column_major_slice(&values, bands, values.len() / bands);
        let each = (0..model.n_components()).map(|k| Table::new(all.subcols(k * width, width)));
        Self {
            bands,
            width,
            each: each.collect(),
            joined: Table::new(all),
        }
    }

    fn component_means(&self, k: usize, panel: &Routed<'_>, out: &mut [Lanes]) {
        self.each[k].multiply(&panel.inputs[k * self.width..][..self.width], out);
    }

    /// Σ w (μ + A δ), with `weighted` as room for every input.
    fn means(&self, panel: &Routed<'_>, weighted: &mut [Lanes], out: &mut [Lanes]) {
        weighted.fill([0.0; LANES]);
        with_simd!(|simd| for &(k, weight) in panel.active {
            let own = k * self.width..(k + 1) * self.width;
            for (out, input) in weighted[own.clone()].iter_mut().zip(&panel.inputs[own]) {
                *out = (simd.vector(*input) * simd.vector(weight)).to_array();
            }
        });
        self.joined.multiply(weighted, out);
    }

    /// Writes each point's mean, end to end.
    pub fn write_means(&self, panel: &Routed<'_>, spare: &mut Buffer, out: &mut [f64]) {
        let room = spare.take(self.bands + panel.inputs.len());
        let (means, weighted) = room.split_at_mut(self.bands);
        self.means(panel, weighted, means);
        write(means, 1, out);
    }

    /// Writes each point's μ + A δ for every component, end to end.
    pub fn write_component_means(&self, panel: &Routed<'_>, spare: &mut Buffer, out: &mut [f64]) {
        let means = spare.take(self.bands);
        for k in 0..self.each.len() {
            self.component_means(k, panel, means);
            write(means, self.each.len(), &mut out[k * self.bands..]);
        }
    }
}

/// What gives the variance of each band.
pub(super) struct Spreads<'a> {
    maps: &'a Maps,
    /// The diagonal of each Σ + A_w A_wᵀ.
    variances: Vec<Vec<f64>>,
    /// If x has noise, what takes the lower triangle of each V to the diagonal of A V Aᵀ.
    blurs: Vec<Table>,
}

impl<'a> Spreads<'a> {
    pub fn new(model: &Gllim, maps: &'a Maps, is_noisy: bool) -> Self {
        let (bands, observed) = (model.n_bands(), model.n_observed());
        let variances = |part: &Component| {
            let mut variances = part.sigma.variances();
            for loading in part.a.chunks(bands).skip(observed) {
                let pairs = variances.iter_mut().zip(loading);
                pairs.for_each(|(variance, value)| *variance += value * value);
            }
            variances
        };
        let pairs = Vec::from_iter((0..observed).flat_map(|i| (0..=i).map(move |j| (i, j))));
        let blur = |part: &Component| {
            Table::from_fn(bands, pairs.len(), |band, pair| {
                let (i, j) = pairs[pair];
                let count = if i == j { 1.0 } else { 2.0 };
                count * part.a[i * bands + band] * part.a[j * bands + band]
            })
        };
        let parts = model.components().iter();
        Self {
            maps,
            variances: parts.clone().map(variances).collect(),
            blurs: parts.filter(|_| is_noisy).map(blur).collect(),
        }
    }

    /// Writes each point's standard deviations, end to end.
    pub fn write_sds(&self, panel: &Routed<'_>, spare: &mut Buffer, out: &mut [f64]) {
        let bands = self.maps.bands;
        let (means, rest) = spare
            .take(4 * bands + panel.inputs.len())
            .split_at_mut(bands);
        let (totals, rest) = rest.split_at_mut(bands);
        let (own, rest) = rest.split_at_mut(bands);
        let (blurs, weighted) = rest.split_at_mut(bands);
        self.maps.means(panel, weighted, means);
        totals.fill([0.0; LANES]);
        for &(k, weights) in panel.active {
            self.maps.component_means(k, panel, own);
            let blurs = self.blurs.get(k).map(|blur| {
                let len = panel.remaining.len() / self.blurs.len();
                blur.multiply(&panel.remaining[k * len..][..len], blurs);
                &*blurs
            });
            let (variances, ratios) = (&self.variances[k][..bands], *panel.ratio(k));
            with_simd!(|simd| for (j, total) in totals.iter_mut().enumerate() {
                let mut within = simd.splat(variances[j]);
                if let Some(blurs) = blurs {
                    within += simd.vector(blurs[j]).max(simd.zero());
                }
                let gap = simd.vector(own[j]) - simd.vector(means[j]);
                let spread = gap.mul_add(gap, within * simd.vector(ratios));
                *total = (spread.mul_add(simd.vector(weights), simd.vector(*total))).to_array();
            });
        }
        with_simd!(|simd| for total in totals.iter_mut() {
            *total = simd.vector(*total).sqrt().to_array();
        });
        write(totals, 1, out);
    }
}
