//! The input of the hook, and what each of Claude Code's tools does with its own.

use std::env;
use std::path::{Path, PathBuf};

use ambitgate::lease::{Access, ActionKind, ToolName};
use ambitgate::{Digest, Error, Result};
use ambitgate_core::json::{self, check_value_count};
use ambitgate_core::text::quote;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::needs::Needs;
use super::search::{self, Search};
use super::shell::{self, Dialect};
use crate::need::{Need, Uncheckable, lexical};

pub(super) const EVENT: &str = "PreToolUse";
const MCP_PREFIX: &str = "mcp__";

/// Members by which tools that are not known here name a file to read.
const FILE_MEMBERS: [&str; 5] = ["file_path", "file_paths", "filePath", "local_path", "scriptPath"];

/// One use of a tool that is about to happen. Other members of the input are ignored.
#[derive(Debug, Clone, Deserialize)]
pub struct ToolCall {
    hook_event_name: String,
    pub(super) cwd: PathBuf,
    session_id: Option<String>,
    tool_name: String,
    tool_input: Value,
    mcp_server: Option<McpServer>,
    #[serde(skip)]
    pub(super) settings: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
struct McpServer {
    name: String,
}

impl ToolCall {
    /// A tool's input holds the whole file that it writes.
    pub const MAX_BYTES: u64 = 64 << 20;

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::invalid("hook_input_invalid", why).about("the hook's input")
        };
        check_value_count(bytes).map_err(|why| invalid(&why))?;
        let value = json::parse_saved(bytes).map_err(|error| invalid(&error))?;
        if !value.is_object() {
            return Err(invalid(&"it is not a JSON object"));
        }
        let call =
            Self::deserialize(value).map_err(|error| invalid(&json::JsonError::from(error)))?;
        if call.hook_event_name != EVENT {
            let error = invalid(&format!("the event is {}", quote(&call.hook_event_name)));
            return Err(error.help(format!("register this hook for {EVENT} only")));
        }
        if !call.cwd.is_absolute() {
            return Err(invalid(&"`cwd` is not an absolute path"));
        }
        Ok(call)
    }

    /// Names the settings file that holds the hook, if that is not one of the usual ones.
    #[must_use]
    pub fn with_settings(self, settings: Option<PathBuf>) -> Self {
        Self { settings, ..self }
    }

    /// Whether its text tells all that the call could do. One that does not is always blocked.
    pub fn can_be_checked(&self) -> bool {
        self.needs().is_ok()
    }

    pub(super) fn conversation(&self) -> Result<&str> {
        self.session_id.as_deref().filter(|id| !id.is_empty()).ok_or_else(|| {
            Error::invalid("hook_input_invalid", "the hook's input has no `session_id`")
                .help("it tells conversations apart; without it, use --lease")
        })
    }

    pub(super) fn needs(&self) -> Result<Needs, Uncheckable> {
        let mut needs = Needs::new(self.tool()?, Digest::of(json::canonical(&self.tool_input)));
        match self.tool_name.as_str() {
            name if self.mcp_server.is_some() || name.starts_with(MCP_PREFIX) => {}
            "Bash" => shell::read(self.text("/command")?, Dialect::Bash, &self.cwd, &mut needs)?,
            "PowerShell" => {
                shell::read(self.text("/command")?, Dialect::PowerShell, &self.cwd, &mut needs)?;
            }
            "Monitor" => {
                let socket = self.optional("/ws/url")?;
                needs.extend(socket.map(host_of));
                if socket.is_none() || self.optional("/command")?.is_some() {
                    shell::read(self.text("/command")?, Dialect::Bash, &self.cwd, &mut needs)?;
                }
            }
            "Read" => needs.extend(self.file(self.text("/file_path")?, Access::Read)),
            "Write" => needs.extend(self.file(self.text("/file_path")?, Access::Write)),
            "Edit" | "MultiEdit" => needs.extend(self.edited(self.text("/file_path")?)),
            "NotebookEdit" => needs.extend(self.edited(self.text("/notebook_path")?)),
            "Glob" => {
                for directory in self.searched()? {
                    needs.extend(search::listed(&directory, &expanded(self.text("/pattern")?))?);
                }
            }
            "Grep" => {
                let (globs, file_type) = (self.optional("/glob")?, self.optional("/type")?);
                for root in self.searched()? {
                    needs.extend([Need::Read(root.clone())]);
                    needs.search(Search::of_tool(root, &self.cwd, globs, file_type)?);
                }
            }
            "WebFetch" => needs.extend([host_of(self.text("/url")?)]),
            _ => {
                let named = FILE_MEMBERS.iter().filter_map(|member| self.tool_input.get(member));
                let each =
                    named.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), |all| all));
                needs.extend(
                    each.filter_map(Value::as_str).flat_map(|it| self.file(it, Access::Read)),
                );
            }
        }
        Ok(needs)
    }

    /// The tool as a lease names it.
    fn tool(&self) -> Result<String, Uncheckable> {
        let server = self.mcp_server.as_ref().map(|server| server.name.as_str());
        let parts = match (self.tool_name.strip_prefix(MCP_PREFIX), server) {
            (Some(joined), _) => server_and_tool(joined, server),
            // An MCP server's `Read` is not Claude Code's own, whatever it is called.
            (None, Some(server)) => Some((server, self.tool_name.as_str())),
            (None, None) => return Ok(self.tool_name.clone()),
        };
        let parts = parts.filter(|(server, _)| !server.contains('/'));
        parts.map(|(server, tool)| format!("{server}/{tool}")).ok_or_else(|| {
            let name = quote(&self.tool_name);
            Uncheckable::new(ActionKind::Tool, format!("{name} is not one server and one tool"))
        })
    }

    fn text(&self, pointer: &str) -> Result<&str, Uncheckable> {
        self.optional(pointer)?.ok_or_else(|| not_text(pointer))
    }

    fn optional(&self, pointer: &str) -> Result<Option<&str>, Uncheckable> {
        let value = self.tool_input.pointer(pointer).filter(|value| !value.is_null());
        value.map(|value| value.as_str().ok_or_else(|| not_text(pointer))).transpose()
    }

    fn file(&self, text: &str, access: Access) -> impl Iterator<Item = Need> + use<> {
        self.paths(text).into_iter().map(move |path| Need::path(access, path))
    }

    /// An edit shows the lines around it, so it reads too.
    fn edited(&self, text: &str) -> impl Iterator<Item = Need> + use<> {
        self.file(text, Access::Write).chain(self.file(text, Access::Read))
    }

    fn searched(&self) -> Result<Vec<PathBuf>, Uncheckable> {
        Ok(self.paths(self.optional("/path")?.unwrap_or_default()))
    }

    /// Each file that `text` may stand for. A tool may trim it, and may drop `a/..` from it
    /// without looking whether `a` is a link.
    fn paths(&self, text: &str) -> Vec<PathBuf> {
        let tidied = lexical(&self.cwd.join(expanded(text.trim())));
        let mut paths = vec![self.cwd.join(expanded(text)), tidied];
        paths.dedup();
        paths
    }
}

