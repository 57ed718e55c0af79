//! Draws every selector's points into `docs/images/`.

use std::error::Error;
use std::path::Path;

use inducing_offline::faer::{Mat, MatRef};
use inducing_offline::kernels::{Kernel, SqExponential};
use inducing_offline::run_control::stream;
use inducing_offline::{
    CoverTree, Greedy, GreedyVarSelection, KDpp, KMeans, Problem, RandomSubset, RpCholesky,
    Selector, StdDpp,
};
use inducing_online::{Oips, OnlineSelector, OnlineState, SeqDpp, StreamKMeans, UniGrid, Webscale};
use rand::RngExt;

type Outcome<T> = Result<T, Box<dyn Error>>;

const M: usize = 10;
const FIRST: usize = 50;
const LATER: usize = 25;
const SEED: u64 = 0;

/// The side of a panel's frame, the space around it, and the room for its titles, in pixels.
const SIDE: usize = 170;
const GAP: usize = 14;
const TITLES: usize = 38;

const DATA: &str = r##"r="2.3" fill="#6b7280""##;
const LATER_DATA: &str = r##"r="2.3" fill="#0072b2""##;
const INDUCING: &str = r##"r="5.5" fill="none" stroke="#d55e00" stroke-width="1.8""##;

struct Panel {
    title: String,
    /// How many of the data points were seen.
    seen: usize,
    inducing: Mat<f64>,
}

fn main() -> Outcome<()> {
    let mut rng = stream(SEED, 1);
    let data = Mat::from_fn(2, FIRST + LATER, |axis, j| {
        match (axis, rng.random::<f64>()) {
            (0, u) if j < FIRST => 0.8 * u,
            (0, u) => 0.8 + 0.2 * u,
            (_, u) => u,
        }
    });
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/images");
    for (name, rows) in [
        ("offline", offline(data.as_ref())?),
        ("online", online(data.as_ref())?),
    ] {
        std::fs::write(
            folder.join(format!("inducing-{name}.svg")),
            draw(data.as_ref(), &rows),
        )?;
    }
    Ok(())
}

fn offline(data: MatRef<f64>) -> Outcome<[Vec<Panel>; 2]> {
    let points = data.subcols(0, FIRST);
    let kernel = SqExponential.with_lengthscale(0.3)?;
    let y: Vec<f64> = points
        .col_iter()
        .map(|x| (6.0 * x[0]).sin() * x[1])
        .collect();
    let problem = Problem::new(points)
        .kernel(&kernel)
        .targets(&y, 0.01)
        .seed(SEED);
    let panel = |title: &str, selector: &dyn Selector| -> Outcome<Panel> {
        Ok(Panel {
            title: title.into(),
            seen: FIRST,
            inducing: selector.select(&problem)?.points,
        })
    };
    Ok([
        vec![
            panel("KMeans(10)", &KMeans::new(M)?)?,
            panel("RandomSubset(10)", &RandomSubset::new(M)?)?,
            panel("CoverTree(0.22)", &CoverTree::new(0.22)?)?,
            panel("Greedy(10, 20)", &Greedy::new(M, 20)?)?,
        ],
        vec![
            panel("GreedyVarSelection(10)", &GreedyVarSelection::new(M)?)?,
            panel("RpCholesky(10)", &RpCholesky::new(M)?)?,
            panel("KDpp(10)", &KDpp::new(M)?)?,
            panel("StdDpp", &StdDpp)?,
        ],
    ])
}

fn online(data: MatRef<f64>) -> Outcome<[Vec<Panel>; 2]> {
    let kernel = SqExponential.with_lengthscale(0.3)?;
    let columns = [
        before_and_after("Oips(ρ = 0.8)", &Oips::new(kernel.clone()), data)?,
        before_and_after("UniGrid(10)", &UniGrid::new(M)?, data)?,
        before_and_after("SeqDpp", &SeqDpp::new(kernel), data)?,
        before_and_after("StreamKMeans(10)", &StreamKMeans::new(M)?, data)?,
        before_and_after("Webscale(10)", &Webscale::new(M)?, data)?,
    ];
    let (before, after) = columns.into_iter().unzip();
    Ok([before, after])
}

fn before_and_after(
    title: &str,
    selector: &impl OnlineSelector,
    data: MatRef<f64>,
) -> Outcome<(Panel, Panel)> {
    let panel = |seen, inducing| Panel {
        title: title.into(),
        seen,
        inducing,
    };
    let mut state = selector.start(data.subcols(0, FIRST), SEED)?;
    let before = panel(FIRST, state.points()?);
    state.update(data.subcols(FIRST, LATER))?;
    Ok((before, panel(FIRST + LATER, state.points()?)))
}

fn draw(data: MatRef<f64>, rows: &[Vec<Panel>]) -> String {
    let (across, down) = (SIDE + GAP, TITLES + SIDE + GAP);
    let (width, height) = (GAP + rows[0].len() * across, GAP / 2 + rows.len() * down);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (row, panels) in rows.iter().enumerate() {
        for (
            column,
            Panel {
                title,
                seen,
                inducing,
            },
        ) in panels.iter().enumerate()
        {
            let (left, top) = (GAP + column * across, GAP / 2 + TITLES + row * down);
            let chosen = inducing.ncols();
            lines.extend([
                format!(r#"<g transform="translate({left} {top})">"#),
                format!(r#"<text y="-21" font-size="13">{title}</text>"#),
                format!(r##"<text y="-6" font-size="11" fill="#555">{chosen} points from {seen}</text>"##),
                format!(r##"<rect width="{SIDE}" height="{SIDE}" fill="none" stroke="#ccc"/>"##),
            ]);
            let style = |j| if j < FIRST { DATA } else { LATER_DATA };
            lines.extend((0..*seen).map(|j| circle(data, j, style(j))));
            lines.extend((0..chosen).map(|j| circle(inducing.as_ref(), j, INDUCING)));
            lines.push("</g>".into());
        }
    }
    lines.join("\n") + "\n</svg>\n"
}

/// A point of the unit square, which lies a little inside the frame.
fn circle(points: MatRef<f64>, index: usize, style: &str) -> String {
    let pixels = |unit: f64| SIDE as f64 * (0.05 + 0.9 * unit);
    let (x, y) = (pixels(points[(0, index)]), pixels(1.0 - points[(1, index)]));
    format!(r#"<circle cx="{x:.1}" cy="{y:.1}" {style}/>"#)
}
