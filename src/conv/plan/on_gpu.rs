//! A plan on a CUDA device: tensors become views, and the work is queued on the context's stream.

use super::{Arguments, PackedWeights, Plan, Summary, Weights, weights::Packed};
use crate::context::Context;
use crate::conv::cuda::{Convolution, Operands, Right, Values, View};
use crate::conv::{AxisOrder, Operand, PlanOptions, Problem};
use crate::device::cuda::{DevicePtr, Stream};
use crate::error::Result;
use crate::memory::ALIGNMENT;
use crate::tensor::{Layout, Tensor};

pub fn plan(
    context: &Context,
    problem: &Problem,
    options: &PlanOptions,
) -> Result<(Convolution, Summary)> {
    let stream = context.stream()?;
    let mut convolution = Convolution::new(stream.gpu(), problem, options)?;
    let extent = |operand| problem.extent(options.operator, operand);
    let extents = [extent(Operand::A)?, extent(Operand::B)?, extent(Operand::C)?];
    let [a, b, d] = extents.map(|extent| contiguous(extent, options.axis_order));
    if options.autotune {
        let dtypes = [options.dtype, options.dtype, options.result_dtype()];
        let zeros = |operand: usize| Tensor::zeros(context, dtypes[operand], &extents[operand]);
        let tensors = [zeros(0)?, zeros(1)?, zeros(2)?];
        let at =
            |operand: usize, view| Ok(View { address: tensors[operand].write_on(stream)?, ..view });
        let operands = Operands::new(at(0, a)?, Right::View(at(1, b)?), at(2, d)?);
        // SAFETY: the tensors are new, and have the sizes of the views.
        unsafe { convolution.tune(context, &operands) }?;
    }
    let bytes = |b| convolution.workspace_bytes(&a, &b);
    let (split_k, slices) = convolution.split_k();
    let summary = Summary {
        kernel_name: convolution.name(),
        algorithm: convolution.algorithm(),
        split_k,
        slices,
        workspace: [bytes(Right::Packed(DevicePtr::NULL))?, bytes(Right::View(b))?],
    };
    Ok((convolution, summary))
}

/// An aligned tensor that has no gaps with its axes in this order.
fn contiguous(extent @ [_, rows, columns, _]: [usize; 4], order: AxisOrder) -> View {
    let mut view = View::contiguous(DevicePtr::NULL, extent);
    if order == AxisOrder::Nchw {
        view.strides[1..].copy_from_slice(&[columns, 1, rows * columns].map(|size| size as isize));
    }
    view
}

impl Plan {
    pub(super) fn pack_on_gpu(
        &self,
        convolution: &Convolution,
        w: &Tensor,
    ) -> Result<PackedWeights> {
        let stream = self.context.stream()?;
        let buffer = self.context.allocate_on_gpu(convolution.packed_bytes())?;
        // SAFETY: the weights have been checked, and the buffer is new.
        unsafe { convolution.pack(stream, &self.view(w, w.read_on(stream)?), buffer.start()) }?;
        let packed = Packed::Gpu(convolution.packing(), buffer);
        Ok(PackedWeights { kernel_name: self.kernel_name().to_owned(), packed })
    }

    pub(super) fn unwritten_on_gpu(&self) -> Result<Tensor> {
        let layout = Layout::row_major(&self.shape(Operand::C));
        Tensor::unwritten_on_gpu(&self.context, self.dtype(Operand::C), layout)
    }

    /// # Safety
    /// Everything must have been checked, and nothing else may use D or the workspace meanwhile.
    pub(super) unsafe fn run_on_gpu(
        &self,
        convolution: &Convolution,
        (arguments, d): (&Arguments, &Tensor),
        workspace: Option<*mut [u8]>,
    ) -> Result<()> {
        let stream = self.context.stream()?;
        let operands = self.operands(stream, arguments, d)?;
        let bytes = convolution.workspace_bytes(&operands.a, &operands.b)?;
        let own;
        // Strides other than the plan's may need more than the caller was told to give.
        let start = match workspace.filter(|given| given.len() >= bytes + ALIGNMENT - 1) {
            _ if bytes == 0 => DevicePtr::NULL,
            Some(given) => {
                stream
                    .gpu()
                    .ensure_holds(given.addr()..given.addr() + given.len())
                    .map_err(|error| error.about("the workspace"))?;
                DevicePtr(given.addr().next_multiple_of(ALIGNMENT) as u64)
            }
            None => {
                own = self.context.allocate_on_gpu(bytes)?;
                own.start()
            }
        };
        // SAFETY: the caller vouches for the operands, whose memory is freed only after this work.
        unsafe { convolution.launch(stream, &operands, start) }
    }

    /// Also has the stream wait for other streams' work on them.
    fn operands(&self, stream: &Stream, arguments: &Arguments, d: &Tensor) -> Result<Operands> {
        let read = |tensor: &Tensor| Ok(self.view(tensor, tensor.read_on(stream)?));
        let values = |vector: &Tensor| {
            let (stride, dtype) = (vector.strides()[0], vector.dtype());
            Ok(Values { address: vector.read_on(stream)?, stride, dtype })
        };
        Ok(Operands {
            a: read(arguments.a)?,
            b: match arguments.b {
                Weights::Tensor(b) => Right::View(read(b)?),
                Weights::Packed(PackedWeights { packed: Packed::Gpu(_, buffer), .. }) => {
                    Right::Packed(buffer.read_on(stream)?)
                }
                Weights::Packed(_) => unreachable!("the CPU's weights have been refused"),
            },
            c: arguments.addend().map(read).transpose()?,
            d: self.view(d, d.write_on(stream)?),
            alpha: arguments.alpha,
            beta: arguments.beta,
            bias: arguments.bias.map(values).transpose()?,
            scales: arguments.scales.map(values).transpose()?,
            activation: arguments.activation,
        })
    }

    fn view(&self, tensor: &Tensor, address: DevicePtr) -> View {
        let is_nchw = self.options.axis_order == AxisOrder::Nchw;
        let axes = if is_nchw { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
        View { address, strides: axes.map(|axis| tensor.strides()[axis]) }
    }
}
