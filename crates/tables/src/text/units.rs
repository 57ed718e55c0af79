//! Tells a row of units from a row of data that has words in place of its numbers.

/// Symbols that take a prefix such as `k`.
const METRIC: &str = "m g s A K mol M cd Hz N Pa J W C V F Ω ohm Ohm S Wb T H lm lx Bq Gy Sv L l \
    eV bar rad sr Jy pc Da";
const PREFIXES: [char; 13] = [
    'f', 'p', 'n', 'u', 'µ', 'μ', 'm', 'c', 'd', 'h', 'k', 'M', 'G',
];
/// In any letter case.
const OTHERS: &str = "% ° °C °F degC deg degree degrees arcsec min sec h hr day days yr year years \
    ha ft in mi lb Å atm psi mmHg rpm dB ppm ppb ppt wt vol percent mag count counts cps DN AU \
    reflectance ratio fraction unitless dimensionless unit units";

pub fn is_bracketed(cell: &str) -> bool {
    cell.starts_with(['(', '[']) && cell.ends_with([')', ']'])
}

/// Whether `cell` is in brackets, or is made of the symbols of common units, as `W/m^2` is.
pub fn is_unit(cell: &str) -> bool {
    let is_metric = |word: &str| METRIC.split(' ').any(|symbol| symbol == word);
    let is_symbol = |word: &str| {
        is_metric(word)
            || word.strip_prefix(PREFIXES).is_some_and(is_metric)
            || OTHERS.split(' ').any(|it| it.eq_ignore_ascii_case(word))
    };
    let words = cell.split(|c: char| c.is_numeric() || " /*·^-⁻()".contains(c));
    let mut words = words.filter(|word| !word.is_empty()).peekable();
    is_bracketed(cell)
        || cell.eq_ignore_ascii_case("a.u.")
        || words.peek().is_some() && words.all(is_symbol)
}
