//! Runs and trains a model that has loaded.

use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use tenon::schedule::{ForwardOptions, Training};
use tenon::{CancelToken, DType, Graph, Kernels, RunOptions, Scheduler, SchedulerOptions};
use tenon::{Session, SessionOptions, Tensor, TensorMap, ValueInfo};

use crate::{CONTEXT, accepted, read_through};

/// A model's `Loop` may never end.
const PATIENCE: Duration = Duration::from_millis(300);
const MAX_INPUT_ELEMENTS: usize = 1 << 16;

/// `seed` settles the inputs and the options.
pub fn exercise(graph: &Graph, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let Some(inputs) = inputs_for(graph.inputs(), &mut random) else { return };
    let (tuned, plain) = (tuned_options(&mut random), plain_options());
    let Some(outputs) = serve(graph, &tuned, &inputs) else { return };
    outputs.iter().for_each(|(_, output)| read_through(output));
    for (name, expected) in serve(graph, &plain, &inputs).iter().flat_map(TensorMap::iter) {
        let output = &outputs[name];
        assert_eq!(output.dtype(), expected.dtype(), "optimising changed the dtype of {name}");
        assert_eq!(output.shape(), expected.shape(), "optimising changed the shape of {name}");
    }
    train(graph, &inputs, &mut random);
}

/// Gives the outputs, if it ran.
pub fn serve(graph: &Graph, options: &SessionOptions, inputs: &TensorMap) -> Option<TensorMap> {
    let session = accepted(Session::new(&CONTEXT, graph, options))?;
    let mut options = RunOptions::default();
    options.cancel_token = Some(token_that_expires());
    accepted(session.run_with(inputs, &options))
}

fn tuned_options(random: &mut Rng) -> SessionOptions {
    let mut options = SessionOptions::default();
    options.half_storage = random.u8(..8) == 0;
    options.fixed_size = random.u8(..8) == 0;
    options
}

fn plain_options() -> SessionOptions {
    let mut options = SessionOptions::default();
    options.kernels = Kernels::Reference;
    options.reuse_memory = false;
    options.disabled_passes = tenon::passes().map(|(name, _)| name.to_owned()).collect();
    options
}

fn train(graph: &Graph, inputs: &TensorMap, random: &mut Rng) -> Option<()> {
    let floats = graph.inputs().iter().filter(|input| input.dtype == Some(DType::F32));
    let mut training = Training::default();
    training.variables = floats.map(|input| input.name.clone()).collect();
    let mut options = SchedulerOptions::default();
    options.training = random.bool().then_some(training);
    options.wrap_around = random.bool();
    let mut scheduler = accepted(Scheduler::new(&CONTEXT, graph, &options))?;
    let outputs = accepted(scheduler.forward(inputs, ForwardOptions::default()))?;
    accepted(scheduler.backward(&outputs))?.iter().for_each(|(_, gradient)| read_through(gradient));
    Some(())
}

fn inputs_for(inputs: &[ValueInfo], random: &mut Rng) -> Option<TensorMap> {
    // One size for every open axis makes inputs agree with each other.
    let open_size = random.choice([0, 1, 2, 3, 4, 7, 16])?;
    let tensor_for = |input: &ValueInfo| {
        let shape = input.shape.iter().flatten().map(|size| size.unwrap_or(open_size));
        Some((input.name.clone(), tensor_of(input.dtype?, &Vec::from_iter(shape), random)?))
    };
    inputs.iter().map(tensor_for).collect()
}

/// The values are small, so that many are good indices.
fn tensor_of(dtype: DType, shape: &[usize], random: &mut Rng) -> Option<Tensor> {
    let count = shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size));
    let count = count.filter(|&count| count <= MAX_INPUT_ELEMENTS)?;
    let range = random.choice([0..=4, 0..=12, -12..=12])?;
    let values = Vec::from_iter((0..count).map(|_| f32::from(random.i8(range.clone())) / 4.0));
    accepted(accepted(Tensor::from_vec(shape, values))?.cast(&CONTEXT, dtype))
}

/// It is cancelled unless another is asked for within [`PATIENCE`].
fn token_that_expires() -> CancelToken {
    static WATCHDOG: LazyLock<Sender<CancelToken>> = LazyLock::new(|| {
        let (sender, tokens) = mpsc::channel();
        thread::spawn(move || {
            let mut latest = CancelToken::default();
            loop {
                match tokens.recv_timeout(PATIENCE) {
                    Ok(token) => latest = token,
                    Err(RecvTimeoutError::Timeout) => latest.cancel(),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        sender
    });
    let token = CancelToken::default();
    WATCHDOG.send(token.clone()).unwrap();
    token
}
