//! What an agent asks for, and what it is granted: the two have one shape.
//!
//! Members that this version does not know are kept, since hashes and signatures cover them.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::{
    AgentName, AllowPath, CommandName, DenyPath, Finding, HostPattern, LeaseId, Purpose, Shape,
    ToolName,
};
use crate::json::JsonError;
use crate::text::shorten;

/// The version of the lease contract that new documents carry.
pub const SCHEMA_VERSION: &str = "1.2";

/// An `agent-lease-manifest`.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LeaseManifest")]
pub struct Manifest {
    pub schema_version: String,
    pub agent: Agent,
    pub parent_lease_id: Option<LeaseId>,
    pub intent: Intent,
    pub allow: Allow,
    pub deny: Deny,
    pub budget: Budget,
    /// Tools and commands that wait for a person.
    pub approvals: Vec<ToolName>,
    /// Carried and signed as given. The contract does not say how to verify it.
    pub attestation: Option<Value>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Manifest {
    /// A manifest for an external agent that asks for nothing yet.
    pub fn new(name: AgentName, purpose: Purpose) -> Self {
        let (kind, runtime_agent) = (AgentKind::External, RuntimeAgent::Unknown);
        Self {
            schema_version: SCHEMA_VERSION.into(),
            agent: Agent { name, kind, runtime_agent, other: Map::new() },
            parent_lease_id: None,
            intent: Intent { purpose, other: Map::new() },
            allow: Allow::default(),
            deny: Deny::default(),
            budget: Budget::default(),
            approvals: Vec::new(),
            attestation: None,
            other: Map::new(),
        }
    }

    /// Validates a document against its schema, and reads it. Unlike `Deserialize`, which is for
    /// manifests that were validated before, it reports every fault.
    pub fn from_json(document: &Value) -> Result<Self, Vec<Finding>> {
        read(Shape::Manifest, document, || Self::deserialize(document))
    }

    /// What a plugin's worker asks for: the `cdf.capabilities` of its `plugin.json`.
    pub fn from_plugin(plugin: &Value) -> Result<Self, Vec<Finding>> {
        read(Shape::Plugin, plugin, || {
            let name = shorten(plugin["name"].as_str().unwrap_or_default(), 100);
            let purpose = format!("Run a worker of the plugin {name}.");
            let (name, purpose) = (Value::from(name), Value::from(purpose));
            let mut manifest =
                Self::new(AgentName::deserialize(name)?, Purpose::deserialize(purpose)?);
            manifest.agent.kind = AgentKind::Plugin;
            let mut allow = serde_json::to_value(Allow::default())?;
            for (list, entries) in plugin["cdf"]["capabilities"].as_object().into_iter().flatten() {
                allow[list] = entries.clone();
            }
            Ok(Self { allow: Allow::deserialize(allow)?, ..manifest })
        })
    }

    /// Each list of entries by name, in the order in which they are shown.
    pub fn lists(&self) -> [(&'static str, Vec<&str>); 9] {
        fn texts(entries: &[impl Deref<Target = str>]) -> Vec<&str> {
            entries.iter().map(Deref::deref).collect()
        }
        [
            ("tools", texts(&self.allow.tools)),
            ("commands", texts(&self.allow.commands)),
            ("hosts", texts(&self.allow.hosts)),
            ("read_paths", texts(&self.allow.read_paths)),
            ("write_paths", texts(&self.allow.write_paths)),
            ("deny.commands", texts(&self.deny.commands)),
            ("deny.hosts", texts(&self.deny.hosts)),
            ("deny.paths", texts(&self.deny.paths)),
            ("approvals", texts(&self.approvals)),
        ]
    }

    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("a manifest has only string keys")
    }
}

fn read(
    shape: Shape,
    document: &Value,
    typed: impl FnOnce() -> serde_json::Result<Manifest>,
) -> Result<Manifest, Vec<Finding>> {
    let findings = shape.check(document);
    if !findings.is_empty() {
        return Err(findings);
    }
    typed().map_err(|error| vec![Finding::new("", JsonError::from(error).message)])
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    pub name: AgentName,
    pub kind: AgentKind,
    pub runtime_agent: RuntimeAgent,
    /// `provider`, `model`, `harness_version`, and whatever else was written.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum AgentKind {
    Native,
    DelegatedCli,
    Plugin,
    External,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RuntimeAgent {
    CodexCli,
    ClaudeCode,
    GeminiCodeAssist,
    GithubCopilot,
    CdfNative,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    pub purpose: Purpose,
    /// `spec_slug`, `task_id`, and whatever else was written.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allow {
    pub tools: Vec<ToolName>,
    pub read_paths: Vec<AllowPath>,
    pub write_paths: Vec<AllowPath>,
    pub hosts: Vec<HostPattern>,
    pub commands: Vec<CommandName>,
    /// `tool_args`, which is never authority, and whatever else was written.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Deny {
    pub commands: Vec<CommandName>,
    pub paths: Vec<DenyPath>,
    pub hosts: Vec<HostPattern>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// Limits on a lease and its descendants together. A limit that is absent does not bind.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// Tool calls or turns.
    #[serde(deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub steps: Option<u64>,
    #[serde(deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub wall_clock_ms: Option<u64>,
    /// Input plus output.
    #[serde(deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Generations that can still be issued below.
    #[serde(deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub depth: Option<u64>,
    /// Children alive together.
    #[serde(deserialize_with = "whole", skip_serializing_if = "Option::is_none")]
    pub fan_out: Option<u64>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Budget {
    /// The largest count that every JSON reader holds exactly.
    pub const MAX: u64 = (1 << 53) - 1;
    pub const MAX_DEPTH: u64 = 16;
    pub const MAX_FAN_OUT: u64 = 256;

    /// Each limit by name. A count is at most [`MAX`](Self::MAX), so it converts exactly.
    pub fn limits(&self) -> [(&'static str, Option<f64>); 6] {
        let exact = |count: Option<u64>| count.map(|count| count as f64);
        [
            ("steps", exact(self.steps)),
            ("tokens", exact(self.tokens)),
            ("cost_usd", self.cost_usd),
            ("wall_clock_ms", exact(self.wall_clock_ms)),
            ("depth", exact(self.depth)),
            ("fan_out", exact(self.fan_out)),
        ]
    }
}

/// JSON Schema counts `5.0` and `5e0` as integers.
fn whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let number = f64::deserialize(deserializer)?;
    if number.fract() != 0.0 || !(0.0..=Budget::MAX as f64).contains(&number) {
        let expected = format_args!("expected a whole number from 0 to {}", Budget::MAX);
        return Err(serde::de::Error::custom(expected));
    }
    Ok(Some(number as u64))
}
