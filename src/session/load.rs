//! Makes a session, with the plans that can be made before any run.

use std::path::Path;
use std::sync::Arc;

use super::pipeline::Job;
use super::{Network, Outputs, Pipeline, Planning, Ranges, Session, SessionOptions, Signature};
use crate::context::Context;
use crate::conv::WeightBudget;
use crate::error::{Result, bail, ensure};
use crate::formats::shape_ranges;
use crate::graph::{Graph, Program, Rewrites, ValueInfo};
use crate::log::log;
use crate::memory::Ration;
use crate::ops::{TensorType, Tuning};
use crate::schedule;

impl Session {
    pub(super) fn load(context: &Context, graph: &Graph, options: &SessionOptions) -> Result<Self> {
        options.check()?;
        let context = context.child(options.buffer_policy)?;
        let (host, program) = (context.host(), Program::new(graph)?);
        let gpu = super::gpu::setup(&context, &program, options)?;
        let pipeline = Pipeline::new(&context, options)?;
        let budget = Arc::new(WeightBudget::new(options.winograd_budget_bytes));
        let tuning = Arc::new(Tuning { gpu: gpu.clone(), ..options.tuning() });
        let program = Program { budget, tuning, ..program }.prepare(&host, Rewrites::ALL)?;
        log!(Info, "the weights take {} bytes", program.weight_bytes());
        if options.half_storage && gpu.is_none() && !program.has_half_weights() {
            log!(Warning, "half_storage has no effect: no layer's weights can be held as float16");
        }
        let planning = Arc::new(Planning {
            context: pipeline.group().clone(),
            options: options.clone(),
            plans_made: 0.into(),
        });
        let mut session = Self {
            network: Network::new(&planning, program),
            inputs: graph.inputs().to_vec(),
            outputs: Outputs::new(&context, graph.outputs(), options.fixed_size),
            rooms: context.new_idle(),
            frozen: Default::default(),
            ranges: Default::default(),
            runs: 0.into(),
            context,
            host,
            gpu,
            planning,
            pipeline,
        };
        session.check_options_apply()?;
        // What this one plan computes is as good as weights, and a limit must fail only runs.
        Ration::UNLIMITED.apply(|| session.plan_fixed_shapes())?;
        if let Some(path) = &options.shape_ranges_path {
            session.warm_from(path)?;
        }
        Ok(session)
    }

    fn check_options_apply(&self) -> Result<()> {
        ensure!(
            self.pipeline.is_plain() || self.network.has_static_shapes(),
            Unsupported,
            "micro_batch_size, replicas and stages need a model whose shapes do not depend on values"
        );
        if self.options().fixed_size && self.gpu.is_some() {
            log!(Warning, "runs on a GPU make small allocations in spite of fixed_size");
        }
        if self.options().fixed_size && !self.network.is_one_segment() {
            log!(Warning, "some shapes depend on values, so runs allocate in spite of fixed_size");
        } else if self.options().fixed_size && !self.network.has_static_shapes() {
            log!(Warning, "some inputs' values decide shapes, which fixed_size does not freeze");
        }
        Ok(())
    }

    /// The job of the first segment, unless that depends on the inputs' values.
    fn plan_ahead(&self, inputs: &[TensorType]) -> Result<Option<Job>> {
        let planner = self.network.first();
        let plan = || self.pipeline.plan(planner, &mut Signature::of_types(inputs));
        (!planner.is_deciding.contains(&true)).then(plan).transpose()
    }

    fn plan_fixed_shapes(&mut self) -> Result<()> {
        let Some(types) = schedule::fixed_types(&self.inputs) else { return Ok(()) };
        if let Some(job) = self.plan_ahead(&types)?.filter(|_| self.network.is_one_segment()) {
            for (output, (dtype, shape)) in self.outputs.declared.iter_mut().zip(job.outputs()) {
                *output = ValueInfo::fixed(&output.name, dtype, &Vec::from_iter(shape));
            }
        }
        Ok(())
    }

    /// Ranges are only advice, so shapes that the model or the memory limit refuses are passed
    /// over. The least or greatest sizes of all axes may well never have come together.
    fn warm_from(&self, path: &Path) -> Result<()> {
        let ranges = Ranges::from_file(&self.inputs, &shape_ranges::load(path)?);
        let ranges = ranges.map_err(|error| error.about(path.display()))?;
        for types in ranges.corners(&self.inputs) {
            if let Err(error) = self.warm(&types) {
                let shapes = Signature::of_types(&types);
                log!(Warning, "{}: cannot prepare for {shapes}: {error}", path.display());
            }
        }
        self.ranges.with(|known| *known = ranges);
        Ok(())
    }

    fn warm(&self, inputs: &[TensorType]) -> Result<()> {
        let job = self.plan_ahead(inputs)?;
        let Some(job) = job else {
            bail!(Unsupported, "the plan depends on the inputs' values");
        };
        self.in_a_room(&Default::default(), |run| {
            run.ensure_room_for(self.pipeline.arena_bytes(&job))?;
            if let Some(plan) = job.plan_for(0).on_gpu() {
                let mut arenas =
                    run.room.gpu_arenas.iter_mut().take(self.pipeline.lanes_used(&job));
                return arenas.try_for_each(|arena| arena.reserve(plan, false).map(drop));
            }
            let mut lanes = run.room.lanes.iter_mut().take(self.pipeline.lanes_used(&job));
            lanes.try_for_each(|lane| {
                lane.get_mut().arena().reserve_bytes(&self.context, job.lane_bytes())
            })
        })
    }
}
