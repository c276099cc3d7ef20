//! The operands of one run, and the checks that come before anything is written.

use std::ops::Range;

use super::weights::Packed;
use super::{Backend, PackedWeights, Plan};
use crate::conv::{Activation, Operand, Operator};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::tensor::{DType, Tensor};

/// Operand B.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Weights<'a> {
    /// Weights that the run packs for itself, or wgrad's `x`.
    Tensor(&'a Tensor),
    /// Weights from [`Plan::pack_weights`].
    Packed(&'a PackedWeights),
}

impl<'a> From<&'a Tensor> for Weights<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl<'a> From<&'a PackedWeights> for Weights<'a> {
    fn from(packed: &'a PackedWeights) -> Self {
        Self::Packed(packed)
    }
}

/// The right-hand side of `D = activation(alpha * scales * conv(A, B) + bias + beta * C)`. Start
/// from [`Self::new`] and set fields. Tensors may have any strides.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Arguments<'a> {
    /// `x` for fprop, and `dy` for both gradients.
    pub a: &'a Tensor,
    /// `x` for wgrad, and else `w`.
    pub b: Weights<'a>,
    /// Of D's shape and dtype, and perhaps D itself. It is needed, and read, unless `beta` is 0.
    pub c: Option<&'a Tensor>,
    /// By default 1.
    pub alpha: f32,
    /// By default 0.
    pub beta: f32,
    /// One value for each of D's channels, in `F32` or a float dtype of the plan's.
    pub bias: Option<&'a Tensor>,
    /// Likewise, for integer plans only.
    pub scales: Option<&'a Tensor>,
    /// By default, none. An `I32` result takes only a clamp.
    pub activation: Activation,
}

impl<'a> Arguments<'a> {
    /// The arguments for `D = conv(A, B)`.
    pub fn new(a: &'a Tensor, b: impl Into<Weights<'a>>) -> Self {
        Self {
            a,
            b: b.into(),
            c: None,
            alpha: 1.0,
            beta: 0.0,
            bias: None,
            scales: None,
            activation: Activation::Identity,
        }
    }

    /// C, if it is to be read.
    pub(super) fn addend(&self) -> Option<&'a Tensor> {
        self.c.filter(|_| self.beta != 0.0)
    }
}

