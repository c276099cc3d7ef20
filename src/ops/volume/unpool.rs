//! `MaxUnpool`: puts values back where `MaxPool` found them, among zeros.

use crate::error::{Result, bail, ensure, error};
use crate::ops::image::{self, WindowAttributes};
use crate::ops::indices::require_row_major;
use crate::ops::inputs::ensure_f32;
use crate::ops::operator::{Io, Kernel, Operator, Site};
use crate::ops::table::{Definition, built};
use crate::ops::{Inputs, TensorType};
use crate::tensor::{DType, Layout, checked_shape};

pub const MAX_UNPOOL: Definition = Definition::new("MaxUnpool", 2..=3, |spec| {
    let window = WindowAttributes::new(spec.attributes)?;
    ensure!(!window.size.is_empty(), InvalidArgument, "attribute kernel_shape is missing");
    built(MaxUnpool(window))
})
.attributes(&["kernel_shape", "pads", "strides"]);

const INDICES: usize = 1;
const OUTPUT_SHAPE: usize = 2;

#[derive(Debug)]
struct MaxUnpool(WindowAttributes);

impl Operator for MaxUnpool {
    fn deciding_inputs(&self) -> &'static [usize] {
        &[OUTPUT_SHAPE]
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        let (window, input, indices) = (&self.0, inputs[0].shape(), inputs[INDICES]);
        ensure_f32(inputs[0].dtype)?;
        image::ensure_rank(input, window.size.len())?;
        image::ensure_shape("the list of indices", indices.shape(), input)?;
        let dtype = indices.dtype;
        ensure!(dtype == DType::I64, InvalidArgument, "the indices are {dtype}; expected int64");
        if let Some(sizes) = inputs.ints(OUTPUT_SHAPE, "output_shape")? {
            let shape = checked_shape(&sizes)?;
            if shape.len() != input.len() || shape[..2] != input[..2] {
                bail!(
                    InvalidArgument,
                    "output_shape is {shape:?}, but the input has shape {input:?}"
                );
            }
            return TensorType::single(DType::F32, shape);
        }
        let mut shape = input.to_vec();
        for (size, axis) in shape[2..].iter_mut().zip(window.windows(&window.size)?) {
            *size = window.transposed(axis, *size, 0, None)?.input;
        }
        TensorType::single(DType::F32, shape)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        require_row_major(inputs[index])
    }

    fn uses_threads(&self) -> bool {
        false
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(Unpool { inputs: site.inputs[0].layout.count(), outputs: site.output.count() }))
    }
}

struct Unpool {
    inputs: usize,
    outputs: usize,
}

impl Kernel for Unpool {
    fn name(&self) -> &'static str {
        "unpool"
    }

    unsafe fn run(&self, io: Io) -> Result<()> {
        // SAFETY: all three are row-major, with these counts, and the output is apart.
        unsafe {
            let output = std::slice::from_raw_parts_mut(io.output::<f32>(), self.outputs);
            output.fill(0.0);
            for place in 0..self.inputs {
                let (index, count) = (*io.input::<i64>(INDICES).add(place), self.outputs);
                let target = usize::try_from(index).ok().and_then(|index| output.get_mut(index));
                let outside =
                    || error!(InvalidArgument, "index {index} is outside {count} outputs");
                *target.ok_or_else(outside)? = *io.input::<f32>(0).add(place);
            }
        }
        Ok(())
    }
}
