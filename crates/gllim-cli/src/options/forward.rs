//! The choice of a forward model and its prior.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::Args;
use gllim::forward_models::{
    BuiltIn, ForwardModel, Geometry, HFunction, Hapke, HapkeSettings, Shkuratov, ShkuratovExponent,
    ShkuratovSettings, TestModel,
};
use gllim::inverse_problem::{AnyPrior, Priors};
use gllim_io::{Angles, read_geometries};

use crate::Context;
use crate::Outcome;
use crate::text::short;

#[derive(Clone, PartialEq)]
enum Model {
    Hapke,
    Shkuratov,
    Test,
    /// `FILE.py:NAME`
    Python(String),
}

impl FromStr for Model {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "hapke" => Ok(Self::Hapke),
            "shkuratov" => Ok(Self::Shkuratov),
            "test" | "testmodel" => Ok(Self::Test),
            other if other.contains(".py:") => Ok(Self::Python(text.to_owned())),
            _ => Err("the model must be hapke, shkuratov, test or FILE.py:NAME"),
        }
    }
}

/// The prior of one parameter, or of several together.
#[derive(Clone)]
struct PriorOption(Vec<String>, AnyPrior);

impl FromStr for PriorOption {
    type Err = crate::Failure;

    fn from_str(text: &str) -> Outcome<Self> {
        let (names, prior) = text
            .split_once('=')
            .ok_or("write NAME=PRIOR, such as theta=20 or b=0.2:0.6")?;
        Ok(Self(
            names
                .split(',')
                .map(|name| name.trim().to_owned())
                .collect(),
            prior.parse()?,
        ))
    }
}

pub enum ChosenModel<'a> {
    BuiltIn(BuiltIn),
    Python(String, &'a dyn ForwardModel),
}

impl ChosenModel<'_> {
    pub fn as_dyn(&self) -> &dyn ForwardModel {
        match self {
            Self::BuiltIn(model) => model,
            Self::Python(_, model) => *model,
        }
    }

    pub fn built_in(&self) -> Option<&BuiltIn> {
        match self {
            Self::BuiltIn(model) => Some(model),
            Self::Python(..) => None,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::BuiltIn(model) => describe_forward(model),
            Self::Python(name, model) => format!(
                "{name}; {}",
                model.prior().map_or(String::new(), describe_prior)
            ),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Forward model")]
pub struct Forward {
    /// hapke, shkuratov or test; or FILE.py:NAME, with the command that the Python package installs
    #[arg(long)]
    model: Option<Model>,
    /// Fix a parameter (theta=20), narrow it (b=0.2:0.6) or give it another prior (h=log-normal:-2,0.5); may be repeated
    #[arg(long, value_name = "NAME=PRIOR")]
    prior: Vec<PriorOption>,
    /// Each band's incidence, emergence and azimuth in degrees: CSV, JSON or NPZ; or a cube with those of each pixel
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

    pub fn is_chosen(&self) -> bool {
        self.model.is_some()
    }

    pub fn python_model(&self) -> Option<&str> {
        match &self.model {
            Some(Model::Python(name)) => Some(name),
            _ => None,
        }
    }

    pub fn python_file(&self) -> Option<&Path> {
        Some(self.python_model()?.rsplit_once(':')?.0.as_ref())
    }

    /// Whether it is a model that takes geometries.
    pub fn is_photometric(&self) -> bool {
        matches!(self.model, Some(Model::Hapke | Model::Shkuratov))
    }

    pub fn prior_changes(&self) -> Outcome<Priors> {
        let add = |priors: Priors, PriorOption(names, prior)| priors.with_stored(names, prior);
        Ok(self
            .prior
            .iter()
            .cloned()
            .try_fold(Priors::default(), add)?)
    }

    /// The chosen model, if any. With `own_geometries`, each observation brings that many.
    pub fn choose<'a>(
        &self,
        from_file: Option<&[Angles]>,
        own_geometries: Option<usize>,
        context: &Context<'a>,
    ) -> Outcome<Option<ChosenModel<'a>>> {
        let Some(model @ Model::Python(name)) = &self.model else {
            return Ok(self
                .built_in(from_file, own_geometries)?
                .map(ChosenModel::BuiltIn));
        };
        self.check_belong_to(model)?;
        let loaded = context.python_model.ok_or(crate::NO_PYTHON)?;
        Ok(Some(ChosenModel::Python(name.clone(), loaded)))
    }

    /// The chosen built-in model, if any. `from_file` serves if no geometries were given.
    pub fn build(&self, from_file: Option<&[Angles]>) -> Outcome<Option<BuiltIn>> {
        self.built_in(from_file, None)
    }

    fn built_in(
        &self,
        from_file: Option<&[Angles]>,
        own_geometries: Option<usize>,
    ) -> Outcome<Option<BuiltIn>> {
        let Some(model) = &self.model else {
            if !self.prior.is_empty() {
                return Err(
                    "--prior needs --model: a trained model keeps the prior that it was trained on"
                        .into(),
                );
            }
            return Ok(None);
        };
        self.check_belong_to(model)?;
        let geometries = || -> Outcome<Vec<Geometry>> {
            let angles = self.geometries()?.or_else(|| from_file.map(<[_]>::to_vec));
            let angles =
                angles.ok_or("this model needs each band's geometry: give --geometries FILE")?;
            Ok(angles.into_iter().map(Geometry::from).collect())
        };
        let model: BuiltIn = match (model, own_geometries) {
            (Model::Python(_), _) => {
                return Err("to train on a Python model, use gllim invert --save-model, or its train() in Python".into());
            }
            (Model::Test, _) => TestModel.into(),
            (Model::Hapke, None) => Hapke::new(geometries()?, self.hapke())?.into(),
            (Model::Hapke, Some(bands)) => Hapke::per_observation(bands, self.hapke())?.into(),
            (Model::Shkuratov, None) => Shkuratov::new(geometries()?, self.shkuratov()?)?.into(),
            (Model::Shkuratov, Some(bands)) => {
                Shkuratov::per_observation(bands, self.shkuratov()?)?.into()
            }
        };
        Ok(Some(model.with_prior(&self.prior_changes()?)?))
    }

    /// An option that would change nothing is a misunderstanding.
    fn check_belong_to(&self, model: &Model) -> Outcome {
        let (hapke, shkuratov) = (*model == Model::Hapke, *model == Model::Shkuratov);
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
        BuiltIn::Test(_) | BuiltIn::WithPrior(_) => "the test model".to_owned(),
    };
    format!(
        "{settings}; {}",
        model.prior().map_or(String::new(), describe_prior)
    )
}

/// Each parameter's range, law or fixed value.
pub fn describe_prior(priors: &Priors) -> String {
    let entry = |(names, prior): (Vec<String>, AnyPrior)| {
        let names = names.join(",");
        match (&prior, prior.to_numbers()) {
            (AnyPrior::Albedo, _) => format!("{names} 0 to 1"),
            (_, ("uniform", ends)) => format!("{names} {} to {}", short(ends[0]), short(ends[1])),
            (_, ("fixed", _)) => format!("{names} = {prior}"),
            _ => format!("{names} {prior}"),
        }
    };
    let entries = priors
        .stored()
        .map(|entries| Vec::from_iter(entries.into_iter().map(entry)));
    entries.map_or_else(|_| priors.to_string(), |entries| entries.join(", "))
}
