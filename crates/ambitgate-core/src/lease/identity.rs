//! One identity rule for each kind of entry.
//!
//! Every character class and cap is written here once. Both the schemas' patterns and the checks
//! in the types are made from them, and the checks need no regular expression engine.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use derive_more::{Deref, Display};
use serde_json::{Value, json};

use super::InvalidEntry;

const TOOL: Word = Word::new("A-Za-z0-9_", "A-Za-z0-9_.:/-", 128);
const COMMAND: Word = Word::new("A-Za-z0-9", "A-Za-z0-9._+-", 128);
/// One label of a host. Its last character follows the rule for its first.
const LABEL: Word = Word::new("a-z0-9", "a-z0-9-", MAX_LABEL_LEN);
pub(super) const MAX_LABEL_LEN: usize = 63;
pub(super) const MAX_HOST_LEN: usize = 253;
const MAX_AGENT_NAME_LEN: usize = 120;
const MAX_PURPOSE_LEN: usize = 500;

/// A pattern that a path must not match, beside the same test in code.
type Escape = (&'static str, fn(&str) -> bool);

/// The ways out of a workspace. A deny path may use the last two.
const ESCAPES: [Escape; 5] = [
    ("^/", |path| path.starts_with('/')),
    (r"(^|/)\.\.(/|$)", |path| path.as_bytes().split(|&b| b == b'/').any(|name| name == b"..")),
    (r"\\", |path| path.contains('\\')),
    ("^~", |path| path.starts_with('~')),
    (
        "^[A-Za-z]:",
        |path| matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic()),
    ),
];

/// What one kind of entry may look like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Tool,
    Command,
    Host,
    AllowPath,
    DenyPath,
    AgentName,
    Purpose,
}

impl Rule {
    pub fn accepts(self, text: &str) -> bool {
        let fits = |most| !text.is_empty() && (text.len() <= most || text.chars().count() <= most);
        match self {
            Self::Tool => TOOL.accepts(text.as_bytes()),
            Self::Command => COMMAND.accepts(text.as_bytes()),
            Self::Host => {
                let name = text.strip_prefix("*.").unwrap_or(text).as_bytes();
                let is_label = |label: &[u8]| {
                    LABEL.accepts(label) && label.last().is_some_and(|&end| LABEL.first.has(end))
                };
                text == "*" || fits(MAX_HOST_LEN) && name.split(|&b| b == b'.').all(is_label)
            }
            Self::AllowPath | Self::DenyPath => {
                !text.is_empty() && !self.escapes().iter().any(|(_, matches)| matches(text))
            }
            Self::AgentName => fits(MAX_AGENT_NAME_LEN),
            Self::Purpose => fits(MAX_PURPOSE_LEN),
        }
    }

    /// The rule as a draft-07 JSON Schema.
    pub fn schema(self) -> Value {
        let mut schema = match self {
            Self::Tool => json!({"type": "string", "pattern": TOOL.pattern()}),
            Self::Command => json!({"type": "string", "pattern": COMMAND.pattern()}),
            Self::Host => {
                let (edge, inner) = (LABEL.first.text, LABEL.rest.text);
                let label = format!("[{edge}]([{inner}]{{0,{}}}[{edge}])?", LABEL.longest - 2);
                let pattern = format!(r"^(\*|(\*\.)?{label}(\.{label})*)$");
                json!({"type": "string", "maxLength": MAX_HOST_LEN, "pattern": pattern})
            }
            Self::AllowPath | Self::DenyPath => {
                let ways_out = self.escapes().iter().map(|(pattern, _)| *pattern);
                let pattern = ways_out.collect::<Vec<_>>().join("|");
                json!({"type": "string", "minLength": 1, "not": {"pattern": pattern}})
            }
            Self::AgentName => {
                json!({"type": "string", "minLength": 1, "maxLength": MAX_AGENT_NAME_LEN})
            }
            Self::Purpose => {
                json!({"type": "string", "minLength": 1, "maxLength": MAX_PURPOSE_LEN})
            }
        };
        schema["description"] = self.to_string().into();
        schema
    }

    fn escapes(self) -> &'static [Escape] {
        if self == Self::DenyPath { &ESCAPES[..3] } else { &ESCAPES }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Tool => "a tool name",
            Self::Command => "a command name",
            Self::Host => "a host",
            Self::AllowPath => "a path to allow",
            Self::DenyPath => "a path to deny",
            Self::AgentName => "an agent's name",
            Self::Purpose => "a purpose",
        }
    }
}

