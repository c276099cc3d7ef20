//! Gantt charts in Mermaid's language.

use std::collections::HashMap;

use crate::schedule::{Entry, PlannedStep, Timing};

/// A line that starts with one of these is not a task.
const KEYWORDS: &[&str] = &[
    "acc",
    "axisformat",
    "call",
    "click",
    "dateformat",
    "excludes",
    "gantt",
    "href",
    "includes",
    "inclusiveenddates",
    "section",
    "tickinterval",
    "title",
    "todaymarker",
    "topaxis",
    "week",
];

/// Whole microseconds from the first start.
pub fn measured(steps: &[PlannedStep], timings: &[Timing]) -> String {
    let first = timings.iter().map(|timing| timing.span.start).min().unwrap_or_default();
    let mut chart = Chart::new("%Q µs");
    for Timing { step, span, .. } in timings {
        let PlannedStep { name, op_type, node, .. } = &steps[*step];
        let [start, end] = [span.start, span.end].map(|time| (time - first).as_micros());
        chart.add(name, op_type, *node, &format!("{start}, {end}"));
    }
    chart.text + "\n"
}

pub fn slots(steps: &[&[Entry]]) -> String {
    let mut chart = Chart::new("%Q");
    for Entry { name, op_type, node, early, late, .. } in steps.iter().copied().flatten() {
        let tag = if early == late { "milestone, " } else { "" };
        chart.add(name, op_type, *node, &format!("{tag}{early}, {late}"));
    }
    chart.text + "\n"
}

struct Chart<'a> {
    text: String,
    /// For each type, the rank of each of its nodes, inputs or constants by first appearance.
    ranks: HashMap<&'a str, HashMap<(&'a str, Option<usize>), usize>>,
}

impl<'a> Chart<'a> {
    fn new(axis: &str) -> Self {
        Self { text: format!("gantt\ndateFormat x\naxisFormat {axis}\n\n"), ranks: HashMap::new() }
    }

    fn add(&mut self, name: &'a str, op_type: &'a str, node: Option<usize>, times: &str) {
        let ranks = self.ranks.entry(op_type).or_default();
        let next = ranks.len();
        let rank = *ranks.entry((name, node)).or_insert(next);
        self.text += &format!("{} :{times}\n", plain(&format!("{name} ({op_type}#{rank})")));
    }
}

/// Mermaid has no way to quote a task's name, so whatever it would act on becomes `_`.
fn plain(label: &str) -> String {
    let is_syntax = |c: char| c.is_control() || ":;%<>\u{2028}\u{2029}".contains(c);
    let start = label.trim_start().to_ascii_lowercase();
    let is_date = start.get(4..5) == Some("-") && start.starts_with(|c: char| c.is_ascii_digit());
    let is_command = is_date || KEYWORDS.iter().any(|keyword| start.starts_with(keyword));
    format!("{}{}", if is_command { "_" } else { "" }, label.replace(is_syntax, "_"))
}
