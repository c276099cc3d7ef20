//! Turns placed tasks into steps, and puts the constants that they read on their GPUs.

use super::plan::{GpuPlan, Place, Port, Step, Work};
use super::transfers::Role;
use super::{HOST, Space};
use crate::device::cuda::DevicePtr;
use crate::error::{Result, error};
use crate::log::log;
use crate::memory::{ALIGNMENT, Ration};
use crate::ops::gpu::{GpuIo, GpuKernel};
use crate::schedule::lifetimes::ArenaLayout;
use crate::schedule::lowering::{Block, Slot, SlotId, Task};
use crate::schedule::planning::Source;
use crate::tensor::Tensor;

pub struct Builder<'a> {
    pub made: GpuPlan,
    pub source: Source<'a>,
    pub arenas: &'a [ArenaLayout],
    pub homes: &'a [Space],
}

impl Builder<'_> {
    pub fn add_step(&mut self, task: &Task, space: Space, role: Role) -> Result<&Step> {
        let (source, host) = (self.source, &self.made.spaces[HOST].context);
        let mut work = match role {
            Role::Host => Work::Host(
                source.with_site(host, task, |site| task.operation.operator.kernel(site))?,
            ),
            Role::Gpu(kernel) => on_gpu(kernel),
            Role::Merge => {
                let kernel = source.with_site(host, task, GpuKernel::copying);
                on_gpu(
                    kernel
                        .map(Box::new)
                        .ok_or_else(|| error!(Internal, "it has no kernel for a GPU"))?,
                )
            }
            Role::Transfer { from } => {
                Work::Transfer { from, bytes: source.lowered.slots[task.outputs[0]].bytes() }
            }
        };
        let slots = task.inputs.iter().copied().chain(task.outputs.iter().copied().map(Some));
        let place = |(index, slot): (usize, Option<SlotId>)| {
            // A GPU's kernel has read what decides shapes already, so that is not uploaded.
            let is_read = |_: &SlotId| {
                space == HOST || index >= task.inputs.len() || !task.is_deciding(index)
            };
            slot.filter(is_read)
                .map_or(Ok(Place::Fixed(0)), |slot| self.place(slot, space, Some((&work, index))))
        };
        let places = slots.enumerate().map(place).collect::<Result<Vec<_>>>()?;
        let workspace_bytes = match &mut work {
            Work::Host(kernel) => kernel.workspace_bytes(),
            Work::Gpu { kernel, table, first_fault } => {
                if let Some(constant) = &kernel.table {
                    *table = self.resident(space, constant, None)?;
                }
                *first_fault = self.made.spaces[space].faults;
                self.made.spaces[space].faults += kernel.faults.len();
                workspace_of(kernel, places.split_at(task.inputs.len()))?
            }
            Work::Transfer { .. } => 0,
        };
        let most = &mut self.made.spaces[space].workspace_bytes;
        *most = workspace_bytes.next_multiple_of(ALIGNMENT).max(*most);
        self.made.steps.push(Step {
            work,
            space,
            places,
            inputs: task.inputs.len(),
            salt: task.salt(),
        });
        Ok(&self.made.steps[self.made.steps.len() - 1])
    }

    /// `reader` is the step that has the slot, and the slot's position there.
    fn place(
        &mut self,
        slot: SlotId,
        space: Space,
        reader: Option<(&Work, usize)>,
    ) -> Result<Place> {
        let Source { program, lowered, .. } = self.source;
        let Slot { block, offset, dtype, ref layout } = lowered.slots[slot];
        let (bytes, home) = (offset as usize * dtype.size(), self.homes[block]);
        let mut port = |position: usize, space: Space, value: usize| {
            let port = Port { position, space, name: program.values[value].name.clone() };
            Place::Within(self.made.spaces.len() + self.made.port_index(port), bytes)
        };
        Ok(match &lowered.blocks[block] {
            Block::Arena { .. } => Place::Within(home, self.arenas[home].offsets[block] + bytes),
            &Block::Input(index) => port(index, space, program.inputs[index]),
            &Block::Output(index) => {
                port(program.inputs.len() + index, home, program.outputs[index])
            }
            Block::Constant(whole) => {
                let constant = whole.view(layout.clone(), offset);
                Place::Fixed(match reader {
                    Some((Work::Gpu { kernel, .. }, index)) => {
                        self.resident(space, &constant, Some((kernel, index)))?.0 as usize
                    }
                    _ => constant.address(),
                })
            }
        })
    }

    fn resident(
        &mut self,
        space: Space,
        constant: &Tensor,
        reader: Option<(&GpuKernel, usize)>,
    ) -> Result<DevicePtr> {
        let packer =
            reader.and_then(|(kernel, index)| kernel.packer.as_ref().filter(|it| it.0 == index));
        let (context, packer) = (&self.made.spaces[space].context, packer.map(|(_, it)| it));
        // No limit on a run's memory counts the weights.
        let resident =
            Ration::UNLIMITED.apply(|| self.made.setup.residents.get(context, constant, packer))?;
        let address = resident.address;
        self.made.residents.push(resident);
        Ok(address)
    }

    pub fn note_readable(&mut self) -> Result<()> {
        let Source { program, lowered, .. } = self.source;
        for &value in program.operations.iter().flat_map(|operation| &operation.outputs) {
            let Some(slot) = lowered.slot_of[value] else { continue };
            let Slot { dtype, layout, .. } = lowered.slots[slot].clone();
            let place = self.place(slot, HOST, None)?;
            self.made.readable.push((program.values[value].name.clone(), place, (dtype, layout)));
        }
        Ok(())
    }

    pub fn finish(self) -> GpuPlan {
        let mut made = self.made;
        let is_the_callers =
            |place: &Place| matches!(*place, Place::Within(base, _) if base >= made.spaces.len());
        let replayed_on = |step: &Step| {
            let is_fit =
                matches!(step.work, Work::Gpu { .. }) && !step.places.iter().any(is_the_callers);
            (is_fit && made.setup.uses_graphs).then_some(step.space)
        };
        let mut start = 0;
        for run in made.steps.chunk_by(|first, second| {
            replayed_on(first).is_some_and(|space| replayed_on(second) == Some(space))
        }) {
            made.replays.extend((run.len() > 1).then_some(start..start + run.len()));
            start += run.len();
        }
        made.setup.residents.sweep();
        let count =
            |is_it: fn(&Work) -> bool| made.steps.iter().filter(|it| is_it(&it.work)).count();
        log!(
            Info,
            "planned {} steps on the GPU, {} on the CPU and {} transfers between them",
            count(|work| matches!(work, Work::Gpu { .. })),
            count(|work| matches!(work, Work::Host(_))),
            count(|work| matches!(work, Work::Transfer { .. }))
        );
        made
    }
}

impl GpuPlan {
    fn port_index(&mut self, port: Port) -> usize {
        self.ports.iter().position(|known| *known == port).unwrap_or_else(|| {
            self.ports.push(port);
            self.ports.len() - 1
        })
    }
}

fn on_gpu(kernel: Box<GpuKernel>) -> Work {
    Work::Gpu { kernel, table: DevicePtr::NULL, first_fault: 0 }
}

/// A frame's tensors are all aligned, so the places tell how the addresses will be.
fn workspace_of(kernel: &GpuKernel, (inputs, outputs): (&[Place], &[Place])) -> Result<usize> {
    let [inputs, outputs] = [inputs, outputs].map(|places| {
        let offset = |&(Place::Fixed(at) | Place::Within(_, at)): &Place| DevicePtr(at as u64);
        Vec::from_iter(places.iter().map(offset))
    });
    let (table, workspace, faults, seed) = Default::default();
    kernel.workspace_bytes(&GpuIo {
        inputs: &inputs,
        outputs: &outputs,
        table,
        workspace,
        faults,
        seed,
    })
}
