//! The forward model behind a simulated table, and its geometries.

use std::path::Path;

use gllim::forward_models::{BuiltIn, Geometry};
use tables::{Angles, Error, ReadOptions, Result, Side, Table, Wanted};

/// [`Table::open`], which also gives simulated measurements the geometries of their model.
pub fn open_table(path: &Path, wanted: &Wanted, options: &ReadOptions) -> Result<Table> {
    let mut table = Table::open(path, wanted, options)?;
    if let Some(forward) = forward_of(&table)?.filter(|_| wanted.side == Side::Y) {
        table.geometries = geometries_of(&forward);
    }
    Ok(table)
}

/// The model that simulated an NPZ file, whose `X` is then in that model's unit cube.
pub fn forward_of(table: &Table) -> Result<Option<BuiltIn>> {
    let forward = table.forward.as_deref().map(serde_json::from_str);
    forward.transpose().map_err(|cause| {
        Error::malformed(format!("gllim_forward_model is not valid: {cause}")).in_file(&table.path)
    })
}

/// The geometry of each of a model's bands, if it has any.
pub fn geometries_of(forward: &BuiltIn) -> Option<Vec<Angles>> {
    let angles = |geometry: &Geometry| [geometry.incidence, geometry.emergence, geometry.azimuth];
    Some(forward.geometries()?.iter().map(angles).collect())
}
