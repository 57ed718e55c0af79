//! Runnalls' merging, against a search of every pair at every step.

use gmm::Mixture;
use gmm::covariance::{Covariance, CovarianceKind, Full};
use gmm::faer::{Mat, mat};

use crate::{assert_close, random_mixture};

type Part = (f64, Vec<f64>, Full);

fn joined(a: &Part, b: &Part) -> Part {
    let means = Mat::from_fn(a.1.len(), 2, |i, k| [a, b][k].1[i]);
    let pair = Mixture::new(
        vec![a.0, b.0],
        means.as_ref(),
        vec![a.2.clone(), b.2.clone()],
    )
    .unwrap();
    (
        a.0 + b.0,
        pair.mean(),
        Full::new(pair.covariance().as_ref()).unwrap(),
    )
}

fn merge_cheapest(parts: &mut Vec<Part>) {
    let cost = |&(i, j): &(usize, usize)| {
        let term = |part: &Part| part.0 * part.2.log_det();
        term(&joined(&parts[i], &parts[j])) - term(&parts[i]) - term(&parts[j])
    };
    let pairs = (0..parts.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
    let (i, j) = pairs.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap();
    parts[j] = joined(&parts[i], &parts[j]);
    parts.remove(i);
}

#[test]
fn every_size_matches_the_plain_search() {
    for (count, dim) in [(2, 1), (9, 2), (27, 3), (12, 14)] {
        let mixture = random_mixture(count, dim, CovarianceKind::Full, 2.0)
            .to_components()
            .to_mixture()
            .unwrap();
        let part = |k: usize| {
            (
                mixture.weights()[k],
                mixture.component_mean(k).to_vec(),
                mixture.covariances()[k].clone(),
            )
        };
        let mut parts: Vec<Part> = (0..count).map(part).collect();
        for size in (1..count).rev() {
            merge_cheapest(&mut parts);
            parts.sort_by(|a, b| b.0.total_cmp(&a.0));
            let merged = mixture.merge(size, 0.0).unwrap();
            assert_eq!(merged.n_components(), size);
            for (k, (weight, mean, covariance)) in parts.iter().enumerate() {
                assert_close(merged.weights()[k], *weight, 1e-12);
                assert_close(merged.component_mean(k)[dim - 1], mean[dim - 1], 1e-12);
                assert_close(
                    merged.covariances()[k].entry(0, dim - 1),
                    covariance.entry(0, dim - 1),
                    1e-12,
                );
            }
        }
    }
}

#[test]
fn the_heaviest_survives_any_threshold() {
    let unit = Full::new(mat![[1.0]].as_ref()).unwrap();
    let mixture = Mixture::new(
        vec![0.125, 0.5, 0.375],
        mat![[1.0, 2.0, 3.0]].as_ref(),
        vec![unit; 3],
    )
    .unwrap();
    assert_eq!(
        mixture.merge(7, 0.0).unwrap().means(),
        mat![[2.0, 3.0, 1.0]]
    );
    assert_eq!(
        mixture.merge(7, 0.2).unwrap().weights(),
        [4.0 / 7.0, 3.0 / 7.0]
    );
    assert_eq!(mixture.merge(2, 0.9).unwrap().means(), mat![[2.0]]);
    assert!(mixture.merge(0, 0.0).is_err());
}
