//! The model that a subcommand runs.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use tenon::formats::{self, Access, paddle};
use tenon::{Context, ContextOptions, Graph, Scheduler, SchedulerOptions, Session, SessionOptions};

#[derive(clap::Args)]
pub struct ModelOptions {
    /// An ONNX file, or a Paddle model: its .pdmodel or .json file, or its folder
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,

    /// A Paddle model's weights [default: the .pdiparams file of the model's name]
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,

    /// How many threads to use [default: as many as the process may]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,

    /// The most memory for Winograd's transformed filters, in bytes or with a suffix K, M or G; 0
    /// forbids Winograd [default: 128M]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    winograd_budget: Option<usize>,
}

impl ModelOptions {
    pub fn load(&self) -> Result<Session> {
        let (context, graph) = self.read()?;
        let mut options = SessionOptions::default();
        if let Some(bytes) = self.winograd_budget {
            options.winograd_budget_bytes = bytes;
        }
        Session::new(&context, &graph, &options).with_context(|| self.path.display().to_string())
    }

    pub fn schedule(&self, mut options: SchedulerOptions) -> Result<Scheduler> {
        let (context, graph) = self.read()?;
        if let Some(bytes) = self.winograd_budget {
            options.winograd_budget_bytes = bytes;
        }
        Scheduler::new(&context, &graph, &options).with_context(|| self.path.display().to_string())
    }

    fn read(&self) -> Result<(Context, Graph)> {
        let mut options = ContextOptions::default();
        options.threads = self.threads;
        let context = Context::new(options)?;
        let graph = match &self.parameters {
            Some(parameters) => paddle::load(&context, &self.path, Some(parameters), access())?,
            None => formats::load_model(&context, &self.path, access())?,
        };
        Ok((context, graph))
    }
}

fn parse_bytes(text: &str) -> Result<usize> {
    let units = [(['K', 'k'], 1 << 10), (['M', 'm'], 1 << 20), (['G', 'g'], 1 << 30)];
    let scaled = units.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (count, unit) = scaled.unwrap_or((text, 1));
    let bytes = count.parse().ok().and_then(|count: usize| count.checked_mul(unit));
    bytes.context("expected a number of bytes, such as 0, 65536 or 128M")
}

/// Models are mapped, so that a large one is not resident beside its packed weights.
pub fn access() -> Access {
    // SAFETY: the command never writes to a model, and its manual asks the same of the user.
    unsafe { Access::map() }
}
