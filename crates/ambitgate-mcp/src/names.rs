//! How a server's tools, resources and prompts are named in a lease.

use std::collections::HashSet;
use std::str::FromStr;

use ambitgate::Error;
use ambitgate::lease::ToolName;
use ambitgate_core::text::quote;
use derive_more::Display;
use serde::Serialize;
use serde_json::Value;

pub(super) const RESOURCES: &str = "resources:read";
pub(super) const PROMPTS: &str = "prompts:get";

/// The `files` in `files/read_text_file`.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub struct ServerName(String);

/// A tool that is kept from the client, whatever the lease grants.
#[derive(Debug, Serialize)]
pub struct Unusable {
    pub name: String,
    pub reason: &'static str,
}

impl ServerName {
    pub(super) fn entry(&self, name: &str) -> String {
        format!("{}/{name}", self.0)
    }
}

impl FromStr for ServerName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if !ToolName::is_server(text) {
            let rule = "use ASCII letters, digits and `_.:-`, and start with a letter or a digit";
            return Err(Error::invalid("usage", format!("{} is no name: {rule}", quote(text))));
        }
        Ok(Self(text.into()))
    }
}

/// Whether a tool of this name would pass for a grant of resources or prompts.
pub(super) fn is_reserved(tool: &str) -> bool {
    [RESOURCES, PROMPTS].contains(&tool)
}

/// The names in a listing that stand for more than one thing.
pub(super) fn colliding(tools: &[Value]) -> HashSet<&str> {
    let mut seen = HashSet::new();
    let names = tools.iter().filter_map(|tool| tool["name"].as_str());
    names.filter(|name| !seen.insert(*name) || is_reserved(name)).collect()
}
