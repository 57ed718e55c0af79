//! Files of viewing geometries.

use std::path::Path;

use crate::angles::{Angles, NAMES, check_count, from_triples};
use crate::arrays::Npz;
use crate::error::{Error, Result, about};
use crate::format::Format;
use crate::json::Node;
use crate::options::{ReadOptions, Wanted};
use crate::rows::Selection;
use crate::table::Table;
use crate::{laboratory, limits};

/// Reads geometries from a table, from JSON or NPZ with `sza`, `vza` and `phi`, or from a
/// laboratory file.
pub fn read_geometries(path: &Path) -> Result<Vec<Angles>> {
    about(path, || match Format::of(path)? {
        Some(Format::Json) => {
            let root = Node::read(path)?;
            match laboratory::geometries(&root)? {
                Some(geometries) => Ok(geometries),
                None => from_vectors(|names| {
                    root.get(names)
                        .map(|node| Ok(node.array(names[0])?.1.to_vec()))
                        .transpose()
                }),
            }
        }
        Some(Format::Npz) => {
            let mut npz = Npz::open(path)?;
            from_vectors(|names| {
                let Some(member) = npz.find(names) else {
                    return Ok(None);
                };
                let array = npz.array(&member)?.into_matrix(false)?;
                check_count(array.rows * array.width)?;
                let mut values = vec![0.0; array.rows * array.width];
                array.read_rows(0, &mut values)?;
                Ok(Some(values))
            })
        }
        _ => from_table(path),
    })
}

fn missing(names: &[&str]) -> Error {
    Error::mismatch(format!("found no angle named {}", names.join(" or ")))
}

fn from_vectors(
    mut vector: impl FnMut(&[&str]) -> Result<Option<Vec<f64>>>,
) -> Result<Vec<Angles>> {
    let [i, e, psi] = NAMES.map(|names| vector(names)?.ok_or_else(|| missing(names)));
    let (i, e, psi) = (i?, e?, psi?);
    if i.len() != e.len() || i.len() != psi.len() {
        return Err(Error::mismatch(format!(
            "sza, vza and phi have {}, {} and {} values, and must have as many each",
            i.len(),
            e.len(),
            psi.len()
        )));
    }
    from_triples(
        &(0..i.len())
            .flat_map(|at| [i[at], e[at], psi[at]])
            .collect::<Vec<_>>(),
    )
}

fn from_table(path: &Path) -> Result<Vec<Angles>> {
    let names: Vec<_> = NAMES.concat().into_iter().map(str::to_owned).collect();
    let wanted = Wanted {
        names: &names,
        width: Some(3),
        ..Wanted::default()
    };
    let table = Table::open(path, &wanted, &ReadOptions::default())?;
    let values = table.match_angles()?;
    let selection = Selection {
        values,
        labels: Vec::new(),
        allows_missing: false,
    };
    let rows = table
        .read(selection)?
        .next_block(limits::COLUMNS as usize + 1)?;
    from_triples(&rows.unwrap_or_default().values)
}

impl Table {
    /// The columns of incidence, emergence and azimuth: by name, or in that order if they have none.
    pub fn match_angles(&self) -> Result<Vec<usize>> {
        if !self.named || self.has_default_names() {
            return self.by_position(3);
        }
        // A unit may follow the name, as in `incidence (deg)`.
        let find = |names: &[&str]| {
            let first_word = |name: &str| {
                name.split([' ', '_', '(', '['])
                    .next()
                    .unwrap_or_default()
                    .to_lowercase()
            };
            let found = self
                .columns
                .iter()
                .position(|column| names.contains(&first_word(&column.name).as_str()));
            found.ok_or_else(|| missing(names))
        };
        NAMES.into_iter().map(find).collect()
    }
}
