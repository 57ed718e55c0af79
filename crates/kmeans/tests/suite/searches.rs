use kmeans::{NearestCentres, RadiusIndex};

use crate::{awkward, least, squared_distances, uniform};

#[test]
fn nearest_centres_agree_with_a_plain_search() {
    for (dimension, count) in [(1, 300), (2, 1), (3, 33), (8, 130), (21, 7), (100, 40)] {
        for all in awkward(&uniform(dimension, count + 205, 1)) {
            let search = NearestCentres::from_centres(all.get(.., ..count));
            for (j, found) in search.nearest_each(all.as_ref()).into_iter().enumerate() {
                let (index, distance) =
                    least(&squared_distances(search.centres(), all.col_as_slice(j)));
                assert_eq!(found, search.nearest(all.col_as_slice(j)));
                assert!((found.squared_distance - distance).abs() <= 1e-13 * distance);
                // Far outliers are equally distant from everything, up to rounding.
                assert!(found.index == index || distance > 1e50);
            }
        }
    }
}

#[test]
fn each_centres_nearest_other_agrees_with_a_plain_search() {
    for (dimension, count) in [(1, 300), (2, 2), (3, 33), (8, 130), (100, 70)] {
        for all in awkward(&uniform(dimension, count + 205, 3)) {
            let centres = all.get(.., ..count);
            let found = NearestCentres::from_centres(centres).nearest_others();
            for (j, found) in found.into_iter().enumerate() {
                let mut distances = squared_distances(centres, all.col_as_slice(j));
                distances[j] = f64::INFINITY;
                let (index, distance) = least(&distances);
                assert!((found.squared_distance - distance).abs() <= 1e-13 * distance);
                assert!(found.index == index || distance > 1e50);
            }
        }
    }
}

#[test]
fn centres_can_be_added_and_moved() {
    let mut search = NearestCentres::new(2);
    assert_eq!(search.nearest(&[0.0, 0.0]).squared_distance, f64::INFINITY);
    (0..40).for_each(|i| search.push(&[f64::from(i), 0.0]));
    assert_eq!(search.nearest(&[35.2, 9.0]).index, 35);
    assert_eq!(search.nearest_from(32, &[0.0, 0.0]).index, 32);
    search.set(3, &[35.0, 8.0]);
    assert_eq!(search.nearest(&[35.2, 9.0]).index, 3);
    assert_eq!(search.centre(3), [35.0, 8.0]);
}

#[test]
fn the_radius_index_agrees_with_a_plain_search() {
    for (dimension, radius, sorted) in [
        (1, 1e-4, true),
        (2, 0.02, false),
        (3, 0.05, true),
        (12, 0.7, false),
    ] {
        let mut points = uniform(dimension, 1500, 2);
        if sorted {
            (0..1500).for_each(|j| points[(0, j)] = (j / 3) as f64 / 500.0);
        }
        let mut index = RadiusIndex::new(dimension, radius);
        for j in 0..points.ncols() {
            let point = points.col_as_slice(j);
            let distances = squared_distances(index.points(), point);
            let within = |limit: f64| {
                (0..j)
                    .filter(|&i| distances[i] <= limit * limit)
                    .collect::<Vec<_>>()
            };
            match index.covering(point) {
                Some(found) => assert!(within(radius).contains(&found)),
                None => assert!(within(radius).is_empty()),
            }
            let mut found = index.within(point, 1.7 * radius);
            found.sort_unstable();
            assert_eq!(found, within(1.7 * radius));
            index.insert(point);
        }
    }
}

#[test]
fn the_radius_itself_is_covered() {
    let mut index = RadiusIndex::new(2, 5.0);
    (0..5000).for_each(|_| index.insert(&[0.0, 0.0]));
    assert!(index.covers(&[3.0, 4.0]) && !index.covers(&[3.0, 4.000001]));
    assert!(!RadiusIndex::new(1, f64::INFINITY).covers(&[0.0]));
}
