//! What a session does differently on a GPU: its setup, and how it runs its plans.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::SessionOptions;
use super::pipeline::Job;
use super::run::{Run, StepProfile, Turn};
use crate::context::Context;
use crate::device::{Device, DeviceType};
use crate::error::{Result, bail, ensure};
use crate::graph::{Nested, Program};
use crate::log::log;
use crate::ops::gpu::GpuSetup;
use crate::ops::{self, Kernels};
use crate::schedule::{GpuFrame, Plan, Timed, Watcher};
use crate::tensor::Tensor;

/// Checks that the options suit the context's device, and gives a setup if that is a GPU.
pub fn setup(
    context: &Context,
    program: &Program,
    options: &SessionOptions,
) -> Result<Option<Arc<GpuSetup>>> {
    let device = context.device();
    if device.device_type == DeviceType::Cpu {
        return refuse_any(
            device,
            "a GPU",
            [
                ("cuda_graphs", options.cuda_graphs),
                ("excluded_operators", !options.excluded_operators.is_empty()),
                ("device_reserve_bytes", options.device_reserve_bytes > 0),
                ("allow_tf32", options.allow_tf32),
            ],
        )
        .map(|()| None);
    }
    refuse_any(
        device,
        "the CPU",
        [
            ("replicas", options.replicas > 1),
            ("the choice of reference kernels", options.kernels == Kernels::Reference),
            ("half_partial_sums", options.half_partial_sums),
            ("workspace_limit_bytes", options.workspace_limit_bytes.is_some()),
            ("workspace_proportion", options.workspace_proportion < 1.0),
        ],
    )?;
    let excluded = excluded(program, &options.excluded_operators)?;
    let stage = |stage: usize| {
        let device = Device { index: device.index + stage, ..device };
        let beside = || context.beside(device).map_err(|e| e.about(format_args!("stage {stage}")));
        let own = if stage == 0 { context.clone() } else { beside()? };
        let capabilities = [own.stream()?, context.stream()?].map(|it| it.gpu().capability);
        ensure!(
            capabilities[0] == capabilities[1],
            Unsupported,
            "stages need GPUs of one kind, and {device} is another"
        );
        own.reserve_on_gpu(options.device_reserve_bytes).map(|()| own)
    };
    Ok(Some(Arc::new(GpuSetup {
        contexts: (0..options.stages).map(stage).collect::<Result<_>>()?,
        allow_tf32: options.allow_tf32,
        uses_graphs: options.cuda_graphs,
        excluded,
        ..Default::default()
    })))
}

fn refuse_any<const N: usize>(
    device: Device,
    needed: &str,
    options: [(&str, bool); N],
) -> Result<()> {
    match options.iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => bail!(Unsupported, "{name} is for {needed}, but the device is {device}"),
        None => Ok(()),
    }
}

/// Checks the names, and adds those of the nodes of each type, which their parts will still bear.
fn excluded(program: &Program, given: &[String]) -> Result<Vec<String>> {
    let (mut nodes, mut excluded) = (Vec::new(), given.to_vec());
    list_nodes(program, &mut nodes);
    for name in given {
        let of_type = nodes.iter().filter(|[_, op_type]| op_type == name);
        excluded.extend(of_type.map(|[node, _]| node.to_string()).filter(|node| !node.is_empty()));
        if !name.is_empty() && nodes.iter().flatten().any(|known| known == name) {
            continue;
        }
        let [names, types] =
            [0, 1].map(|part| BTreeSet::from_iter(nodes.iter().map(|it| it[part])));
        ensure!(
            ops::operators().any(|op_type| op_type == name),
            InvalidArgument,
            "excluded_operators has {name:?}; expected an operator type, such as this model's {types:?}, or one of its nodes {names:?}"
        );
        log!(Warning, "excluded_operators has {name:?}, but the model has no such node");
    }
    Ok(excluded)
}

/// Adds the name and the type of each.
fn list_nodes<'a>(program: &'a Program, nodes: &mut Vec<[&'a str; 2]>) {
    for operation in &program.operations {
        nodes.push([&operation.name, &operation.op_type]);
        let bodies = operation.operator_as::<Nested>().into_iter().flat_map(|it| &it.bodies);
        bodies.for_each(|body| list_nodes(body, nodes));
    }
}

