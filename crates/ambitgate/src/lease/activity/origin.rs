//! Whether a point of enforcement saw an act, or someone only asked about it.

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Caller, Role};

/// The point of enforcement that saw an act, if any did.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[display("{}", ambitgate_core::json::name_of(self))]
pub enum Origin {
    /// None did. The record shows what the caller asked or reported, not what happened.
    #[default]
    Asked,
    /// The sandbox of `run`.
    Sandbox,
    /// `run --advisory`, which sees only the command that it starts.
    Launcher,
    /// The egress proxy.
    Proxy,
    /// The MCP gateway.
    Gateway,
    /// An agent's hook.
    Hook,
}

impl Origin {
    /// Only an operator runs points of enforcement. One that an agent runs is the agent's word.
    pub(crate) fn vouched_by(self, caller: &Caller) -> Self {
        if caller.role() == Role::Admin { self } else { Self::Asked }
    }

    pub(crate) fn is_asked(&self) -> bool {
        *self == Self::Asked
    }
}

/// The origin comes first, where no text of an agent's can pass for it.
pub(crate) fn labelled(origin: Option<Origin>, summary: String) -> String {
    match origin {
        None => summary,
        Some(Origin::Asked) => format!("only asked: {summary}"),
        Some(point) => format!("{point}: {summary}"),
    }
}
