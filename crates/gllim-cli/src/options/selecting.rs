//! The settings of the inducing point algorithms, and of their kernel.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Args, Command};
use gllim::inducing_offline;
use gllim::select::{Algorithm, Error, KernelFamily, KernelSettings, Settings};

use crate::Failure;

/// `failure` in the words of the command line, where the library's speak of its settings.
pub fn naming_options(failure: Failure) -> Failure {
    let option = |setting: &str| match setting {
        "m" | "s" => format!("-{setting}"),
        "lloyd" | "voronoi" => format!("--no-{setting}"),
        _ => format!("--{}", setting.replace('_', "-")),
    };
    match failure.downcast_ref() {
        Some(Error::Missing { algorithm, setting }) => {
            format!("{algorithm} needs {}", option(setting)).into()
        }
        Some(Error::Unused { owner, setting }) => {
            format!("{owner} takes no {}", option(setting)).into()
        }
        Some(Error::Offline(inducing_offline::Error::NoTargets)) => {
            "this algorithm needs --target".into()
        }
        Some(Error::Offline(inducing_offline::Error::UnusedWeights)) => {
            "--weights is only for kmeans and random-subset".into()
        }
        _ => failure,
    }
}

/// Lists the names in the help, and takes any spelling that the library does.
#[derive(Clone)]
pub struct AlgorithmParser;

impl TypedValueParser for AlgorithmParser {
    type Value = Algorithm;

    fn parse_ref(
        &self,
        command: &Command,
        argument: Option<&Arg>,
        name: &OsStr,
    ) -> Result<Algorithm, clap::Error> {
        Algorithm::from_str.parse_ref(command, argument, name)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(
            Algorithm::ALL
                .into_iter()
                .map(|algorithm| algorithm.name().into()),
        ))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Algorithm")]
pub struct SelectorOptions {
    /// The number of points; for uni-grid, on each axis
    #[arg(short, long, value_name = "N")]
    m: Option<usize>,
    /// greedy: the candidates to score at each step
    #[arg(short, long, value_name = "N")]
    s: Option<usize>,
    /// kmeans: the most iterations
    #[arg(long, value_name = "N")]
    max_iter: Option<usize>,
    /// kmeans, greedy-var-selection: where to stop early
    #[arg(long)]
    tol: Option<f64>,
    /// cover-tree: the resolution
    #[arg(long, value_name = "DISTANCE")]
    eps: Option<f64>,
    /// cover-tree: do not centre the points
    #[arg(long)]
    no_lloyd: bool,
    /// cover-tree: do not give each row to its nearest centre
    #[arg(long)]
    no_voronoi: bool,
    /// oips: the correlation under which a point is added
    #[arg(long)]
    rho: Option<f64>,
    /// oips: the fewest points that a removal may leave
    #[arg(long, value_name = "N")]
    kmin: Option<usize>,
    /// oips: the most points
    #[arg(long, value_name = "N")]
    kmax: Option<usize>,
    /// oips: the factor by which its thresholds fall
    #[arg(long)]
    eta: Option<f64>,
}

impl SelectorOptions {
    pub fn settings(&self) -> Settings {
        let &Self {
            m,
            s,
            max_iter,
            tol,
            eps,
            no_lloyd,
            no_voronoi,
            rho,
            kmin,
            kmax,
            eta,
        } = self;
        let [lloyd, voronoi] = [no_lloyd, no_voronoi].map(|off| off.then_some(false));
        Settings {
            m,
            s,
            max_iter,
            tol,
            eps,
            lloyd,
            voronoi,
            rho,
            kmin,
            kmax,
            eta,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Kernel")]
pub struct KernelOptions {
    /// sq-exponential, matern12, matern32, matern52 or rational-quadratic [default: sq-exponential]
    #[arg(long, value_name = "NAME")]
    kernel: Option<KernelFamily>,
    /// One, or one for each coordinate [default: fitted to a target, or else from each column's
    /// standard deviation and the median distance between points]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    lengthscale: Vec<f64>,
    /// The kernel's variance [default: 1]
    #[arg(long)]
    variance: Option<f64>,
    /// The shape of a rational quadratic kernel
    #[arg(long)]
    alpha: Option<f64>,
}

impl KernelOptions {
    /// `None` if no option was given.
    pub fn settings(&self) -> Option<KernelSettings> {
        let settings = KernelSettings {
            family: self.kernel.unwrap_or_default(),
            lengthscale: self.lengthscale.clone(),
            variance: self.variance,
            alpha: self.alpha,
        };
        (self.kernel.is_some() || settings != KernelSettings::default()).then_some(settings)
    }
}
