//! Arrays as tables: which member to read, and which way round.

use std::path::Path;

use crate::arrays::{ArrayReader, Dtype, Member, NpyArray, Npz};
use crate::error::{Error, Result, listed};
use crate::options::{Side, Wanted};
use crate::rows::{Column, Role};
use crate::table::Table;

/// The NPZ member that holds, as JSON, the model that simulated the file.
pub(crate) const FORWARD_MODEL: &str = "gllim_forward_model";

/// One sample per row, unless only the other way round has the wanted width.
fn is_transposed(array: &NpyArray, width: Option<usize>, by_default: bool) -> Result<bool> {
    let (first, second) = array.matrix_shape()?;
    Ok(match (Some(first) == width, Some(second) == width) {
        (true, false) => true,
        (false, true) => false,
        _ => by_default && array.header.shape.len() == 2,
    })
}

pub(crate) fn open_npy(path: &Path, wanted: &Wanted) -> Result<Table> {
    let array = NpyArray::open(path)?;
    let transposed = is_transposed(&array, wanted.width, false)?;
    Ok(Table::of_array(
        path,
        Vec::new(),
        None,
        ArrayReader::new(array.into_matrix(transposed)?),
    ))
}

pub(crate) fn open_npz(path: &Path, wanted: &Wanted) -> Result<Table> {
    let mut npz = Npz::open(path)?;
    let (own, other) = match wanted.side {
        Side::X => ("x", "y"),
        Side::Y => ("y", "x"),
    };
    let member = npz
        .find(&[own])
        .map_or_else(|| only_matrix(&npz, own), Ok)?;
    let array = npz.array(&member)?;
    // xllim's X and Y have one sample per column. Beside its partner, an array's way round shows.
    let partner = npz.find(&[other]).map(|partner| partner.header.shape);
    let by_default = match (&array.header.shape[..], partner.as_deref()) {
        (&[a, b], Some(&[c, d])) if (a == c) != (b == d) => b == d,
        (&[a, b], Some(&[n])) if a != b => b == n,
        _ => member.name == own.to_uppercase(),
    };
    let transposed = is_transposed(&array, wanted.width, by_default)?;
    let mut reader = ArrayReader::new(array.into_matrix(transposed)?);
    let (rows, width) = (reader.values.rows, reader.values.width);

    let sd = npz
        .find(&["y_u", "y_sd", "sd"])
        .filter(|_| wanted.side == Side::Y);
    if let Some(sd) = &sd {
        if sd.header.shape != member.header.shape {
            return Err(Error::mismatch(format!(
                "{} has shape {:?} and {} has {:?}: they must be the same",
                sd.name, sd.header.shape, member.name, member.header.shape
            )));
        }
        reader.sd = Some(npz.array(sd)?.into_matrix(transposed)?);
    }
    let mut labels = Vec::new();
    for vector in npz.members.clone() {
        let name = vector.name.to_lowercase();
        let has_other_use = vector.name == member.name
            || sd.as_ref().is_some_and(|sd| sd.name == vector.name)
            || [own, other, "x_names", "y_names"].contains(&name.as_str());
        let is_readable = !matches!(vector.header.dtype, Dtype::Other(_));
        if vector.header.shape == [rows] && is_readable && !has_other_use {
            let numeric = matches!(vector.header.dtype, Dtype::Number(_));
            labels.push(Column::new(&vector.name, Role::Label { numeric }));
            reader.labels.push(npz.array(&vector)?.into_strings()?);
        }
    }
    let names = npz
        .strings(&format!("{own}_names"))?
        .filter(|names| names.len() == width);
    let mut table = Table::of_array(path, labels, names, reader);
    table.forward = npz.strings(FORWARD_MODEL)?.map(|text| text.concat());
    Ok(table)
}

fn only_matrix(npz: &Npz, name: &str) -> Result<Member> {
    let is_matrix = |member: &&Member| member.header.shape.len() == 2 || npz.members.len() == 1;
    match npz.members.iter().filter(is_matrix).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        _ => Err(Error::mismatch(format!(
            "no array is named {name} or {}; the file has {}",
            name.to_uppercase(),
            listed(npz.members.iter().map(|member| member.name.as_str()))
        ))),
    }
}
