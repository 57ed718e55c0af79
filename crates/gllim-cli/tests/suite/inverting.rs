use std::fs;

use crate::{Folder, GEOMETRIES, QUICK, assert_near, cells, numbers};

const INVERT: &str = "invert obs.csv --trained model.gllim";

#[test]
fn the_demo_finds_its_truth() {
    let folder = Folder::new();
    let (table, summary) = folder.run("demo --data powder.json -o result.csv --report result.html");
    assert!(table.contains("found") && summary.contains("85 observations"));
    let result = folder.read("result.csv");
    let intervals = numbers(&result, "theta_q05")
        .into_iter()
        .zip(numbers(&result, "theta_q95"));
    assert!(
        intervals
            .filter(|(low, high)| (low..high).contains(&&18.0))
            .count()
            >= 68
    );
    assert_near(&numbers(&result, "w_mean")[..1], &[0.35], 0.04);
    assert!(folder.read("result.html").contains(">wavelength</text>"));
    assert!(
        folder
            .run("inspect powder.json")
            .0
            .contains("85 rows of 45 values")
    );
}

#[test]
#[ignore = "needs JSC1_BRDF.json in GLLIM_DATA_DIR"]
fn jsc1_gives_181_finite_rows() {
    let data = std::env::var_os("GLLIM_DATA_DIR").expect("GLLIM_DATA_DIR is set");
    let folder = Folder::new();
    fs::copy(
        std::path::Path::new(&data).join("JSC1_BRDF.json"),
        folder.path("lab.json"),
    )
    .unwrap();
    let result = folder.run("invert lab.json --model hapke").0;
    assert_eq!(cells(&result, "status"), ["misfit"; 181]);
    assert!(
        numbers(&result, "theta_mean")
            .iter()
            .all(|theta| (1.0..30.0).contains(theta))
    );
}

#[test]
fn a_laboratory_file_is_matched_by_geometry() {
    let folder = Folder::new();
    folder.write("g.csv", GEOMETRIES);
    folder.run("simulate --model hapke --parameters 3 --geometries g.csv -n 2000 -o train.npz");
    folder.run(&format!("train train.npz {QUICK} -o model.gllim"));
    folder.write("x.csv", "W,b,theta\n0.7,0.3,20\n");
    let y = folder.run("predict x.csv --trained model.gllim").0;
    let y: Vec<_> = y.lines().nth(1).unwrap().split(',').rev().collect();
    let geometries: Vec<_> = GEOMETRIES
        .lines()
        .rev()
        .take(8)
        .map(|row| format!("[{row}]"))
        .collect();
    let lab = format!(
        r#"{{"t": {{"geometries": [{}], "wavelengths": [[500]], "reflectance": [[[{}], {:?}]]}}}}"#,
        geometries.join(","),
        y.join(","),
        [1e-4; 8]
    );
    folder.write("lab.json", &lab);
    let result = folder
        .run("invert lab.json --trained model.gllim --threads 1")
        .0;
    assert_near(
        &["w", "theta", "b"].map(|name| numbers(&result, &format!("{name}_mean"))[0]),
        &[0.7, 20.0, 0.3],
        0.02,
    );
    assert_eq!(
        [
            cells(&result, "wavelength"),
            cells(&result, "status"),
            cells(&result, "model_error")
        ],
        [["500"], ["ok"], ["0"]]
    );
    assert_eq!(
        result,
        folder
            .run("invert lab.json --trained model.gllim --threads 2")
            .0
    );
    assert_ne!(
        result,
        folder
            .run("invert lab.json --trained model.gllim --seed 1")
            .0
    );
    assert!(
        !folder
            .run("invert lab.json --trained model.gllim --no-refine")
            .0
            .contains("ess")
    );

    folder.write("lab.json", lab.replace("[60,70,180]", "[60,75,180]"));
    folder.assert_fails("invert lab.json --trained model.gllim", "geometries differ");
}

#[test]
fn a_table_gives_one_labelled_row_for_each_observation() {
    let folder = Folder::with_model();
    folder.write(
        "obs.csv",
        folder.read("obs.csv") + "gap,1,NA,0.0625\nvoid,,,\nfar,90,-70,3\n",
    );
    let (result, summary) = folder.run(INVERT);
    assert!(
        result.starts_with(
            "site,a_mean,a_sd,a_q05,a_q95,b_mean,b_sd,b_q05,b_q95,status,log_evidence\n"
        )
    );
    assert_eq!(
        cells(&result, "status"),
        ["ok", "ok", "ok", "no_data", "outside"]
    );
    assert_near(&numbers(&result, "a_mean")[..2], &[0.5, 0.25], 0.005);
    assert_near(&numbers(&result, "b_mean")[..3], &[0.25, 0.75, 0.75], 0.1);
    assert!(
        summary.contains("outside  1  Unlike the training data"),
        "{summary}"
    );
    assert_eq!(folder.run(&format!("{INVERT} --quiet")).1, "");
}

#[test]
fn an_untidy_file_gives_the_clean_result() {
    let folder = Folder::with_model();
    let clean = folder.run(INVERT).0;
    folder.write("obs.csv", "\u{feff}Survey\r\n\r\n;W;site;U;V\r\n0;0,25;moor;0,75;0,25\r\n;;;;\r\n1;0,0625;lake;1;-0,5\r\n");
    assert_eq!(folder.run(INVERT).0, clean);
}

