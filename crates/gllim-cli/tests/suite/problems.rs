//! Priors, likelihoods and known inputs.

use crate::{Folder, GEOMETRIES, QUICK, assert_near, cells, numbers};

const HAPKE: &str = "--model hapke --parameters 3";

/// Hapke's exact values at w = 0.7, theta = 20 and b = 0.3, as one line.
fn exact_values(folder: &Folder, geometries: &str) -> String {
    folder.write("g.csv", geometries);
    let priors = "--prior w=0.7 --prior theta=20 --prior b=0.3:0.3000001";
    let pairs = folder
        .run(&format!(
            "simulate {HAPKE} --geometries g.csv {priors} -n 1"
        ))
        .0;
    pairs
        .lines()
        .nth(1)
        .unwrap()
        .split_once(',')
        .unwrap()
        .1
        .to_owned()
        + "\n"
}

#[test]
fn priors_fix_and_narrow_parameters_and_are_saved() {
    let folder = Folder::new();
    folder.write("obs.csv", exact_values(&folder, GEOMETRIES));
    let invert = format!("invert obs.csv {HAPKE} --geometries g.csv --noise 0.001");
    let saving = format!("--save-model m.gllim -n 2000 {QUICK}");
    let result = folder
        .run(&format!(
            "{invert} --prior theta=20 --prior b=0.2:0.6 {saving}"
        ))
        .0;
    assert!(!result.contains("theta"));
    assert_near(&numbers(&result, "b_mean"), &[0.3], 0.005);
    assert_eq!(
        folder
            .run("invert obs.csv --trained m.gllim --noise 0.001")
            .0,
        result
    );
    assert!(
        folder
            .run("inspect m.gllim")
            .0
            .contains("theta = 20, b 0.2 to 0.6")
    );

    folder.assert_fails(&format!("{invert} --prior d=1"), "no parameter \"d\"");
    folder.assert_fails(&format!("{invert} --prior b=0.6:0.2"), "the prior of b");
    folder.assert_fails("invert obs.csv --model f.py:model", "the Python package");
}

#[test]
fn gllim_alone_is_trained_with_the_noise_that_is_given() {
    let folder = Folder::new();
    folder.write("obs.csv", exact_values(&folder, GEOMETRIES));
    let invert = format!("invert obs.csv {HAPKE} --geometries g.csv --noise 0.02");
    let alone = folder
        .run(&format!(
            "{invert} --no-refine -n 4000 {QUICK} --save-model m.gllim"
        ))
        .0;
    assert_eq!(cells(&alone, "status"), ["ok"]);
    // The saved model has that noise in it, and does not add it again.
    for noise in ["", " --noise 0.02"] {
        let again = folder.run(&format!(
            "invert obs.csv --trained m.gllim --no-refine{noise}"
        ));
        assert_eq!(again.0, alone);
    }
}

#[test]
fn each_pixel_may_have_its_own_geometries() {
    let folder = Folder::new();
    let geometries = [GEOMETRIES.to_owned(), GEOMETRIES.replace("\n60,", "\n45,")];
    let values = geometries
        .each_ref()
        .map(|angles| exact_values(&folder, angles));
    let angles = geometries.map(|table| table.lines().skip(1).collect::<Vec<_>>().join(",") + "\n");
    for (name, rows, bands) in [
        ("cube", values.concat(), 8),
        ("angles", angles.concat(), 24),
    ] {
        let header = format!(
            "ENVI\nsamples = 2\nlines = 1\nbands = {bands}\ndata type = 5\ninterleave = bip\nbyte order = 0\n"
        );
        let cells = rows
            .trim()
            .split([',', '\n'])
            .map(|cell| cell.parse::<f64>().unwrap());
        folder.write(&format!("{name}.hdr"), header);
        folder.write(
            &format!("{name}.img"),
            Vec::from_iter(cells.flat_map(f64::to_le_bytes)),
        );
        folder.write(&format!("{name}.csv"), rows);
    }
    let invert = |files: &str| {
        folder
            .run(&format!("invert {files} {HAPKE} --noise 0.0001"))
            .0
    };
    let result = invert("cube.hdr --geometries angles.hdr --report page.html");
    assert_near(&numbers(&result, "theta_mean"), &[20.0; 2], 0.2);
    assert_eq!(
        cells(&invert("cube.csv --given angles.csv"), "w_sd"),
        cells(&result, "w_sd")
    );
    folder.write("angles.csv", &angles[0]);
    folder.assert_fails(
        &format!("invert cube.csv --given angles.csv {HAPKE}"),
        "ends after 1 rows",
    );
}

