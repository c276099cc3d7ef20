//! The JSON that Chrome's tracing page and Perfetto open.

use std::time::Duration;

use serde_json::json;

use crate::schedule::{PlannedStep, Timing};

pub fn draw(steps: &[PlannedStep], timings: &[Timing]) -> String {
    let microseconds = |time: Duration| time.as_nanos() as f64 / 1e3;
    let event = |Timing { step, thread, span }: &Timing| {
        let step = &steps[*step];
        let event = json!({
            "name": *step.name,
            "cat": if step.is_backward { "backward" } else { "forward" },
            "ph": "X",
            "ts": microseconds(span.start),
            "dur": microseconds(span.end - span.start),
            "pid": 0,
            "tid": thread,
            "args": { "op_type": *step.op_type, "kernel": step.kernel, "flops": step.flops },
        });
        event.to_string()
    };
    let events = Vec::from_iter(timings.iter().map(event)).join(",\n");
    format!("{{\"version\":1,\"traceEvents\":[\n{events}\n]}}\n")
}
