//! What can be spent, in units that add up exactly.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lease::{Budget, Reason};

/// In floating point, ten spends of 0.1 would not come to a budget of 1.
const NANOS_PER_USD: f64 = 1e9;

/// Steps, tokens and cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(default)]
#[display("steps {steps}, tokens {tokens}, cost_usd {cost_usd}")]
pub struct Amount {
    /// Tool calls or turns.
    pub steps: u64,
    /// Input plus output.
    pub tokens: u64,
    /// In US dollars.
    pub cost_usd: f64,
}

/// Steps, tokens, and billionths of a dollar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Units([u64; 3]);

/// The most [`Units`] of each kind, where there is a most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits([Option<u64>; 3]);

impl Amount {
    /// With this much at most in one spend, sums stay far from the end of their integers.
    pub const MAX_COST_USD: f64 = 1e9;
    pub(crate) const STEP: Self = Self { steps: 1, tokens: 0, cost_usd: 0.0 };

    pub(crate) fn units(self) -> Units {
        // No cost is too small to count.
        let cost = nanos(self.cost_usd).max(u64::from(self.cost_usd > 0.0));
        Units([self.steps, self.tokens, cost])
    }
}

impl Units {
    pub fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|kind| self.0[kind].saturating_add(other.0[kind])))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(std::array::from_fn(|kind| self.0[kind].saturating_sub(other.0[kind])))
    }

    pub fn amount(self) -> Amount {
        let [steps, tokens, cost] = self.0;
        Amount {
            steps: steps.min(Budget::MAX),
            tokens: tokens.min(Budget::MAX),
            cost_usd: usd(cost),
        }
    }
}

impl Limits {
    pub fn of(budget: &Budget) -> Self {
        Self([budget.steps, budget.tokens, budget.cost_usd.map(nanos)])
    }

    pub fn less(self, spent: Units) -> Self {
        Self(std::array::from_fn(|kind| Some(self.0[kind]?.saturating_sub(spent.0[kind]))))
    }

    pub fn least(self, other: Self) -> Self {
        Self(std::array::from_fn(|kind| self.0[kind].into_iter().chain(other.0[kind]).min()))
    }

    /// The first kind of which `wanted` is too much.
    pub fn exceeded_by(self, wanted: Units) -> Option<Reason> {
        let reasons = [Reason::StepsExhausted, Reason::TokensExhausted, Reason::CostExhausted];
        let kind = (0..3).find(|&kind| self.0[kind].is_some_and(|most| wanted.0[kind] > most))?;
        Some(reasons[kind])
    }

    pub fn budget(self) -> Budget {
        let [steps, tokens, cost] = self.0;
        Budget { steps, tokens, cost_usd: cost.map(usd), ..Budget::default() }
    }
}

fn nanos(usd: f64) -> u64 {
    (usd * NANOS_PER_USD).round() as u64
}

fn usd(nanos: u64) -> f64 {
    nanos as f64 / NANOS_PER_USD
}
