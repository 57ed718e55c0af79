//! A fitted regression, with all that its file holds.

use faer::MatRef;
use kernels::AnyKernel;
use run_control::Observer;
use serde::{Deserialize, Serialize};
use sparse_gp::{Error, SparseGp, Sums};

use super::HeldOut;
use crate::select::AnyState;

/// A [`SparseGp`] with the names of its columns, and the state of its online selector if it has one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Regression {
    pub(super) model: SparseGp,
    pub(super) state: Option<AnyState>,
    /// How many points an update may bring it to, if they are ours to choose; otherwise 0.
    #[serde(default)]
    pub(super) most_points: usize,
    pub(super) held_out: Option<HeldOut>,
    input_names: Option<Vec<String>>,
    output_names: Option<Vec<String>>,
    /// Whether the one output was given as a vector, so that predictions should be one too.
    pub is_vector: bool,
}

impl Regression {
    pub(super) fn new(model: SparseGp, state: Option<AnyState>) -> Self {
        Self {
            is_vector: model.n_outputs() == 1,
            model,
            state,
            most_points: 0,
            held_out: None,
            input_names: None,
            output_names: None,
        }
    }

    /// The regression itself.
    pub fn model(&self) -> &SparseGp {
        &self.model
    }

    /// The state of its online selector.
    pub fn state(&self) -> Option<&AnyState> {
        self.state.as_ref()
    }

    /// The scores of its first fit, if they were asked for and there were rows enough.
    pub fn held_out(&self) -> Option<&HeldOut> {
        self.held_out.as_ref()
    }

    /// One output's kernel. Panics if there is no such output.
    pub fn kernel(&self, output: usize) -> Result<AnyKernel, Error> {
        Ok(AnyKernel::from(self.model.kernel(output)?).simplified())
    }

    /// The names of the inputs, if they have any.
    pub fn input_names(&self) -> Option<&[String]> {
        self.input_names.as_deref()
    }

    /// The names of the outputs, if they have any.
    pub fn output_names(&self) -> Option<&[String]> {
        self.output_names.as_deref()
    }

    /// Names the columns.
    pub fn set_names(
        &mut self,
        inputs: Option<Vec<String>>,
        outputs: Option<Vec<String>>,
    ) -> Result<(), Error> {
        let sides = [
            ("input names", &inputs, self.model.n_inputs()),
            ("output names", &outputs, self.model.n_outputs()),
        ];
        for (what, names, expected) in sides {
            if let Some(found) = names
                .as_ref()
                .map(Vec::len)
                .filter(|&found| found != expected)
            {
                return Err(Error::Count {
                    what,
                    expected,
                    found,
                });
            }
        }
        (self.input_names, self.output_names) = (inputs, outputs);
        Ok(())
    }

    /// Takes in more rows, with the kernel and the noise held. An online selector moves the points
    /// first. Default points that are fewer than `m` spread to any rows beyond their reach. An error
    /// changes nothing.
    pub fn update(
        &mut self,
        x: MatRef<f64>,
        y: MatRef<f64>,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        match &mut self.state {
            Some(state) => self.model.update_online(state, x, y, observer),
            None if self.model.points().ncols() < self.most_points => {
                let mut model = self.model.clone();
                model.reach(x, self.most_points, observer)?;
                model.add(&model.sums(x, y, 0, observer)?)?;
                self.model = model;
                Ok(())
            }
            None => self.model.add(&self.model.sums(x, y, 0, observer)?),
        }
    }

    /// Takes in sums that were made elsewhere, by [`SparseGp::sums`] on a copy.
    pub fn add(&mut self, sums: &Sums) -> Result<(), Error> {
        self.model.add(sums)
    }
}

impl Serialize for Regression {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Regression {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut read = Self::deserialize(deserializer)?;
        let (inputs, outputs) = (read.input_names.take(), read.output_names.take());
        read.set_names(inputs, outputs)
            .map_err(serde::de::Error::custom)?;
        read.is_vector &= read.model.n_outputs() == 1;
        Ok(read)
    }
}
