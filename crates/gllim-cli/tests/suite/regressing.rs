use crate::{Folder, assert_near, cells, numbers};

fn height(metres: f64, share: f64) -> f64 {
    100.0 + (metres / 2000.0).sin() * (1.0 + share)
}

/// Columns of very different sizes, with a label among them.
fn table(rows: std::ops::Range<u32>) -> String {
    let lines = rows.map(|row| {
        let (metres, share) = (
            f64::from(row * 37 % 401) * 25.0,
            f64::from(row * 91 % 103) / 103.0,
        );
        let height = height(metres, share) + 0.02 * f64::from(row * row).sin();
        format!("s{row},{metres},{height},{share}\n")
    });
    "site,metres,height,share\n".to_owned() + &lines.collect::<String>()
}

#[test]
fn a_raw_table_gives_scores_a_model_and_error_bars() {
    let folder = Folder::new();
    folder.write("first.csv", table(0..300));
    folder.write("more.csv", table(300..400));
    folder.write(
        "new.csv",
        "share,site,metres\n0.5,a,3000\n,b,10\n0.1,c,9000\n",
    );
    let (at_once, summary) =
        folder.run("regress first.csv --target height -m 30 -o gp.gllim --predict new.csv");
    assert!(summary.contains("with random points") && summary.contains("30 held-out rows"));
    assert_eq!(at_once, folder.run("predict new.csv --trained gp.gllim").0);

    folder.run("regress more.csv --resume gp.gllim -o gp.gllim");
    assert!(folder.run("inspect gp.gllim").0.contains("400 rows"));
    let (predicted, _) = folder.run("predict new.csv --trained gp.gllim");
    let (means, sds) = (
        numbers(&predicted, "height_mean"),
        numbers(&predicted, "height_sd"),
    );
    assert_eq!(cells(&predicted, "site"), ["a", "b", "c"]);
    assert_near(
        &[means[0], means[2]],
        &[height(3000.0, 0.5), height(9000.0, 0.1)],
        0.02,
    );
    assert!(means[1].is_nan() && (0.01..0.02).contains(&sds[0]));

    folder.assert_fails("regress first.csv --target depth", "depth");
    folder.assert_fails("regress first.csv --target height --rho 0.5", "--algorithm");
    folder.assert_fails(
        "regress first.csv --target height -o first.csv",
        "would replace",
    );
}

#[test]
fn rows_with_gaps_are_left_out_and_counted() {
    let folder = Folder::new();
    folder.write("clean.csv", table(0..60));
    folder.write(
        "gaps.csv",
        table(0..60) + "a,5,,0.1\nb,NA,100,0.2\nc,7,NaN,0.3\n",
    );
    let [clean, gaps] = ["clean", "gaps"].map(|name| {
        folder.run(&format!(
            "regress {name}.csv --target height --predict clean.csv"
        ))
    });
    assert_eq!(clean.0, gaps.0);
    assert!(gaps.1.contains("3 of 63 rows (2 under \"height\")"));

    folder.write("empty.csv", "x,depth,y\n1,,2\n2,,3\n3,,5\n");
    folder.assert_fails(
        "regress empty.csv --target y --columns x,depth",
        "\"depth\"",
    );
}

#[test]
fn select_has_defaults_and_scales_columns() {
    let folder = Folder::new();
    folder.write("all.csv", table(0..300));
    let (chosen, summary) = folder.run("select all.csv --target height -m 12");
    assert!(numbers(&chosen, "metres").len() == 12 && summary.contains("noise variance"));
    assert_eq!(numbers(&folder.run("select all.csv").0, "share").len(), 100);

    // Unscaled, the metres alone would decide the clusters, and every share would be near 1/2.
    let options = "--columns metres,share -m 9 --scale";
    folder.run(&format!(
        "select all.csv -a webscale {options} --save-state z.state"
    ));
    for arguments in [
        format!("-a kmeans {options}"),
        "--resume z.state".to_owned(),
    ] {
        let (chosen, _) = folder.run(&format!("select all.csv {arguments}"));
        assert!(numbers(&chosen, "share").iter().any(|&share| share > 0.72));
        assert!(
            numbers(&chosen, "metres")
                .iter()
                .any(|&metres| metres > 7000.0)
        );
    }
}