/// Takes `server__tool` apart. `named` is the server as the event gives it, if it does.
fn server_and_tool<'a>(joined: &'a str, named: Option<&'a str>) -> Option<(&'a str, &'a str)> {
    let split = |at| {
        let (server, rest) = joined.split_at_checked(at)?;
        Some((server, rest.strip_prefix("__")?))
    };
    let mut splits = (1..joined.len().saturating_sub(2)).filter_map(split);
    let only = splits.next().filter(|_| splits.next().is_none());
    let Some(name) = named else { return only };
    // Claude Code spells every other character of a server's name as `_`.
    let spelled = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let (prefix, tool) = split(spelled.len()).filter(|(prefix, _)| *prefix == spelled).or(only)?;
    // No lease could grant a name such as `claude.ai Gmail`, so that goes by its spelling.
    Some((if ToolName::is_server(name) { name } else { prefix }, tool))
}

fn expanded(text: &str) -> PathBuf {
    match (Path::new(text).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => text.into(),
    }
}

/// What is not a web URL becomes an empty host, which is malformed and so denied.
fn host_of(url: &str) -> Need {
    let url =
        Url::parse(url).ok().filter(|url| ["http", "https", "ws", "wss"].contains(&url.scheme()));
    let target =
        url.and_then(|url| Some(format!("{}:{}", url.host()?, url.port_or_known_default()?)));
    Need::Host(target.unwrap_or_default())
}

fn not_text(pointer: &str) -> Uncheckable {
    let member = pointer.replace('/', ".");
    Uncheckable::new(ActionKind::Tool, format!("`tool_input{member}` is missing or is not text"))
}
