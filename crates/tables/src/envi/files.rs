//! Which header goes with which image.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::format::extension;

const DATA_EXTENSIONS: [&str; 9] = ["", "img", "dat", "raw", "bin", "bsq", "bil", "bip", "sli"];

fn is_header(path: &Path) -> bool {
    extension(path) == "hdr"
}

/// The headers that readers look for beside `data`: `a.img.hdr` first, and then `a.hdr`.
fn headers_beside(data: &Path) -> impl Iterator<Item = PathBuf> {
    let added = ["hdr", "HDR"].map(|hdr| data.with_added_extension(hdr));
    let replaced = ["hdr", "HDR"].map(|hdr| data.with_extension(hdr));
    [added, replaced]
        .into_iter()
        .filter_map(|cased| cased.into_iter().find(|it| it.is_file()))
}

/// The header that goes with the data file `path`.
pub(crate) fn find_header(path: &Path) -> Option<PathBuf> {
    headers_beside(path).next()
}

/// The data file that goes with `header`.
fn find_data(header: &Path) -> Option<PathBuf> {
    let stem = header.with_extension("");
    let extensions = DATA_EXTENSIONS.into_iter();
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

/// The headers and the image that writing to `path` makes.
///
/// Every header that the image has is written again, as readers differ in which they prefer.
pub(crate) fn files_written(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let stem = path.with_extension("");
    let data = match is_header(path) {
        false => path.to_owned(),
        true if DATA_EXTENSIONS[1..].contains(&extension(&stem).as_str()) => stem,
        // A cube that is written again keeps its image's name, or readers would find the old image.
        true => (find_data(path).filter(|_| path.exists()))
            .unwrap_or_else(|| path.with_extension("img")),
    };
    let is_its_own = |header: &PathBuf| find_data(header).is_none_or(|found| found == data);
    let mut headers = Vec::from_iter(headers_beside(&data).filter(is_its_own));
    headers.extend(is_header(path).then(|| path.to_owned()));
    headers.sort_unstable();
    headers.dedup();
    if headers.is_empty() {
        let usual = Some(data.with_extension("hdr")).filter(is_its_own);
        headers.push(usual.unwrap_or_else(|| data.with_added_extension("hdr")));
    }
    (headers, data)
}
