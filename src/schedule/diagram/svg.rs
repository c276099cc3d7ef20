//! A plan as an SVG image. Each kernel call has a column, which runs down through the memory map, a
//! bar for its arithmetic, and its name.

use std::ops::Range;

use crate::schedule::{Allocation, MemoryPlan, PlannedStep};

const LEFT: f64 = 84.0;
const RIGHT: f64 = 120.0;
const MAP: Range<f64> = 104.0..504.0;
const BARS: Range<f64> = 548.0..608.0;
/// Columns share this width, unless they need more for their labels.
const USUAL_WIDTH: f64 = 1000.0;
const LABEL_WIDTH: f64 = 14.0;
/// With more calls than this, their names are only in the tooltips.
const MOST_LABELS: usize = 1000;
const LONGEST_LABEL: usize = 44;
/// About the width of a character, and the height of a line.
const CHARACTER: f64 = 6.1;
const LINE: f64 = 12.0;

const STYLE: &str = "text{font:10px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#222}\
    .title{font-size:16px;font-weight:bold}.heading{font-size:12px}.end{text-anchor:end}\
    .middle{text-anchor:middle}.paper{fill:#fff}.band{fill:#f1f2f4}.grid{stroke:#d5d8dc}\
    .value{fill:#5fa0d8;fill-opacity:.6;stroke:#1f5b8f;stroke-width:.6}\
    .forward{fill:#4c9a6a}.backward{fill:#e08a3c}\
    .bound{stroke:#c0392b;stroke-dasharray:6 4}.red{fill:#c0392b}";

pub fn draw(memory: MemoryPlan, steps: &[PlannedStep], allocations: &[Allocation]) -> String {
    let has_labels = steps.len() <= MOST_LABELS;
    let column = USUAL_WIDTH / steps.len().max(1) as f64;
    let column = if has_labels { column.max(LABEL_WIDTH) } else { column };
    let mut picture = Picture { text: String::new(), memory, steps, column };
    picture.headings();
    picture.bands();
    picture.byte_axis();
    picture.allocations(allocations);
    picture.lower_bound();
    picture.bars();
    let height = BARS.end + 24.0 + if has_labels { picture.labels() } else { 0.0 };
    let (width, body) = (picture.right() + RIGHT, picture.text);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width:.0}\" height=\"{height:.0}\" \
         viewBox=\"0 0 {width:.0} {height:.0}\">\n<style>{STYLE}</style>\n\
         <rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n{body}</svg>\n"
    )
}

struct Picture<'a> {
    text: String,
    memory: MemoryPlan,
    steps: &'a [PlannedStep],
    /// The width of one.
    column: f64,
}

