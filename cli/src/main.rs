//! The `tenon` command.

mod bench;
mod csr;
mod elements;
mod info;
mod inputs;
mod model;
mod photo;
mod plan;
mod progress;
mod ranking;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use tenon::log::{self, Level};

/// Runs, times and describes neural networks.
#[derive(Parser)]
#[command(name = "tenon", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Show the library's whole log, and not only its warnings
    #[arg(short, long, global = true, display_order = 100)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a model on arrays or on a photo
    Run(run::Arguments),
    /// Time a model
    Bench(bench::Arguments),
    /// Plan a model's memory, and draw its schedule
    Plan(plan::Arguments),
    /// Describe this machine and library, or a model
    Info(info::Arguments),
    /// Turn a photo into an npy array that an image model takes
    Image(photo::Arguments),
    /// Turn an edge list into the npy arrays of a CSR graph, which load by mmap
    Csr(csr::Arguments),
}

fn main() -> ExitCode {
    let Arguments { command, verbose } = Arguments::parse();
    let level = if verbose { Level::Debug } else { Level::Warning };
    log::set_sink(level, Some(Arc::new(|_, message| report(message))));

    let out = &mut io::stdout().lock();
    let outcome = match command {
        Command::Run(arguments) => run::execute(&arguments, out),
        Command::Bench(arguments) => bench::execute(&arguments, out),
        Command::Plan(arguments) => plan::execute(&arguments, out),
        Command::Info(arguments) => info::execute(&arguments, out),
        Command::Image(arguments) => photo::execute(&arguments),
        Command::Csr(arguments) => csr::execute(&arguments, out),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            report(&format!("{error:#}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A reader that stops early, such as `head`, has had all that it wants.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn report(message: &str) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "tenon: {message}");
}
