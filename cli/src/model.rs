//! The model that a subcommand runs.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use tenon::formats::onnx;
use tenon::{Context, ContextOptions, Session, SessionOptions};

#[derive(clap::Args)]
pub struct ModelOptions {
    /// An ONNX file
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,

    /// How many threads to use [default: as many as the process may]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
}

impl ModelOptions {
    pub fn load(&self) -> Result<Session> {
        let mut options = ContextOptions::default();
        options.threads = self.threads;
        let context = Context::new(options)?;
        let graph = onnx::load(&context, &self.path)?;
        Session::new(&context, &graph, &SessionOptions::default())
            .with_context(|| self.path.display().to_string())
    }
}
