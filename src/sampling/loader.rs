//! Samples and gathers the next batches on background threads.
//!
//! Each worker makes whole batches, taking turns with the others, so none waits for another and
//! the batches arrive in order.

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;

use super::gather::FeatureTable;
use super::hetero::entry_name;
use super::ids::Ids;
use super::random::{Key, Ticket};
use super::sampler::{NeighborSampler, Seeds};
use super::support::{elements_mut, filled};
use crate::context::Context;
use crate::device::cpu::{MAX_THREADS, spawn};
use crate::error::{Result, ensure, error};
use crate::tensor::{DType, Tensor, TensorMap};
use crate::{fork, panic};

/// More batches than could be worth holding; a larger request is a mistake.
const MAX_PREFETCH: usize = 1 << 16;
/// So many batches in flight fill a GPU. More would only take its memory.
const GPU_WORKERS: usize = 4;

/// How a [`Loader`] cuts its seeds into batches. Start from `default()` and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoaderOptions {
    /// The type of the seeds, if the graph has types.
    pub node_type: Option<String>,
    /// One for each seed, if the sampler is temporal.
    pub times: Option<Tensor>,
    /// By default 1024.
    pub batch_size: usize,
    /// Takes the seeds in a new random order in each epoch.
    pub shuffle: bool,
    /// Leaves out a last batch that would be short.
    pub drop_last: bool,
    /// How many threads make batches. By default, as many as the sampler's context has, but at
    /// most 4 for a GPU, where each queues its batches on a stream of its own.
    pub workers: Option<usize>,
    /// How many batches each worker may be ahead of the consumer. By default 2.
    pub prefetch: usize,
}

impl Default for LoaderOptions {
    fn default() -> Self {
        let (batch_size, prefetch) = (1024, 2);
        let (shuffle, drop_last) = (false, false);
        Self {
            node_type: None,
            times: None,
            batch_size,
            shuffle,
            drop_last,
            workers: None,
            prefetch,
        }
    }
}

/// Seeds, a sampler and tables of features, from which any number of epochs can be run.
///
/// A batch has the sampler's arrays, `seed_positions` with its seeds' places among the loader's,
/// and the features. It does not depend on the workers: without shuffling, an epoch has the batches
/// that as many calls of the sampler would give.
#[derive(Clone)]
pub struct Loader {
    sampler: NeighborSampler,
    seeds: Seeds,
    options: LoaderOptions,
    /// A result's name, the array of the batch that has its ids, and its table.
    features: Vec<(String, String, FeatureTable)>,
}

impl Loader {
    /// Checks and copies the seeds. No thread starts before an epoch does.
    pub fn new(sampler: &NeighborSampler, seeds: &Tensor, options: &LoaderOptions) -> Result<Self> {
        let setup = &*sampler.0;
        let limits = [
            ("batch_size", options.batch_size, i64::MAX as usize),
            ("workers", options.workers.unwrap_or(1), MAX_THREADS),
            ("prefetch", options.prefetch, MAX_PREFETCH),
        ];
        for (name, value, most) in limits {
            ensure!(
                (1..=most).contains(&value),
                InvalidArgument,
                "{name} is {value}; expected 1 to {most}"
            );
        }
        let node_type = match &options.node_type {
            Some(name) => setup.ensure_hetero().and_then(|()| setup.graph.node_type(name))?,
            None => setup.ensure_homogeneous().map(|()| 0)?,
        };
        let host = setup.context.host();
        let times = options.times.as_ref().map(|times| times.copy(&host)).transpose()?;
        let seeds = setup.check_seeds(node_type, &seeds.copy(&host)?, times.as_ref(), "seeds")?;
        let options = LoaderOptions { times: None, ..options.clone() };
        Ok(Self { sampler: sampler.clone(), seeds, options, features: Vec::new() })
    }

    /// Has later epochs add `name` to each batch: the rows of `table` for the batch's array `ids`,
    /// such as `nodes`, `paper.nodes`, `edge_ids` or `seed_positions`.
    pub fn add_features(&mut self, name: &str, table: &FeatureTable, ids: &str) -> Result<()> {
        // A batch without seeds has every array that the others will.
        let empty = self.batch(&self.sampler.0.context, &[], Key::default())?;
        let known = Vec::from_iter(empty.iter().map(|(name, _)| name));
        ensure!(known.contains(&ids), InvalidArgument, "ids is {ids:?}; expected one of {known:?}");
        ensure!(
            !known.contains(&name),
            InvalidArgument,
            "name is {name:?}; expected none of {known:?}"
        );
        self.features.push((name.to_owned(), ids.to_owned(), table.clone()));
        Ok(())
    }

    /// How many batches an epoch has.
    pub fn batch_count(&self) -> usize {
        let (seeds, size) = (self.seeds.ids.element_count(), self.options.batch_size);
        if self.options.drop_last { seeds / size } else { seeds.div_ceil(size) }
    }

    /// Starts to make an epoch's batches, and advances the sampler's generator past them.
    pub fn start(&self) -> Result<Epoch> {
        self.sampler.0.generator.advance(self.batch_count(), |ticket| {
            let plan = Arc::new(Plan { loader: self.clone(), order: self.order(ticket)?, ticket });
            Ok(Epoch { crew: Some(Crew::start(&plan, 0)?), plan, next: 0 })
        })
    }

