//! How an input file is read.

use std::path::Path;

use clap::Args;
use gllim_io::{Decimal, Header, ReadOptions, Table, Wanted, open_table};

use crate::Outcome;
use crate::console::Console;

#[derive(Args, Default)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Columns that hold numbers but are labels, such as a depth
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    labels: Vec<String>,
    /// The line of the column names, or none [default: found]
    #[arg(long, value_name = "LINE")]
    header: Option<Header>,
    /// The decimal mark: point or comma [default: found]
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// Match the columns to the model's by their order, whatever their names
    #[arg(long)]
    by_position: bool,
    /// Read one sample of a laboratory file [default: all]
    #[arg(long, value_name = "NAME")]
    sample: Option<String>,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            header: self.header.unwrap_or_default(),
            decimal: self.decimal,
            labels: self.labels.clone(),
            by_position: self.by_position,
            sample: self.sample.clone(),
        }
    }

    /// Opens a table, and says what was skipped in it.
    pub fn open(&self, path: &Path, wanted: &Wanted, console: &Console) -> Outcome<Table> {
        let table = open_table(path, wanted, &self.options())?;
        for note in &table.notes {
            console.say(format_args!("note: {}: {note}", path.display()));
        }
        Ok(table)
    }
}
