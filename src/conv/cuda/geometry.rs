//! A problem as the kernels see it: the forms of its operands, its phases and the sizes of its
//! product. None of that depends on the tile or the device.

use super::form::{Form, Order};
use super::parameters::CHUNK_BYTES;
use super::phases::{Line, Phases};
use crate::conv::phases::MAX_PHASES;
use crate::conv::{Algorithm, FilterShape, Operator, PlanOptions, Problem, Sweep};
use crate::error::{Result, bail, ensure};

/// Kernels add two positions in 32 bits, and tell by the sum's sign that it is outside the image.
const MAX_POSITION: usize = 1 << 29;
/// Kernels divide indices below 2^31, and theirs run some way past the end.
const MAX_COUNT: usize = 1 << 30;

#[derive(Debug)]
pub struct Geometry {
    pub operator: Operator,
    /// Never `Auto`.
    pub algorithm: Algorithm,
    pub shape: FilterShape,
    pub batch: usize,
    /// Those of A and B.
    pub forms: [Form; 2],
    /// There is a launch for each pair of these.
    pub phases: [Vec<Phases>; 2],
    /// The outer digit of a row: the images, or for wgrad the filters of a group.
    pub outer_rows: usize,
    /// Those of one group's product, with any padding.
    pub columns: usize,
    /// The products that there are in each phase. A depthwise kernel has one for all its groups.
    pub groups: usize,
}

impl Geometry {
    pub fn new(problem: &Problem, options: &PlanOptions) -> Result<Self> {
        let (shape, sweep) = problem.checked()?;
        options.check(shape, &sweep)?;
        check_positions(&sweep, options.operator)?;
        let (operator, element_bytes) = (options.operator, options.dtype.size());
        let algorithm = algorithm(options, shape, &sweep)?;
        let mut lines = [0, 1].map(|axis| Line::new(&sweep, axis, problem.mode));
        let unrolls = algorithm == Algorithm::FewChannels
            && operator != Operator::Dgrad
            && !(shape.channels * element_bytes).is_multiple_of(CHUNK_BYTES);
        let unrolled = unrolls.then_some(lines[1]);
        if unrolls {
            lines[1] = Line::pointwise(sweep.output[1]);
        }
        let is_depthwise = algorithm == Algorithm::Depthwise;
        // As one group, depthwise weights are a filter for each of a single channel.
        let one = if is_depthwise { FilterShape { groups: 1, ..shape } } else { shape };
        let forms = Forms { shape: one, sweep, element_bytes, unrolled }.of(operator, is_depthwise);
        let (outer_rows, columns) = match operator {
            Operator::Fprop => (sweep.batch, one.group_filters()),
            Operator::Dgrad => (sweep.batch, one.group_channels()),
            Operator::Wgrad if is_depthwise => (1, shape.channels),
            Operator::Wgrad => {
                let tap = forms[1].chunks() * CHUNK_BYTES / element_bytes;
                (one.group_filters(), (lines[0].taps * lines[1].taps).saturating_mul(tap))
            }
        };
        let phases = lines.map(|line| match operator {
            Operator::Fprop => vec![Phases::forward(line, line.output)],
            Operator::Dgrad => Phases::backward(line),
            Operator::Wgrad => {
                vec![Phases::forward(line, if is_depthwise { line.taps } else { 1 })]
            }
        });
        let (batch, groups) = (sweep.batch, one.groups);
        let geometry =
            Self { operator, algorithm, shape, batch, forms, phases, outer_rows, columns, groups };
        geometry.check_counts()?;
        Ok(geometry)
    }

    pub fn is_depthwise(&self) -> bool {
        self.algorithm == Algorithm::Depthwise
    }

    /// The operand that the filter passes over.
    pub fn image(&self) -> &Form {
        &self.forms[usize::from(self.operator == Operator::Wgrad)]
    }

    pub fn quads(&self) -> usize {
        self.columns.div_ceil(4)
    }

    /// The pixels of A.
    pub fn pixels(&self) -> usize {
        self.forms[0].outer.iter().product()
    }

    /// `[rows, taps]` for the largest of each over the phases.
    pub fn largest(&self) -> [usize; 2] {
        let most = |axis: usize, part: usize| {
            let sizes = self.phases[axis].iter().flat_map(Phases::sizes);
            sizes.map(|sizes| sizes[part]).max().unwrap_or(0)
        };
        [self.outer_rows * most(0, 0) * most(1, 0), most(0, 1) * most(1, 1)]
    }

    /// How many phases there are, and how many taps they have between them.
    pub fn totals(&self) -> [usize; 2] {
        let sizes = |axis: usize| self.phases[axis].iter().flat_map(Phases::sizes);
        let taps = |axis: usize| sizes(axis).map(|[_, taps]| taps).sum::<usize>();
        [sizes(0).count() * sizes(1).count(), taps(0) * taps(1)]
    }

