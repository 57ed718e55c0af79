//! k-means clustering, and the nearest-point searches behind it. Points are columns.
//!
//! ```
//! use kmeans::{KMeans, faer::mat, run_control::Silent};
//!
//! let points = mat![[0.0, 0.2, 5.0, 5.2]];
//! let found = KMeans::new(2).seed(1).fit(points.as_ref(), &Silent)?;
//! assert_eq!(found.labels[0], found.labels[1]);
//! assert!((found.centres[(0, found.labels[2])] - 5.1).abs() < 1e-12);
//! assert!((found.mse - 0.01).abs() < 1e-12);
//! # Ok::<(), kmeans::Error>(())
//! ```

mod clustering;
mod error;
mod fit;
mod groups;
mod lloyd;
mod nearest;
mod pool;
mod precision;
mod radius;
mod sample;
mod screen;
mod seeding;
mod sums;
mod tiles;

pub use clustering::Clustering;
pub use error::{Error, check_points, check_weights};
pub use fit::KMeans;
pub use nearest::{Nearest, NearestCentres};
pub use radius::RadiusIndex;
pub use {faer, run_control};
