//! `tenon plan`.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use tenon::formats::diagram;
use tenon::schedule::{Diagram, ForwardOptions};
use tenon::{SchedulerOptions, Tensor, TensorMap};

use crate::inputs::make_missing;
use crate::model::ModelOptions;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelOptions,

    /// Draw the schedule and the memory map in this SVG file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The shape of an input, such as 8,3,224,224 [default: the model's, with a batch of 1]
    #[arg(long, value_name = "[NAME=]SIZES")]
    shape: Vec<OsString>,

    /// Let an output overwrite the part of its input that is used up
    #[arg(long)]
    wrap_around: bool,

    /// Plan for independent branches to run side by side
    #[arg(long)]
    parallel: bool,

    /// Give each node a kernel of its own
    #[arg(long)]
    no_fusion: bool,

    /// Keep weights and inputs in the arena while they are needed
    #[arg(long)]
    plan_weights: bool,
}

pub fn execute(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let mut options = SchedulerOptions::default();
    (options.wrap_around, options.parallel) = (arguments.wrap_around, arguments.parallel);
    (options.fuse, options.plan_weights) = (!arguments.no_fusion, arguments.plan_weights);
    let mut scheduler = arguments.model.schedule(options)?;
    let mut inputs = TensorMap::new();
    make_missing(&mut inputs, scheduler.inputs(), &arguments.shape, |dtype, shape| {
        Ok(Tensor::zeros(scheduler.context(), dtype, shape)?)
    })?;
    let plan = scheduler.plan(&inputs, ForwardOptions::default())?;
    if let Some(path) = &arguments.output {
        diagram::save(path, &scheduler, Diagram::Svg)?;
    }
    writeln!(out, "kernel calls  {}", scheduler.planned_steps()?.len())?;
    writeln!(out, "peak          {} bytes", plan.peak_bytes)?;
    writeln!(out, "lower bound   {} bytes", plan.lower_bound_bytes)?;
    writeln!(out, "workspace     {} bytes", plan.workspace_bytes)?;
    writeln!(out, "weights       {} bytes", plan.weight_bytes)?;
    Ok(())
}