impl Plan {
    fn name_of(&self, operand: Operand) -> &'static str {
        self.options.operator.tensor_name(operand)
    }

    fn check_device(&self, name: &str, device: Device) -> Result<()> {
        let own = self.context.device();
        ensure!(
            device == own,
            InvalidArgument,
            "{name} is on {device}; expected {own}, as the plan is"
        );
        Ok(())
    }

    pub(super) fn check_tensor(&self, name: &str, tensor: &Tensor, operand: Operand) -> Result<()> {
        self.check_device(name, tensor.device())?;
        let (shape, dtype) = (self.shape(operand), self.dtype(operand));
        ensure!(
            tensor.shape() == shape,
            InvalidArgument,
            "{name} has shape {:?}; expected {shape:?}",
            tensor.shape()
        );
        ensure!(
            tensor.dtype() == dtype,
            InvalidArgument,
            "{name} has dtype {}; expected {dtype}",
            tensor.dtype()
        );
        Ok(())
    }

    pub(super) fn check_arguments(&self, arguments: &Arguments) -> Result<()> {
        self.check_tensor(self.name_of(Operand::A), arguments.a, Operand::A)?;
        match arguments.b {
            Weights::Tensor(b) => self.check_tensor(self.name_of(Operand::B), b, Operand::B)?,
            Weights::Packed(packed) => self.check_packed(packed)?,
        }
        match arguments.c {
            Some(c) => self.check_tensor("C", c, Operand::C)?,
            None => ensure!(
                arguments.beta == 0.0,
                InvalidArgument,
                "beta is {}, but there is no C",
                arguments.beta
            ),
        }
        let takes_scales = arguments.scales.is_none() || self.options.is_integer();
        ensure!(
            takes_scales,
            InvalidArgument,
            "scales are for integer plans, and this one is for {}",
            self.options.dtype
        );
        for (name, vector) in [("the bias", arguments.bias), ("scales", arguments.scales)] {
            vector.map_or(Ok(()), |vector| self.check_vector(name, vector))?;
        }
        self.check_activation(arguments.activation)
    }

    fn check_packed(&self, packed: &PackedWeights) -> Result<()> {
        let has_weights = self.options.operator != Operator::Wgrad;
        ensure!(has_weights, InvalidArgument, "wgrad takes x as its B, not packed weights");
        self.check_device("the packed filter", packed.device())?;
        let (theirs, ours) = (&packed.kernel_name, self.kernel_name());
        let difference = match (&packed.packed, &self.backend) {
            (Packed::Cpu(format, _), Backend::Cpu(kernels)) => {
                let expected = &kernels.packer().expect("only wgrad has none").format;
                match () {
                    () if format == expected => return Ok(()),
                    () if theirs != ours => {
                        format!("the kernel {theirs}, and this plan runs {ours}")
                    }
                    () if format.shape != expected.shape => {
                        "another size of filter or number of groups".to_owned()
                    }
                    () => "another dtype, mode, stride, padding or dilation".to_owned(),
                }
            }
            (Packed::Gpu(packing, _), Backend::Gpu(ours)) if *packing == ours.packing() => {
                return Ok(());
            }
            _ => {
                "another operator, algorithm, dtype, size of filter or number of groups".to_owned()
            }
        };
        Err(error!(
            InvalidArgument,
            "the weights were packed for {difference}; pack them with this plan"
        ))
    }

    fn check_vector(&self, name: &str, vector: &Tensor) -> Result<()> {
        self.check_device(name, vector.device())?;
        let (channels, shape, dtype) =
            (self.extents[Operand::C as usize][3], vector.shape(), vector.dtype());
        ensure!(
            shape == [channels],
            InvalidArgument,
            "{name} has shape {shape:?}; expected [{channels}]"
        );
        let is_own =
            dtype.is_float() && [self.dtype(Operand::A), self.dtype(Operand::C)].contains(&dtype);
        ensure!(
            dtype == DType::F32 || is_own,
            InvalidArgument,
            "{name} has dtype {dtype}; expected float32 or a float dtype of the plan's"
        );
        Ok(())
    }

    fn check_activation(&self, activation: Activation) -> Result<()> {
        let (clamp, rest) = activation.split();
        if let Some([low, high]) = clamp {
            let is_ordered = low <= high;
            ensure!(
                is_ordered,
                InvalidArgument,
                "the clamp is from {low} to {high}; expected the lower bound first"
            );
        }
        let is_exact = rest == Activation::Identity || self.dtype(Operand::C) != DType::I32;
        ensure!(
            is_exact,
            Unsupported,
            "an int32 result takes no activation but a clamp, and this is {}",
            rest.name()
        );
        Ok(())
    }

    /// Checks that D and the workspace can be written without changing anything that is read.
    pub(super) fn check_output(
        &self,
        arguments: &Arguments,
        d: &Tensor,
        workspace: Range<usize>,
    ) -> Result<()> {
        let name = self.name_of(Operand::C);
        self.check_tensor(name, d, Operand::C)?;
        ensure!(!d.is_read_only(), InvalidArgument, "{name} is read-only");
        ensure!(
            !d.layout().may_repeat(),
            InvalidArgument,
            "{name} has strides {:?}, so its elements overlap one another",
            d.strides()
        );
        let b = if let Weights::Tensor(b) = arguments.b { Some(b) } else { None };
        let c = arguments
            .addend()
            .filter(|c| c.addresses() != d.addresses() || !c.layout().matches(d.layout()));
        let inputs = [
            (self.name_of(Operand::A), Some(arguments.a)),
            (self.name_of(Operand::B), b),
            ("C", c),
            ("the bias", arguments.bias),
            ("scales", arguments.scales),
        ];
        let (written, meet) = (d.addresses(), |a: &Range<usize>, b: &Range<usize>| {
            a.start.max(b.start) < a.end.min(b.end)
        });
        ensure!(!meet(&written, &workspace), InvalidArgument, "the workspace overlaps {name}");
        for (input, read) in
            inputs.into_iter().filter_map(|(input, tensor)| Some((input, tensor?.addresses())))
        {
            ensure!(
                !meet(&read, &written),
                InvalidArgument,
                "{name} overlaps {input}; only C may share its memory, and then element for element"
            );
            ensure!(!meet(&read, &workspace), InvalidArgument, "the workspace overlaps {input}");
        }
        Ok(())
    }
}
