//! The input of the hook. Each agent's file says what its tools do with theirs.

mod claude;
mod codex;
mod gemini;
mod mcp;

use std::env;
use std::path::{Path, PathBuf};

use ambitgate::lease::{Access, ActionKind};
use ambitgate::{Error, Result};
use ambitgate_core::json::{self, check_value_count};
use ambitgate_core::text::quote;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::agent::Agent;
use crate::guard::with_stack_for;
use crate::need::{Need, Uncheckable, lexical};
use crate::needs::Needs;
use crate::shell::{self, Dialect};

/// Members by which tools that are not known here name a file to read.
const FILE_MEMBERS: [&str; 5] = ["file_path", "file_paths", "filePath", "local_path", "scriptPath"];

type Known<T = ()> = Result<T, Uncheckable>;

/// One use of a tool that is about to happen. Other members of the input are ignored.
#[derive(Debug, Clone, Deserialize)]
pub struct ToolCall {
    hook_event_name: String,
    pub(crate) cwd: PathBuf,
    pub(crate) session_id: Option<String>,
    pub(crate) transcript_path: Option<PathBuf>,
    tool_name: String,
    pub(crate) tool_input: Value,
    #[serde(alias = "mcp_context")]
    mcp_server: Option<mcp::Server>,
    #[serde(skip)]
    pub(crate) agent: Agent,
    #[serde(skip)]
    pub(crate) settings: Option<PathBuf>,
}

impl ToolCall {
    /// A tool's input holds the whole file that it writes.
    pub const MAX_BYTES: u64 = 64 << 20;

    pub fn parse(agent: Agent, bytes: &[u8]) -> Result<Self> {
        let invalid = |why: &dyn std::fmt::Display| {
            Error::invalid("hook_input_invalid", why).about("the hook's input")
        };
        check_value_count(bytes).map_err(|why| invalid(&why))?;
        let value = json::parse_saved(bytes).map_err(|error| invalid(&error))?;
        if !value.is_object() {
            return Err(invalid(&"it is not a JSON object"));
        }
        if let Some(other) = claude::borrower(&value).filter(|_| agent == Agent::ClaudeCode) {
            let why = format!("it is from {other}, whose tools this hook cannot judge");
            return Err(invalid(&why).help(format!(
                "{other} loads Claude Code's settings too; to use it here, take the hook out with \
                 `ambitgate hook uninstall`, and start it under `ambitgate run`"
            )));
        }
        let call =
            Self::deserialize(value).map_err(|error| invalid(&json::JsonError::from(error)))?;
        if call.hook_event_name != agent.event() {
            let error = invalid(&format!("the event is {}", quote(&call.hook_event_name)));
            return Err(error.help(format!("register this hook for {} only", agent.event())));
        }
        if !call.cwd.is_absolute() {
            return Err(invalid(&"`cwd` is not an absolute path"));
        }
        Ok(Self { agent, ..call })
    }

    /// Names the settings file that holds the hook, if that is not one of the usual ones.
    #[must_use]
    pub fn with_settings(self, settings: Option<PathBuf>) -> Self {
        Self { settings, ..self }
    }

    /// Whether its text tells enough of what the call could do. One that does not is blocked.
    pub fn can_be_checked(&self, runs_any_code: bool) -> bool {
        self.tool(&[]).is_ok()
            && with_stack_for(&self.tool_input, || self.needs(runs_any_code).is_ok())
    }

    pub(crate) fn conversation(&self) -> Result<&str> {
        self.session_id.as_deref().filter(|id| !id.is_empty()).ok_or_else(|| {
            Error::invalid("hook_input_invalid", "the hook's input has no `session_id`")
                .help("it tells conversations apart; without it, use --lease")
        })
    }

    /// What the call needs besides its tool. With `is_lenient`, only what it plainly needs.
    pub(crate) fn needs(&self, is_lenient: bool) -> Known<Needs> {
        let mut needs = Needs::new(is_lenient);
        match self.agent {
            _ if self.is_mcp() => {}
            Agent::ClaudeCode => self.claude(&mut needs)?,
            Agent::Codex => self.codex(&mut needs)?,
            Agent::Gemini => self.gemini(&mut needs)?,
        }
        Ok(needs)
    }

    fn bash(&self, directory: &Path, needs: &mut Needs) -> Known {
        shell::read(self.text("/command")?, Dialect::Bash, directory, needs)
    }

    fn other_tool(&self, needs: &mut Needs) {
        for member in FILE_MEMBERS {
            needs.extend(self.texts(member).flat_map(|it| self.file(it, Access::Read)));
        }
    }

    fn text(&self, pointer: &str) -> Known<&str> {
        self.optional(pointer)?.ok_or_else(|| not_text(pointer))
    }

    fn optional(&self, pointer: &str) -> Known<Option<&str>> {
        let value = self.tool_input.pointer(pointer).filter(|value| !value.is_null());
        value.map(|value| value.as_str().ok_or_else(|| not_text(pointer))).transpose()
    }

    /// A member that is a text, or a list of them.
    fn texts(&self, member: &str) -> impl Iterator<Item = &str> + use<'_> {
        let value = &self.tool_input[member];
        value
            .as_array()
            .map_or(std::slice::from_ref(value), |all| all)
            .iter()
            .filter_map(Value::as_str)
    }

    fn file(&self, text: &str, access: Access) -> impl Iterator<Item = Need> + use<> {
        self.paths(text).into_iter().map(move |path| Need::path(access, path))
    }

    /// An edit shows the lines around it, so it reads too.
    fn edited(&self, text: &str) -> impl Iterator<Item = Need> + use<> {
        self.file(text, Access::Write).chain(self.file(text, Access::Read))
    }

    /// The directory in a member that may be absent.
    fn directories(&self, pointer: &str) -> Known<Vec<PathBuf>> {
        Ok(self.paths(self.optional(pointer)?.unwrap_or_default()))
    }

    /// Each file that `text` may stand for. A tool may trim it, and may drop `a/..` from it
    /// without looking whether `a` is a link.
    fn paths(&self, text: &str) -> Vec<PathBuf> {
        let tidied = |text: &str| lexical(&self.cwd.join(expanded(text.trim())));
        let mut paths = vec![self.cwd.join(expanded(text)), tidied(text)];
        if self.agent == Agent::Gemini {
            paths.push(tidied(&self.as_gemini_reads(text)));
        }
        paths.dedup();
        paths
    }
}

fn expanded(text: &str) -> PathBuf {
    match Path::new(text).strip_prefix("~").ok().and_then(|it| Some(env::home_dir()?.join(it))) {
        Some(path) => path,
        None => text.into(),
    }
}

/// What is not a web URL becomes an empty host, which is malformed and so denied.
fn fetch_of(url: &str) -> Need {
    let is_web = |url: &Url| ["http", "https", "ws", "wss"].contains(&url.scheme());
    let parts = Url::parse(url).ok().filter(is_web).and_then(|url| {
        let target = format!("{}:{}", url.host()?, url.port_or_known_default()?);
        Some((target, url[url::Position::BeforePath..url::Position::AfterQuery].into()))
    });
    let (target, path) = parts.unwrap_or_default();
    Need::Fetch { target, path }
}

fn not_text(pointer: &str) -> Uncheckable {
    let member = pointer.replace('/', ".");
    Uncheckable::new(ActionKind::Tool, format!("`tool_input{member}` is missing or is not text"))
}
