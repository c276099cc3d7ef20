//! Optimisers, which turn a scheduler's gradients into changes to its weights.

mod rule;
mod update;

use indexmap::IndexMap;
use rule::Rule;
pub use rule::{AdamOptions, SgdOptions};
use update::Update;

use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::graph::check_replacements;
use crate::ops::TensorType;
use crate::schedule::{Scheduler, check_devices};
use crate::tensor::{DType, Tensor, TensorMap};

/// What a weight's count of steps is called in the state.
const STEPS: &str = "step";

/// A rule for updating weights, with what it remembers of each. Its arithmetic is PyTorch's.
///
/// A call that fails changes neither its state nor any weight.
#[derive(Debug)]
pub struct Optimizer {
    rule: Rule,
    histories: IndexMap<String, History>,
}

/// What is remembered of one weight.
#[derive(Debug)]
struct History {
    steps: i64,
    /// One for each of [`Rule::moments`]. None changes while anything else shares it.
    moments: Vec<Tensor>,
}

impl Optimizer {
    /// Stochastic gradient descent.
    pub fn sgd(options: SgdOptions) -> Result<Self> {
        Ok(Self { rule: Rule::Sgd(options).checked()?, histories: IndexMap::new() })
    }

    /// Adam, or with decoupled decay, AdamW.
    pub fn adam(options: AdamOptions) -> Result<Self> {
        Ok(Self { rule: Rule::Adam(options).checked()?, histories: IndexMap::new() })
    }

    /// That of the next step.
    pub fn learning_rate(&self) -> f64 {
        self.rule.learning_rate()
    }

    /// Changes it for the steps to come.
    pub fn set_learning_rate(&mut self, learning_rate: f64) -> Result<()> {
        self.rule = self.rule.with_learning_rate(learning_rate).checked()?;
        Ok(())
    }

    /// Updates each weight that `gradients` names, and leaves the others alone. A gradient with
    /// other strides than its weight is copied first.
    pub fn step(&mut self, scheduler: &mut Scheduler, gradients: &TensorMap) -> Result<()> {
        let context = scheduler.context().clone();
        check_devices(&context, gradients)?;
        let mut ready = self.prepare(&context, &scheduler.weights()?, gradients)?;
        let mut updates = Vec::new();
        for ((name, _), (gradient, new)) in gradients.iter().zip(&mut ready) {
            let history = new.as_mut().or(self.histories.get_mut(name)).expect("it is old or new");
            let weight = scheduler.unshared_weight(name)?;
            history.unshare(&context, weight)?;
            let formula = self.rule.formula(history.steps.saturating_add(1));
            updates.push(Update::new(&context, formula, [weight, gradient], &history.moments)?);
        }
        // SAFETY: nothing else shares the weights or the moments, and `ready` holds the gradients.
        unsafe { update::apply(&context, &updates) }?;
        for ((name, _), (_, new)) in gradients.iter().zip(ready) {
            self.histories.extend(new.map(|history| (name.to_owned(), history)));
            let steps = &mut self.histories[name].steps;
            *steps = steps.saturating_add(1);
        }
        Ok(())
    }

    /// A read-only snapshot, which costs no copy unless it is still held at the next step. A weight
    /// `W` that has been updated has `W.step`, and then `W.momentum_buffer` if there is momentum, or
    /// `W.exp_avg` and `W.exp_avg_sq` for Adam. The options are no part of it.
    pub fn state(&self) -> Result<TensorMap> {
        let mut state = TensorMap::new();
        for (name, History { steps, moments }) in &self.histories {
            let steps = Tensor::from_vec(&[], vec![*steps])?;
            state.insert(format!("{name}.{STEPS}"), steps.to_read_only());
            for (part, moment) in self.rule.moments().iter().zip(moments) {
                state.insert(format!("{name}.{part}"), moment.to_read_only());
            }
        }
        Ok(state)
    }

