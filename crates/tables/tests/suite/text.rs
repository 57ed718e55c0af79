use proptest::prelude::*;
use run_control::rand::RngExt;
use tables::{Decimal, Header, ReadOptions, Result, Rows, Table, Wanted};

use crate::{Scratch, assert_refused, assert_same, names, open, read, seeded};

const CLEAN: &str = "site,b1,b2\nmoor,0.5,-1.25\nlake,2,0.003\n";
const VALUES: [f64; 4] = [0.5, -1.25, 2.0, 0.003];

fn observe_with(text: &str, bands: &[&str], options: &ReadOptions) -> Result<Rows> {
    let (file, bands) = (Scratch::new("obs.csv", text), names(bands));
    let wanted = Wanted {
        names: &bands,
        width: Some(bands.len()),
        ..Wanted::default()
    };
    let table = Table::open(&file.path, &wanted, options)?;
    let selection = table.selection(table.match_columns(&bands)?, true);
    table.read(selection)?.read_all()
}

fn observe(text: &str, bands: &[&str]) -> Result<Rows> {
    observe_with(text, bands, &ReadOptions::default())
}

#[test]
fn untidy_files_give_the_clean_result() {
    let untidy = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "   "),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('-', "−"),
        CLEAN.replace("lake", "# second day, 2\nlake"),
        CLEAN.replace("b1,b2", "B1,B2"),
        CLEAN.replace("b2\n", "b2\n,(V),(V)\n"),
        format!("Survey of 2024, north side\n\n{CLEAN}"),
        format!("Survey,,\nSamples,2,\n,,\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        format!("# {CLEAN}"),
        format!("Place,Bands,\n{CLEAN}"),
        ",site,b1,b2\n0,moor,0.5,-1.25\n1,lake,2,0.003\n".to_owned(),
        "Unnamed: 0,site,b1,b2\n0,moor,0.5,-1.25\n1,lake,2,0.003\n".to_owned(),
        "\"site\" \"b1\" \"b2\"\n\"1\" \"moor\" 0.5 -1.25\n\"2\" \"lake\" 2 0.003\n".to_owned(),
        "b2,b1,site\n-1.25,0.5,moor\n3e-3,+2.,lake\n".to_owned(),
        "site,b1,b2\n\"moor\", \"0,5\",\"-1,25\"\nlake,2,\"0,003\"\n".to_owned(),
        "moor,0.5,-1.25\nlake,2,0.003\n".to_owned(),
        "0,moor,0.5,-1.25\n1,lake,2,0.003\n".to_owned(),
        CLEAN.replace(',', " ").replace('.', ","),
        CLEAN.replace("0.5", "5.0D-01").replace("0.003", "0.3d-2"),
        CLEAN.replace("lake", "% second day\n#no gap\nlake"),
        format!("% Survey, north, 2024\n% {CLEAN}"),
    ];
    for text in untidy {
        let rows =
            observe(&text, &["b1", "b2"]).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(
            (&rows.values[..], rows.labels),
            (&VALUES[..], names(&["moor", "lake"])),
            "{text:?}"
        );
    }
}

#[test]
fn gaps_are_missing_values() {
    let rows = observe("b1,b2\n1,\nNA,NaN\n,\nn/a,4\n,\n", &["b1", "b2"]).unwrap();
    let gap = f64::NAN;
    assert_same(&rows.values, &[1.0, gap, gap, gap, gap, gap, gap, 4.0]);
}

#[test]
fn a_gap_in_training_data_is_named() {
    let file = Scratch::new("train.csv", "a,b\n1,2\n\n3,\n");
    let table = open(&file.path).unwrap();
    let selection = table.selection(vec![0, 1], false);
    assert_refused(
        table.read(selection).unwrap().read_all(),
        &["train.csv, line 4, column 2", "missing"],
    );
}

