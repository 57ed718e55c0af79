//! Arrays as tables: which member to read, and which way round.

use std::path::Path;

use crate::arrays::{ArrayReader, Dtype, Member, NpyArray, Npz};
use crate::error::{Error, Result, listed, quoted};
use crate::options::{Side, Wanted};
use crate::rows::{Column, Role};
use crate::table::Table;

/// The NPZ member that holds, as JSON, the model that simulated the file.
pub(crate) const FORWARD_MODEL: &str = "gllim_forward_model";

/// Whether the samples are columns, if only one way round has the right `width`.
fn way_round(array: &NpyArray, width: Option<usize>) -> Result<Option<bool>> {
    let (first, second) = array.matrix_shape()?;
    let fits = [first, second].map(|len| Some(len) == width);
    Ok((fits[0] != fits[1]).then_some(fits[0]))
}

/// xllim's X and Y have one sample per column. Beside its partner, an array's way round shows.
fn has_samples_in_columns(member: &Member, partner: Option<&[usize]>, side: Side) -> Result<bool> {
    let &[a, b] = &member.header.shape[..] else {
        return Ok(false);
    };
    let is_capital = ["X", "Y"].contains(&member.name.as_str());
    // A few spectra may have many bands, but a few points have no more parameters than that.
    let is_doubtful = is_capital && a > b && (partner.is_some() || side == Side::X);
    match partner {
        Some(&[c, d]) if (a == c) != (b == d) => Ok(b == d),
        Some(&[n]) if a != b => Ok(b == n),
        _ if is_doubtful && a / 10 >= b => Ok(false),
        _ if is_doubtful => Err(Error::ambiguous(format!(
            "{} could be {a} samples of {b} values, or {b} of {a} as in xllim: save it as {} with one sample per row",
            member.name,
            member.name.to_lowercase()
        ))),
        _ => Ok(is_capital),
    }
}

pub(crate) fn open_npy(path: &Path, wanted: &Wanted) -> Result<Table> {
    let array = NpyArray::open(path)?;
    let transposed = way_round(&array, wanted.width)?.unwrap_or(false);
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
    let names = npz.strings(&format!("{own}_names"))?;
    let partner = npz.find(&[other]).map(|partner| partner.header.shape);
    let transposed = match (
        way_round(&array, wanted.width)?,
        way_round(&array, names.as_ref().map(Vec::len))?,
    ) {
        (Some(transposed), _) | (_, Some(transposed)) => transposed,
        _ => has_samples_in_columns(&member, partner.as_deref(), wanted.side)?,
    };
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
    let (mut labels, mut notes) = (Vec::new(), Vec::new());
    for vector in npz.members.clone() {
        let name = vector.name.to_lowercase();
        let has_other_use = vector.name == member.name
            || sd.as_ref().is_some_and(|sd| sd.name == vector.name)
            || [own, other, "x_names", "y_names"].contains(&name.as_str());
        if vector.header.shape != [rows] || has_other_use {
            continue;
        }
        if let Dtype::Other(dtype) = &vector.header.dtype {
            let (name, dtype) = (quoted(&vector.name), quoted(dtype));
            notes.push(format!(
                "{name} has dtype {dtype}, and is left out: save labels as str"
            ));
        } else {
            let numeric = matches!(vector.header.dtype, Dtype::Number(_));
            labels.push(Column::new(&vector.name, Role::Label { numeric }));
            reader.labels.push(npz.array(&vector)?.into_strings()?);
        }
    }
    let names = names.filter(|names| names.len() == width);
    let mut table = Table::of_array(path, labels, names, reader);
    table.notes = notes;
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
