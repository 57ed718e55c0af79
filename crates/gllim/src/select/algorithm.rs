//! The algorithms, and what each takes.

use std::fmt;

/// An inducing point algorithm. Each is documented under the same name in
/// [`inducing_offline`] or [`inducing_online`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Algorithm {
    KMeans,
    RandomSubset,
    StdDpp,
    KDpp,
    Greedy,
    GreedyVarSelection,
    CoverTree,
    RpCholesky,
    Oips,
    UniGrid,
    SeqDpp,
    StreamKMeans,
    Webscale,
}

impl Algorithm {
    /// The offline algorithms, then the online ones.
    pub const ALL: [Self; 13] = [
        Self::KMeans,
        Self::RandomSubset,
        Self::StdDpp,
        Self::KDpp,
        Self::Greedy,
        Self::GreedyVarSelection,
        Self::CoverTree,
        Self::RpCholesky,
        Self::Oips,
        Self::UniGrid,
        Self::SeqDpp,
        Self::StreamKMeans,
        Self::Webscale,
    ];

    /// Its name. Parsing ignores letter case, hyphens and underscores.
    pub fn name(self) -> &'static str {
        match self {
            Self::KMeans => "kmeans",
            Self::RandomSubset => "random-subset",
            Self::StdDpp => "std-dpp",
            Self::KDpp => "kdpp",
            Self::Greedy => "greedy",
            Self::GreedyVarSelection => "greedy-var-selection",
            Self::CoverTree => "cover-tree",
            Self::RpCholesky => "rp-cholesky",
            Self::Oips => "oips",
            Self::UniGrid => "uni-grid",
            Self::SeqDpp => "seq-dpp",
            Self::StreamKMeans => "stream-kmeans",
            Self::Webscale => "webscale",
        }
    }

    /// The fields of [`Settings`](super::Settings) that it uses.
    pub fn settings(self) -> &'static [&'static str] {
        match self {
            Self::KMeans => &["m", "max_iter", "tol"],
            Self::Greedy => &["m", "s"],
            Self::GreedyVarSelection => &["m", "tol"],
            Self::CoverTree => &["eps", "lloyd", "voronoi"],
            Self::Oips => &["rho", "kmin", "kmax", "eta"],
            Self::StdDpp | Self::SeqDpp => &[],
            _ => &["m"],
        }
    }

    /// Whether it takes batches.
    pub fn is_online(self) -> bool {
        matches!(
            self,
            Self::Oips | Self::UniGrid | Self::SeqDpp | Self::StreamKMeans | Self::Webscale
        )
    }

    /// Whether it cannot do without a kernel. `StreamKMeans` uses one only if it is given.
    pub fn needs_kernel(self) -> bool {
        let determinantal = matches!(self, Self::StdDpp | Self::KDpp | Self::SeqDpp);
        determinantal
            || matches!(
                self,
                Self::Greedy | Self::GreedyVarSelection | Self::RpCholesky | Self::Oips
            )
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