#[test]
fn faults_are_named_with_their_place() {
    let cases = [
        (
            "site,b1,b2\na,1,2\nb,oops,3\n",
            "line 3, column 2",
            "\"oops\"",
        ),
        (
            "site,b1,b2\na,1,2\nb,3,4\nc,1",
            "line 4, column 3",
            "ends after 2",
        ),
        (
            "site,b1,b2\na,1,2\nb,3,4\nc,1,2,3\n",
            "line 4, column 4",
            "more cells",
        ),
        (
            "site,b1,b2\n\"a\nb\",1,2\nc,\"1,2\n",
            "line 4",
            "never closed",
        ),
        ("site;b1;b2\na;1,234;2\n", "line 2, column 2", "--decimal"),
        (
            "site;b1;b2\na;0,5;1,5\nb;1.5;2\n",
            "line 3, column 2",
            "--decimal point",
        ),
        ("b1,b2,b1\n1,2,3\n", "column 3", "both named"),
        ("b1,b2,b3\n1,2,3\n", "column 3", "trained without"),
        ("b1,c\n1,2\n", "obs.csv", "no column is named \"b2\""),
        ("u,v\n1,2\n", "obs.csv", "--by-position"),
        ("b1,b2\n7,0,5\n8,1,5\n", "line 2, column 3", "more cells"),
        ("site,b1,b2\na,1,2\nb,3,4\nTotal,4,6\n", "line 4", "total"),
        ("", "obs.csv", "empty"),
    ];
    for (text, place, cause) in cases {
        assert_refused(observe(text, &["b1", "b2"]), &[place, cause]);
    }
    let binary = Scratch::new("obs.csv", b"b1,b2\n1,2\n\xb5\0m,3\n");
    assert_refused(open(&binary.path), &["line 3", "UTF-8"]);
}

#[test]
fn wavelengths_in_micrometres_are_not_taken_for_data() {
    let rounder = "0.45,0.55,0.65\n0.2113,0.3271,0.7012\n";
    let apart = "site,0.45,0.85,1.65\na,0.21,0.32,0.35\nb,0.31,0.42,0.45\nc,0.11,0.22,0.25\n";
    for text in [rounder, apart] {
        assert_refused(
            observe(text, &["y1", "y2", "y3"]),
            &["line 1", "--header 1"],
        );
    }
}

#[test]
fn whole_numbers_that_identify_rows_are_labels() {
    let file = Scratch::new("points.csv", "Sample ID,u,grid,Id\n7,1,2,0.5\n9,3,4,0.25\n");
    let rows = read(open(&file.path).unwrap()).unwrap();
    assert_eq!(rows.labels, ["7", "9"]);
    assert_eq!(rows.values, [1.0, 2.0, 0.5, 3.0, 4.0, 0.25]);
}

#[test]
fn standard_deviations_find_their_bands() {
    let file = Scratch::new("obs.csv", "450,550,650\n0.3,0.1,0.2\n");
    let table = open(&file.path).unwrap();
    let selection = table.selection(table.value_columns(), true);
    let reader = table.read(selection).unwrap();
    for text in [
        "wavelength,sd\n650,0.3\n450,0.1\n550,0.2\n",
        "band,sd\n650,0.3\n450,0.1\n550,0.2\n",
        ",0\n650,0.3\n450,0.1\n550,0.2\n",
        ",0\n0,0.1\n1,0.2\n2,0.3\n",
        "0\n0.1\n0.2\n0.3\n",
        "650_err,450_err,550_err\n0.3,0.1,0.2\n",
        "Sigma 650,Sigma 450,Sigma 550\n0.3,0.1,0.2\n",
    ] {
        let sd = Scratch::new("sd.csv", text);
        let found = reader.open_companion(&sd.path, &ReadOptions::default());
        assert_eq!(
            found.unwrap().read_all().unwrap().values,
            [0.1, 0.2, 0.3],
            "{text:?}"
        );
    }
}

#[test]
fn angles_in_radians_are_refused() {
    let file = Scratch::new("g.csv", "sza,vza,phi\n0,0.52,0\n1.05,0.52,3.14\n");
    assert_refused(tables::read_geometries(&file.path), &["g.csv", "radians"]);
}

#[test]
fn options_settle_what_is_ambiguous() {
    let comma = ReadOptions {
        decimal: Some(Decimal::Comma),
        ..ReadOptions::default()
    };
    assert_eq!(
        observe_with("b1;b2\n1,234;2\n", &["b1", "b2"], &comma)
            .unwrap()
            .values,
        [1.234, 2.0]
    );

    let text = "u,v\nkg,m\n1,2\n";
    assert_refused(
        observe(text, &["y1", "y2"]),
        &["line 1", "--header 1 or --header 2"],
    );
    let first = ReadOptions {
        header: Header::Line(1),
        ..ReadOptions::default()
    };
    assert_eq!(
        observe_with(text, &["y1", "y2"], &first).unwrap().values,
        [1.0, 2.0]
    );

    let labelled = ReadOptions {
        labels: names(&["DEPTH"]),
        ..ReadOptions::default()
    };
    assert_refused(
        observe("depth,u,v\n7,1,2\n", &["y1", "y2"]),
        &["3 columns", "--labels"],
    );
    assert_eq!(
        observe_with("depth,u,v\n7,1,2\n", &["y1", "y2"], &labelled)
            .unwrap()
            .labels,
        ["7"]
    );
}

