//! Prices, usage, and the part of a budget that is held while a call runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::lease::{Budget, Reason};

/// Far above any real price or usage, and low enough that their product is a usable number.
const MAX_PRICE: f64 = 1e6;
pub(super) const MAX_TOKENS: u64 = 1 << 32;

/// Dollars for a million tokens.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// As `input`, if it is absent.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Price {
    /// In dollars, to a billionth.
    pub fn of(&self, usage: Usage) -> f64 {
        let Usage { input, output, cache_read, cache_write } = usage;
        let counts = [input, output, cache_read, cache_write].into_iter().zip(self.rates());
        let millionths: f64 = counts.map(|(count, rate)| count as f64 * rate).sum();
        (millionths * 1e3).round() / 1e9
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        match self.rates().iter().all(|rate| (0.0..=MAX_PRICE).contains(rate)) {
            true => Ok(()),
            false => Err(format!("a price is from 0 to {MAX_PRICE} dollars for a million tokens")),
        }
    }

    fn rates(&self) -> [f64; 4] {
        let Self { input, output, cache_read, cache_write } = *self;
        [input, output, cache_read.unwrap_or(input), cache_write.unwrap_or(input)]
    }
}

/// Tokens by what they cost. No token is counted twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The prompt, less what was read from a cache or written to one.
    pub input: u64,
    /// With reasoning.
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Usage {
    pub fn total(self) -> u64 {
        let counts = [self.input, self.output, self.cache_read, self.cache_write];
        counts.into_iter().fold(0, u64::saturating_add)
    }

    pub(super) fn combine(self, other: Self, each: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: each(self.input, other.input),
            output: each(self.output, other.output),
            cache_read: each(self.cache_read, other.cache_read),
            cache_write: each(self.cache_write, other.cache_write),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in, {} out", self.input, self.output)?;
        let cached = [(self.cache_read, "from"), (self.cache_write, "to")];
        let mut cached = cached.into_iter().filter(|(count, _)| *count > 0);
        cached.try_for_each(|(count, way)| write!(f, ", {count} {way} cache"))
    }
}

/// What is known of a call before it is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Estimate {
    pub model: String,
    /// A guess from the request's length. Only the provider can count a prompt.
    pub input: u64,
    /// The most tokens in one answer.
    pub max_output: u64,
    /// The least that `max_output` may be lowered to.
    pub min_output: u64,
    /// How many answers are asked for.
    pub choices: u64,
}

/// What a call is charged until its usage is known.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub tokens: u64,
    pub cost_usd: f64,
    /// The most tokens in one answer that the budget covers. Absent if there is no budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_output: Option<u64>,
}

impl Estimate {
    /// The output must fit in what is `left`. The prompt is only a guess, so it never denies a
    /// call, and is held as far as there is room.
    pub fn hold(&self, price: Option<&Price>, left: &Budget) -> Result<Hold, Reason> {
        let choices = self.choices.max(1);
        let mut output = self.max_output;
        if let Some(tokens) = left.tokens {
            output = output.min(tokens / choices);
            if tokens == 0 || output < self.min_output {
                return Err(Reason::TokensExhausted);
            }
        }
        if let Some(dollars) = left.cost_usd {
            let price = price.ok_or(Reason::ModelNotPriced)?;
            if price.output > 0.0 {
                let affordable = (dollars * 1e9).round() / (price.output * 1e3);
                output = output.min(affordable as u64 / choices);
            }
            let is_free = price.rates() == [0.0; 4];
            if (dollars == 0.0 && !is_free) || output < self.min_output {
                return Err(Reason::CostExhausted);
            }
        }
        let usage =
            Usage { input: self.input, output: output.saturating_mul(choices), ..Usage::default() };
        let cost_usd = price.map_or(0.0, |price| price.of(usage));
        Ok(Hold {
            tokens: left.tokens.map_or(usage.total(), |left| left.min(usage.total())),
            cost_usd: left.cost_usd.map_or(cost_usd, |left| left.min(cost_usd)),
            max_output: left.limits_models().then_some(output),
        })
    }
}

impl Budget {
    /// Whether it limits tokens or cost.
    pub fn limits_models(&self) -> bool {
        self.tokens.is_some() || self.cost_usd.is_some()
    }
}
