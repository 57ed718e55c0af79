//! The saved form of an [`AnyKernel`]: its parts in postfix order.
//!
//! A flat list is read without recursion, so no file can overflow the stack.

use std::error::Error;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{AnyKernel, Kernel, KernelError, Lengthscale, RationalQuadratic, WithLengthscale};

/// Files hold the variants' names.
#[derive(Serialize, Deserialize)]
enum Step {
    SqExponential,
    Matern12,
    Matern32,
    Matern52,
    RationalQuadratic(RationalQuadratic),
    Lengthscale(Lengthscale),
    Variance(f64),
    Sum,
    Product,
}

impl Serialize for AnyKernel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let steps = to_steps(self).map_err(ser::Error::custom)?;
        steps.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyKernel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_steps(Vec::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

fn to_steps(kernel: &AnyKernel) -> Result<Vec<Step>, KernelError> {
    let (mut steps, mut waiting) = (Vec::new(), vec![kernel]);
    while let Some(kernel) = waiting.pop() {
        steps.push(match kernel {
            AnyKernel::SqExponential => Step::SqExponential,
            AnyKernel::Matern12 => Step::Matern12,
            AnyKernel::Matern32 => Step::Matern32,
            AnyKernel::Matern52 => Step::Matern52,
            AnyKernel::RationalQuadratic(kernel) => Step::RationalQuadratic(*kernel),
            AnyKernel::WithLengthscale(wrapped) => {
                waiting.push(&wrapped.kernel);
                Step::Lengthscale(wrapped.lengthscale.clone())
            }
            AnyKernel::WithVariance(wrapped) => {
                waiting.push(&wrapped.kernel);
                Step::Variance(wrapped.variance)
            }
            AnyKernel::Sum(sum) => {
                waiting.extend([&sum.0, &sum.1]);
                Step::Sum
            }
            AnyKernel::Product(product) => {
                waiting.extend([&product.0, &product.1]);
                Step::Product
            }
        });
    }
    if steps.len() > AnyKernel::MAX_PARTS {
        return Err(KernelError::TooManyParts);
    }
    steps.reverse();
    Ok(steps)
}

fn from_steps(steps: Vec<Step>) -> Result<AnyKernel, Box<dyn Error>> {
    const MALFORMED: &str = "the saved parts do not make one kernel";
    if steps.len() > AnyKernel::MAX_PARTS {
        return Err(KernelError::TooManyParts.into());
    }
    let mut stack: Vec<AnyKernel> = Vec::new();
    for step in steps {
        let mut pop = || stack.pop().ok_or(MALFORMED);
        let kernel = match step {
            Step::SqExponential => AnyKernel::SqExponential,
            Step::Matern12 => AnyKernel::Matern12,
            Step::Matern32 => AnyKernel::Matern32,
            Step::Matern52 => AnyKernel::Matern52,
            Step::RationalQuadratic(kernel) => kernel.into(),
            Step::Lengthscale(lengthscale) => WithLengthscale::new(pop()?, lengthscale)?.into(),
            Step::Variance(variance) => pop()?.with_variance(variance)?.into(),
            Step::Sum => {
                let second = pop()?;
                pop()?.plus(second).into()
            }
            Step::Product => {
                let second = pop()?;
                pop()?.times(second).into()
            }
        };
        stack.push(kernel);
    }
    let [kernel] = stack.try_into().map_err(|_| MALFORMED)?;
    Ok(kernel)
}