#[test]
fn bands_may_be_named_by_numbers() {
    let placeholders = ["y1", "y2", "y3"];
    for header in ["400,500,600", "0,1,2", "wavelength,400,500,600"] {
        let label = if header.starts_with('w') { "7," } else { "" };
        let rows = observe(
            &format!("{header}\n{label}0.3,0.1,0.2\n{label}0.4,0.2,0.1\n"),
            &placeholders,
        )
        .unwrap();
        assert_eq!(rows.values, [0.3, 0.1, 0.2, 0.4, 0.2, 0.1], "{header}");
    }
    let reordered = observe("0.5,0.40,0.6\n0.3,0.1,0.2\n", &["0.4", "0.5", "0.6"]).unwrap();
    assert_eq!(reordered.values, [0.1, 0.3, 0.2]);
    assert_eq!(
        observe("1,2,3\n4,5,6\n7,8,9\n", &placeholders).unwrap().len,
        3
    );
    assert_eq!(
        observe("b2,b3,b1\n2,3,1\n", &placeholders).unwrap().values,
        [1.0, 2.0, 3.0]
    );
}

#[test]
fn columns_go_by_their_numbers_with_a_note_and_bare_numbers_from_one_do_not() {
    let placeholders = names(&["y1", "y2", "y3"]);
    for (columns, places, has_note) in [
        (["b3", "b2", "b1"], [2, 1, 0], true),
        (["y3", "y2", "y1"], [2, 1, 0], false),
        (["2", "1", "0"], [2, 1, 0], false),
        (["3", "2", "1"], [0, 1, 2], false),
        (["B4", "B3", "B2"], [0, 1, 2], false),
    ] {
        let table = Table::of_names(names(&columns));
        let found = table.match_columns(&placeholders).unwrap();
        assert_eq!(found, places, "{columns:?}");
        let note = table.note_on_order(&found, &placeholders);
        assert_eq!(note.is_some(), has_note, "{columns:?}");
    }
}

#[test]
fn small_tables() {
    assert_eq!(observe("site,b1,b2\n", &["b1", "b2"]).unwrap().len, 0);
    assert_eq!(
        observe("b1\n0,5\n1,25\n", &["b1"]).unwrap().values,
        [0.5, 1.25]
    );
    assert_eq!(observe("0.5\n1\n", &["b1"]).unwrap().values, [0.5, 1.0]);
    assert_eq!(observe("b1,b2\nNA,NA\n", &["b1", "b2"]).unwrap().len, 1);
    assert_eq!(
        observe("w;b1;b2\n0,4;1;2\n", &["b1", "b2"]).unwrap().labels,
        ["0.4"]
    );
}

#[test]
fn rows_cross_the_read_buffer_unharmed() {
    let rows =
        (0..60_000).map(|row| format!("\"site {row},\r\n\"\"north\"\"\",{row}.5,-{row}\r\n"));
    let text: String = ["site,b1,b2\r\n".to_owned()]
        .into_iter()
        .chain(rows)
        .collect();
    let rows = observe(&text, &["b1", "b2"]).unwrap();
    assert_eq!(rows.len, 60_000);
    for (row, (values, label)) in rows.values.chunks(2).zip(&rows.labels).enumerate() {
        assert_eq!(values, [row as f64 + 0.5, -(row as f64)]);
        assert_eq!(*label, format!("site {row},\r\n\"north\""));
    }
    assert_refused(
        observe(&(text + "a,b,1\r\n"), &["b1", "b2"]),
        &["line 120002, column 2"],
    );
}

#[test]
fn an_endless_row_is_refused() {
    let file = Scratch::new(
        "obs.csv",
        format!("a,b\n{}{}", "1,2\n".repeat(40_000), "7".repeat(40 << 20)),
    );
    assert_refused(
        open(&file.path).and_then(read),
        &["line 40002", "over the limit"],
    );
}

/// Reads `cells` under a header, with points and with decimal commas, as the standard library does.
fn assert_rounded_correctly(cells: &[String]) {
    let rows = cells.chunks_exact(4).map(|row| row.join(";") + "\n");
    let text = format!("a;b;c;d\n{}", rows.collect::<String>());
    for (decimal, mark) in [(Decimal::Point, "."), (Decimal::Comma, ",")] {
        let options = ReadOptions {
            decimal: Some(decimal),
            ..ReadOptions::default()
        };
        let rows = observe_with(&text.replace('.', mark), &["a", "b", "c", "d"], &options).unwrap();
        assert_eq!(rows.len, cells.len() / 4);
        for (found, cell) in rows.values.iter().zip(cells) {
            let expected: f64 = cell.parse().unwrap();
            assert_eq!(found.to_bits(), expected.to_bits(), "{cell}");
        }
    }
}

