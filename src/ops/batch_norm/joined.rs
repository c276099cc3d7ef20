//! Normalisation of images that a `Concat` would have joined by their channels, as DenseNet's are.

use super::{BatchNorm, BatchNormKernel, VARIANCE};
use crate::error::Result;
use crate::ops::elementwise::inner_stride;
use crate::ops::operator::{Kernel, Operator, Placement, Site};
use crate::ops::{Inputs, Operand, TensorType};
use crate::tensor::{DType, Layout};

/// The first image is where the whole would be, and the others follow the statistics.
#[derive(Debug)]
pub struct JoinedNorm(pub BatchNorm);

impl JoinedNorm {
    /// With one channel, an image's innermost axis might not be that of the whole.
    pub fn takes(image: Operand) -> bool {
        image.dtype == DType::F32 && image.shape()[1] > 1
    }

    /// The positions of the images.
    pub(super) fn images(inputs: &Inputs) -> impl Iterator<Item = usize> + use<> {
        [0].into_iter().chain(VARIANCE + 1..inputs.0.len())
    }

    fn output_order(inputs: &Inputs) -> Vec<usize> {
        let widest = Self::images(inputs).max_by_key(|&index| inputs[index].shape()[1]);
        inputs[widest.unwrap_or(0)].layout.order().into_vec()
    }
}

impl Operator for JoinedNorm {
    /// The nodes that it replaces have checked the inputs.
    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let mut shape = inputs[0].shape().to_vec();
        shape[1] = inputs[VARIANCE].shape()[0];
        TensorType::single(DType::F32, shape)
    }

    fn takes_activation(&self) -> bool {
        true
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        Self::images(inputs).find(|&image| image == index)?;
        let wanted = Layout::dense(inputs[index].shape(), &Self::output_order(inputs));
        (!matches!(inner_stride(inputs[index].layout, &wanted), 0 | 1)).then_some(wanted)
    }

    fn placement(&self, inputs: &Inputs, output: &TensorType) -> Result<Placement> {
        Ok(Placement::Fresh(Layout::dense(&output.shape, &Self::output_order(inputs))))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(BatchNormKernel::new(self.0, site)))
    }
}
