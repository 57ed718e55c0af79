//! Text as NumPy, Octave, pandas and R write it, read with no model to go by.

use tables::{Result, Rows};

use crate::{Scratch, assert_refused, open, read};

fn read_text(text: &str) -> Result<Rows> {
    open(&Scratch::new("table.txt", text).path).and_then(read)
}

#[track_caller]
fn assert_values(text: &str, expected: &[f64]) {
    let rows = read_text(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!(rows.values, expected, "{text:?}");
}

#[test]
fn comments_cost_no_column_and_add_no_row() {
    let octave = "# Created by Octave 8.4.0\n# name: a\n# type: matrix\n# rows: 2\n# columns: 3\n";
    let values = [0.5, 1.5, 2.5, 3.5, 4.5, 0.25];
    for above in [
        "# training points\n",
        "# a b c\n",
        "% by hand\n",
        "#\n",
        octave,
    ] {
        for (rows, width) in [
            (" 0.5 1.5 2.5\n 3.5 4.5 0.25\n\n", 3),
            ("0.5 1.5\n2.5 3.5\n4.5 0.25\n", 2),
        ] {
            let text = format!("{above}{rows}");
            assert_values(&text, &values);
            let table = open(&Scratch::new("table.txt", &text).path).unwrap();
            let words = above.split_whitespace().count() - 1;
            assert_eq!(table.named, words == width, "{text:?}");
        }
    }
    for row in ["# 9,9,9", "#9,9,9", "% 9,9,9"] {
        assert_values(
            &format!("a,b,c\n{row}\n0.5,1.5,2.5\n{row}\n3.5,4.5,0.25\n{row}"),
            &values,
        );
        assert_values(
            &format!("0.5,1.5,2.5\n{row}\n{row}\n{row}\n3.5,4.5,0.25\n"),
            &values,
        );
    }
    let twice = format!("{octave} 0.5 2 3\n\n\n{octave} 4 5 6\n");
    assert_refused(read_text(&twice), &["line 11", "second Octave matrix"]);
}

#[test]
fn a_mark_may_also_start_a_name_or_a_cell() {
    for labels in [["#a7", "#b8"], ["# 1", "lake"], ["lake", "#2"]] {
        let rows = read_text(&format!("site,a\n{},0.5\n{},2\n", labels[0], labels[1])).unwrap();
        assert_eq!(rows.labels, labels);
    }
    let table = open(&Scratch::new("soil.csv", "%N,%C\n0.5,2\n").path).unwrap();
    assert_eq!(table.columns[0].name, "%N");
    assert_eq!(read_text("a,b\n0.5,2\n#N/A,3\n").unwrap().len, 2);
    assert_refused(
        read_text("a,b\n0.5,2\n#DIV/0!,3\n7,8\n"),
        &["line 3", "not a number"],
    );
    assert_refused(
        read_text("site,a\nfen,1\n# lake,2\nmoor,3\n"),
        &["line 3", "commented out"],
    );
}

#[test]
fn names_and_numbers_of_rows_are_no_values() {
    for text in [
        ",0\n0,0.5\n1,0.25\n2,7\n",
        ",a\n5,0.5\n2,0.25\n9,7\n",
        ",3\n0,0.5\n1,0.25\n2,7\n",
        ",0\n5,0.5\n2,0.25\n9,7\n",
        "\"x\"\n\"1\" 0.5\n\"2\" 0.25\n\"3\" 7\n",
        "x\n1 0.5\n2 0.25\n3 7\n",
        "\"400\"\n\"3\" 0.5\n\"7\" 0.25\n\"9\" 7\n",
        "site,a,remark\n,0.5,\n,0.25,\n,7,\n",
    ] {
        assert_values(text, &[0.5, 0.25, 7.0]);
    }
    for text in [
        "\"a\" \"b\"\n\"3\" 0.5 1\n\"7\" 0.25 2\n\"9\" 7 3\n",
        "a\tb\n3\t0.5\t1\n7\t0.25\t2\n9\t7\t3\n",
    ] {
        assert_values(text, &[0.5, 1.0, 0.25, 2.0, 7.0, 3.0]);
        assert_eq!(read_text(text).unwrap().labels, ["3", "7", "9"]);
    }
}

#[test]
fn what_could_be_names_or_data_is_refused() {
    for (text, advice) in [
        ("0,1\n3,7\n5,2\n", "--header 1 or --header none"),
        ("0,1,2,3\n3,7,1,1\n5,2,0,9\n", "--header 1 or --header none"),
        ("0\n0.5\n0.25\n", "--header 1 or --header none"),
        ("0,1\n0.1,1.105\n0.2,1.221\n", "--header 1 or --header none"),
        ("Results\n1 0.5\n2 0.25\n", "--header 1 or --header none"),
        ("0,0.5\n1,0.25\n2,0.75\n", "--labels 1"),
        ("R,R,T\n1,2,1\n3,7,4\n5,2,6\n", "second row of names"),
        (",a,b\n,1,2\n0,0.5,0.7\n1,0.1,0.2\n", "second row of names"),
        ("a,b\n400,500\n0.5,0.7\n0.1,0.2\n", "second row of names"),
        ("0,92\n0,58\n", "--decimal comma"),
        (
            "site,400\nmoor,0.5\nlake,7.5\n",
            "--header 1 or --header none",
        ),
        ("moor 0,5\nlake 1,5\n", "--decimal comma"),
    ] {
        assert_refused(read_text(text), &[advice]);
    }
}

#[test]
fn commas_between_spaces_are_decimal_marks() {
    assert_values(
        "-0,3304 -0,12\n-1,5 -0,25\n",
        &[-0.3304, -0.12, -1.5, -0.25],
    );
    assert_values("site a\nmoor -0,3304\nlake -1,5\n", &[-0.3304, -1.5]);
    assert_values("site,a\nplot 7,5\nplot 8,25\n", &[5.0, 25.0]);
    assert_values("7, 2\n3, 4\n", &[7.0, 2.0, 3.0, 4.0]);
}

#[test]
fn an_axis_that_starts_at_zero_is_never_an_observation() {
    let curves = |shape: fn(f64) -> f64, digits: usize| {
        let row = |row: u32| {
            let cell = |at| f64::from(1 + row % 9) * shape(f64::from(at) / f64::from(1 + row % 4));
            Vec::from_iter((0..6).map(|at| format!("{:.digits$}", cell(at)))).join(",") + "\n"
        };
        String::from_iter((0..40).map(row))
    };
    let (falling, rising) = (|t: f64| (-t).exp(), |t: f64| 1.0 - (-t).exp());
    for (header, rows) in [
        ("0.0,0.36,0.73,1.09,1.45,1.82", curves(rising, 8)),
        ("0.0,0.36,0.73,1.09,1.45,1.82", curves(rising, 2)),
        ("0.0,0.11,0.25,0.51,1.25,2.55", curves(falling, 2)),
        ("-1,0,10,20,40,80", curves(rising, 8)),
        ("0,0,10,10,40,80", curves(falling, 8)),
    ] {
        assert_eq!(read_text(&rows).unwrap().len, 40);
        assert_refused(
            read_text(&format!("{header}\n{rows}")),
            &["--header 1 or --header none"],
        );
    }
}

#[test]
fn no_row_of_data_is_skipped_as_units_or_as_a_title() {
    for first in ["n.d.,n.d.,n.d.", "failed,,", "#DIV/0!,#DIV/0!,", "-,-,-"] {
        let labelled = format!("site,a,b,c\ns1,{first}\ns2,1.5,2.5,0.5\ns3,1,3,2\n");
        assert_refused(read_text(&labelled), &["line 2", "units or data"]);
        let bare = format!("a,b,c\n{first}\n1.5,2.5,0.5\n1,3,2\n");
        assert_refused(read_text(&bare), &["line 2", "units or data"]);
    }
    for (text, line) in [
        ("site,a,b\ns1,nm,nm\ns2,1.5,0.5\n", "line 2"),
        ("a,b,c\n1.1,2.1,3.1\nc,b,a\n1.3,2.1,3.1\n", "line 2"),
        ("1.1,2.1,3.1\nc,b,a\n1.3,2.1,3.1\n", "line 1"),
        ("site,a\ns1,1.5\ns2,failed\ns3,0.5\ns4,2\n", "line 2"),
        (",a\ns1,failed\ns2,1.5\ns3,0.5\n", "line 1"),
        ("s1,n.d.,n.d.\ns2,1.5,0.5\ns3,0.5,2\n", "line 1"),
    ] {
        assert_refused(read_text(text), &[line]);
    }
    for units in [",mV,mV", "unit,%,%", "-,W/m^2,-", ",[furlongs],(a.u.)"] {
        assert_values(&format!("site,a,b\n{units}\ns1,1.5,0.5\n"), &[1.5, 0.5]);
    }
}