#[test]
fn numbers_of_any_length_and_size_are_rounded_correctly() {
    let mut rng = run_control::stream(1, 0);
    let mut below = |end: u32| rng.random_range(0..end);
    let cell = |_| {
        let mut cell: String = (0..=below(26)).map(|_| below(10).to_string()).collect();
        if below(4) > 0 {
            cell.insert(below(cell.len() as u32 + 1) as usize, '.');
        }
        let exponent = match below(6) {
            0 => format!("e{}", below(340)),
            1 => format!("e-{:02}", below(340)),
            2 => format!("E+{:02}", below(30)),
            _ => String::new(),
        };
        ["", "-"][below(2) as usize].to_owned() + &cell + &exponent
    };
    assert_rounded_correctly(&Vec::from_iter((0..100_000).map(cell)));
}

#[test]
fn numbers_at_and_beside_a_tie_are_rounded_correctly() {
    let mut rng = run_control::stream(2, 0);
    let mut cells = Vec::from(["0", "-0.0", "0e999", "1e23"].map(str::to_owned));
    for _ in 0..10_000 {
        // An odd number of 54 bits lies halfway between two doubles, whichever power of two scales it.
        let odd = u128::from(rng.random::<u64>() >> 10 | 1 << 53 | 1);
        let (halvings, doublings) = (rng.random_range(0..9), rng.random_range(0..20));
        let tie = odd * 5_u128.pow(halvings);
        cells.extend([tie - 1, tie, tie + 1].map(|digits| format!("{digits}e-{halvings}")));
        cells.push((odd << doublings).to_string());
    }
    assert_rounded_correctly(&cells);
}

#[test]
fn what_is_nearly_a_number_is_refused_in_the_midst_of_a_table() {
    let above = format!("b1,b2\n{}", "0.25,0.5\n".repeat(20));
    let cells =
        "- . -. 1.2.3 1..2 1.23456789.5 1-2 --1 1e 1e+ e5 .e5 1e5.0 1e2e3 1x5 1:5 1/5 1½ 0x10";
    for cell in cells.split(' ').chain(["1 2", "12345678901234567 8"]) {
        assert_refused(
            observe(&format!("{above}1,{cell}\n2,3\n"), &["b1", "b2"]),
            &["line 22, column 2", "is not a number"],
        );
    }
}

#[test]
fn text_that_is_not_utf8_is_refused_below_the_head_too() {
    let rows = "a,1\n".repeat(2000);
    let file = Scratch::new(
        "obs.csv",
        [b"site,b1\n", rows.as_bytes(), b"\xb5,2\nc,3\n"].concat(),
    );
    assert_refused(open(&file.path).and_then(read), &["line 2002", "UTF-8"]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn what_the_csv_crate_writes_is_read_back(
        rows in prop::collection::vec(("[g-m][a-z ,;\"\n\té]{0,8}[g-m]", prop::array::uniform3(prop::num::f64::NORMAL)), 1..12),
        separator in prop::sample::select(&b",;\t"[..]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["site", "a", "b", "c"]).unwrap();
        for (label, values) in &rows {
            writer.serialize((label, values)).unwrap();
        }
        let file = Scratch::new("obs.csv", writer.into_inner().unwrap());
        let found = read(open(&file.path).unwrap()).unwrap();
        let (labels, values): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        prop_assert_eq!((found.labels, found.values), (labels, values.concat()));
    }
}

#[test]
fn the_first_row_of_a_bare_table_is_data_like_the_rest() {
    let (bands, below) = (["y1", "y2", "y3"], "0.7,0.9,0.3\n0.2,0.1,0.6\n");
    for above in [",0.5,0.4\n", "inf,0.5,0.4\n", "Survey,,\n,,\n0.1,0.5,0.4\n"] {
        let rows = observe(&format!("{above}{below}"), &bands).unwrap();
        assert_eq!(
            (rows.len, &rows.values[1..3]),
            (3, &[0.5, 0.4][..]),
            "{above}"
        );
    }
    assert_refused(
        observe(&format!("#DIV/0!,0.5,0.4\n{below}"), &bands),
        &["line 1"],
    );
}