    /// Replaces all of its state by a copy of one that suits its rule and the scheduler's weights.
    pub fn load_state(&mut self, scheduler: &Scheduler, state: &TensorMap) -> Result<()> {
        let (weights, mut histories) = (scheduler.weights()?, IndexMap::new());
        for (key, _) in state.iter() {
            let (name, part) = key.rsplit_once('.').unwrap_or((key, ""));
            let parts = [&[STEPS], self.rule.moments()].concat();
            ensure!(
                parts.contains(&part),
                InvalidArgument,
                "the state has {key:?}; expected a weight's name, a dot and one of {parts:?}"
            );
            let Some(weight) = weights.get(name) else {
                bail!(InvalidArgument, "the state has {key:?}, but there is no weight {name:?}")
            };
            if !histories.contains_key(name) {
                let history = self.read(scheduler.context(), state, (name, weight))?;
                histories.insert(name.to_owned(), history);
            }
        }
        self.histories = histories;
        Ok(())
    }

    /// Checks the gradients, and gives each in its weight's layout, with a history if it has none.
    fn prepare(
        &self,
        context: &Context,
        weights: &TensorMap,
        gradients: &TensorMap,
    ) -> Result<Vec<(Tensor, Option<History>)>> {
        check_replacements("weight", weights, gradients)
            .map_err(|error| error.about("the gradients"))?;
        let prepare = |(name, gradient): (&str, &Tensor)| {
            let layout = weights.get(name).expect("the names are checked").layout();
            let gradient = if gradient.layout().matches(layout)
                && gradient.is_aligned()
                && gradient.device() == context.device()
            {
                gradient.clone()
            } else {
                gradient.copy_in(context, layout.clone())?
            };
            let Some(history) = self.histories.get(name) else {
                let zeros = |_| {
                    Ok(Tensor::zeros(context, DType::F32, &layout.shape)?.view(layout.clone(), 0))
                };
                let moments = self.rule.moments().iter().map(zeros).collect::<Result<_>>()?;
                return Ok((gradient, Some(History { steps: 0, moments })));
            };
            let (shape, earlier) = (&layout.shape[..], history.moments.first().map(Tensor::shape));
            let earlier = earlier.unwrap_or(shape);
            ensure!(
                shape == earlier,
                InvalidArgument,
                "weight {name:?} has shape {shape:?}, but its state has shape {earlier:?}"
            );
            Ok((gradient, None))
        };
        gradients.iter().map(prepare).collect()
    }

    fn read(
        &self,
        context: &Context,
        state: &TensorMap,
        (name, weight): (&str, &Tensor),
    ) -> Result<History> {
        let find = |part: &str, expected: TensorType| {
            let key = format!("{name}.{part}");
            let tensor = state
                .get(&key)
                .ok_or_else(|| error!(InvalidArgument, "the state lacks {key:?}"))?;
            let given = TensorType::of(tensor);
            ensure!(given == expected, InvalidArgument, "{key:?} is {given}; expected {expected}");
            Ok(tensor)
        };
        let steps = find(STEPS, TensorType { dtype: DType::I64, shape: Vec::new() })?.to_vec()?[0];
        ensure!(steps >= 0, InvalidArgument, "\"{name}.{STEPS}\" is {steps}; expected 0 or more");
        let copy = |part: &&str| {
            find(part, TensorType::of(weight))?.copy_in(context, weight.layout().clone())
        };
        Ok(History { steps, moments: self.rule.moments().iter().map(copy).collect::<Result<_>>()? })
    }
}

impl History {
    /// Makes sure that the moments may be changed in place, element for element with a weight.
    fn unshare(&mut self, context: &Context, weight: &Tensor) -> Result<()> {
        for moment in &mut self.moments {
            let lines_up =
                moment.layout().matches(weight.layout()) && moment.device() == weight.device();
            if !(moment.is_private() && lines_up) {
                *moment = moment.copy_in(context, weight.layout().clone())?;
            }
        }
        Ok(())
    }
}