    fn check_counts(&self) -> Result<()> {
        let [rows, _] = self.largest();
        let quads = [rows, self.quads(), self.groups].into_iter().fold(1, usize::saturating_mul);
        for (count, what) in [
            (self.forms[0].total_chunks(), "A has {} runs of 16 bytes"),
            (self.forms[1].total_chunks(), "B has {} runs of 16 bytes"),
            (quads, "the result has {} runs of 4 channels"),
            (self.columns, "the product has {} columns"),
        ] {
            let fact = || what.replace("{}", &count.to_string());
            ensure!(count <= MAX_COUNT, Unsupported, "{}; CUDA takes at most 2^30", fact());
        }
        Ok(())
    }
}

fn check_positions(sweep: &Sweep, operator: Operator) -> Result<()> {
    for (axis, side) in ["height", "width"].into_iter().enumerate() {
        let padded = sweep.input[axis] + sweep.windows[axis].padding[0];
        let size = padded.max(sweep.reach()[axis]);
        ensure!(
            size <= MAX_POSITION,
            Unsupported,
            "the padded input's {side} is {size}; CUDA takes at most 2^29"
        );
    }
    // Unlike on the CPU, the phases that no tap reaches count too.
    let [down, across] = [0, 1].map(|axis| sweep.windows[axis].stride.min(sweep.input[axis]));
    ensure!(
        operator != Operator::Dgrad || down * across <= MAX_PHASES,
        Unsupported,
        "the stride makes {down} x {across} phases; dgrad takes at most {MAX_PHASES}"
    );
    Ok(())
}

fn algorithm(options: &PlanOptions, shape: FilterShape, sweep: &Sweep) -> Result<Algorithm> {
    let can_slice = options.operator == Operator::Wgrad;
    let wants_product = options.tile.is_some() || options.asks_for_slices() && !can_slice;
    Ok(match options.algorithm {
        Algorithm::Winograd => bail!(Unsupported, "winograd is for the CPU, not for CUDA"),
        Algorithm::Auto if shape.is_depthwise() && !wants_product => Algorithm::Depthwise,
        Algorithm::Auto if unrolling_pays(options, shape, sweep) => Algorithm::FewChannels,
        Algorithm::Auto => Algorithm::Optimized,
        asked => asked,
    })
}

/// Whether padding a whole row of a patch, and not each pixel, saves a quarter of the product, for a
/// copy that is not much larger.
fn unrolling_pays(options: &PlanOptions, shape: FilterShape, sweep: &Sweep) -> bool {
    let bytes = shape.channels * options.dtype.size();
    let (pixel, row) = (bytes.div_ceil(CHUNK_BYTES), (shape.size[1] * bytes).div_ceil(CHUNK_BYTES));
    options.operator != Operator::Dgrad
        && shape.groups == 1
        && row * 4 <= shape.size[1] * pixel * 3
        && row.saturating_mul(sweep.output[1]) <= 4 * pixel * sweep.input[1]
}

struct Forms {
    shape: FilterShape,
    sweep: Sweep,
    element_bytes: usize,
    unrolled: Option<Line>,
}

impl Forms {
    fn of(&self, operator: Operator, is_depthwise: bool) -> [Form; 2] {
        let Self { shape, sweep, element_bytes, unrolled } = *self;
        let (channels, filters) = (shape.group_channels(), shape.group_filters());
        let form = |order, outer, [rows, columns]: [usize; 2], run| Form {
            order,
            outer: [outer, rows, columns],
            groups: shape.groups,
            run,
            element_bytes,
            unrolled: None,
        };
        let x = Form { unrolled, ..form(Order::Images, sweep.batch, sweep.input, channels) };
        let dy = |order| form(order, sweep.batch, sweep.output, filters);
        let w = match operator {
            _ if is_depthwise => form(Order::ByChannel, 1, shape.size, filters),
            // Only halves can be transposed on their way out of shared memory at no cost.
            Operator::Dgrad if element_bytes != 2 => {
                form(Order::ByChannel, channels, shape.size, filters)
            }
            _ => Form {
                unrolled: unrolled.map(|line| Line::whole(line.taps)),
                ..form(Order::ByFilter, filters, shape.size, channels)
            },
        };
        match operator {
            Operator::Fprop => [x, w],
            Operator::Dgrad => [dy(Order::Images), w],
            Operator::Wgrad if is_depthwise => [dy(Order::Images), x],
            Operator::Wgrad => [dy(Order::Pixels), x],
        }
    }
}
