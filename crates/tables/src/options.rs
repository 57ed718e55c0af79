//! What the user and the caller say about a file.

use std::str::FromStr;

use crate::error::{Error, Result};

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// `0.5`
    Point,
    /// `0,5`
    Comma,
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(Error::mismatch("the decimal mark must be point or comma")),
        }
    }
}

/// Where a text table has its column names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Header {
    /// Wherever they are found.
    #[default]
    Detect,
    /// Nowhere.
    Absent,
    /// On this line, counted from 1.
    Line(u64),
}

impl FromStr for Header {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            ("none", _) => Ok(Self::Absent),
            (_, Ok(line)) => Ok(Self::Line(line)),
            _ => Err(Error::mismatch("the header must be a line number or none")),
        }
    }
}

/// What the user says about a file. The default works it all out from the file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Where the column names are.
    pub header: Header,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// Columns that are labels although they hold numbers.
    pub labels: Vec<String>,
    /// Take the columns in their order, whatever their names.
    pub by_position: bool,
    /// The one sample to read from a laboratory file.
    pub sample: Option<String>,
}

/// One side of a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// Parameters, or points.
    X,
    /// Measurements.
    #[default]
    Y,
}

/// What the caller hopes to find, which settles what a file leaves open.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// Which array of an NPZ file to read.
    pub side: Side,
    /// Names that the columns may have.
    pub names: &'a [String],
    /// The number of values in a row.
    pub width: Option<usize>,
}
