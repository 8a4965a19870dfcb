//! What an agent tries to do. An action is recorded, so it never holds arguments or URL paths.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use derive_more::Display;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommandName, Target, ToolName};
use crate::text::Printable;

/// The longest path that Linux opens.
const MAX_PATH_LEN: usize = 4096;

/// One thing to decide. The constructors take raw text and never fail: what names nothing
/// becomes [`Action::Malformed`], which is denied and recorded like any other request.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// A host by name alone, before any DNS query.
    Host(Target),
    /// A connection to `target` at the address that it resolved to.
    Connect {
        target: Target,
        address: IpAddr,
    },
    /// A program by its name, found on a `PATH` that the agent cannot write.
    Command(CommandName),
    /// A program by its absolute path.
    Program(String),
    Tool(ToolName),
    /// An absolute path with symbolic links resolved.
    Read(String),
    /// An absolute path with symbolic links resolved.
    Write(String),
    /// A request that names nothing of its kind. Its text is dropped, as it may hold a secret.
    Malformed(ActionKind),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[display("{}", crate::json::name_of(self))]
pub enum ActionKind {
    Host,
    Command,
    Tool,
    Read,
    Write,
}

/// What is done to a path. Neither implies the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Access {
    Read,
    Write,
}

impl Action {
    /// `HOST` or `HOST:PORT`, in any spelling.
    pub fn host(text: &str) -> Self {
        text.parse().map_or(Self::Malformed(ActionKind::Host), Self::Host)
    }

    /// A program's name, or its absolute path.
    pub fn command(text: &str) -> Self {
        let name = text.rsplit('/').next().unwrap_or(text);
        match name.parse() {
            Ok(name) if !text.contains('/') => Self::Command(name),
            Ok(_) if is_path(text) => Self::Program(text.into()),
            _ => Self::Malformed(ActionKind::Command),
        }
    }

    pub fn tool(text: &str) -> Self {
        text.parse().map_or(Self::Malformed(ActionKind::Tool), Self::Tool)
    }

    /// An absolute path with symbolic links resolved.
    pub fn path(access: Access, path: &Path) -> Self {
        let text = path.to_string_lossy().into_owned();
        match (access, is_path(&text)) {
            (Access::Read, true) => Self::Read(text),
            (Access::Write, true) => Self::Write(text),
            (Access::Read, false) => Self::Malformed(ActionKind::Read),
            (Access::Write, false) => Self::Malformed(ActionKind::Write),
        }
    }

    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Host(_) | Self::Connect { .. } => ActionKind::Host,
            Self::Command(_) | Self::Program(_) => ActionKind::Command,
            Self::Tool(_) => ActionKind::Tool,
            Self::Read(_) => ActionKind::Read,
            Self::Write(_) => ActionKind::Write,
            Self::Malformed(kind) => *kind,
        }
    }
}

fn is_path(text: &str) -> bool {
    text.len() <= MAX_PATH_LEN && !text.contains('\0') && Path::new(text).is_absolute()
}

/// Safe for a terminal: `host example.com:443`, `read /work/.env`.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind())?;
        match self {
            Self::Host(target) => write!(f, "{target}"),
            Self::Connect { target, address } => write!(f, "{target} at {address}"),
            Self::Command(name) => write!(f, "{name}"),
            Self::Tool(name) => write!(f, "{name}"),
            Self::Program(path) | Self::Read(path) | Self::Write(path) => {
                write!(f, "{}", Printable(path))
            }
            Self::Malformed(_) => f.write_str("(malformed)"),
        }
    }
}