impl Run<'_> {
    /// Queues each micro-batch through all the stages. Their GPUs then overlap by themselves, since
    /// those in flight have arenas of their own, and no output is waited for until the end.
    ///
    /// # Safety
    /// As for [`super::Pipeline::run`].
    pub unsafe fn run_job_on_gpu(&mut self, job: &Job, tensors: [&[Tensor]; 2]) -> Result<()> {
        let (lanes, mut deliveries) = (self.room.gpu_arenas.len(), Vec::new());
        for micro_batch in 0..job.count() {
            let [inputs, outputs] = tensors
                .map(|all| Vec::from_iter(all.iter().map(|it| job.rows_of(it, micro_batch))));
            let (plan, arena) =
                (job.plan_for(micro_batch), &mut self.room.gpu_arenas[micro_batch % lanes]);
            let mut frame = GpuFrame::new(plan, arena, micro_batch < lanes, 0)?;
            let due = frame.bind_outputs(0, &outputs)?;
            // SAFETY: the caller vouches for the outputs.
            unsafe { self.run_frame((plan, &mut frame), &inputs, micro_batch) }?;
            deliveries.push(due);
            // No other micro-batch has these rows.
            self.copies = Default::default();
        }
        deliveries.iter().enumerate().try_for_each(|(micro_batch, due)| {
            self.watch.on_gpu(job.plan_for(micro_batch), micro_batch, |watcher| {
                // SAFETY: as above.
                due.iter().try_for_each(|delivery| unsafe { delivery.make(watcher) })
            })
        })
    }

    /// Runs a segment other than the last. Each output stays on the device that makes it.
    pub fn run_segment_on_gpu(
        &mut self,
        plan: &Arc<Plan>,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let mut frame = GpuFrame::new(plan, &mut self.room.gpu_arenas[0], false, 0)?;
        let outputs = frame.new_outputs()?;
        // SAFETY: the outputs are new.
        unsafe { self.run_frame((plan, &mut frame), inputs, 0) }.map(|()| outputs)
    }

    /// The frame is the latest of its arena, and its outputs are bound and its own.
    unsafe fn run_frame(
        &mut self,
        (plan, frame): (&Plan, &mut GpuFrame),
        inputs: &[Tensor],
        micro_batch: usize,
    ) -> Result<()> {
        let lane = micro_batch % self.room.gpu_arenas.len();
        self.watch.on_gpu(plan, micro_batch, |watcher| {
            frame.bind_inputs((0, inputs), &mut self.copies, watcher)?;
            // SAFETY: the caller vouches for the frame.
            unsafe { frame.run(0..plan.steps().len(), &mut self.room.gpu_arenas[lane], watcher) }
        })?;
        if self.watch.values.is_some() {
            frame
                .values(self.context)?
                .iter()
                .for_each(|(name, value)| self.watch.keep(name, value));
        }
        Ok(())
    }
}

impl super::run::Watch<'_> {
    fn on_gpu(
        &self,
        plan: &Plan,
        micro_batch: usize,
        body: impl FnOnce(Watcher) -> Result<()>,
    ) -> Result<()> {
        let note = |Timed { step, copy, stage, took }: Timed| {
            let Some((clock, steps)) = &self.profile else { return };
            let [name, op_type] = copy.map(str::to_owned);
            let copy =
                StepProfile { name, op_type, kernel: "transfer".to_owned(), ..Default::default() };
            let profile = StepProfile {
                seconds: took.as_secs_f64(),
                start_seconds: clock.elapsed().saturating_sub(took).as_secs_f64(),
                turn: Turn { micro_batch, replica: 0, stage },
                ..step.map_or(copy, |step| StepProfile::of(&plan.steps()[step]))
            };
            steps.with(|steps| steps.push(profile));
        };
        // A loop's body may have no step at all.
        self.ensure_not_cancelled()?;
        let check = || self.ensure_not_cancelled();
        body(Watcher { check: Some(&check), note: self.profile.as_ref().map(|_| &note as _) })
    }
}
