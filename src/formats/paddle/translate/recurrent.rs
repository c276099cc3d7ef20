//! The operator `rnn`: a stack of LSTM, GRU or simple layers, over a sequence whose time comes first.

use super::call::{Call, Operand};
use super::rule::Rule;
use crate::error::{Result, bail, ensure};
use crate::ops::Attribute::{self, Int};
use crate::tensor::DType;

pub const RULES: &[Rule] = &[Rule::several("rnn", "Input PreState WeightList SequenceLength", rnn)
    .outputs("Out DropoutState State")];

struct Cell {
    op_type: &'static str,
    /// Where Paddle has each of ONNX's gates.
    gates: &'static [usize],
    settings: Vec<(&'static str, Attribute)>,
}

impl Cell {
    fn new(c: &Call, both_ways: bool) -> Result<Self> {
        let direction =
            Attribute::String(if both_ways { "bidirectional" } else { "forward" }.into());
        let mut settings =
            vec![("direction", direction), ("hidden_size", Int(c.required_int("hidden_size")?))];
        let (op_type, gates): (_, &[_]) = match c.text("mode", "") {
            "LSTM" => ("LSTM", &[0, 3, 1, 2]),
            "GRU" => {
                settings.push(("linear_before_reset", Int(1)));
                ("GRU", &[1, 0, 2])
            }
            "RNN_TANH" => ("RNN", &[0]),
            mode => bail!(Unsupported, "its mode is {mode:?}; expected LSTM, GRU or RNN_TANH"),
        };
        Ok(Self { op_type, gates, settings })
    }

    /// One layer's weights or biases for its input, or those for its state, as ONNX has them.
    /// `pairs` has both for each direction.
    fn arrange(&self, c: &Call, pairs: &[Operand], which: usize) -> String {
        let count = self.gates.len();
        let direction = |pair: &[Operand]| {
            let settings = [("num_outputs", Int(count as i64))];
            let parts = c.node_of_many("Split", &[pair[which].name], &settings, count);
            let ordered = Vec::from_iter(self.gates.iter().map(|&gate| parts[gate].clone()));
            c.unsqueeze(&c.concat(&ordered, 0), &[0])
        };
        c.concat(&Vec::from_iter(pairs.chunks_exact(2).map(direction)), 0)
    }
}

fn rnn(c: &Call) -> Result<Vec<String>> {
    let (layers, both_ways) = (c.int("num_layers", 1)?, c.flag("is_bidirec", false)?);
    let (cell, directions) = (Cell::new(c, both_ways)?, 1 + i64::from(both_ways));
    let (parameters, states) = (c.inputs("WeightList")?, c.inputs("PreState")?);
    ensure!(
        layers > 0 && layers.checked_mul(4 * directions) == Some(parameters.len() as i64),
        InvalidData,
        "it has {} weights and biases; expected 4 for each direction of {layers} layers",
        parameters.len()
    );
    ensure!(states.len() <= 2, InvalidData, "it has {} states; expected at most 2", states.len());
    let (weights, biases) = parameters.split_at(parameters.len() / 2);
    let by_layer = 2 * directions as usize;
    let lengths = c.optional("SequenceLength")?.map(|lengths| c.converted(lengths, DType::I32));
    let mut sequence = c.input("Input")?.name.to_owned();
    let mut last_states = vec![Vec::new(); states.len()];
    for (layer, (weights, biases)) in
        (0..).zip(weights.chunks(by_layer).zip(biases.chunks(by_layer)))
    {
        let biases = c.concat(&[0, 1].map(|which| cell.arrange(c, biases, which)), 1);
        let [input_weights, state_weights] = [0, 1].map(|which| cell.arrange(c, weights, which));
        let mut inputs = vec![
            sequence,
            input_weights,
            state_weights,
            biases,
            lengths.clone().unwrap_or_default(),
        ];
        let first = layer * directions;
        inputs.extend(states.iter().map(|state| c.slice(state.name, 0, first, first + directions)));
        let inputs = Vec::from_iter(inputs.iter().map(String::as_str));
        let outputs = c.node_of_many(cell.op_type, &inputs, &cell.settings, 1 + states.len());
        sequence = c.reshape(&c.transpose(&outputs[0], [0, 2, 1, 3]), &[0, 0, -1]);
        for (gathered, state) in last_states.iter_mut().zip(&outputs[1..]) {
            gathered.push(state.clone());
        }
    }
    let last_states = last_states.iter().map(|layers| c.concat(layers, 0));
    Ok([sequence, String::new()].into_iter().chain(last_states).collect())
}
