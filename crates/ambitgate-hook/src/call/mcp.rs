//! The name by which a lease knows a call's tool. That of an MCP tool is the gateway's too.

use ambitgate::lease::{ActionKind, ToolName};
use ambitgate_core::text::quote;
use serde::Deserialize;

use super::{Known, ToolCall, codex};
use crate::agent::Agent;
use crate::need::Uncheckable;

const PREFIX: &str = "mcp__";

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Server {
    #[serde(alias = "server_name")]
    name: String,
    /// The server's own name for the tool, which only Gemini CLI gives.
    tool_name: Option<String>,
}

impl ToolCall {
    pub(super) fn is_mcp(&self) -> bool {
        self.mcp_server.is_some() || self.tool_name.starts_with(PREFIX)
    }

    /// The tool as a lease names it. `granted` are that lease's tools.
    pub(crate) fn tool(&self, granted: &[ToolName]) -> Known<String> {
        let parts = match (self.tool_name.strip_prefix(PREFIX), &self.mcp_server) {
            (_, Some(Server { name, tool_name: Some(tool) })) => Some((&**name, &**tool)),
            (Some(joined), _) => self.server_and_tool(joined),
            // An MCP server's `Read` is not the agent's own, whatever it is called.
            (None, Some(server)) => Some((&*server.name, &*self.tool_name)),
            (None, None) if self.agent == Agent::Codex => {
                return Ok(codex::without_group(&self.tool_name).into());
            }
            (None, None) => return Ok(self.tool_name.clone()),
        };
        let parts = parts.filter(|(server, _)| !server.contains('/'));
        let (server, tool) = parts.ok_or_else(|| self.unclear("is not one server and one tool"))?;
        self.entry(server, tool, granted)
    }

    /// The agent spells `admin.list` as `admin_list`, so the entry is the one that it would spell so.
    fn entry(&self, server: &str, tool: &str, granted: &[ToolName]) -> Known<String> {
        let (named, exact) = (self.mcp_server.as_ref(), format!("{server}/{tool}"));
        let entries = || granted.iter().map(ToolName::as_str);
        if named.is_some_and(|it| it.tool_name.is_some()) || entries().any(|it| it == exact) {
            return Ok(exact);
        }
        let mut fitting = entries().filter(|entry| {
            entry.split_once('/').is_some_and(|(its_server, its_tool)| {
                self.agent.spelled(its_tool) == tool
                    && (its_server == server
                        || named.is_none() && self.agent.spelled(its_server) == server)
            })
        });
        match (fitting.next(), fitting.next()) {
            (Some(_), Some(_)) => Err(self.unclear("stands for two of the lease's tools")),
            (entry, _) => Ok(entry.map_or(exact, String::from)),
        }
    }

    /// Takes `server__tool` apart.
    fn server_and_tool<'a>(&'a self, joined: &'a str) -> Option<(&'a str, &'a str)> {
        let split = |at| {
            let (server, rest) = joined.split_at_checked(at)?;
            Some((server, rest.strip_prefix("__")?))
        };
        let mut splits = (1..joined.len().saturating_sub(2)).filter_map(split);
        let only = splits.next().filter(|_| splits.next().is_none());
        let Some(Server { name, .. }) = &self.mcp_server else { return only };
        let spelled = self.agent.spelled(name);
        let (prefix, tool) = split(spelled.len()).filter(|(it, _)| *it == spelled).or(only)?;
        // No lease could grant a name such as `claude.ai Gmail`, so that goes by its spelling.
        Some((if ToolName::is_server(name) { name } else { prefix }, tool))
    }

    fn unclear(&self, why: &str) -> Uncheckable {
        Uncheckable::new(ActionKind::Tool, format!("{} {why}", quote(&self.tool_name)))
    }
}
