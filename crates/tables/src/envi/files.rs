//! Which header goes with which image.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

fn is_header(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("hdr"))
}

/// The header that goes with the data file `path`.
pub(crate) fn find_header(path: &Path) -> Option<PathBuf> {
    let candidates =
        ["hdr", "HDR"].map(|hdr| [path.with_added_extension(hdr), path.with_extension(hdr)]);
    candidates
        .into_iter()
        .flatten()
        .find(|header| header.is_file())
}

/// The data file that goes with `header`.
fn find_data(header: &Path) -> Option<PathBuf> {
    let stem = header.with_extension("");
    let extensions = ["", "img", "dat", "raw", "bin", "bsq", "bil", "bip"].into_iter();
    let cased = extensions.flat_map(|extension| [extension.to_owned(), extension.to_uppercase()]);
    cased
        .map(|extension| stem.with_added_extension(extension))
        .find(|data| data.is_file())
}

/// The header and the image of the cube at `path`.
pub(crate) fn files_read(path: &Path) -> Result<[PathBuf; 2]> {
    path.metadata()?;
    Ok(match is_header(path) {
        true => [
            path.to_owned(),
            find_data(path)
                .ok_or_else(|| Error::mismatch("no image file lies beside this ENVI header"))?,
        ],
        false => [
            find_header(path)
                .ok_or_else(|| Error::mismatch("no .hdr file lies beside this ENVI image"))?,
            path.to_owned(),
        ],
    })
}

/// The header and the image that writing to `path` makes.
pub(crate) fn files_written(path: &Path) -> [PathBuf; 2] {
    if !is_header(path) {
        return [path.with_extension("hdr"), path.to_owned()];
    }
    // A cube that is written again keeps its image's name, or readers would find the old image.
    let old = find_data(path).filter(|_| path.exists());
    [
        path.to_owned(),
        old.unwrap_or_else(|| path.with_extension("img")),
    ]
}