#[test]
fn other_likelihoods_are_checked_and_used() {
    let folder = Folder::new();
    folder.write("obs.csv", exact_values(&folder, GEOMETRIES));
    let invert = format!("invert obs.csv {HAPKE} --geometries g.csv");
    let sd = |options: &str| numbers(&folder.run(&format!("{invert} {options}")).0, "b_sd")[0];
    let row = |at: usize| {
        Vec::from_iter((0..8).map(|band| if band == at { "1e-6" } else { "0" })).join(",")
    };
    folder.write("c.csv", Vec::from_iter((0..8).map(row)).join("\n"));
    assert_near(
        &[sd("--covariance c.csv") / sd("--noise 0.001")],
        &[1.0],
        0.15,
    );
    let relative = sd("--likelihood relative:0.005");
    assert_near(
        &[sd("--likelihood log-normal --noise 0.005") / relative],
        &[1.0],
        0.15,
    );

    folder.assert_fails(
        &format!("{invert} --likelihood rician --noise 1 --no-refine"),
        "only Gaussian",
    );
    folder.write("obs.csv", "3,0,1,4,1,0,2,2\n1,2,-3,0,1,1,0,2\n");
    folder.assert_fails(&format!("{invert} --likelihood poisson"), "negative");
}

#[test]
fn the_summary_and_the_report_tell_of_bounds_and_overstated_errors() {
    let folder = Folder::new();
    folder.write("obs.csv", exact_values(&folder, GEOMETRIES));
    let invert = format!("invert obs.csv {HAPKE} --geometries g.csv --report page.html");
    let (result, summary) = folder.run(&format!("{invert} --noise 0.001 --prior b=0.1:0.25"));
    assert_eq!(cells(&result, "b_against_bound"), ["1"]);
    for text in [summary, folder.read("page.html")] {
        assert!(
            text.contains("Against a bound: b") && text.contains("sd / prior sd"),
            "{text}"
        );
    }
    let (result, summary) = folder.run(&format!("{invert} --noise 0.05"));
    assert!(numbers(&result, "theta_narrowing")[0] > 0.8);
    assert!(cells(&result, "errors_overstated") == ["1"] && summary.contains("overstated"));
}

#[test]
fn the_advice_on_a_misfit_is_true_of_its_likelihood() {
    let folder = Folder::new();
    folder.write("obs.csv", "6.3,0.64,0.87,4,0.16,NaN,NaN,0.75,NaN\n");
    for (options, advice) in [
        ("--noise 0.005", "The intervals allow for that"),
        (
            "--noise 0.005 --model-error 0.001",
            "only for the --model-error",
        ),
        ("--noise 0.01 --likelihood log-normal", "are widened"),
    ] {
        let said = folder.run(&format!("invert obs.csv --model test {options}"));
        assert!(said.1.contains(advice), "{}", said.1);
    }
}

#[test]
fn a_misfit_that_only_the_rows_together_show_is_explained() {
    let folder = Folder::new();
    let row = |k: u8| {
        let shift = f64::from(k) / 1000.0;
        format!("{},0.64,0.87,4,0.16,NaN,NaN,0.75,NaN\n", 6.3 + shift)
    };
    folder.write("obs.csv", (0..40).map(row).collect::<String>());
    let said = folder.run("invert obs.csv --model test -o result.csv").1;
    assert!(said.contains("share a pattern"), "{said}");
}

#[test]
fn a_prior_that_fixes_a_trained_parameter_is_named_as_the_cause() {
    let folder = Folder::new();
    folder.run("simulate --model test -n 300 -o pairs.csv");
    folder.run("train pairs.csv --params x1,x2,x3,x4 -k 1 --hidden 0 -o m.gllim");
    folder.assert_fails(
        "invert pairs.csv --trained m.gllim --model test --prior x1=0.5",
        "the same model and --prior",
    );
}

#[test]
fn a_noise_cube_of_one_band_gives_each_pixel_its_level() {
    let folder = Folder::with_model();
    let cube = |name: &str, values: &[f64]| {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes());
        folder.write(&format!("{name}.img"), Vec::from_iter(bytes));
        let sizes = format!("samples = 2\nlines = 1\nbands = {}", values.len() / 2);
        let header = format!("ENVI\n{sizes}\ndata type = 5\ninterleave = bip\n");
        folder.write(&format!("{name}.hdr"), header);
    };
    cube("y", &[0.75, 0.25, 0.25, 1.0, -0.5, 0.0625]);
    cube("one", &[0.01, 0.2]);
    cube("all", &[0.01, 0.01, 0.01, 0.2, 0.2, 0.2]);
    let [one, all] = ["one", "all"].map(|noise| {
        let invert = format!("invert y.hdr --trained model.gllim --noise {noise}.hdr");
        folder.run(&invert).0
    });
    assert_eq!(one, all);
}
