//! The built-in covariances.

use covariance::faer::{Mat, mat};
use covariance::{
    AnyCovariance, BlockDiagonal, Covariance, CovarianceError, CovarianceKind, Diag, Floor, Full,
    Iso, Partition, Scatter, conformance,
};

#[test]
fn every_storage_conforms() {
    for dim in [1, 2, 5, 16, 17, 40] {
        conformance::check::<Full>(&(), dim);
        conformance::check::<Diag>(&(), dim);
        conformance::check::<Iso>(&(), dim);
        let interleaved = Partition::from_labels((0..dim).map(|i| i * i % 7));
        conformance::check::<BlockDiagonal>(&interleaved, dim);
        for kind in CovarianceKind::ALL {
            conformance::check::<AnyCovariance>(&kind, dim);
        }
    }
}

#[test]
fn clamping_follows_the_units_of_each_dimension() {
    let units = [1e8, 1e-8];
    let scatter = Mat::from_fn(2, 2, |i, j| units[i] * units[j]);
    let floors = units.map(|unit| 0.5 * unit * unit);
    let full =
        Full::estimate(&(), Scatter::Dense(scatter.as_ref()), Floor::Clamp(&floors)).unwrap();
    for (i, j, expected) in [(0, 0, 1.25), (1, 0, 0.75), (1, 1, 1.25)] {
        assert!((full.entry(i, j) / units[i] / units[j] - expected).abs() < 1e-12);
    }
}

#[test]
fn a_floor_below_rounding_still_gives_a_covariance() {
    let scatter = Mat::from_fn(30, 30, |i, j| 1e12 * ((1 + i) * (1 + j)) as f64);
    for floor in [Floor::Clamp(&[1e-30; 30]), Floor::Add(&[1e-30; 30])] {
        let full = Full::estimate(&(), Scatter::Dense(scatter.as_ref()), floor).unwrap();
        assert!(full.log_det().is_finite());
        assert!((full.entry(3, 2) / scatter[(3, 2)] - 1.0).abs() < 1e-9);
    }
}

#[test]
fn bad_values_are_named() {
    assert_eq!(
        Full::new(mat![[1.0, 0.5], [0.0, 1.0]].as_ref()),
        Err(CovarianceError::NotSymmetric { row: 1, column: 0 })
    );
    assert_eq!(
        Full::new(mat![[1.0, 2.0], [2.0, 1.0]].as_ref()),
        Err(CovarianceError::NotPositiveDefinite { index: 1 })
    );
    assert_eq!(
        Diag::new(vec![1.0, 0.0]),
        Err(CovarianceError::Variance {
            index: 1,
            value: 0.0
        })
    );
    assert_eq!(Iso::new(0, 1.0), Err(CovarianceError::Empty));
    assert!("tied".parse::<CovarianceKind>().is_err());
}

#[test]
fn serialised_values_return_and_are_validated() {
    for (kind, values) in
        CovarianceKind::ALL
            .into_iter()
            .zip([&[2.0, 0.1, 0.1, 3.0][..], &[2.0, 3.0], &[2.0]])
    {
        let original = AnyCovariance::from_values(kind, 2, values).unwrap();
        assert_eq!(original.values(), values);
        assert_eq!(kind.name().parse(), Ok(kind));
        let text = serde_json::to_string(&original).unwrap();
        assert_eq!(
            serde_json::from_str::<AnyCovariance>(&text).unwrap(),
            original
        );
        assert!(serde_json::from_str::<AnyCovariance>(&text.replace("2.0", "-2.0")).is_err());
    }
}

#[test]
fn blocks_are_found_in_a_matrix_and_stored_alone() {
    let matrix = [2.0, 0.0, 0.5, 0.0, 3.0, 0.0, 0.5, 0.0, 4.0];
    let found = AnyCovariance::from_values(CovarianceKind::Blocks, 3, &matrix).unwrap();
    assert_eq!((found.values(), found.n_parameters()), (matrix.to_vec(), 4));
    let text = serde_json::to_string(&found).unwrap();
    let stored = r#"{"blocks":{"partition":[0,1,0],"blocks":[[2.0,0.5,0.5,4.0],[3.0]]}}"#;
    assert_eq!(text, stored);
    assert_eq!(
        serde_json::from_str::<AnyCovariance>(stored).unwrap(),
        found
    );
    assert!(serde_json::from_str::<AnyCovariance>(&stored.replace("0,1,0", "0,1,2")).is_err());
}
