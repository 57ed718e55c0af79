//! The layouts of version 1, apart from a model's.
//!
//! The order and types of fields and variants are the format, and never change. Their names are
//! those of version 2.

use serde::{Deserialize, Serialize};

macro_rules! layouts {
    ($($layout:item)+) => {$(
        #[derive(Serialize, Deserialize)]
        $layout
    )+};
}

// GLLiMs and their fits.
layouts! {
    #[serde(rename_all = "lowercase")]
    enum Covariance { Full(Vec<f64>), Diag(Vec<f64>), Iso((usize, f64)) }
    struct Component {
        weight: f64,
        c: Vec<f64>,
        gamma: Covariance,
        a: Vec<f64>,
        b: Vec<f64>,
        sigma: Covariance,
    }
    struct Gllim { components: Vec<Component> }

    enum VarianceFloor { Relative(f64), Absolute(f64), Added(f64) }
    enum Stop { Converged, IterationLimit }
    enum RepairKind { Regularised, Reseeded, Dropped, Calibrated }
    struct Repair { iteration: usize, component: usize, kind: RepairKind }
    struct FitReport {
        n_samples: usize,
        floor: VarianceFloor,
        initial_log_likelihood: f64,
        history: Vec<f64>,
        stop: Stop,
        repairs: Vec<Repair>,
        starts: Vec<f64>,
    }
    struct Fit { model: Gllim, report: FitReport }

    struct Column { mean: f64, squares: f64, reach: f64 }
    pub struct Summary { samples: usize, x: Vec<Column>, y: Vec<Column> }
    pub struct Checkpoint {
        summary: Summary,
        seed: u64,
        finished: Vec<f64>,
        best: Option<Fit>,
        current: Fit,
    }

    enum FloorAndIterate {
        Relative(f64),
        Absolute(f64),
        Added(f64),
        WithIterate(VarianceFloor, Gllim),
    }
    pub struct OnlineFit { model: Gllim, summary: Summary, floor: FloorAndIterate }

    struct Dimensions { components: usize, observed: usize, hidden: usize, bands: usize }
    struct SumsLayout { size: Dimensions, dense_noise: bool, fingerprint: u32 }
    pub struct Sums { layout: SumsLayout, samples: usize, log_likelihood: f64, values: Vec<f64> }
}

// Results.
layouts! {
    #[serde(rename_all = "snake_case")]
    enum PosteriorStatus { Ok, Outside, NoData }
    enum Source {
        Observations { inverter: (Gllim, Vec<f64>), y: Vec<f64>, sds: Option<Vec<f64>> },
        Merged { count: usize, values: Vec<f64> },
    }
    pub struct Posterior {
        dim: usize,
        means: Vec<f64>,
        covariances: Vec<f64>,
        log_evidence: Vec<f64>,
        status: Vec<PosteriorStatus>,
        source: Source,
    }
    pub struct Prediction { predictor: Gllim, x: Vec<f64>, noise: Vec<f64> }

    #[serde(rename_all = "snake_case")]
    enum RefinedStatus { Ok, Misfit, Unreliable, NoData }
    struct Solution { weight: f64, mean: Vec<f64>, sd: Vec<f64> }
    struct Estimate {
        mean: Vec<f64>,
        covariance: Vec<f64>,
        best_fit: Vec<f64>,
        solutions: Vec<Solution>,
        ranges: Vec<[f64; 2]>,
        places: Vec<f32>,
        weights: Vec<f32>,
    }
    pub struct Refined {
        status: RefinedStatus,
        cube: Estimate,
        physical: Estimate,
        chi2: f64,
        model_error: f64,
        log_evidence: f64,
        ess: f64,
        pareto_k: Option<f64>,
        n_evaluations: usize,
        n_finite_draws: usize,
        largest_weight: f64,
    }
}

/// A kernel's parts in postfix order.
type Kernel = Vec<KernelStep>;

// Kernels, and the states of online selectors.
layouts! {
    enum Lengthscale { Shared(f64), PerDimension(Vec<f64>) }
    enum KernelStep {
        SqExponential,
        Matern12,
        Matern32,
        Matern52,
        RationalQuadratic(f64),
        Lengthscale(Lengthscale),
        Variance(f64),
        Sum,
        Product,
    }

    struct Points { dimension: usize, coordinates: Vec<f64> }
    struct Clusters { centres: Points, counts: Vec<f64> }
    struct Limits { kmin: usize, kmax: Option<usize>, eta: f64 }
    struct Threshold { rho: f64, squared_distance: f64 }
    struct Phases {
        m: usize,
        clusters: Clusters,
        facility_cost: f64,
        total_cost: f64,
        seed: u64,
        seen: u64,
    }
    #[allow(private_interfaces)]
    pub enum AnyState {
        Oips { kernel: Kernel, limits: Limits, threshold: Threshold, points: Points, seen: u64 },
        UniGrid { m: usize, corners: Points, seen: u64 },
        SeqDpp { kernel: Kernel, points: Points, seed: u64, seen: u64, exact: bool },
        StreamKMeans { kernel: Option<Kernel>, phases: Phases },
        Webscale { m: usize, clusters: Clusters, seed: u64, seen: u64 },
    }
}
