//! The choice of a built-in forward model.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gllim::forward_models::{
    BuiltIn, ForwardModel, Geometry, HFunction, Hapke, HapkeSettings, Shkuratov, ShkuratovExponent,
    ShkuratovSettings, TestModel,
};
use gllim_io::{Angles, read_geometries};

use crate::Outcome;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Model {
    Hapke,
    Shkuratov,
    #[value(alias = "testmodel")]
    Test,
}

#[derive(Args)]
#[command(next_help_heading = "Forward model")]
pub struct Forward {
    /// The forward model
    #[arg(long, ignore_case = true)]
    model: Option<Model>,
    /// Each band's incidence, emergence and azimuth in degrees: CSV, JSON or NPZ
    #[arg(long, value_name = "FILE")]
    pub geometries: Option<PathBuf>,
    /// How many parameters are free: 3, 4 or 6 for Hapke, 3 or 5 for Shkuratov [default: all]
    #[arg(long, value_name = "N", requires = "model")]
    parameters: Option<usize>,
    /// Hapke's H function: 1981, 1993 or 2002 [default: 2002]
    #[arg(long, value_name = "YEAR", requires = "model")]
    h_function: Option<HFunction>,
    /// Hapke's largest roughness [default: 30]
    #[arg(long, value_name = "DEGREES", requires = "model")]
    max_roughness: Option<f64>,
    /// Hapke's opposition amplitude, with 3 or 4 parameters [default: 0]
    #[arg(long, requires = "model")]
    b0: Option<f64>,
    /// Hapke's opposition width, with 3 or 4 parameters [default: 0.1]
    #[arg(long, requires = "model")]
    h: Option<f64>,
    /// The length of each Shkuratov parameter's range [default: 1,1.5,0.8,1.5,1.5]
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "model")]
    scale: Option<Vec<f64>>,
    /// The start of each Shkuratov parameter's range [default: 0,0,0.2,0,0]
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        allow_hyphen_values = true,
        requires = "model"
    )]
    offset: Option<Vec<f64>>,
    /// Shkuratov's exponent: akimov or xllim [default: akimov]
    #[arg(long, value_name = "FORM", requires = "model")]
    exponent: Option<ShkuratovExponent>,
}

impl Forward {
    pub fn geometries(&self) -> Outcome<Option<Vec<Angles>>> {
        Ok(self
            .geometries
            .as_deref()
            .map(read_geometries)
            .transpose()?)
    }

    /// The chosen model, if any. `from_file` serves if no geometries were given.
    pub fn build(&self, from_file: Option<&[Angles]>) -> Outcome<Option<BuiltIn>> {
        let Some(model) = self.model else {
            return Ok(None);
        };
        self.check_belong_to(model)?;
        let geometries = || -> Outcome<Vec<Geometry>> {
            let angles = self.geometries()?.or_else(|| from_file.map(<[_]>::to_vec));
            let angles =
                angles.ok_or("this model needs each band's geometry: give --geometries FILE")?;
            Ok(angles.into_iter().map(Geometry::from).collect())
        };
        Ok(Some(match model {
            Model::Test => TestModel.into(),
            Model::Hapke => Hapke::new(geometries()?, self.hapke())?.into(),
            Model::Shkuratov => Shkuratov::new(geometries()?, self.shkuratov()?)?.into(),
        }))
    }

    /// An option that would change nothing is a misunderstanding.
    fn check_belong_to(&self, model: Model) -> Outcome {
        let (hapke, shkuratov) = (model == Model::Hapke, model == Model::Shkuratov);
        let fixed_opposition = hapke && self.hapke().parameters < 6;
        let options = [
            (
                "geometries",
                self.geometries.is_some(),
                hapke || shkuratov,
                "Hapke and Shkuratov",
            ),
            (
                "parameters",
                self.parameters.is_some(),
                hapke || shkuratov,
                "Hapke and Shkuratov",
            ),
            ("h-function", self.h_function.is_some(), hapke, "Hapke"),
            (
                "max-roughness",
                self.max_roughness.is_some(),
                hapke,
                "Hapke",
            ),
            (
                "b0",
                self.b0.is_some(),
                fixed_opposition,
                "Hapke with --parameters 3 or 4",
            ),
            (
                "h",
                self.h.is_some(),
                fixed_opposition,
                "Hapke with --parameters 3 or 4",
            ),
            ("scale", self.scale.is_some(), shkuratov, "Shkuratov"),
            ("offset", self.offset.is_some(), shkuratov, "Shkuratov"),
            ("exponent", self.exponent.is_some(), shkuratov, "Shkuratov"),
        ];
        match options
            .into_iter()
            .find(|&(_, given, applies, _)| given && !applies)
        {
            Some((name, .., owner)) => Err(format!("--{name} is only for {owner}").into()),
            None => Ok(()),
        }
    }

    fn hapke(&self) -> HapkeSettings {
        let usual = HapkeSettings::default();
        HapkeSettings {
            parameters: self.parameters.unwrap_or(usual.parameters),
            h_function: self.h_function.unwrap_or(usual.h_function),
            max_roughness: self.max_roughness.unwrap_or(usual.max_roughness),
            b0: self.b0.unwrap_or(usual.b0),
            h: self.h.unwrap_or(usual.h),
        }
    }

    fn shkuratov(&self) -> Outcome<ShkuratovSettings> {
        let usual = ShkuratovSettings::default();
        let given = self.scale.as_ref().or(self.offset.as_ref()).map(Vec::len);
        let count = self.parameters.or(given).unwrap_or(usual.scale.len());
        let list = |given: &Option<Vec<f64>>, usual: Vec<f64>| {
            let list = given
                .clone()
                .unwrap_or_else(|| usual.into_iter().take(count).collect());
            (list.len() == count)
                .then_some(list)
                .ok_or("Shkuratov has 3 or 5 parameters, with a --scale and an --offset for each")
        };
        Ok(ShkuratovSettings {
            scale: list(&self.scale, usual.scale)?,
            offset: list(&self.offset, usual.offset)?,
            exponent: self.exponent.unwrap_or(usual.exponent),
        })
    }
}

/// The model's name, its settings and the range of each parameter.
pub fn describe_forward(model: &BuiltIn) -> String {
    let bands = model.n_bands();
    let settings = match model.base() {
        BuiltIn::Test(_) | BuiltIn::WithPrior(_) => "the test model".to_owned(),
        BuiltIn::Hapke(hapke) => {
            let HapkeSettings {
                parameters,
                h_function,
                b0,
                h,
                ..
            } = hapke.settings();
            let fixed = if *parameters < 6 {
                format!(", b0 = {b0}, h = {h}")
            } else {
                String::new()
            };
            format!(
                "Hapke at {bands} geometries, H function of {}{fixed}",
                h_function.name()
            )
        }
        BuiltIn::Shkuratov(model) => format!(
            "Shkuratov at {bands} geometries, {} exponent",
            model.settings().exponent.name()
        ),
    };
    if let (BuiltIn::WithPrior(_), Some(prior)) = (model, model.prior()) {
        return format!("{settings}; {prior}");
    }
    let range = |(at, name)| {
        let [low, high] = [0.0, 1.0].map(|end| crate::text::short(model.to_physical(at, end)));
        format!("{name} {low} to {high}")
    };
    let ranges: Vec<_> = model
        .parameter_names()
        .into_iter()
        .enumerate()
        .map(range)
        .collect();
    format!("{settings}; {}", ranges.join(", "))
}