    /// The positions of the seeds, in the order in which an epoch takes them.
    fn order(&self, ticket: Ticket) -> Result<Vec<i64>> {
        let mut order = filled(self.seeds.ids.element_count(), 0)?;
        // The other children of this key are the hops of the first batch.
        let mut stream = ticket.key(0).child(usize::MAX).stream();
        for index in 0..order.len() {
            order[index] = index as i64;
            if self.options.shuffle {
                order.swap(index, stream.below(index as u64 + 1) as usize);
            }
        }
        Ok(order)
    }

    fn batch(&self, context: &Context, positions: &[i64], key: Key) -> Result<TensorMap> {
        let vector = |value: &dyn Fn(i64) -> i64| {
            let mut vector = Tensor::zeros(&context.host(), DType::I64, &[positions.len()])?;
            elements_mut(&mut vector)
                .iter_mut()
                .zip(positions)
                .for_each(|(to, &at)| *to = value(at));
            Ok(vector)
        };
        let select = |all: &Tensor| {
            let all = Ids::of(all);
            vector(&|position| all.at(position as usize))
        };
        let Seeds { node_type, ids, times } = &self.seeds;
        let times = times.as_ref().map(select).transpose()?;
        let seeds = Seeds { node_type: *node_type, ids: select(ids)?, times };
        let mut batch = self.sampler.0.walk(context, &[seeds], key)?;
        let type_name = self.options.node_type.as_deref().unwrap_or_default();
        let positions = vector(&|position| position)?.to_contiguous(context)?;
        batch.insert(entry_name(type_name, "seed_positions"), positions);
        for (name, ids, table) in &self.features {
            let rows = table.gather_on(context, batch.get(ids).expect("the name was checked"));
            batch.insert(
                name,
                rows.map_err(|error| error.about(format_args!("features {name:?}")))?,
            );
        }
        Ok(batch)
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loader({:?}, {:?})", self.sampler, self.options)
    }
}

/// One pass over a loader's seeds. A batch that fails is an error in its turn, and the rest follow.
/// Dropping it stops the workers, once each has finished the batch that it is making.
pub struct Epoch {
    /// Dropped first, so that the host's memory is released on the host's thread.
    crew: Option<Crew>,
    plan: Arc<Plan>,
    next: usize,
}

struct Plan {
    loader: Loader,
    order: Vec<i64>,
    ticket: Ticket,
}

impl Plan {
    fn batch(&self, context: &Context, index: usize) -> Result<TensorMap> {
        let positions = self.order.chunks(self.loader.options.batch_size).nth(index);
        let (positions, key) = (positions.unwrap_or_default(), self.ticket.key(index));
        match &self.loader.sampler.0.gpu {
            Some(gpu) => gpu.in_lane(context, |lane| self.loader.batch(lane, positions, key)),
            None => self.loader.batch(context, positions, key),
        }
    }
}

impl Epoch {
    fn receive(&mut self) -> Result<TensorMap> {
        // A forked child has the parent's place in the epoch, but needs workers of its own.
        let crew = match self.crew.take().filter(|crew| crew.generation == fork::generation()) {
            Some(crew) => self.crew.insert(crew),
            None => self.crew.insert(Crew::start(&self.plan, self.next)?),
        };
        let (batches, _) = &crew.workers[(self.next - crew.first) % crew.workers.len()];
        self.next += 1;
        batches.recv().map_err(|_| error!(Internal, "a loader's thread has stopped"))?
    }
}

impl Iterator for Epoch {
    type Item = Result<TensorMap>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.next < self.plan.loader.batch_count()).then(|| self.receive())
    }
}

impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Epoch(at batch {} of {})", self.next, self.plan.loader.batch_count())
    }
}

struct Crew {
    generation: u64,
    /// The batch that the first worker starts with.
    first: usize,
    workers: Vec<(Receiver<Result<TensorMap>>, JoinHandle<()>)>,
}

impl Crew {
    fn start(plan: &Arc<Plan>, first: usize) -> Result<Self> {
        let (loader, context) = (&plan.loader, &plan.loader.sampler.0.context);
        let end = loader.batch_count();
        let most = loader.sampler.0.gpu.as_ref().map_or(MAX_THREADS, |_| GPU_WORKERS);
        let count = loader.options.workers.unwrap_or(context.threads().min(most)).min(end - first);
        let context = if count > 1 { context.on_one_thread()? } else { context.clone() };
        let mut crew = Self { generation: fork::generation(), first, workers: Vec::new() };
        for worker in 0..count {
            // The batch that a worker is waiting to send counts too.
            let (sender, receiver) = mpsc::sync_channel(loader.options.prefetch - 1);
            let (plan, context) = (plan.clone(), context.clone());
            let work = move || {
                let make = |index| panic::catch(|| plan.batch(&context, index));
                // A send fails only when the epoch is gone.
                let _ =
                    (first + worker..end).step_by(count).try_for_each(|at| sender.send(make(at)));
            };
            let thread = spawn(format!("tenon-loader-{worker}"), work)
                .map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            crew.workers.push((receiver, thread));
        }
        Ok(crew)
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        let workers = std::mem::take(&mut self.workers);
        if self.generation != fork::generation() {
            // These threads exist only in an ancestor, and may have left their channels locked.
            return std::mem::forget(workers);
        }
        let (receivers, threads): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
        drop(receivers);
        // Workers catch their panics, so there is none to pass on.
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
