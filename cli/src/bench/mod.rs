//! `tenon bench`.

mod report;

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use tenon::{Session, TensorMap};

use self::report::{Layer, Report, Spread};
use crate::elements;
use crate::inputs::{InputOptions, make_missing};
use crate::model::ModelOptions;

/// Without `--runs`, a measurement goes on until it has both this long and this many runs.
const USUAL_TIME: Duration = Duration::from_secs(2);
const FEWEST_RUNS: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelOptions,

    #[command(flatten)]
    inputs: InputOptions,

    /// The shape of a random input, such as 8,3,224,224 [default: the model's, with a batch of 1]
    #[arg(long, value_name = "[NAME=]SIZES")]
    shape: Vec<OsString>,

    /// Seeds the random values of the inputs that no file supplies
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// How many runs to time [default: 2 seconds' worth, and at least 10]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,

    /// How many untimed runs come between the first run and the timed ones
    #[arg(long, value_name = "N", default_value_t = 3)]
    warmup: usize,

    /// Time each layer too, in further runs
    #[arg(long)]
    profile: bool,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn execute(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let start = Instant::now();
    let session = arguments.model.load()?;
    let load_ms = milliseconds_since(start);

    let inputs = arguments.make_inputs(&session)?;
    let timed_run = || {
        let start = Instant::now();
        session.run(&inputs)?;
        Ok(milliseconds_since(start))
    };
    let first_run_ms = timed_run()?;
    for _ in 0..arguments.warmup {
        timed_run()?;
    }
    let times = arguments.repeat(timed_run)?;

    let report = Report {
        version: report::VERSION,
        model: arguments.model.path.display().to_string(),
        isa: session.context().isa().name(),
        threads: session.context().threads(),
        inputs: inputs.iter().map(|(name, tensor)| (name.into(), tensor.shape().into())).collect(),
        load_ms,
        first_run_ms,
        runs: times.len(),
        time: Spread::of(times),
        memory: session.memory_plan()?.into(),
        layers: arguments.profile.then(|| arguments.time_layers(&session, &inputs)).transpose()?,
    };
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        report.print(out)?;
    }
    Ok(())
}

impl Arguments {
    /// The inputs that were given as files, and random ones for the rest.
    fn make_inputs(&self, session: &Session) -> Result<TensorMap> {
        let mut tensors = self.inputs.read(session)?;
        let mut generator = fastrand::Rng::with_seed(self.seed);
        make_missing(&mut tensors, session.inputs(), &self.shape, |dtype, shape| {
            elements::random(dtype, shape, &mut generator)
        })?;
        Ok(tensors)
    }

    fn repeat<T>(&self, mut measure: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let start = Instant::now();
        let mut results = Vec::new();
        let is_enough = |count| match self.runs {
            Some(runs) => count >= runs.get(),
            None => count >= FEWEST_RUNS && start.elapsed() >= USUAL_TIME,
        };
        while !is_enough(results.len()) {
            results.push(measure()?);
        }
        Ok(results)
    }

    fn time_layers(&self, session: &Session, inputs: &TensorMap) -> Result<Vec<Layer>> {
        let steps = session.profile(inputs)?;
        let runs = self.repeat(|| {
            Ok(Vec::from_iter(session.profile(inputs)?.iter().map(|step| step.seconds * 1e3)))
        })?;
        let median = |step: usize| Spread::of(runs.iter().map(|run| run[step]).collect()).median_ms;
        let medians = Vec::from_iter((0..steps.len()).map(median));
        let total_ms = medians.iter().sum();
        Ok(steps
            .into_iter()
            .zip(medians)
            .map(|(step, ms)| Layer::new(step, ms, total_ms))
            .collect())
    }
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
