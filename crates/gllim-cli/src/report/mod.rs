//! The HTML report: one page that needs no other file, and runs no script.

mod chart;
mod digest;
mod map;
mod series;

use gllim::{ColumnKind, Overview, ResultColumn, Status};
use gllim_io::TableLayout;

use crate::statuses::{Advice, colour};
use crate::text::{count, grouped, short};
use chart::{Chart, Span};
pub use digest::Digest;
use digest::{Pixels, ResultRow};
use series::Series;

/// Each parameter has its mean, its sd, and its 5% and 95% quantiles.
const PER_PARAMETER: usize = 4;
const EXAMPLES: usize = 5;
const MOST_DOTS: usize = 4000;
const TABLE_ROWS: usize = 200;

pub struct Report<'a> {
    pub title: &'a str,
    pub parameters: &'a [String],
    pub bands: &'a [String],
    /// The columns of the results: the parameters', the status, and then any diagnostics.
    pub layout: &'a TableLayout,
    pub columns: &'a [ResultColumn],
    pub digest: &'a Digest,
    /// The model's bands for each of the digest's observations.
    pub fitted: &'a [f64],
    pub overview: &'a Overview,
    pub advice: Advice,
    pub settings: &'a [(&'static str, String)],
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn section(title: &str, about: &str, figures: impl Iterator<Item = String>) -> String {
    let figures: String = figures.collect();
    match figures.is_empty() {
        true => figures,
        false => format!("<h2>{title}</h2><p>{about}</p><div class=\"figures\">{figures}</div>\n"),
    }
}

