//! What a call to a model provider may cost, and what it did cost.
//!
//! An [`Endpoint`] says whether a request is a model call. Its body parses to a [`ModelRequest`],
//! whose [`Estimate`] gives the [`Hold`] on the budget. A [`UsageReader`] then finds the
//! provider's own [`Usage`] in the answer.

mod answer;
mod cost;
mod endpoint;
mod request;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::answer::UsageReader;
pub use self::cost::{Estimate, Hold, Price, Usage};
pub use self::endpoint::{Api, Endpoint};
pub use self::request::ModelRequest;
use super::Reason;

/// Whose protocol a credential's hosts speak.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Meter {
    Anthropic,
    OpenAi,
    Gemini,
}

impl Meter {
    /// A denial as this provider's own status and error, of a kind that its clients do not retry.
    pub fn error(self, reason: Reason, message: &str) -> (u16, Value) {
        let is_spent = matches!(reason, Reason::TokensExhausted | Reason::CostExhausted);
        let (status, kind) = match self {
            Self::Anthropic if is_spent => (402, "billing_error"),
            Self::OpenAi if is_spent => (429, "insufficient_quota"),
            Self::Anthropic | Self::OpenAi => (400, "invalid_request_error"),
            // Google's clients retry every 429, so this is its error for an account with no billing.
            Self::Gemini => (400, "FAILED_PRECONDITION"),
        };
        let body = match self {
            Self::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": message}})
            }
            Self::OpenAi => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": kind}})
            }
            Self::Gemini => json!({"error": {"code": status, "message": message, "status": kind}}),
        };
        (status, body)
    }
}
