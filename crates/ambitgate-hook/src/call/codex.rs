//! Codex's tools.

use ambitgate::lease::Access;

use super::{Known, ToolCall};
use crate::needs::Needs;

/// Codex joins a tool's group to its name with nothing between, and regroups them between models.
const GROUPS: [&str; 3] = ["clock", "collaboration", "multi_agent_v1"];

impl ToolCall {
    pub(super) fn codex(&self, needs: &mut Needs) -> Known {
        match self.tool_name.as_str() {
            "Bash" => self.bash(&self.cwd, needs)?,
            "apply_patch" => self.patch(self.text("/command")?, needs),
            "view_image" => needs.extend(self.file(self.text("/path")?, Access::Read)),
            _ => self.other_tool(needs),
        }
        Ok(())
    }

    /// Codex takes a heading with space around it too.
    fn patch(&self, patch: &str, needs: &mut Needs) {
        let headings = patch.lines().filter_map(|line| line.trim().strip_prefix("*** "));
        for (verb, file) in headings.filter_map(|heading| heading.split_once(": ")) {
            match verb {
                "Add File" | "Delete File" | "Move to" => {
                    needs.extend(self.file(file, Access::Write));
                }
                "Update File" => needs.extend(self.edited(file)),
                _ => {}
            }
        }
    }
}

pub(super) fn without_group(name: &str) -> &str {
    GROUPS.iter().find_map(|group| name.strip_prefix(group)).unwrap_or(name)
}
