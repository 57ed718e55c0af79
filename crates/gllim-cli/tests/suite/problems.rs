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
