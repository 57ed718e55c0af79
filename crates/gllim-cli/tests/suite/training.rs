use std::fs;

use crate::{Folder, GEOMETRIES, QUICK, assert_near, cells, numbers};

#[test]
fn a_model_remembers_its_columns_and_predicts() {
    let folder = Folder::with_model();
    let shown = folder.run("inspect model.gllim").0;
    assert!(
        [
            "Parameters: a, b",
            "Measurements: u, v, w",
            "90% intervals cover"
        ]
        .iter()
        .all(|part| shown.contains(part)),
        "{shown}"
    );

    folder.write("x.csv", "b,id,a\n0.25,first,0.5\n,second,0.5\n");
    let y = folder.run("predict x.csv --trained model.gllim").0;
    assert_eq!(cells(&y, "id"), ["first", "second"]);
    assert_near(&numbers(&y, "u")[..1], &[0.75], 0.005);
    assert!(numbers(&y, "u")[1].is_nan());

    folder.run("invert obs.csv --trained model.gllim -o result.csv");
    let fitted = folder.run("predict result.csv --trained model.gllim").0;
    assert!(fitted.starts_with("site,u,v,w\n"));
    assert_near(&numbers(&fitted, "v"), &[0.25, -0.5], 0.005);
}

#[test]
fn every_form_of_the_same_pairs_trains_the_same_model() {
    let folder = Folder::new();
    folder.write("g.csv", GEOMETRIES);
    let model = "--model shkuratov --parameters 3 --geometries g.csv";
    for name in ["pairs.npz", "pairs.csv", "pairs.npy"] {
        folder.run(&format!("simulate {model} -n 1000 --noise 1e-3 -o {name}"));
    }
    let likelihood = |source: String| {
        folder.run(&format!(
            "train {source} {QUICK} --no-calibration -o model.gllim"
        ));
        let trained = gllim_io::load_model(&folder.path("model.gllim")).unwrap();
        assert_eq!(trained.parameter_names(), ["an", "mu1", "nu"]);
        trained.report().unwrap().log_likelihood()
    };
    let others = [
        format!("pairs.csv {model}"),
        format!("pairs.csv --params nu,an,mu1 {model}"),
        format!("pairs.npy --params 1,2,3 {model}"),
    ];
    assert_near(
        &others.map(&likelihood),
        &[likelihood("pairs.npz".to_owned()); 3],
        1e-6,
    );

    // An NPZ file's X is in the unit cube, and predicts the same as its physical values.
    let predict = |name| {
        numbers(
            &folder
                .run(&format!("predict {name} --trained model.gllim"))
                .0,
            "y2",
        )
    };
    assert_near(&predict("pairs.npz"), &predict("pairs.csv"), 1e-12);
    assert_near(
        &predict("pairs.npz"),
        &numbers(&folder.read("pairs.csv"), "y2"),
        0.005,
    );
}

#[test]
fn a_killed_fit_goes_on_from_its_checkpoint_to_the_same_model() {
    let folder = Folder::new();
    folder.run("simulate --model test -n 2000 --noise 0.01 -o pairs.npy");
    let train = |iterations| {
        format!(
            "train pairs.npy --params 1,2,3,4 -k 4 --hidden 0 --tol 0 --no-calibration --max-iter {iterations}"
        )
    };
    let mut endless = folder
        .command(&format!(
            "{} -q --checkpoint fit -o resumed.gllim",
            train(1_000_000)
        ))
        .spawn()
        .unwrap();
    while !folder.path("fit").exists() {
        assert!(endless.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    endless.kill().unwrap();
    endless.wait().unwrap();
    let shown = folder.run("inspect fit").0;
    let done: usize = shown
        .split(' ')
        .nth(4)
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap();

    assert!(
        folder
            .run(&format!(
                "{} --checkpoint fit -o resumed.gllim",
                train(done + 5)
            ))
            .1
            .contains("Going on from fit")
    );
    folder.run(&format!("{} -o whole.gllim", train(done + 5)));
    assert_eq!(
        fs::read(folder.path("resumed.gllim")).unwrap(),
        fs::read(folder.path("whole.gllim")).unwrap()
    );
    assert!(!folder.path("fit").exists());
}

#[test]
fn two_files_must_have_their_rows_in_one_order() {
    let folder = Folder::new();
    let rows = Vec::from_iter((0..30).map(|id| format!("{id},{}\n", f64::from(id).sin())));
    folder.write("x.csv", format!("id,a\n{}", rows.concat()));
    folder.write("y.csv", format!("id,u\n{}", rows.concat()));
    let train = "train x.csv y.csv -k 1 --hidden 0 -o model.gllim";
    let summary = folder.run(train).1;
    assert!(
        summary.contains("Measurements: u\nLabels, not used as numbers: id\n"),
        "{summary}"
    );
    folder.write("y.csv", format!("id,u\n{}{}", rows[1..].concat(), rows[0]));
    folder.assert_fails(train, "different orders");
}

#[test]
fn two_files_whose_row_numbers_are_in_different_orders_are_refused() {
    let folder = Folder::new();
    let write = |name: &str, number: fn(u32) -> u32| {
        let row = |at| format!("{},{}\n", number(at), f64::from(at).sqrt());
        let rows = String::from_iter((0..50).map(row));
        folder.write(&format!("{name}.csv"), format!(",{name}\n{rows}"));
    };
    write("counted", |at| at);
    write("shuffled", |at| at * 7 % 50);
    write("filtered", |at| at * 2);
    for files in ["counted.csv shuffled.csv", "shuffled.csv counted.csv"] {
        folder.assert_fails(&format!("train {files} -o m.gllim"), "different orders");
    }
    folder.run("train counted.csv filtered.csv -k 1 --hidden 0 -o m.gllim");
}
