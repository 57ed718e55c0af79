//! One component's posterior when Σ is dense and each observation has a noise of its own.

use covariance::{Covariance, Form};
use gmm::panels::{Buffer, Lanes};
use vecmath::with_simd;

use super::bordered::Bordered;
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
}

/// Writes each panel's log joint density, and its record of distance, mean and covariance.
///
/// Σ + diag s² is factored again only when a panel's noise differs from the last one's.
pub(super) fn evaluate(
    component: &Component,
    local: &Local,
    [values, variances]: [&[Lanes]; 2],
    stages: &mut Stages,
    logs: &mut [Lanes],
    records: &mut [Lanes],
) {
    let Form::Dense { matrix, .. } = component.sigma.form() else {
        unreachable!("a diagonal Σ has a kernel of its own");
    };
    let ((bands, size), latent) = (local.loadings.shape(), Latent::new(component, local));
    let (precision, pull) = stages
        .sums
        .take(triangle(size) + size)
        .split_at_mut(triangle(size));
    let (bordered, spare) = (&mut stages.bordered, stages.spare.take(triangle(size)));
    bordered.forget();
    let inputs = values.chunks(bands).zip(variances.chunks(bands));
    for ((values, variances), (log, record)) in
        inputs.zip(logs.iter_mut().zip(records.chunks_mut(latent.fields())))
    {
        bordered.factor(matrix, local.loadings.as_ref(), variances);
        *log = with_simd!(|simd| {
            bordered.solve(simd, values, &local.centre);
            let (gram, products, whole) = bordered.products();
            precision.copy_from_slice(gram);
            pull.copy_from_slice(products);
            let evidence = Evidence {
                precision,
                pull,
                whole,
                log_volume: bordered.log_volume(),
            };
            latent.update(
                simd,
                evidence,
                spare,
                record,
                #[inline(always)]
                |xi, _| bordered.misfit(simd, xi),
            )
        });
    }
}