impl Report<'_> {
    pub fn html(&self) -> String {
        let title = escape(self.title);
        let results = match &self.digest.pixels {
            Some(pixels) => [self.maps(pixels), self.fits(), String::new()],
            None => {
                let series = Series::new(&self.layout.labels, &self.digest.results.items);
                [self.curves(&series), self.fits(), self.diagnostics(&series)]
            }
        };
        format!(
            "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\
             <title>{title}</title>\n<style>{}</style></head>\n<body><h1>{title}</h1>\n<p>{} of {}, inverted for {}.</p>\n{}{}{}{}</body></html>\n",
            include_str!("style.css"),
            count(self.overview.total(), "observation"),
            count(self.bands.len(), "band"),
            count(self.parameters.len(), "parameter"),
            self.statuses() + &self.findings(),
            results.concat(),
            self.settings(),
            self.first_rows(),
        )
    }

    fn status_column(&self) -> usize {
        PER_PARAMETER * self.parameters.len()
    }

    fn is_doubtful(&self, row: &ResultRow) -> bool {
        matches!(
            Status::ALL[row.values[self.status_column()] as usize],
            Status::Unreliable | Status::Outside
        )
    }

    fn statuses(&self) -> String {
        let (mut shares, mut rows) = (String::new(), String::new());
        for (status, number) in self.overview.statuses() {
            shares += &format!(
                r#"<i style="flex:{number};background:{}"></i>"#,
                map::css_colour(colour(status))
            );
            let advice = escape(self.advice.on(status));
            rows += &format!(
                "<tr><th>{}</th><td>{}</td><td>{advice}</td></tr>",
                status_key(status),
                grouped(number)
            );
        }
        format!("<div class=\"share\">{shares}</div><table>{rows}</table>\n")
    }

    /// What the data did for each parameter, and any notes on the errors.
    fn findings(&self) -> String {
        let row = |(at, cells): (usize, &[String; 4])| {
            let tag = if at == 0 { "th" } else { "td" };
            let cells = cells
                .each_ref()
                .map(|cell| format!("<{tag}>{}</{tag}>", escape(cell)));
            format!("<tr>{}</tr>", cells.concat())
        };
        let table: String = self
            .overview
            .parameter_table()
            .iter()
            .enumerate()
            .map(row)
            .collect();
        let notes = self.overview.notes().into_iter();
        let notes: String = notes
            .map(|note| format!("<p>{}</p>", escape(&note)))
            .collect();
        match table.is_empty() {
            true => notes,
            false => format!("<h2>What the data say</h2><table>{table}</table>{notes}\n"),
        }
    }

    /// The diagnostic columns that are worth a picture.
    fn drawn_diagnostics(&self) -> impl Iterator<Item = usize> {
        (self.status_column() + 1..self.columns.len()).filter(|&at| {
            let (column, rows) = (&self.columns[at], &self.digest.results.items);
            let zero_says_nothing =
                column.kind == ColumnKind::Flag || column.quantity == "error_correlation";
            let says_something =
                |value: f64| value.is_finite() && !(zero_says_nothing && value == 0.0);
            !["pareto_k", "log_evidence"].contains(&column.quantity)
                && rows.iter().any(|row| says_something(row.values[at]))
        })
    }

    fn curves(&self, series: &Series) -> String {
        let results = &self.digest.results;
        let mut about = "The posterior mean and the 90% interval.".to_owned();
        if results.step > 1 {
            about += &format!(" One row in {} is drawn.", grouped(results.step));
        }
        about += &series.key();
        if results.items.iter().any(|row| self.is_doubtful(row)) {
            about += r#" <i class="key doubt"></i>unreliable or outside"#;
        }
        let figures = self.parameters.iter().enumerate().map(|(at, name)| {
            series.figure(
                name,
                [0, 2, 3].map(|column| PER_PARAMETER * at + column),
                |row| self.is_doubtful(row),
            )
        });
        section("Parameters", &about, figures)
    }

    fn diagnostics(&self, series: &Series) -> String {
        let about = "The effective sample size; the best fit's χ² under the given errors; the model error that was added to them; and each parameter's sd as a share of its prior's.";
        let figure =
            |at: usize| series.figure(&self.columns[at].name, [at; 3], |row| self.is_doubtful(row));
        section("Diagnostics", about, self.drawn_diagnostics().map(figure))
    }

    fn maps(&self, pixels: &Pixels) -> String {
        let band = |at: usize| {
            pixels
                .values
                .iter()
                .skip(at)
                .step_by(self.layout.values.len())
                .copied()
        };
        let value_map = |at: usize| {
            map::value_map(
                &self.layout.values[at].name,
                pixels.width,
                &band(at).collect::<Vec<_>>(),
            )
        };
        let interval_map = |(at, name): (usize, &String)| {
            let ends = band(PER_PARAMETER * at + 2).zip(band(PER_PARAMETER * at + 3));
            map::value_map(
                name,
                pixels.width,
                &ends.map(|(low, high)| high - low).collect::<Vec<_>>(),
            )
        };
        let mut about = "The posterior mean. A blank pixel has no data.".to_owned();
        if pixels.step > 1 {
            about += &format!(" One pixel in {} is drawn, each way.", pixels.step);
        }
        let codes: Vec<_> = band(self.status_column()).map(|code| code as u8).collect();
        let keys: String = self
            .overview
            .statuses()
            .map(|(status, _)| format!("<span>{}</span>", status_key(status)))
            .collect();
        let statuses = map::figure(
            "status",
            pixels.width,
            &codes,
            &Status::ALL.map(colour),
            &format!(r#"<div class="scale">{keys}</div>"#),
        );
        [
            section(
                "Parameters",
                &about,
                (0..self.parameters.len()).map(|at| value_map(PER_PARAMETER * at)),
            ),
            section(
                "Uncertainty",
                "The width of the 90% interval.",
                self.parameters.iter().enumerate().map(interval_map),
            ),
            section(
                "Diagnostics",
                "Where the results can be trusted.",
                [statuses]
                    .into_iter()
                    .chain(self.drawn_diagnostics().map(value_map)),
            ),
        ]
        .concat()
    }

    fn fits(&self) -> String {
        let observations = &self.digest.observations.items;
        let fitted: Vec<_> = self.fitted.chunks(self.bands.len()).collect();
        let pairs = observations
            .iter()
            .flat_map(|observation| &observation.y)
            .zip(self.fitted);
        // An odd step does not keep to the same few bands.
        let dots: Vec<_> = pairs
            .step_by((self.fitted.len() / MOST_DOTS) | 1)
            .map(|(&y, &fit)| [fit, y - fit])
            .collect();
        let overview = (!dots.is_empty()).then(|| {
            let across = Span::of(dots.iter().map(|dot| dot[0]));
            let mut chart = Chart::new(
                across,
                Span::of(dots.iter().map(|dot| dot[1]).chain([0.0])),
                "fitted",
            );
            chart.dots("cloud c0", &dots);
            chart.line("guide", &[[across.low, 0.0], [across.high, 0.0]]);
            chart.figure("measured − fitted")
        });
        let numbers: Vec<f64> = self
            .bands
            .iter()
            .map_while(|name| name.parse().ok())
            .collect();
        let places = match numbers.len() == self.bands.len() && numbers.is_sorted() {
            true => numbers,
            false => (1..=self.bands.len()).map(|band| band as f64).collect(),
        };
        let shown = EXAMPLES.min(observations.len());
        let examples = (0..shown).map(|example| {
            let at = example * (observations.len() - 1) / (shown - 1).max(1);
            let (y, fit) = (&observations[at].y, fitted[at]);
            let along = |values: &[f64]| {
                places
                    .iter()
                    .zip(values)
                    .map(|(&x, &y)| [x, y])
                    .collect::<Vec<_>>()
            };
            let mut chart = Chart::new(
                Span::of(places.iter().copied()),
                Span::of(y.iter().chain(fit).copied()),
                "band",
            );
            chart.line("c1", &along(fit));
            chart.dots("data", &along(y));
            chart.figure(&self.name_of(&observations[at].result))
        });
        let about = r#"<i class="key data"></i>measured <i class="key c1"></i>the model at the parameters that fit best"#;
        section(
            "Fit against data",
            about,
            overview.into_iter().chain(examples),
        )
    }

    fn name_of(&self, row: &ResultRow) -> String {
        let label = |(column, text): (&gllim_io::Column, &String)| match column.is_numeric() {
            true => format!("{} {text}", column.name),
            false => text.clone(),
        };
        match &self.digest.pixels {
            Some(Pixels { samples, .. }) => format!(
                "line {}, sample {}",
                row.index / samples + 1,
                row.index % samples + 1
            ),
            None if row.labels.is_empty() => format!("row {}", row.index + 1),
            None => self
                .layout
                .labels
                .iter()
                .zip(&row.labels)
                .take(3)
                .map(label)
                .collect::<Vec<_>>()
                .join(", "),
        }
    }

    fn settings(&self) -> String {
        let row = |(name, value): &(&str, String)| {
            format!(
                "<tr><th>{name}</th><td class=\"setting\">{}</td></tr>",
                escape(value)
            )
        };
        format!(
            "<h2>Settings</h2><table>{}</table>\n",
            self.settings.iter().map(row).collect::<String>()
        )
    }

    fn first_rows(&self) -> String {
        let TableLayout { labels, values, .. } = self.layout;
        let names = labels
            .iter()
            .map(|label| &label.name)
            .chain(values.iter().map(|field| &field.name));
        let mut table: String = names
            .map(|name| format!("<th>{}</th>", escape(name)))
            .collect();
        let rows = &self.digest.results.items[..self.digest.results.items.len().min(TABLE_ROWS)];
        for row in rows {
            let numbers = values.iter().zip(&row.values).map(|(field, &value)| {
                field
                    .categories
                    .get(value as usize)
                    .map_or_else(|| short(value), |&name| name.to_owned())
            });
            table += &format!("</tr>\n<tr><td>{}</td>", row.index + 1);
            table.extend(
                row.labels
                    .iter()
                    .map(|label| escape(label))
                    .chain(numbers)
                    .map(|cell| format!("<td>{cell}</td>")),
            );
        }
        format!(
            "<details><summary>Results ({} of {})</summary><div class=\"rows\"><table><tr><th>row</th>{table}</tr></table></div></details>\n",
            rows.len(),
            count(self.overview.total(), "row")
        )
    }
}

fn status_key(status: Status) -> String {
    format!(
        r#"<i class="key" style="color:{}"></i>{}"#,
        map::css_colour(colour(status)),
        status.as_str()
    )
}
