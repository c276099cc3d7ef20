//! What a benchmark found. The fields' names are the keys of the JSON output.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use tenon::session::{MemoryPlan, StepProfile};

/// Of the JSON output. It goes up when a key is removed or changes its meaning.
pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub model: String,
    pub isa: &'static str,
    pub threads: usize,
    /// The shape of each.
    pub inputs: BTreeMap<String, Vec<usize>>,
    pub load_ms: f64,
    pub first_run_ms: f64,
    pub runs: usize,
    #[serde(flatten)]
    pub time: Spread,
    pub memory: Memory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layers: Option<Vec<Layer>>,
}

#[derive(Serialize)]
pub struct Spread {
    pub median_ms: f64,
    min_ms: f64,
    p10_ms: f64,
    p90_ms: f64,
    max_ms: f64,
}

#[derive(Serialize)]
pub struct Memory {
    weight_bytes: usize,
    peak_bytes: usize,
    lower_bound_bytes: usize,
    workspace_bytes: usize,
}

#[derive(Serialize)]
pub struct Layer {
    name: String,
    op_type: String,
    kernel: String,
    flops: u64,
    median_ms: f64,
    /// Of the sum of all layers' medians, from 0 to 1.
    share: f64,
    /// Absent if the layer only moves data.
    gflops_per_second: Option<f64>,
}

impl Spread {
    /// Summarises one time or more.
    pub fn of(mut times: Vec<f64>) -> Self {
        times.sort_by(f64::total_cmp);
        let quantile = |fraction: f64| {
            let place = fraction * (times.len() - 1) as f64;
            let (below, above) = (times[place.floor() as usize], times[place.ceil() as usize]);
            below + (above - below) * place.fract()
        };
        let [min_ms, p10_ms, median_ms, p90_ms, max_ms] = [0.0, 0.1, 0.5, 0.9, 1.0].map(quantile);
        Self { median_ms, min_ms, p10_ms, p90_ms, max_ms }
    }
}

impl From<MemoryPlan> for Memory {
    fn from(plan: MemoryPlan) -> Self {
        let MemoryPlan { weight_bytes, peak_bytes, lower_bound_bytes, workspace_bytes, .. } = plan;
        Self { weight_bytes, peak_bytes, lower_bound_bytes, workspace_bytes }
    }
}

impl Layer {
    pub fn new(step: StepProfile, median_ms: f64, total_ms: f64) -> Self {
        let StepProfile { name, op_type, kernel, flops, .. } = step;
        let share = if total_ms > 0.0 { median_ms / total_ms } else { 0.0 };
        let gflops_per_second =
            (flops > 0 && median_ms > 0.0).then(|| flops as f64 / median_ms / 1e6);
        Self { name, op_type, kernel, flops, median_ms, share, gflops_per_second }
    }
}

impl Report {
    pub fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(layers) = &self.layers {
            print_layers(out, layers)?;
        }
        writeln!(out, "model      {}", self.model)?;
        for (name, shape) in &self.inputs {
            writeln!(out, "input      {name} {shape:?}")?;
        }
        writeln!(out, "threads    {} ({})", self.threads, self.isa)?;
        let Memory { weight_bytes, peak_bytes, workspace_bytes, .. } = self.memory;
        let [weights, arena, workspace] =
            [weight_bytes, peak_bytes, workspace_bytes].map(|bytes| bytes as f64 / 1e6);
        writeln!(
            out,
            "memory     weights {weights:.1} MB, arena {arena:.1} MB, workspace {workspace:.1} MB"
        )?;
        writeln!(out, "load       {:.3} ms", self.load_ms)?;
        writeln!(out, "first run  {:.3} ms", self.first_run_ms)?;
        let Spread { median_ms, min_ms, p10_ms, p90_ms, max_ms } = self.time;
        writeln!(out, "median     {median_ms:.3} ms of {} runs", self.runs)?;
        writeln!(
            out,
            "spread     min {min_ms:.3}, p10 {p10_ms:.3}, p90 {p90_ms:.3}, max {max_ms:.3} ms"
        )
    }
}

fn print_layers(out: &mut dyn Write, layers: &[Layer]) -> io::Result<()> {
    let mut rows =
        vec![["ms", "share", "GFLOP/s", "operator", "kernel", "layer"].map(String::from)];
    rows.extend(layers.iter().map(|layer| {
        [
            format!("{:.3}", layer.median_ms),
            format!("{:.1}%", 100.0 * layer.share),
            layer.gflops_per_second.map_or("-".to_owned(), |speed| format!("{speed:.1}")),
            layer.op_type.clone(),
            layer.kernel.clone(),
            layer.name.clone(),
        ]
    }));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let (op_width, kernel_width) = (width(3), width(4));
    for [ms, share, speed, op_type, kernel, name] in &rows {
        writeln!(
            out,
            "{ms:>9} {share:>6} {speed:>8}  {op_type:op_width$}  {kernel:kernel_width$}  {name}"
        )?;
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_lie_between_their_neighbours() {
        let figures = |s: Spread| [s.min_ms, s.p10_ms, s.median_ms, s.p90_ms, s.max_ms];
        assert_eq!(figures(Spread::of(vec![7.0])), [7.0; 5]);
        let times = vec![50.0, 10.0, 0.0, 30.0, 20.0, 40.0];
        assert_eq!(figures(Spread::of(times)), [0.0, 5.0, 25.0, 45.0, 50.0]);
    }
}