/// The rule in words.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is ", self.noun())?;
        match self {
            Self::Tool => write!(
                f,
                "up to {} ASCII letters, digits and `_.:/-`, starts with a letter, a digit or \
                 `_`, and is never a wildcard",
                TOOL.longest
            ),
            Self::Command => write!(
                f,
                "a program's file name with no directory or arguments: up to {} ASCII letters, \
                 digits and `._+-`, starting with a letter or a digit",
                COMMAND.longest
            ),
            Self::Host => write!(
                f,
                "`*`, an IPv4 address, or a lower-case ASCII name that may start with `*.`; it \
                 has no scheme, port, path or final dot, and at most {MAX_HOST_LEN} characters, \
                 {MAX_LABEL_LEN} to a label"
            ),
            Self::AllowPath => f.write_str(
                "a glob inside the workspace, with no leading `/`, `~` or drive letter, no `..` \
                 and no backslash",
            ),
            Self::DenyPath => f.write_str(
                "a glob inside the workspace or under `~/`, with no leading `/`, no `..` and no \
                 backslash",
            ),
            Self::AgentName => {
                write!(f, "1 to {MAX_AGENT_NAME_LEN} characters, and never a person's name")
            }
            Self::Purpose => write!(
                f,
                "1 to {MAX_PURPOSE_LEN} characters, with no file content or personal data"
            ),
        }
    }
}

/// A first character, then others, up to a length.
struct Word {
    first: Class,
    rest: Class,
    longest: usize,
}

impl Word {
    const fn new(first: &'static str, rest: &'static str, longest: usize) -> Self {
        Self { first: Class::new(first), rest: Class::new(rest), longest }
    }

    fn accepts(&self, text: &[u8]) -> bool {
        let Some((&first, rest)) = text.split_first() else { return false };
        text.len() <= self.longest
            && self.first.has(first)
            && rest.iter().all(|&b| self.rest.has(b))
    }

    fn pattern(&self) -> String {
        format!("^[{}][{}]{{0,{}}}$", self.first.text, self.rest.text, self.longest - 1)
    }
}

/// The inside of a regular expression's `[...]`, and the bytes that it stands for.
struct Class {
    text: &'static str,
    members: [bool; 256],
}

impl Class {
    const fn new(text: &'static str) -> Self {
        let mut members = [false; 256];
        let mut rest = text.as_bytes();
        while let [low, tail @ ..] = rest {
            let (high, tail) = match tail {
                [b'-', high, tail @ ..] => (*high, tail),
                _ => (*low, tail),
            };
            let mut byte = *low;
            while byte <= high {
                members[byte as usize] = true;
                byte += 1;
            }
            rest = tail;
        }
        Self { text, members }
    }

    fn has(&self, byte: u8) -> bool {
        self.members[usize::from(byte)]
    }
}

macro_rules! entry_type {
    ($(#[$doc:meta])* $name:ident, $rule:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deref, Display)]
        #[deref(forward)]
        pub struct $name(Box<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = InvalidEntry;

            fn from_str(text: &str) -> Result<Self, InvalidEntry> {
                if !$rule.accepts(text) {
                    return Err(InvalidEntry { rule: $rule, text: text.into() });
                }
                Ok(Self(text.into()))
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        crate::serde_as_text!($name);
        crate::json_schema_by!($name, |_| {
            $rule.schema().try_into().expect("a rule's schema is an object")
        });
    };
}

entry_type!(
    /// A tool or an approval: `Read`, `files/read_text_file`.
    ToolName,
    Rule::Tool
);
entry_type!(
    /// A program's file name: `git`, `g++`.
    CommandName,
    Rule::Command
);
entry_type!(
    /// A host entry: `api.example.com`, `*.example.com`, `127.0.0.1`, `*`.
    HostPattern,
    Rule::Host
);
entry_type!(
    /// A glob inside the workspace.
    AllowPath,
    Rule::AllowPath
);
entry_type!(
    /// A glob inside the workspace, or under `~/`.
    DenyPath,
    Rule::DenyPath
);
entry_type!(
    /// What an agent is called. Nothing is keyed on it.
    AgentName,
    Rule::AgentName
);
entry_type!(
    /// Why an agent asks for a lease.
    Purpose,
    Rule::Purpose
);

impl ToolName {
    /// Whether `name` can be the `files` in `files/read_text_file`. With a `/`, two MCP servers
    /// could spell the same entry.
    pub fn is_server(name: &str) -> bool {
        !name.contains('/') && format!("{name}/resources:read").parse::<Self>().is_ok()
    }
}
