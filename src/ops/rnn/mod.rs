//! `RNN`, `GRU` and `LSTM`.

mod cell;
mod functions;
mod kernel;

use std::sync::Arc;

use self::functions::Function;
use self::kernel::RecurrentKernel;
use smallvec::smallvec;

use super::indices::{ensure_integers, require_row_major};
use super::inputs::ensure_f32;
use super::operator::{Kernel, Operator, Placement, Prepared, Site};
use super::table::{Built, Definition, NodeSpec, built};
use super::{Inputs, TensorType, Tuning};
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::gemm::{Panels, Unpacked};
use crate::memory::Buffer;
use crate::tensor::{DType, Layout, Tensor};

macro_rules! attributes {
    ($($own:literal)?) => {
        &[
            "activation_alpha", "activation_beta", "activations", "clip", "direction",
            "hidden_size", "layout", $($own)?
        ]
    };
}

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("GRU", 3..=6, gru).attributes(attributes!("linear_before_reset")).outputs(2),
    Definition::new("LSTM", 3..=8, lstm).attributes(attributes!("input_forget")).outputs(3),
    Definition::new("RNN", 3..=6, |spec| layer(spec, Cell::Plain))
        .attributes(attributes!())
        .outputs(2),
];

const INPUT_WEIGHTS: usize = 1;
const STATE_WEIGHTS: usize = 2;
const BIAS: usize = 3;
const LENGTHS: usize = 4;
const FIRST_HIDDEN: usize = 5;
const FIRST_MEMORY: usize = 6;
const PEEPHOLES: usize = 7;
const INPUT_NAMES: [&str; 8] = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"];

fn gru(spec: &NodeSpec) -> Built {
    layer(spec, Cell::Gru { resets_product: spec.attributes.flag("linear_before_reset", false)? })
}

fn lstm(spec: &NodeSpec) -> Built {
    layer(spec, Cell::Lstm { couples_gates: spec.attributes.flag("input_forget", false)? })
}

fn layer(spec: &NodeSpec, cell: Cell) -> Built {
    let attributes = spec.attributes;
    let reversed: &[bool] = match attributes.string("direction")?.unwrap_or("forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => bail!(
            InvalidArgument,
            "direction is {other:?}; expected \"forward\", \"reverse\" or \"bidirectional\""
        ),
    };
    let clip = attributes.float("clip")?;
    if let Some(clip) = clip.filter(|clip| clip.is_nan() || *clip <= 0.0) {
        bail!(InvalidArgument, "clip is {clip}; expected a positive number");
    }
    let layout = attributes.int("layout")?.unwrap_or(0);
    ensure!(matches!(layout, 0 | 1), InvalidArgument, "layout is {layout}; expected 0 or 1");
    built(Recurrent {
        cell,
        reversed,
        functions: functions::read(attributes, cell.usual_functions(), reversed.len())?,
        clip,
        is_batch_first: layout == 1,
        hidden_size: attributes.int("hidden_size")?,
        packed: None,
    })
}

#[derive(Clone, Copy, Debug)]
enum Cell {
    Plain,
    Gru {
        /// Whether the reset gate scales the state's product with its weights, or else the state.
        resets_product: bool,
    },
    Lstm {
        /// Whether the forget gate is one minus the input gate.
        couples_gates: bool,
    },
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    fn usual_functions(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["Tanh"],
            Self::Gru { .. } => &["Sigmoid", "Tanh"],
            Self::Lstm { .. } => &["Sigmoid", "Tanh", "Tanh"],
        }
    }
}

#[derive(Clone, Debug)]
struct Recurrent {
    cell: Cell,
    /// For each direction.
    reversed: &'static [bool],
    /// The cell's, for each direction.
    functions: Vec<Vec<Function>>,
    clip: Option<f32>,
    is_batch_first: bool,
    hidden_size: Option<i64>,
    /// Both weights, if they are constants, each with the layout that it came in.
    packed: Option<[(Arc<Buffer>, Layout); 2]>,
}

#[derive(Clone, Copy)]
struct Sizes {
    steps: usize,
    batch: usize,
    features: usize,
    hidden: usize,
}

impl Recurrent {
    /// The layout of `W` or `R`.
    fn weights<'a>(&'a self, inputs: &Inputs<'a>, index: usize) -> &'a Layout {
        match &self.packed {
            Some(packed) => &packed[index - INPUT_WEIGHTS].1,
            None => inputs[index].layout,
        }
    }

    /// `W` as a matrix for each direction, or `R` as one for each direction and gate.
    fn matrices(&self, index: usize, layout: &Layout) -> Unpacked {
        let parts = if index == STATE_WEIGHTS { self.cell.gates() } else { 1 };
        let (columns, stride) = (layout.shape[1] / parts, layout.strides[1]);
        Unpacked {
            groups: Layout {
                shape: smallvec![layout.shape[0], parts],
                strides: smallvec![layout.strides[0], columns as isize * stride],
            },
            taps: Layout::row_major(&[]),
            channels: layout.axis(2),
            columns: (columns, stride),
        }
    }

    fn pack(&self, context: &Context, index: usize, tensor: &Tensor) -> Result<Arc<Buffer>> {
        let source = self.matrices(index, tensor.layout());
        let panels = Panels::new(context.cpu(), source.channels.0, source.columns.0);
        let buffer = context.allocate(source.groups.count() * panels.size() * size_of::<f32>())?;
        // SAFETY: the source describes the tensor, and the buffer holds its matrices packed.
        unsafe { panels.pack(context, &source, tensor.as_ptr().cast(), buffer.as_ptr().cast()) }?;
        Ok(Arc::new(buffer))
    }