#[test]
fn noise_comes_as_a_number_or_a_file() {
    let folder = Folder::with_model();
    let sds = |noise: &str| numbers(&folder.run(&format!("{INVERT} --noise {noise}")).0, "b_sd");
    folder.write("sd.csv", "0.1,0.1,0.1\n");
    assert_eq!(sds("sd.csv"), sds("0.1"));
    assert!(sds("0.1")[0] > 10.0 * sds("0")[0]);

    folder.write("sd.csv", "0.01,0.2,0.03\n");
    let expected = sds("sd.csv");
    let others = [
        "w,u,v\n0.03,0.01,0.2\n",
        "0.01\n0.2\n0.03\n",
        "band,sd\nv,0.2\nu,0.01\nw,0.03\n",
        "site,v_sd,u_sd,w_sd\nmoor,0.2,0.01,0.03\nlake,0.2,0.01,0.03\n",
    ];
    for text in others {
        folder.write("sd.csv", text);
        assert_near(&sds("sd.csv"), &expected, 1e-9);
    }
    for (text, cause) in [
        ("site,u,v,w\nlake,1,1,1\nmoor,1,1,1\n", "has \"lake\" where"),
        ("u,v,w\n1,1,1\n1,1,1\n1,1,1\n", "goes on after 2"),
    ] {
        folder.write("sd.csv", text);
        folder.assert_fails(&format!("{INVERT} --noise sd.csv"), cause);
    }
}

#[test]
fn a_cube_gives_a_cube_and_maps() {
    let folder = Folder::with_model();
    let map = "map info = {UTM, 1, 1, 500000, 4100000, 30, 30, 31, North}";
    let header = format!(
        "ENVI\nsamples = 3\nlines = 1\nbands = 3\ndata type = 4\ninterleave = bip\nbyte order = 1\ndata ignore value = -9.9\n{map}\n"
    );
    for (name, values) in [
        (
            "cube",
            [0.75, 0.25, 0.25, -9.9, -9.9, -9.9, 1.0, -0.5, 0.0625],
        ),
        ("sd", [0.001_f32; 9]),
    ] {
        folder.write(&format!("{name}.hdr"), &header);
        folder.write(
            &format!("{name}.img"),
            values.map(f32::to_be_bytes).concat(),
        );
    }
    let invert = "invert cube.hdr --trained model.gllim --noise sd.hdr";
    folder.run(&format!("{invert} -o maps.hdr --report maps.html"));
    let written = folder.read("maps.hdr");
    assert!(written.contains(map) && written.contains("band names = {a_mean, a_sd,"));
    let bytes = fs::read(folder.path("maps.img")).unwrap();
    let values: Vec<_> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| f64::from_le_bytes(bytes))
        .collect();
    assert_near(&[values[0], values[2]], &[0.5, 0.25], 0.005);
    assert_eq!(values[24..27], [0.0, 4.0, 0.0]);
    assert_eq!(
        folder.read("maps.html").matches("data:image/png").count(),
        5
    );
    assert_eq!(cells(&folder.run(invert).0, "sample"), ["1", "2", "3"]);
    folder.assert_fails(&format!("{invert} -o cube.img"), "would replace");
}

#[test]
fn labels_stay_text() {
    let folder = Folder::with_model();
    folder.write(
        "obs.csv",
        "<b>,u,v,w\n<script>alert(1)</script>,0.75,0.25,0.25\n=1+1,1,-0.5,0.0625\n",
    );
    let result = folder.run(&format!("{INVERT} --report page.html")).0;
    assert_eq!(cells(&result, "<b>")[1], "'=1+1");
    let page = folder.read("page.html");
    assert!(page.contains("&lt;script&gt;") && page.contains("=1+1"));
    assert!(
        ["<script", "<b>", "http://", "https://"]
            .iter()
            .all(|part| !page.contains(part))
    );
}

#[test]
fn no_observations_give_an_empty_result() {
    let folder = Folder::with_model();
    folder.write("obs.csv", "site,u,v,w\n");
    assert_eq!(
        folder
            .run(&format!("{INVERT} --report page.html"))
            .0
            .lines()
            .count(),
        1
    );
    assert!(folder.read("page.html").contains("0 observations"));
}

#[test]
fn sd_columns_beside_the_bands_are_the_noise() {
    let folder = Folder::with_model();
    folder.write("sd.csv", "u,v,w\n0.1,0.2,0.3\n0.3,0.01,0.1\n");
    folder.write(
        "both.csv",
        "site,u,u_sd,v,v_sd,w,w_sd\nmoor,0.75,0.1,0.25,0.2,0.25,0.3\nlake,1,0.3,-0.5,0.01,0.0625,0.1\n",
    );
    let invert = |input| {
        folder
            .run(&format!("invert {input} --trained model.gllim"))
            .0
    };
    assert_eq!(invert("both.csv"), invert("obs.csv --noise sd.csv"));
    assert_eq!(
        invert("both.csv --noise 0.5"),
        invert("obs.csv --noise 0.5")
    );
}

#[test]
fn sd_columns_are_found_when_bands_go_by_their_order() {
    let folder = Folder::new();
    let pairs = (0..50).map(|row| [row, 2 * row + row % 3, row % 2 - row]);
    let rows = pairs.map(|[x, a, b]| format!("{x},{a},{b}\n"));
    folder.write("pairs.csv", rows.collect::<String>());
    folder.run("train pairs.csv --params 1 -k 1 --hidden 0 -o model.gllim");
    folder.write("obs.csv", "time,a,b\n7,20,-10\n8,40,-20\n");
    folder.write("sd.csv", "3,0.5\n0.25,2\n");
    folder.write(
        "both.csv",
        "time,a,b,b_sd,a_sd\n7,20,-10,0.5,3\n8,40,-20,2,0.25\n",
    );
    let invert = |input| {
        folder
            .run(&format!("invert {input} --trained model.gllim"))
            .0
    };
    assert_eq!(invert("both.csv"), invert("obs.csv --noise sd.csv"));
    assert_ne!(invert("both.csv"), invert("obs.csv"));
}