impl Picture<'_> {
    fn x(&self, step: usize) -> f64 {
        LEFT + step as f64 * self.column
    }

    fn right(&self) -> f64 {
        self.x(self.steps.len().max(1))
    }

    /// The columns of the steps at some times.
    fn span(&self, times: &Range<usize>) -> Range<f64> {
        let first_at = |time| self.x(self.steps.partition_point(|step| step.time < time));
        first_at(times.start)..first_at(times.end)
    }

    fn most_bytes(&self) -> usize {
        self.memory.peak_bytes.max(self.memory.lower_bound_bytes).max(1)
    }

    fn y(&self, offset: usize) -> f64 {
        MAP.end - (MAP.end - MAP.start) * offset as f64 / self.most_bytes() as f64
    }

    fn headings(&mut self) {
        let MemoryPlan { peak_bytes, lower_bound_bytes, workspace_bytes, weight_bytes, .. } =
            self.memory;
        let title =
            format!("{} kernel calls in an arena of {}", self.steps.len(), size(peak_bytes));
        self.label("title", [LEFT, 30.0], &title);
        let figures = format!(
            "Peak {peak_bytes} bytes, lower bound {lower_bound_bytes}. \
             Apart from it: workspace {}, weights {}.",
            size(workspace_bytes),
            size(weight_bytes)
        );
        self.label("heading", [LEFT, 52.0], &figures);
        let map = "Memory: a box for each value while it is live. Where two overlap, a call writes \
                   its output over its input.";
        self.label("heading", [LEFT, MAP.start - 12.0], map);
        let mut bars = "Schedule: calls from left to right, with their arithmetic.".to_owned();
        if self.steps.iter().any(|step| step.is_backward) {
            bars += " Backward is orange.";
        }
        if self.steps.windows(2).any(|pair| pair[0].time == pair[1].time) {
            bars += " Those in one stripe may run side by side.";
        }
        self.label("heading", [LEFT, BARS.start - 12.0], &bars);
    }

    /// Shades every other time.
    fn bands(&mut self) {
        let mut first = 0;
        for (index, together) in self.steps.chunk_by(|a, b| a.time == b.time).enumerate() {
            let columns = self.x(first)..self.x(first + together.len());
            first += together.len();
            if index % 2 == 0 && columns.end - columns.start >= 2.0 {
                self.rectangle("band", [columns.clone(), MAP], "");
                self.rectangle("band", [columns, BARS], "");
            }
        }
    }

    fn byte_axis(&mut self) {
        let spacing = self.most_bytes().div_ceil(8).next_power_of_two();
        for offset in (0..=self.most_bytes()).step_by(spacing) {
            self.rule("grid", self.y(offset));
            self.label("end", [LEFT - 6.0, self.y(offset) + 3.0], &size(offset));
        }
    }

    fn area(&self, Allocation { bytes, times, .. }: &Allocation) -> [Range<f64>; 2] {
        [self.span(times), self.y(bytes.end)..self.y(bytes.start)]
    }

    /// Boxes overlap, so all their captions come after all of them.
    fn allocations(&mut self, allocations: &[Allocation]) {
        for allocation @ Allocation { name, bytes, .. } in allocations {
            let tooltip = format!("{name}: {} bytes at offset {}", bytes.len(), bytes.start);
            self.rectangle("value", self.area(allocation), &tooltip);
        }
        allocations.iter().for_each(|allocation| self.caption(allocation));
    }

    fn caption(&mut self, allocation: &Allocation) {
        let [x, y] = self.area(allocation);
        let (width, height) = (x.end - x.start, y.end - y.start);
        let [middle_x, middle_y] = [x.start + width / 2.0, y.start + height / 2.0];
        // A cut name says little, and the column under the box's left edge has it anyway.
        let sized = size(allocation.bytes.len());
        for text in [format!("{} {sized}", allocation.name), sized] {
            let length = CHARACTER * (text.chars().count() + 1) as f64;
            if length <= width && LINE <= height {
                return self.label("middle", [middle_x, middle_y + 3.5], &text);
            }
            if length <= height && LINE <= width {
                return self.turned_label("middle", [middle_x + 3.5, middle_y], &text);
            }
        }
    }

    fn lower_bound(&mut self) {
        let y = self.y(self.memory.lower_bound_bytes);
        self.rule("bound", y);
        self.label("red", [self.right() + 6.0, y + 3.0], "lower bound");
    }

    fn bars(&mut self) {
        let most = self.steps.iter().map(|step| step.flops).max().unwrap_or(0);
        for (index, step) in self.steps.iter().enumerate() {
            let share = step.flops as f64 / most.max(1) as f64;
            let top = BARS.end - (share * (BARS.end - BARS.start)).max(2.0);
            let gap = self.column / 8.0;
            let PlannedStep { name, op_type, kernel, flops, .. } = step;
            self.rectangle(
                if step.is_backward { "backward" } else { "forward" },
                [self.x(index) + gap..self.x(index + 1) - gap, top..BARS.end],
                &format!("{name}: {op_type} by the kernel {kernel}, {flops} FLOP"),
            );
        }
        if most > 0 {
            let top = scaled(most as f64, 1000.0, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
            self.label("end", [LEFT - 6.0, BARS.start + 7.0], &top);
            self.label("end", [LEFT - 6.0, BARS.end], "0");
        }
    }

    /// Names the columns, and gives the height that this takes.
    fn labels(&mut self) -> f64 {
        let length = |text: &str| text.chars().count().min(LONGEST_LABEL);
        let types = self.steps.iter().map(|step| length(&step.op_type)).max().unwrap_or(0);
        let names = self.steps.iter().map(|step| length(&step.name)).max().unwrap_or(0);
        let second_row = CHARACTER * (types + 2) as f64;
        for (index, step) in self.steps.iter().enumerate() {
            let (x, y) = (self.x(index) + self.column / 2.0 + 3.5, BARS.end + 6.0);
            self.turned_label("end", [x, y], &shortened(&step.op_type));
            self.turned_label("end", [x, y + second_row], &shortened(&step.name));
        }
        second_row + CHARACTER * names as f64
    }

    fn rectangle(&mut self, class: &str, [x, y]: [Range<f64>; 2], tooltip: &str) {
        let (width, height) = (x.end - x.start, y.end - y.start);
        let title = if tooltip.is_empty() {
            String::new()
        } else {
            format!("<title>{}</title>", escaped(tooltip))
        };
        self.text += &format!(
            "<rect class=\"{class}\" x=\"{:.2}\" y=\"{:.2}\" width=\"{width:.2}\" \
             height=\"{height:.2}\">{title}</rect>\n",
            x.start, y.start
        );
    }

    fn rule(&mut self, class: &str, y: f64) {
        let right = self.right();
        self.text += &format!("<path class=\"{class}\" d=\"M{LEFT} {y:.2}H{right:.2}\"/>\n");
    }

    fn label(&mut self, class: &str, [x, y]: [f64; 2], text: &str) {
        let text = escaped(text);
        self.text += &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y:.1}\">{text}</text>\n");
    }

    /// One that reads upwards.
    fn turned_label(&mut self, class: &str, [x, y]: [f64; 2], text: &str) {
        let (turn, text) = (format!("translate({x:.1} {y:.1}) rotate(-90)"), escaped(text));
        self.text += &format!("<text class=\"{class}\" transform=\"{turn}\">{text}</text>\n");
    }
}

fn size(bytes: usize) -> String {
    scaled(bytes as f64, 1024.0, ["B", "KiB", "MiB", "GiB", "TiB"])
}

/// About three digits and a unit.
fn scaled(mut number: f64, base: f64, units: [&str; 5]) -> String {
    let mut unit = 0;
    while number >= base && unit + 1 < units.len() {
        (number, unit) = (number / base, unit + 1);
    }
    let digits = if number < 10.0 {
        100.0
    } else if number < 100.0 {
        10.0
    } else {
        1.0
    };
    format!("{} {}", (number * digits).round() / digits, units[unit])
}

/// Names that exporters make differ at both ends, so it is the middle that goes.
fn shortened(text: &str) -> String {
    let (characters, most) = (Vec::from_iter(text.chars()), LONGEST_LABEL);
    if characters.len() <= most {
        return text.to_owned();
    }
    let (head, tail) =
        (&characters[..most * 2 / 3], &characters[characters.len() + 1 + most * 2 / 3 - most..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

/// XML cannot hold most control characters, even as references.
fn escaped(text: &str) -> String {
    let text =
        text.replace(|c: char| c.is_control() || matches!(c, '\u{FFFE}' | '\u{FFFF}'), "\u{FFFD}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
