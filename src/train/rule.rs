//! The optimisers' options, and the numbers that they come to for one step.

use super::update::{Adam, Formula, Sgd};
use crate::error::{Result, ensure};

/// Start from `default()` and set fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SgdOptions {
    /// By default 0.001.
    pub learning_rate: f64,
    /// How much of the last step's velocity carries on. By default none.
    pub momentum: f64,
    /// This much of each weight is added to its gradient. By default none.
    pub weight_decay: f64,
    /// Whether a step looks ahead along the velocity, which needs momentum. By default, no.
    pub nesterov: bool,
}

impl Default for SgdOptions {
    fn default() -> Self {
        Self { learning_rate: 1e-3, momentum: 0.0, weight_decay: 0.0, nesterov: false }
    }
}

/// Start from `default()` and set fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AdamOptions {
    /// By default 0.001.
    pub learning_rate: f64,
    /// How much of the gradient's running mean carries on. By default 0.9.
    pub beta1: f64,
    /// The same for its square. By default 0.999.
    pub beta2: f64,
    /// Added to the root of that square. By default 1e-8.
    pub epsilon: f64,
    /// This much of each weight is added to its gradient. By default none.
    pub weight_decay: f64,
    /// Whether decay shrinks the weight itself instead, as in AdamW. By default, no.
    pub decoupled_decay: bool,
}

impl Default for AdamOptions {
    fn default() -> Self {
        Self {
            learning_rate: 1e-3,
            beta1: 0.9,
            beta2: 0.999,
            epsilon: 1e-8,
            weight_decay: 0.0,
            decoupled_decay: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Sgd(SgdOptions),
    Adam(AdamOptions),
}

impl Rule {
    pub fn checked(self) -> Result<Self> {
        check_amount("learning_rate", self.learning_rate())?;
        match self {
            Self::Sgd(SgdOptions { momentum, weight_decay, nesterov, .. }) => {
                check_amount("momentum", momentum)?;
                check_amount("weight_decay", weight_decay)?;
                ensure!(!nesterov || momentum > 0.0, InvalidArgument, "nesterov needs momentum");
            }
            Self::Adam(AdamOptions { beta1, beta2, epsilon, weight_decay, .. }) => {
                check_fraction("beta1", beta1)?;
                check_fraction("beta2", beta2)?;
                check_amount("epsilon", epsilon)?;
                check_amount("weight_decay", weight_decay)?;
            }
        }
        Ok(self)
    }

    pub fn learning_rate(self) -> f64 {
        match self {
            Self::Sgd(options) => options.learning_rate,
            Self::Adam(options) => options.learning_rate,
        }
    }

    pub fn with_learning_rate(self, learning_rate: f64) -> Self {
        match self {
            Self::Sgd(options) => Self::Sgd(SgdOptions { learning_rate, ..options }),
            Self::Adam(options) => Self::Adam(AdamOptions { learning_rate, ..options }),
        }
    }

    /// The names of the tensors that it keeps for each weight, which are PyTorch's.
    pub fn moments(self) -> &'static [&'static str] {
        match self {
            Self::Sgd(options) if options.momentum == 0.0 => &[],
            Self::Sgd(_) => &["momentum_buffer"],
            Self::Adam(_) => &["exp_avg", "exp_avg_sq"],
        }
    }

    /// For a weight's step of that number, counted from 1.
    pub fn formula(self, step: i64) -> Formula {
        match self {
            Self::Sgd(options) => Formula::Sgd(Sgd {
                rate: options.learning_rate as f32,
                momentum: (options.momentum != 0.0).then_some(options.momentum as f32),
                decay: options.weight_decay as f32,
                nesterov: options.nesterov,
            }),
            Self::Adam(options) => {
                let AdamOptions { learning_rate, beta1, beta2, weight_decay, .. } = options;
                let [coupled, decoupled] =
                    if options.decoupled_decay { [0.0, weight_decay] } else { [weight_decay, 0.0] };
                Formula::Adam(Adam {
                    rate: (learning_rate / (1.0 - beta1.powf(step as f64))) as f32,
                    fresh: [(1.0 - beta1) as f32, (1.0 - beta2) as f32],
                    beta2: beta2 as f32,
                    correction: (1.0 - beta2.powf(step as f64)).sqrt().recip() as f32,
                    epsilon: options.epsilon as f32,
                    decay: coupled as f32,
                    shrink: (1.0 - learning_rate * decoupled) as f32,
                })
            }
        }
    }
}

fn check_amount(name: &str, value: f64) -> Result<()> {
    let is_valid = value >= 0.0 && (value as f32).is_finite();
    ensure!(is_valid, InvalidArgument, "{name} is {value}; expected a finite number, 0 or more");
    Ok(())
}

fn check_fraction(name: &str, value: f64) -> Result<()> {
    let is_valid = (0.0..1.0).contains(&value);
    ensure!(is_valid, InvalidArgument, "{name} is {value}; expected at least 0 and less than 1");
    Ok(())
}
