//! What a whole result table says: its statuses, and what the data did for each parameter.

use std::fmt;

use crate::{ResultColumn, Status, Summaries};

/// A posterior whose sd is more than this share of the prior's is nearly the prior.
const BARELY_NARROWED: f64 = 0.8;

/// Counts over any number of blocks of a result table.
#[derive(Clone, Debug)]
pub struct Overview {
    columns: Vec<ResultColumn>,
    statuses: [usize; Status::ALL.len()],
    /// Empty unless the results are refined.
    pub parameters: Vec<ParameterOverview>,
    /// The rows whose errors were found to be correlated.
    pub correlated: usize,
    /// The rows whose errors were found to grow with the signal.
    pub follow_signal: usize,
    /// The rows that fit far better than their stated errors allow.
    pub overstated: usize,
}

/// What the data did for one parameter.
#[derive(Clone, Debug, Default)]
pub struct ParameterOverview {
    /// Its name.
    pub name: String,
    /// The rows in which it is pressed against a bound.
    pub against_bound: usize,
    /// The rows in which its sd is over 80% of its prior's.
    pub barely_narrowed: usize,
    log_narrowing: f64,
    n_rows: usize,
}

impl ParameterOverview {
    /// The geometric mean of its posterior sd over its prior sd; NaN if no row has one.
    pub fn narrowing(&self) -> f64 {
        (self.log_narrowing / self.n_rows as f64).exp()
    }
}

impl Overview {
    /// Of no rows yet.
    pub fn new(parameter_names: &[String], refined: bool) -> Self {
        let named = |name: &String| ParameterOverview {
            name: name.clone(),
            ..ParameterOverview::default()
        };
        Self {
            columns: Summaries::columns(parameter_names, refined),
            statuses: Default::default(),
            parameters: parameter_names
                .iter()
                .filter(|_| refined)
                .map(named)
                .collect(),
            correlated: 0,
            follow_signal: 0,
            overstated: 0,
        }
    }

    /// Counts a block.
    pub fn add(&mut self, table: &Summaries) {
        for row in 0..table.len() {
            self.statuses[table.status(row) as usize] += 1;
            if self.parameters.is_empty() {
                continue;
            }
            let cells = self.columns.iter().zip(table.row(row));
            for (column, &value) in cells.filter(|(_, value)| value.is_normal()) {
                match (column.quantity, column.parameter) {
                    ("error_correlation", _) => self.correlated += 1,
                    ("errors_follow_signal", _) => self.follow_signal += 1,
                    ("errors_overstated", _) => self.overstated += 1,
                    ("against_bound", Some(at)) => self.parameters[at].against_bound += 1,
                    ("narrowing", Some(at)) => {
                        let parameter = &mut self.parameters[at];
                        parameter.barely_narrowed += usize::from(value > BARELY_NARROWED);
                        parameter.log_narrowing += value.ln();
                        parameter.n_rows += 1;
                    }
                    _ => {}
                }
            }
        }
    }

    /// The number of rows.
    pub fn total(&self) -> usize {
        self.statuses.iter().sum()
    }

    /// The statuses that occur, with their counts.
    pub fn statuses(&self) -> impl Iterator<Item = (Status, usize)> + use<> {
        Status::ALL
            .into_iter()
            .zip(self.statuses)
            .filter(|&(_, count)| count > 0)
    }

    /// A heading, and a row of cells for each parameter. Empty if no row was refined.
    pub fn parameter_table(&self) -> Vec<[String; 4]> {
        if self
            .parameters
            .iter()
            .all(|parameter| parameter.n_rows == 0)
        {
            return Vec::new();
        }
        let heading = [
            "parameter",
            "sd / prior sd",
            "rows barely narrowed",
            "rows against a bound",
        ];
        let row = |parameter: &ParameterOverview| {
            [
                parameter.name.clone(),
                match parameter.narrowing() {
                    small @ ..0.01 => format!("{small:.1e}"),
                    usual => format!("{usual:.2}"),
                },
                parameter.barely_narrowed.to_string(),
                parameter.against_bound.to_string(),
            ]
        };
        [heading.map(str::to_owned)]
            .into_iter()
            .chain(self.parameters.iter().map(row))
            .collect()
    }

    /// A sentence for each finding that needs the user's attention.
    pub fn notes(&self) -> Vec<String> {
        let of_all = |count: usize| format!("{count} of {} rows", self.total());
        let pressed = self
            .parameters
            .iter()
            .filter(|parameter| parameter.against_bound > 0);
        let pressed: Vec<&str> = pressed.map(|parameter| parameter.name.as_str()).collect();
        // With few bands, the intervals of some rows allow for these by chance.
        let by_chance = self.total() / 4;
        let notes = [
            (!pressed.is_empty()).then(|| {
                format!(
                    "Against a bound: {}. In those rows the truth may lie beyond the prior.",
                    pressed.join(", ")
                )
            }),
            (self.correlated > by_chance).then(|| {
                format!(
                    "The errors seem correlated between bands in {}. The intervals allow for that.",
                    of_all(self.correlated)
                )
            }),
            (self.follow_signal > by_chance).then(|| {
                format!(
                    "The errors seem to grow with the signal in {}. The intervals allow for that.",
                    of_all(self.follow_signal)
                )
            }),
            (self.overstated > 0).then(|| {
                format!(
                    "In {} the fit is far closer than the errors allow: they are overstated or correlated.",
                    of_all(self.overstated)
                )
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// The parameters' table, and the notes.
impl fmt::Display for Overview {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let table = self.parameter_table();
        let width = table
            .iter()
            .map(|row| row[0].chars().count())
            .max()
            .unwrap_or(0);
        for [name, narrowing, barely, pressed] in table {
            writeln!(
                out,
                "  {name:width$}  {narrowing:>13}  {barely:>20}  {pressed:>20}"
            )?;
        }
        self.notes()
            .iter()
            .try_for_each(|note| writeln!(out, "{note}"))
    }
}
