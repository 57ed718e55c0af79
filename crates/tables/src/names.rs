//! What a column's name says.

/// What two spellings of one name share: `B1` and `b1`, or `400` and `400.0`.
pub(crate) fn name_key(name: &str) -> String {
    match number_in(name) {
        // A wavelength of 426.82 that has been through single precision is written 426.820007.
        Some(number) if number.abs() < 1e5 => format!("{:e}", number as f32),
        Some(number) => format!("{number:e}"),
        None => name.trim().to_lowercase(),
    }
}

/// The number that `name` is, if it is one.
pub(crate) fn number_in(name: &str) -> Option<f64> {
    let number = name.trim().replace(',', ".").parse().ok();
    number.filter(|number: &f64| number.is_finite())
}

/// Whether a column called `name` says which row it is, as `wavelength (nm)` does.
///
/// `Wavelength 400 nm` names a band.
pub(crate) fn is_label_name(name: &str) -> bool {
    const NAMES: [&str; 12] = [
        "wavelength",
        "wavelengths",
        "lambda",
        "wavenumber",
        "frequency",
        "time",
        "id",
        "index",
        "row",
        "sample",
        "label",
        "name",
    ];
    let mut words = name.split([' ', '_', '(', ')', '[', ']']);
    let first_word = words.next().unwrap_or_default();
    !name.ends_with(char::is_numeric)
        && !words.any(|word| number_in(word.trim_end_matches(char::is_alphabetic)).is_some())
        && NAMES
            .iter()
            .any(|known| first_word.eq_ignore_ascii_case(known))
}

/// Whether whole numbers under `name`, such as `Sample ID`, only tell rows apart.
pub fn is_identifier_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.rsplit([' ', '_', '.']).next() == Some("id")
        || name == "sample"
        || name.starts_with("unnamed: 0")
}

/// Whether a first column called `name` is the index that pandas writes.
pub fn is_index_name(name: &str) -> bool {
    ["", "Unnamed: 0", "index"].contains(&name)
}

/// A name without its number: `band` for `Band12`.
pub(crate) fn stem(name: &str) -> String {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        .to_lowercase()
}

/// Whether `names` are `x1, x2…` or `y1, y2…`, which a model has when its data had none.
pub(crate) fn are_placeholders(names: &[String]) -> bool {
    ["x", "y"].iter().any(|letter| {
        (1..)
            .zip(names)
            .all(|(at, name): (usize, _)| *name == format!("{letter}{at}"))
    })
}
