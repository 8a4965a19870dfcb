//! Claude Code's tools.

use ambitgate::lease::Access;
use serde_json::Value;

use super::{Known, ToolCall, expanded, fetch_of};
use crate::need::Need;
use crate::needs::Needs;
use crate::search::{self, Filter, Search};
use crate::shell::{self, Dialect};

impl ToolCall {
    pub(super) fn claude(&self, needs: &mut Needs) -> Known {
        match self.tool_name.as_str() {
            "Bash" => self.bash(&self.cwd, needs)?,
            "PowerShell" => {
                shell::read(self.text("/command")?, Dialect::PowerShell, &self.cwd, needs)?;
            }
            "Monitor" => {
                let socket = self.optional("/ws/url")?;
                needs.extend(socket.map(fetch_of));
                if socket.is_none() || self.optional("/command")?.is_some() {
                    self.bash(&self.cwd, needs)?;
                }
            }
            "Read" => needs.extend(self.file(self.text("/file_path")?, Access::Read)),
            "Write" => needs.extend(self.file(self.text("/file_path")?, Access::Write)),
            "Edit" | "MultiEdit" => needs.extend(self.edited(self.text("/file_path")?)),
            "NotebookEdit" => needs.extend(self.edited(self.text("/notebook_path")?)),
            "Glob" => {
                for directory in self.directories("/path")? {
                    needs.extend(search::listed(&directory, &expanded(self.text("/pattern")?))?);
                }
            }
            "Grep" => {
                let filter = Filter::of_grep(self.optional("/glob")?, self.optional("/type")?);
                for root in self.directories("/path")? {
                    needs.extend([Need::Read(root.clone())]);
                    needs.search(Search::of_tool(root, &self.cwd, filter.clone())?);
                }
            }
            "WebFetch" => needs.extend([fetch_of(self.text("/url")?)]),
            _ => self.other_tool(needs),
        }
        Ok(())
    }
}

/// The other agent that sent this event, if one did. These load Claude Code's settings, and their
/// tools of the same names take other inputs.
pub(super) fn borrower(event: &Value) -> Option<&'static str> {
    let has = |member| event.get(member).is_some();
    if has("cursor_version") || has("workspace_roots") && has("generation_id") {
        return Some("Cursor");
    }
    let is_stamped = has("timestamp") && event["hook_event_name"] == "PreToolUse";
    (has("toolName") || is_stamped && !has("tool_use_id")).then_some("GitHub Copilot")
}
