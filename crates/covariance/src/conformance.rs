//! Checks that every implementation of [`Covariance`] must pass.

use faer::{Mat, MatRef};
use vecmath::dense::{self, product};

use crate::{Covariance, CovarianceKind, Floor, Form, Pattern, Scatter, ScatterSum};

const TOLERANCE: f64 = 1e-9;

/// Tests the family `structure` in `dim` dimensions against dense algebra.
///
/// # Panics
/// With the name of the first law that is broken.
pub fn check<C: Covariance>(structure: &C::Structure, dim: usize) {
    let scatter = gram(dim, dim + 3, 1);
    let fitted = estimate::<C>(structure, &scatter, Floor::None);
    assert_eq!(fitted.dim(), dim, "dim");
    assert_eq!(&fitted.structure(), structure, "structure");
    check_form(&fitted);
    check_verbs(&fitted);
    check_estimation(&fitted, &scatter);
    check_floors::<C>(structure, dim);
    check_refusals::<C>(structure, dim);
}

fn check_form<C: Covariance>(fitted: &C) {
    let kind = match fitted.form() {
        Form::Isotropic(_) => CovarianceKind::Iso,
        Form::Diagonal(_) => CovarianceKind::Diag,
        Form::Blocks(_) => CovarianceKind::Blocks,
        Form::Dense { matrix, factor } => {
            let above = (0..factor.ncols()).all(|j| (0..j).all(|i| factor[(i, j)] == 0.0));
            assert!(above, "the factor is lower triangular");
            let square = product(factor, factor.transpose());
            assert_close("the factor squares to the matrix", square.as_ref(), matrix);
            CovarianceKind::Full
        }
    };
    assert_eq!(
        C::kind(&fitted.structure()),
        kind,
        "the form matches the kind"
    );
    assert_eq!(fitted.is_diagonal(), kind.is_diagonal(), "is_diagonal");
    let dim = fitted.dim();
    assert_eq!(fitted.values().len(), kind.n_values(dim), "values");
    assert!(fitted.n_parameters() <= dim * (dim + 1) / 2, "n_parameters");
}

fn check_verbs<C: Covariance>(fitted: &C) {
    let (dim, matrix) = (fitted.dim(), fitted.to_dense());
    let mut factor = matrix.clone();
    dense::cholesky_in_place(factor.as_mut()).expect("the matrix is positive definite");
    let log_det = dense::cholesky_log_det(factor.as_ref());
    assert!(
        (fitted.log_det() - log_det).abs() < TOLERANCE * dim as f64,
        "log_det"
    );
    let diagonal: Vec<f64> = (0..dim).map(|i| matrix[(i, i)]).collect();
    assert_eq!(fitted.variances(), diagonal, "variances");

    let columns = scrambled(dim, 3, 2);
    let mut changed = columns.clone();
    fitted.colour(changed.as_mut());
    let coloured = product(factor.as_ref(), columns.as_ref());
    assert_close("colour", changed.as_ref(), coloured.as_ref());
    let length = columns.col(0).iter().map(|z| z * z).sum::<f64>();
    let distance = fitted.mahalanobis_squared(coloured.col_as_slice(0));
    assert!(
        (distance / length - 1.0).abs() < TOLERANCE,
        "mahalanobis_squared"
    );
    fitted.whiten(changed.as_mut());
    assert_close("whiten", changed.as_ref(), columns.as_ref());
    let white = product(fitted.whitener().as_ref(), coloured.as_ref());
    assert_close("whitener", white.as_ref(), columns.as_ref());
    let mut solved = product(matrix.as_ref(), columns.as_ref());
    fitted.solve(solved.as_mut());
    assert_close("solve", solved.as_ref(), columns.as_ref());

    let mut total = Mat::full(dim, dim, 1.0);
    fitted.add_into(total.as_mut(), -2.0);
    let expected = Mat::from_fn(dim, dim, |i, j| 1.0 - 2.0 * matrix[(i, j)]);
    assert_close("add_into", total.as_ref(), expected.as_ref());
}

