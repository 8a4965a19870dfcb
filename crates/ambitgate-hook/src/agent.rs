//! The agents that can call the hook, and where each keeps its settings.

use std::env;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Agent {
    #[default]
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    Gemini,
}

impl Agent {
    pub const ALL: [Self; 3] = [Self::ClaudeCode, Self::Codex, Self::Gemini];

    /// The word after `ambitgate hook`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    /// What the agent calls the moment before a tool runs.
    pub fn event(self) -> &'static str {
        match self {
            Self::ClaudeCode | Self::Codex => "PreToolUse",
            Self::Gemini => "BeforeTool",
        }
    }

    /// Whether the agent can put a hook's question to its user. Codex runs the call instead, and
    /// Gemini CLI ends a session that has no terminal.
    pub fn can_ask(self) -> bool {
        self == Self::ClaudeCode
    }

    /// The project's settings, from its top: those for one person, or those that all share.
    pub fn project_settings(self, is_personal: bool) -> &'static Path {
        Path::new(match self {
            Self::ClaudeCode if is_personal => ".claude/settings.local.json",
            Self::ClaudeCode => ".claude/settings.json",
            Self::Codex => ".codex/hooks.json",
            Self::Gemini => ".gemini/settings.json",
        })
    }

    /// The settings for all of the user's projects.
    pub fn user_settings(self) -> Option<PathBuf> {
        Some(self.home()?.join(self.project_settings(false).file_name()?))
    }

    /// Where the agent keeps its user's settings and conversations.
    pub fn home(self) -> Option<PathBuf> {
        let usual = |name| Some(env::home_dir()?.join(name));
        match self {
            Self::ClaudeCode => directory("CLAUDE_CONFIG_DIR").or_else(|| usual(".claude")),
            Self::Codex => directory("CODEX_HOME").or_else(|| usual(".codex")),
            Self::Gemini => {
                Some(directory("GEMINI_CLI_HOME").or_else(env::home_dir)?.join(".gemini"))
            }
        }
    }

    /// The project of the conversation that started this process.
    pub fn project(self) -> Option<PathBuf> {
        match self {
            Self::ClaudeCode => directory("CLAUDE_PROJECT_DIR"),
            // The `cwd` of Codex's event is the model's choice. It starts hooks in the project.
            Self::Codex => env::current_dir().ok(),
            Self::Gemini => directory("GEMINI_PROJECT_DIR"),
        }
    }

    /// An MCP server's or tool's name, as the agent spells it in the name of its own tool.
    pub(crate) fn spelled(self, name: &str) -> String {
        let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '-' && self != Self::Codex;
        name.replace(|c| !is_kept(c), "_")
    }
}

/// The directory that a variable names.
pub(crate) fn directory(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
