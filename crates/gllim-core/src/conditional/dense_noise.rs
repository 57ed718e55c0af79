//! Components' posteriors when Σ is dense and each observation has a noise of its own.

use covariance::{Covariance, Form};
use vecmath::panels::{Buffer, Lanes};
use vecmath::{LANES, Simd, Vector, with_simd};

use super::bordered::{Bordered, MOST_SIDE_BY_SIDE, Source};
use super::latent::{Evidence, Latent};
use super::local::Local;
use super::records::triangle;
use crate::Component;

/// Memory for [`evaluate`].
#[derive(Debug, Default)]
pub(super) struct Stages {
    bordered: Bordered,
    sums: Buffer,
    spare: Buffer,
    inputs: [Vec<Lanes>; 2],
}

/// How many components [`evaluate`] should be given, so that a few observations fill every lane.
pub(super) fn components_at_once(bands: usize, observations: usize) -> usize {
    if bands > MOST_SIDE_BY_SIDE {
        return 1;
    }
    LANES / observations.min(LANES).next_power_of_two()
}

/// Writes each panel's log joint density, and its record of distance, mean and covariance.
///
/// Several components share a single panel: each takes a run of lanes, and has its own results.
/// Σ + diag s² is factored again only when a panel's noise differs from the last one's.
pub(super) fn evaluate(
    components: &[Component],
    locals: &[Local],
    [values, variances]: [&[Lanes]; 2],
    stages: &mut Stages,
    logs: &mut [Lanes],
    records: &mut [Lanes],
) {
    let run = LANES / components.len().next_power_of_two();
    let owners: [usize; LANES] = std::array::from_fn(|lane| (lane / run).min(components.len() - 1));
    // One component's run of lanes, repeated all across.
    let spread = |lanes: &Lanes, k: usize| -> Lanes {
        std::array::from_fn(|lane| lanes[k * run + (lane & (run - 1))])
    };
    let sources = owners.map(|k| match components[k].sigma.form() {
        Form::Dense { matrix, .. } => Source {
            matrix,
            border: locals[k].loadings.as_ref(),
            centre: &locals[k].centre,
        },
        _ => unreachable!("a diagonal Σ has a kernel of its own"),
    });
    let sources = &sources[..if run == LANES { 1 } else { LANES }];
    let latents: Vec<Latent> = components
        .iter()
        .zip(locals)
        .map(|(component, local)| Latent::new(component, local))
        .collect();
    let (bands, size) = locals[0].loadings.shape();
    let (precision, pull) = stages
        .sums
        .take(triangle(size) + size)
        .split_at_mut(triangle(size));
    let (bordered, spare) = (&mut stages.bordered, stages.spare.take(triangle(size)));
    let [shared_values, shared_variances] = &mut stages.inputs;
    let inputs = [(values, shared_values), (variances, shared_variances)];
    let [values, variances] = inputs.map(|(panels, repeated)| {
        if run == LANES {
            return panels;
        }
        repeated.clear();
        repeated.extend(panels.iter().map(|row| spread(row, 0)));
        repeated
    });
    let mut outputs = logs.iter_mut().zip(records.chunks_mut(latents[0].fields()));
    bordered.forget();
    for (values, variances) in values.chunks(bands).zip(variances.chunks(bands)) {
        bordered.whiten(sources, [values, variances]);
        with_simd!(|simd| {
            let (gram, products, whole) = bordered.products();
            for ((k, latent), (log, record)) in latents.iter().enumerate().zip(&mut outputs) {
                for (own, all) in precision
                    .iter_mut()
                    .zip(gram)
                    .chain(pull.iter_mut().zip(products))
                {
                    *own = if run == LANES { *all } else { spread(all, k) };
                }
                let evidence = Evidence {
                    precision,
                    pull,
                    whole: spread(&whole, k),
                    log_volume: spread(&bordered.log_volume(), k),
                };
                *log = latent.update(
                    simd,
                    evidence,
                    spare,
                    record,
                    #[inline(always)]
                    |xi, _| simd.vector(spread(&bordered.misfit(simd, xi).to_array(), k)),
                );
            }
        });
    }
}
