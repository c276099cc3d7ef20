//! The weights of a scheduler that trains.

use crate::context::Context;
use crate::error::{Error, Result};
use crate::graph::{Content, Program, ValueId, check_replacements};
use crate::ops::Conv;
use crate::tensor::{DType, Layout, Tensor, TensorMap};

/// None changes while anything else shares it, so whoever is given one holds a snapshot.
#[derive(Default)]
pub struct Weights {
    pub tensors: TensorMap,
}

impl Weights {
    /// Copies the `f32` constants that have an axis, and any others among `variables`. They become
    /// the program's last inputs.
    pub fn take_from(
        context: &Context,
        program: &mut Program,
        variables: &[ValueId],
    ) -> Result<Self> {
        let (mut is_filter, mut is_variable) =
            (vec![false; program.values.len()], vec![false; program.values.len()]);
        let convolutions =
            program.operations.iter().filter(|operation| operation.operator_as::<Conv>().is_some());
        convolutions.filter_map(|conv| conv.input(1)).for_each(|value| is_filter[value] = true);
        variables.iter().for_each(|&value| is_variable[value] = true);
        let mut tensors = TensorMap::new();
        for (id, value) in program.values.iter_mut().enumerate() {
            let Content::Constant(constant) = &value.content else { continue };
            let shape = constant.shape();
            if constant.dtype() != DType::F32 || shape.is_empty() && !is_variable[id] {
                continue;
            }
            // Convolutions pack filters, and write their gradients, fastest with the channels last.
            let layout = if is_filter[id] && shape.len() == 4 {
                Layout::dense(shape, &[0, 2, 3, 1])
            } else {
                Layout::row_major(shape)
            };
            tensors.insert(
                &*value.name,
                constant.copy_in(context, layout).map_err(about(&value.name))?,
            );
            constant.evict();
            value.content = Content::Unknown;
            program.inputs.push(id);
        }
        Ok(Self { tensors })
    }

    pub fn all(&self) -> impl Iterator<Item = &Tensor> {
        self.tensors.iter().map(|(_, tensor)| tensor)
    }

    pub fn bytes(&self) -> usize {
        self.all().map(|tensor| tensor.addresses().len()).sum()
    }

    /// Replaces some by copies of others, or else changes none.
    pub fn load(&mut self, context: &Context, new: &TensorMap) -> Result<()> {
        check_replacements("weight", &self.tensors, new)?;
        let mut tensors = self.tensors.clone();
        for (name, old) in self.tensors.iter() {
            if let Some(tensor) = new.get(name) {
                tensors.insert(
                    name,
                    tensor.copy_in(context, old.layout().clone()).map_err(about(name))?,
                );
            }
        }
        self.tensors = tensors;
        Ok(())
    }

    /// Makes sure that nothing else shares a weight, so that it may be changed in place.
    pub fn unshare(&mut self, context: &Context, name: &str) -> Result<()> {
        if let Some(shared) = self.tensors.get(name).filter(|tensor| !tensor.is_private()) {
            self.tensors.insert(
                name,
                shared.copy_in(context, shared.layout().clone()).map_err(about(name))?,
            );
        }
        Ok(())
    }
}

fn about(name: &str) -> impl Fn(Error) -> Error {
    move |error| error.about(format_args!("weight {name:?}"))
}
