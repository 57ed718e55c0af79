//! Results along the series of observations.

use gllim_io::Column;

use super::chart::{Chart, Span};
use super::digest::ResultRow;
use super::escape;

const MOST_GROUPS: usize = 8;

/// The rows, placed along an axis and split into samples.
pub struct Series<'a> {
    pub axis: &'a str,
    groups: Vec<Group<'a>>,
    /// Whether the axis is a quantity that each group goes along, so that a line makes sense.
    is_curve: bool,
}

struct Group<'a> {
    name: &'a str,
    rows: Vec<(f64, &'a ResultRow)>,
}

impl<'a> Series<'a> {
    pub fn new(labels: &'a [Column], rows: &'a [ResultRow]) -> Self {
        let runs = |at: usize| rows.chunk_by(move |a, b| a.labels[at] == b.labels[at]);
        let splits_rows =
            |&at: &usize| (2..=MOST_GROUPS.min(rows.len() / 3)).contains(&runs(at).count());
        let groups: Vec<_> = match (0..labels.len()).find(splits_rows) {
            Some(at) => runs(at)
                .map(|run| (run[0].labels[at].as_str(), run))
                .collect(),
            None => vec![("", rows)],
        };
        let place = |place_of: &dyn Fn(&ResultRow) -> f64| -> Vec<_> {
            let group = |&(name, rows): &(&'a str, &'a [ResultRow])| Group {
                name,
                rows: rows.iter().map(|row| (place_of(row), row)).collect(),
            };
            groups.iter().map(group).collect()
        };
        let by_label = |(at, label): (usize, &'a Column)| {
            let groups = place(&|row| row.labels[at].parse().unwrap_or(f64::NAN));
            let is_placed = groups
                .iter()
                .flat_map(|group| &group.rows)
                .all(|(x, _)| x.is_finite());
            let is_curve = groups.iter().all(|Group { rows, .. }| {
                rows.len() > 2
                    && (rows.is_sorted_by(|a, b| a.0 < b.0) || rows.is_sorted_by(|a, b| a.0 > b.0))
            });
            (is_placed && is_curve).then_some(Self {
                axis: &label.name,
                groups,
                is_curve,
            })
        };
        labels
            .iter()
            .enumerate()
            .find_map(by_label)
            .unwrap_or_else(|| Self {
                axis: "row",
                groups: place(&|row| row.index as f64 + 1.0),
                is_curve: false,
            })
    }

    /// The colour of each sample, if there are several.
    pub fn key(&self) -> String {
        let entry = |(at, group): (usize, &Group)| {
            format!(r#" <i class="key c{at}"></i>{}"#, escape(group.name))
        };
        let groups = self
            .groups
            .iter()
            .enumerate()
            .filter(|_| self.groups.len() > 1);
        groups.map(entry).collect()
    }

    /// A chart of the three columns `[value, low, high]`, with the `doubtful` rows marked.
    pub fn figure(
        &self,
        title: &str,
        [value, low, high]: [usize; 3],
        doubtful: impl Fn(&ResultRow) -> bool,
    ) -> String {
        let all = || self.groups.iter().flat_map(|group| &group.rows);
        let heights = all().flat_map(|(_, row)| [value, low, high].map(|at| row.values[at]));
        let mut chart = Chart::new(
            Span::of(all().map(|&(x, _)| x)),
            Span::of(heights),
            self.axis,
        );
        for (at, Group { rows, .. }) in self.groups.iter().enumerate() {
            let colour = format!("c{at}");
            let points: Vec<_> = rows
                .iter()
                .map(|&(x, row)| [x, row.values[value]])
                .collect();
            let intervals: Vec<_> = rows
                .iter()
                .map(|&(x, row)| [x, row.values[low], row.values[high]])
                .collect();
            if self.is_curve {
                chart.band(&colour, &intervals);
                chart.line(&colour, &points);
            } else {
                chart.bars(&colour, &intervals);
                chart.dots(&colour, &points);
            }
        }
        let marks: Vec<_> = all()
            .filter(|(_, row)| doubtful(row))
            .map(|&(x, row)| [x, row.values[value]])
            .collect();
        chart.dots("doubt", &marks);
        chart.figure(title)
    }
}
