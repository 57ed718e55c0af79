use gllim::select::Algorithm;

use crate::{Folder, cells, numbers};

/// `all.csv`, and its halves in `first.csv` and, with its columns turned round, `second.csv`.
fn points() -> Folder {
    let folder = Folder::new();
    let rows: Vec<_> = (0..60)
        .map(|row| {
            [
                format!("p{row}"),
                (f64::from(row) / 60.0).to_string(),
                (f64::from(row * 37 % 60) / 60.0).to_string(),
            ]
        })
        .collect();
    let table = |rows: &[[String; 3]], order: [usize; 3]| {
        let lines = rows
            .iter()
            .map(|row| order.map(|at| row[at].as_str()).join(",") + "\n");
        order.map(|at| ["name", "east", "north"][at]).join(",") + "\n" + &lines.collect::<String>()
    };
    folder.write("all.csv", table(&rows, [0, 1, 2]));
    folder.write("first.csv", table(&rows[..30], [0, 1, 2]));
    folder.write("second.csv", table(&rows[30..], [2, 0, 1]));
    folder
}

fn options(algorithm: Algorithm) -> String {
    let settings = match algorithm {
        Algorithm::Greedy => " -m 5 --target north --noise-variance 0.01 --lengthscale 0.2",
        Algorithm::CoverTree => " --eps 0.3",
        Algorithm::StdDpp | Algorithm::SeqDpp | Algorithm::Oips => " --lengthscale 0.3",
        _ => " -m 5",
    };
    format!("--algorithm {algorithm}{settings}")
}

#[test]
fn every_algorithm_gives_points_and_their_quality() {
    let folder = points();
    for algorithm in Algorithm::ALL {
        let (chosen, summary) = folder.run(&format!("select all.csv {}", options(algorithm)));
        let east = numbers(&chosen, "east");
        assert!(
            (2..40).contains(&east.len()) && east.iter().all(|east| (0.0..=1.0).contains(east)),
            "{algorithm}"
        );
        assert!(summary.contains("covering radius"));
        assert_eq!(
            summary.contains("residual variance"),
            algorithm.needs_kernel(),
            "{algorithm}"
        );
        assert_eq!(summary.contains("ELBO"), algorithm == Algorithm::Greedy);
    }
}

#[test]
fn chosen_rows_keep_their_labels() {
    let chosen = points().run("select all.csv -a RandomSubset -m 4 --rows").0;
    let expected: Vec<_> = numbers(&chosen, "row")
        .iter()
        .map(|row| format!("p{}", row - 1.0))
        .collect();
    assert_eq!(cells(&chosen, "name"), expected);
    assert_eq!(expected.len(), 4);
}

#[test]
fn a_saved_state_goes_on_as_if_it_had_not_stopped() {
    let folder = points();
    for algorithm in Algorithm::ALL
        .into_iter()
        .filter(|algorithm| algorithm.is_online())
    {
        folder.run(&format!(
            "select first.csv {} --save-state z.state",
            options(algorithm)
        ));
        let resumed = folder
            .run("select second.csv --resume z.state --save-state z.state")
            .0;
        assert_eq!(
            resumed,
            folder
                .run(&format!(
                    "select all.csv {} --batch-size 30",
                    options(algorithm)
                ))
                .0
        );
        assert!(
            folder
                .run("inspect z.state")
                .0
                .contains(&format!("{algorithm}, after 60 rows"))
        );
    }
    folder.assert_fails(
        "select all.csv -a kmeans -m 3 --save-state z.state",
        "kmeans",
    );
}

#[test]
fn faults_in_the_settings_name_the_options() {
    let folder = points();
    for (options, cause) in [
        ("kmeans", "kmeans needs -m"),
        ("cover-tree", "cover-tree needs --eps"),
        ("oips --max-iter 3", "oips takes no --max-iter"),
        ("oips --no-lloyd", "oips takes no --no-lloyd"),
        ("oips --alpha 2", "takes no --alpha"),
        ("greedy -m 3", "needs --target"),
        ("kdpp -m 3 --weights north", "--weights is only for kmeans"),
    ] {
        folder.assert_fails(&format!("select all.csv -a {options}"), cause);
    }
}
