//! Laboratory JSON: reflectances of samples, by wavelength and geometry.

use std::path::Path;

use crate::angles::{Angles, from_triples};
use crate::arrays::{ArrayReader, RawArray};
use crate::error::{Error, Result, listed, quoted};
use crate::json::Node;
use crate::rows::{Column, Role};
use crate::table::Table;

const PREFIX: &str = "reflectance";

struct Sample<'a> {
    title: &'a str,
    key: &'a str,
    name: String,
    experiment: &'a Node,
    data: &'a Node,
}

/// The objects that have geometries, with their titles.
fn experiments(root: &Node) -> Vec<(&str, &Node)> {
    let titled = root
        .entries()
        .iter()
        .map(|(title, node)| (title.as_str(), node));
    let all = [("", root)].into_iter().chain(titled);
    all.filter(|(_, node)| node.get(&["geometries"]).is_some())
        .collect()
}

fn angles_of(experiment: &Node) -> Result<Vec<Angles>> {
    match experiment
        .get(&["geometries"])
        .map(|node| node.array("geometries"))
        .transpose()?
    {
        Some((&[_, 3], values)) => from_triples(values),
        _ => Err(Error::malformed(
            "\"geometries\" must be a list of [incidence, emergence, azimuth]",
        )),
    }
}

/// The geometries of the first experiment, if there is one.
pub(crate) fn geometries(root: &Node) -> Result<Option<Vec<Angles>>> {
    experiments(root)
        .first()
        .map(|(_, node)| angles_of(node))
        .transpose()
}

fn samples<'a>(root: &'a Node, chosen: Option<&str>) -> Result<Vec<Sample<'a>>> {
    let experiments = experiments(root);
    let mut samples = Vec::new();
    for &(title, experiment) in &experiments {
        for (key, data) in experiment.entries() {
            if let Some((start, rest)) = key.split_at_checked(PREFIX.len())
                && start.eq_ignore_ascii_case(PREFIX)
            {
                let name = match rest.trim_start_matches(['_', '-', ' ']) {
                    "" if title.is_empty() => key.clone(),
                    "" => title.to_owned(),
                    own if experiments.len() > 1 => format!("{title}/{own}"),
                    own => own.to_owned(),
                };
                samples.push(Sample {
                    title,
                    key,
                    name,
                    experiment,
                    data,
                });
            }
        }
    }
    if samples.is_empty() {
        return Err(Error::malformed(
            "not a laboratory file: expected {title: {\"geometries\": …, \"wavelengths\": …, \"reflectance…\": …}}",
        ));
    }
    if let Some(chosen) = chosen {
        let all = names(&samples);
        let answers = |sample: &Sample| {
            [sample.name.as_str(), sample.key, sample.title]
                .iter()
                .any(|name| name.eq_ignore_ascii_case(chosen))
        };
        samples.retain(answers);
        if samples.is_empty() {
            return Err(Error::mismatch(format!(
                "no sample is named {}; the file has {all}",
                quoted(chosen)
            )));
        }
    }
    Ok(samples)
}

fn names(samples: &[Sample]) -> String {
    listed(samples.iter().map(|sample| sample.name.as_str()))
}

/// Every sample, or the `chosen` one, with one row per wavelength.
pub(crate) fn open(path: &Path, chosen: Option<&str>) -> Result<Table> {
    let root = Node::read(path)?;
    let samples = samples(&root, chosen)?;
    let geometries = angles_of(samples[0].experiment)?;
    let width = geometries.len();
    let (mut values, mut sds, mut sample_names, mut wavelengths) = (vec![], vec![], vec![], vec![]);
    for sample in &samples {
        if angles_of(sample.experiment)? != geometries {
            return Err(Error::ambiguous(format!(
                "the samples {} were measured at different geometries: choose one with --sample",
                names(&samples)
            )));
        }
        let missing = || Error::malformed("the file has no \"wavelengths\"");
        let (_, own) = sample
            .experiment
            .get(&["wavelengths", "wavelength"])
            .ok_or_else(missing)?
            .array("wavelengths")?;
        let (shape, data) = sample.data.array(sample.key)?;
        if shape == [own.len(), 2, width] {
            for pair in data.chunks(2 * width) {
                values.extend(&pair[..width]);
                sds.extend(&pair[width..]);
            }
        } else if !(own.is_empty() && data.is_empty()) {
            return Err(Error::malformed(format!(
                "{} has shape {shape:?}, but values and sds at {} wavelengths and {width} geometries need {:?}",
                quoted(sample.key),
                own.len(),
                [own.len(), 2, width]
            )));
        }
        wavelengths.extend(own.iter().map(f64::to_string));
        sample_names.resize(wavelengths.len(), sample.name.clone());
    }
    let mut reader = ArrayReader::new(RawArray::from_values(&values, width));
    reader.sd = sds
        .iter()
        .any(|sd: &f64| !sd.is_nan())
        .then(|| RawArray::from_values(&sds, width));
    let mut labels = vec![Column::new("wavelength", Role::Label { numeric: true })];
    reader.labels = vec![wavelengths];
    if samples.len() > 1 {
        labels.insert(0, Column::new("sample", Role::Label { numeric: false }));
        reader.labels.insert(0, sample_names);
    }
    let mut table = Table::of_array(path, labels, None, reader);
    table.geometries = Some(geometries);
    Ok(table)
}