fn check_estimation<C: Covariance>(fitted: &C, scatter: &Mat<f64>) {
    let (structure, dim, matrix) = (fitted.structure(), fitted.dim(), fitted.to_dense());
    let assert_same = |law: &str, other: C| {
        assert_close(law, other.to_dense().as_ref(), matrix.as_ref());
    };
    let again = estimate(&structure, &matrix, Floor::None);
    assert_same("a member estimates itself", again);
    let lower = Mat::from_fn(
        dim,
        dim,
        |i, j| if i < j { f64::NAN } else { scatter[(i, j)] },
    );
    let from_lower = estimate(&structure, &lower, Floor::None);
    assert_same("only the lower triangle is read", from_lower);
    let diagonal: Vec<f64> = (0..dim).map(|i| scatter[(i, i)]).collect();
    let from_diagonal = C::estimate(&structure, Scatter::Diagonal(&diagonal), Floor::None)
        .expect("a diagonal scatter is accepted");
    if fitted.is_diagonal() {
        assert_same("the diagonal is enough", from_diagonal);
    }

    let mut root = scatter.clone();
    dense::cholesky_in_place(root.as_mut()).expect("the scatter is positive definite");
    let root = Mat::from_fn(dim, dim, |i, j| if i < j { 0.0 } else { root[(i, j)] });
    let mut own_entries = ScatterSum::zeros(Pattern::of(fitted));
    own_entries.add_outer(1.0, root.as_ref());
    let from_own = C::estimate(&structure, own_entries.scatter(), Floor::None);
    assert_same(
        "the form's own entries are enough",
        from_own.expect("they are accepted"),
    );

    for (seed, step) in [(3, 1.0), (4, 0.1), (5, 0.01), (6, 0.001)] {
        let push = gram(dim, dim, seed);
        let nearby = Mat::from_fn(dim, dim, |i, j| {
            (1.0 - step / 2.0) * scatter[(i, j)] + step * push[(i, j)]
        });
        let rival: C = estimate(&structure, &nearby, Floor::None);
        let gain = deviance(&rival, scatter) - deviance(fitted, scatter);
        assert!(gain > -TOLERANCE, "the estimate is the likeliest member");
    }
}

fn check_floors<C: Covariance>(structure: &C::Structure, dim: usize) {
    let floors = vec![0.25; dim];
    for scatter in [Mat::zeros(dim, dim), gram(dim, 1, 7), gram(dim, dim + 3, 8)] {
        let added: C = estimate(structure, &scatter, Floor::Add(&floors));
        let raised = Mat::from_fn(dim, dim, |i, j| {
            scatter[(i, j)] + if i == j { 0.25 } else { 0.0 }
        });
        let expected = estimate::<C>(structure, &raised, Floor::None).to_dense();
        assert_close(
            "an added floor",
            added.to_dense().as_ref(),
            expected.as_ref(),
        );

        let clamped: C = estimate(structure, &scatter, Floor::Clamp(&floors));
        let (values, _) = dense::symmetric_eigen(clamped.to_dense().as_ref()).expect("finite");
        assert!(values[0] > 0.25 - TOLERANCE, "a clamped floor holds");
        let gain = deviance(&added, &scatter) - deviance(&clamped, &scatter);
        assert!(gain > -TOLERANCE, "clamping is likelier than adding");
    }
    let scatter = gram(dim, dim + 3, 9);
    let free = estimate::<C>(structure, &scatter, Floor::None).to_dense();
    let clamped = estimate::<C>(structure, &scatter, Floor::Clamp(&vec![1e-12; dim])).to_dense();
    assert_close(
        "a low floor changes nothing",
        clamped.as_ref(),
        free.as_ref(),
    );
}

fn check_refusals<C: Covariance>(structure: &C::Structure, dim: usize) {
    let refuses = |variance: f64, floor: Floor<'_>| {
        C::estimate(structure, Scatter::Diagonal(&vec![variance; dim]), floor).is_err()
    };
    assert!(refuses(0.0, Floor::None), "a singular scatter is refused");
    for bad in [f64::NAN, f64::INFINITY] {
        assert!(
            refuses(bad, Floor::Clamp(&vec![1.0; dim])),
            "a scatter of {bad} is refused"
        );
        assert!(
            refuses(1.0, Floor::Clamp(&vec![bad; dim])),
            "a floor of {bad} is refused"
        );
    }
}

fn estimate<C: Covariance>(structure: &C::Structure, scatter: &Mat<f64>, floor: Floor<'_>) -> C {
    C::estimate(structure, Scatter::Dense(scatter.as_ref()), floor).expect("estimation succeeds")
}

/// ln |C| + tr(C⁻¹ S), which estimation minimises.
fn deviance<C: Covariance>(covariance: &C, scatter: &Mat<f64>) -> f64 {
    let mut solved = scatter.clone();
    covariance.solve(solved.as_mut());
    covariance.log_det() + (0..solved.nrows()).map(|i| solved[(i, i)]).sum::<f64>()
}

/// Fixed values in [−1, 1] with no pattern.
fn scrambled(rows: usize, columns: usize, seed: usize) -> Mat<f64> {
    Mat::from_fn(rows, columns, |i, j| {
        let position = (1 + i + rows * j + 977 * seed) as f64;
        (position * position).sin()
    })
}

fn gram(dim: usize, rank: usize, seed: usize) -> Mat<f64> {
    let root = scrambled(dim, rank, seed);
    product(root.as_ref(), root.transpose())
}

fn assert_close(law: &str, found: MatRef<'_, f64>, expected: MatRef<'_, f64>) {
    assert_eq!(found.shape(), expected.shape(), "{law}");
    for j in 0..found.ncols() {
        for i in 0..found.nrows() {
            let (found, expected) = (found[(i, j)], expected[(i, j)]);
            let close = (found - expected).abs() <= TOLERANCE * (1.0 + expected.abs());
            assert!(close, "{law}: entry ({i}, {j}) is {found}, not {expected}");
        }
    }
}