    fn sizes(&self, inputs: &Inputs) -> Result<Sizes> {
        let (input, weights) = (inputs[0].shape(), &self.weights(inputs, STATE_WEIGHTS).shape);
        let (&[first, second, features], &[_, _, hidden]) = (input, &weights[..]) else {
            bail!(InvalidArgument, "X has shape {input:?} and R {weights:?}; expected 3 axes each");
        };
        if let Some(stated) = self.hidden_size.filter(|&stated| stated != hidden as i64) {
            bail!(InvalidArgument, "hidden_size is {stated}, but R has shape {weights:?}");
        }
        let (steps, batch) = if self.is_batch_first { (second, first) } else { (first, second) };
        Ok(Sizes { steps, batch, features, hidden })
    }

    fn state_shape(&self, Sizes { batch, hidden, .. }: Sizes) -> Vec<usize> {
        match self.is_batch_first {
            true => vec![batch, self.reversed.len(), hidden],
            false => vec![self.reversed.len(), batch, hidden],
        }
    }

    fn check_input(&self, inputs: &Inputs, index: usize, sizes: Sizes) -> Result<()> {
        let (directions, gate_values) = (self.reversed.len(), self.cell.gates() * sizes.hidden);
        let expected = match index {
            INPUT_WEIGHTS => vec![directions, gate_values, sizes.features],
            STATE_WEIGHTS => vec![directions, gate_values, sizes.hidden],
            BIAS => vec![directions, 2 * gate_values],
            LENGTHS => vec![sizes.batch],
            PEEPHOLES => vec![directions, 3 * sizes.hidden],
            _ => self.state_shape(sizes),
        };
        let found = match (index, inputs.get(index)) {
            (LENGTHS, Some(input)) => {
                ensure_integers("the lengths", input).and(Ok(input.layout))?
            }
            (_, Some(input)) => {
                Inputs(vec![inputs.get(0), Some(input)]).ensure_f32().and(Ok(input.layout))?
            }
            (INPUT_WEIGHTS | STATE_WEIGHTS, None) => self.weights(inputs, index),
            _ => return Ok(()),
        };
        let (name, found) = (INPUT_NAMES[index], found.shape.as_slice());
        ensure!(
            found == expected,
            InvalidArgument,
            "{name} has shape {found:?}; expected {expected:?}"
        );
        Ok(())
    }
}

impl Operator for Recurrent {
    fn prepare(
        &self,
        context: &Context,
        _: &Tuning,
        constants: &[Option<&Tensor>],
    ) -> Result<Option<Prepared>> {
        let is_usable = |tensor: &&Tensor| {
            let has_gates =
                matches!(*tensor.shape(), [_, rows, _] if rows.is_multiple_of(self.cell.gates()));
            has_gates && tensor.element_count() > 0 && tensor.dtype() == DType::F32
        };
        let [Some(input), Some(state)] =
            [INPUT_WEIGHTS, STATE_WEIGHTS].map(|index| constants[index].filter(is_usable))
        else {
            return Ok(None);
        };
        let packed = Some([
            (self.pack(context, INPUT_WEIGHTS, input)?, input.layout().clone()),
            (self.pack(context, STATE_WEIGHTS, state)?, state.layout().clone()),
        ]);
        let operator = Arc::new(Self { packed, ..self.clone() });
        Ok(Some(Prepared { operator, absorbed: &[INPUT_WEIGHTS, STATE_WEIGHTS] }))
    }

    fn weight_bytes(&self) -> usize {
        self.packed.iter().flatten().map(|(buffer, _)| buffer.size()).sum()
    }

    fn infer(&self, inputs: &Inputs) -> Result<Vec<TensorType>> {
        ensure_f32(inputs[0].dtype)?;
        let sizes = self.sizes(inputs)?;
        (1..INPUT_NAMES.len()).try_for_each(|index| self.check_input(inputs, index, sizes))?;
        let state = TensorType { dtype: DType::F32, shape: self.state_shape(sizes) };
        let mut sequence = state.clone();
        sequence.shape.insert(self.is_batch_first.into(), sizes.steps);
        let mut outputs = vec![sequence];
        outputs.resize(if let Cell::Lstm { .. } = self.cell { 3 } else { 2 }, state);
        Ok(outputs)
    }

    fn required_layout(&self, inputs: &Inputs, index: usize, _: &TensorType) -> Option<Layout> {
        match index {
            0 if inputs[0].shape()[2] <= 1 || inputs[0].layout.strides[2] == 1 => None,
            INPUT_WEIGHTS | STATE_WEIGHTS => None,
            _ => require_row_major(inputs[index]),
        }
    }

    /// Directions lie side by side in `Y`, where exporters' next two nodes want them.
    fn placement(&self, _: &Inputs, output: &TensorType) -> Result<Placement> {
        let order = if self.is_batch_first { [0, 1, 2, 3] } else { [0, 2, 1, 3] };
        Ok(Placement::Several(vec![Layout::dense(&output.shape, &order)]))
    }

    fn kernel(&self, site: &Site) -> Result<Box<dyn Kernel>> {
        Ok(Box::new(RecurrentKernel::new(self, site)?))
    }
}
