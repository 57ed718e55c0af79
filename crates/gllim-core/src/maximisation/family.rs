//! A family of covariances, whatever its type.

use std::any::TypeId;
use std::sync::Arc;

use covariance::{AnyCovariance, Covariance, CovarianceError, CovarianceKind, Floor, Scatter};

type Estimate =
    dyn Fn(Scatter<'_>, Floor<'_>) -> Result<AnyCovariance, CovarianceError> + Send + Sync;

/// The fit works on built-in covariances, so that it is compiled once. A type of the caller's own
/// takes part through its estimator.
#[derive(Clone)]
pub(crate) struct Family {
    pub kind: CovarianceKind,
    own: Option<Arc<Estimate>>,
}

impl From<CovarianceKind> for Family {
    fn from(kind: CovarianceKind) -> Self {
        Self { kind, own: None }
    }
}

impl Family {
    pub fn of<C: Covariance>(structure: &C::Structure) -> Self {
        let (kind, structure) = (C::kind(structure), structure.clone());
        if TypeId::of::<C>() == TypeId::of::<AnyCovariance>() {
            return kind.into();
        }
        let own: Arc<Estimate> = Arc::new(move |scatter, floor| {
            C::estimate(&structure, scatter, floor).map(|own| AnyCovariance::copy_of(&own))
        });
        Self {
            kind,
            own: Some(own),
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.own.is_none()
    }

    pub fn estimate(
        &self,
        scatter: Scatter<'_>,
        floor: Floor<'_>,
    ) -> Result<AnyCovariance, CovarianceError> {
        match &self.own {
            Some(estimate) => estimate(scatter, floor),
            None => AnyCovariance::estimate(&self.kind, scatter, floor),
        }
    }
}
